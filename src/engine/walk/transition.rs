//! Following a FlinkBlueGreenDeployment. The operator decides, and flinkup can only look on, or
//! hand it the next spec.

use super::{Halt, Walk, Walker, patiently};
use crate::base::Problem;
use crate::checks::duplicates::{Duplicates, Replay};
use crate::checks::{Check, Finding};
use crate::engine::pace::{CALM, Pace};
use crate::journal::{Course, Kind, Record, Stop};
use crate::target::Handover;

impl Walker<'_> {
    /// After validation.
    pub(super) async fn await_handover(&self) -> Walk {
        if !self.run().leg().is_transition() || matches!(self.run().leg().stop, Stop::Done) {
            return Ok(());
        }
        let was_late =
            matches!(self.follow("Check on the old job", |_| true).await?, Handover::Done);
        let ended = |it: &Handover| matches!(it, Handover::Done | Handover::Aborted(_));
        if let Handover::Aborted(cause) =
            self.follow("Wait for the operator to delete the old job", ended).await?
        {
            let finding = Check::Handover.fail(cause);
            let problem = Finding::problem("the operator has aborted", [&finding]);
            self.record_findings(vec![finding]);
            return Err(Halt::Failed(problem));
        }
        self.note(Record::Stopped);
        self.record_findings(vec![match was_late {
            true => Check::Handover.warn("the old job was deleted before validation had ended"),
            false => Check::Handover
                .pass("validation ended within the deletion delay, and the old job is gone"),
        }]);
        self.note_overlap(
            Duplicates::Certain,
            "both jobs wrote the output from the savepoint until the old one was deleted",
        );
        Ok(())
    }

    /// After a failure. Returns true if the operator has left the old job alone: no way back is better.
    pub(super) async fn await_abort(&self) -> Walk<bool> {
        let run = self.run();
        let Some(old) =
            run.first.old_job().filter(|_| run.kind == Kind::Upgrade && run.first.is_transition())
        else {
            return Ok(false);
        };
        if self.source().listed(old).await?.is_none_or(|job| !job.is_live()) {
            return Ok(false);
        }
        // A bad job that writes is not left to do so.
        let is_settled =
            |it: &Handover| run.leg().up_at.is_some() || !matches!(it, Handover::Open(_));
        let Handover::Aborted(cause) =
            self.follow("Wait for the operator's decision", is_settled).await?
        else {
            return Ok(false);
        };
        let hint =
            "the resource states the spec that was aborted. Changing it starts another transition";
        self.record_findings(vec![Check::Handover.fail(cause).hint(hint)]);
        self.note(Record::TurnedBack { course: Course::default().into() });
        self.note_overlap(Duplicates::Possible, "the new job may have written beside the old one");
        Ok(true)
    }

    fn note_overlap(&self, duplicates: Duplicates, reason: &str) {
        let replay = Replay {
            duplicates,
            reason: reason.into(),
            ranges: Vec::new(),
            ranges_are_whole: false,
        };
        self.note(Record::Replayed { replay });
    }

    async fn follow(&self, title: &str, is_goal: impl Fn(&Handover) -> bool) -> Walk<Handover> {
        let operator = self.source().target.operator().expect("only the operator has transitions");
        let timeout =
            self.run().leg().course.old.as_ref().map(|old| old.timeout).unwrap_or_default();
        let (step, pace) = (self.site.step(title), Pace::new(timeout, CALM));
        loop {
            let waiting_for = match operator.handover().await {
                Ok(handover) if is_goal(&handover) => {
                    step.done("");
                    return Ok(handover);
                }
                Ok(Handover::Open(state)) => state,
                Ok(_) => "the deletion delay is not over".to_owned(),
                Err(error) => patiently(error)?,
            };
            step.waiting(&waiting_for);
            if !pace.wait().await {
                return Err(Halt::Unsure(
                    Problem::new("the operator has not ended the transition").detail(waiting_for),
                ));
            }
        }
    }
}
