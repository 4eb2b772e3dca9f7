//! No act without its intent in the store, unless the job is already down: then it matters more to
//! bring it back.

use std::time::Duration;

use super::{Executor, Halt, Walk};
use crate::base::{JobId, Problem, TriggerId};
use crate::flink::{Operation, SavepointMode, SavepointRequest};
use crate::journal::{OldJob, Record, StartState, StopMethod, StopState};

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

impl Executor<'_> {
    /// Syncs both intents before the stop, so that a slow store cannot keep the job down.
    pub(super) async fn declare(&self, acts: Acts) -> Walk {
        let run = self.run();
        let (attempt, mut intents) = (run.attempt(), Vec::new());
        let old = attempt
            .cutover
            .old
            .as_ref()
            .filter(|_| acts != Acts::Start && !attempt.is_transition());
        if let (Some(old), StopState::NotAsked) = (old, &attempt.stop) {
            intents.push(self.intent_to_end(old).await?);
        }
        match (&attempt.cutover.new, &attempt.start) {
            _ if acts == Acts::Stop || matches!(attempt.stop, StopState::Failed(_)) => {}
            (Some(new), StartState::NotAsked) => {
                intents.push(Record::WillSubmit { job: new.job.clone() })
            }
            // Flink never takes an id twice.
            (Some(_), StartState::Rejected(used)) => {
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
    async fn intent_to_end(&self, old: &OldJob) -> Walk<Record> {
        let StopMethod::Savepoint { mode, directory } = old.end.clone() else {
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
