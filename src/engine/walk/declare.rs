//! No act without its intent in the store, unless the job is already down: then it matters more to
//! bring it back.

use std::time::Duration;

use super::{Halt, Walk, Walker};
use crate::base::{JobId, Problem, TriggerId};
use crate::flink::{Operation, SavepointMode, SavepointRequest};
use crate::journal::{End, Outgoing, Record, Start, Stop};

/// How long a job that is down waits for the store.
pub(super) const GRACE: Duration = Duration::from_secs(1);
const STOP_ATTEMPTS: u32 = 100;

/// A job that starts beside another does so long before that one stops.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Acts {
    Start,
    Stop,
    Both,
}

impl Walker<'_> {
    /// Syncs both intents before the stop, so that a slow store cannot keep the job down.
    pub(super) async fn declare(&self, acts: Acts) -> Walk {
        let run = self.run();
        let (leg, mut intents) = (run.leg(), Vec::new());
        let old = leg.course.old.as_ref().filter(|_| acts != Acts::Start && !leg.is_transition());
        if let (Some(old), Stop::NotAsked) = (old, &leg.stop) {
            intents.push(self.intent_to_end(old).await?);
        }
        match (&leg.course.new, &leg.start) {
            _ if acts == Acts::Stop || matches!(leg.stop, Stop::Failed(_)) => {}
            (Some(new), Start::NotAsked) => {
                intents.push(Record::WillSubmit { job: new.job.clone() })
            }
            // Flink never takes an id twice.
            (Some(_), Start::Rejected(used)) => {
                intents.push(Record::WillSubmit { job: used.next() })
            }
            _ => {}
        }
        if intents.is_empty() {
            return Ok(());
        }
        if run.first.stopped_at.is_some() {
            intents.into_iter().for_each(|intent| self.note(intent));
            let _ = tokio::time::timeout(GRACE, self.journal.sync()).await;
            return Ok(());
        }
        self.site.confirm_lock().await?;
        // What one write has left undone, the sync reports.
        intents.into_iter().for_each(|intent| drop(self.journal.write(intent)));
        self.journal.sync().await.map_err(|problem| {
            // Takes the intents back, in case the store accepts them later.
            let cause = "the intent could not be recorded".to_owned();
            let _ = self.journal.write(match old {
                Some(_) => Record::StopFailed { cause },
                None => Record::Rejected { cause },
            });
            Halt::Broken(problem)
        })
    }

    /// A stop's trigger id follows from the job's, so that Flink merges two runs' requests into one
    /// and the savepoint's directory shows whose it was. One that has failed is used up.
    async fn intent_to_end(&self, old: &Outgoing) -> Walk<Record> {
        let End::Savepoint { mode, directory } = old.end.clone() else {
            return Ok(Record::WillCancel);
        };
        let (job, format, trigger) = (
            old.job.clone(),
            old.format.unwrap_or(self.plan.savepoints.format),
            TriggerId::random(),
        );
        let mut request = SavepointRequest { job, trigger, directory, format, mode };
        // A resource takes only one suspension, whatever its id.
        let is_shared =
            mode != SavepointMode::KeepRunning && self.source().target.operator().is_none();
        for attempt in (0..STOP_ATTEMPTS).filter(|_| is_shared) {
            request.trigger = TriggerId::for_stop(&old.job, attempt);
            match self.source().target.savepoint_result(&request).await? {
                Operation::Unknown => break,
                Operation::Failed(_) => {}
                _ => return Err(Halt::Refused(stopped_by_another(&old.job))),
            }
        }
        Ok(Record::WillSavepoint { request })
    }
}

pub(super) fn stopped_by_another(job: &JobId) -> Problem {
    Problem::new(format!("another run has set out to stop job {job}"))
        .detail("it shares no `state` with this one, and the next job is for it to start")
}
