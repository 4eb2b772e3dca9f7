//! Following a FlinkBlueGreenDeployment. The operator decides, and flinkup can only look on, or
//! hand it the next spec.

use super::{Executor, Halt, Walk, patiently};
use crate::base::Problem;
use crate::checks::duplicates::{Duplicates, Replay};
use crate::checks::{Check, Finding};
use crate::engine::poller::{CALM, Poller};
use crate::journal::{Cutover, Record, RunKind, StopState};
use crate::target::TransitionStatus;

impl Executor<'_> {
    /// After validation.
    pub(super) async fn await_handover(&self) -> Walk {
        if !self.run().attempt().is_transition()
            || matches!(self.run().attempt().stop, StopState::Done)
        {
            return Ok(());
        }
        let was_late =
            matches!(self.follow("Check on the old job", |_| true).await?, TransitionStatus::Done);
        let ended = |it: &TransitionStatus| {
            matches!(it, TransitionStatus::Done | TransitionStatus::Aborted(_))
        };
        if let TransitionStatus::Aborted(cause) =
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
        let Some(old) = run
            .first
            .old_job()
            .filter(|_| run.kind == RunKind::Upgrade && run.first.is_transition())
        else {
            return Ok(false);
        };
        if self.source().listed(old).await?.is_none_or(|job| !job.is_live()) {
            return Ok(false);
        }
        // A bad job that writes is not left to do so.
        let is_settled = |it: &TransitionStatus| {
            run.attempt().up_at.is_some() || !matches!(it, TransitionStatus::Open(_))
        };
        let TransitionStatus::Aborted(cause) =
            self.follow("Wait for the operator's decision", is_settled).await?
        else {
            return Ok(false);
        };
        let hint =
            "the resource states the spec that was aborted. Changing it starts another transition";
        self.record_findings(vec![Check::Handover.fail(cause).hint(hint)]);
        self.note(Record::TurnedBack { cutover: Cutover::default().into() });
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

    async fn follow(
        &self,
        title: &str,
        is_goal: impl Fn(&TransitionStatus) -> bool,
    ) -> Walk<TransitionStatus> {
        let operator = self.source().target.operator().expect("only the operator has transitions");
        let timeout =
            self.run().attempt().cutover.old.as_ref().map(|old| old.timeout).unwrap_or_default();
        let (step, poller) = (self.site.step(title), Poller::new(timeout, CALM));
        loop {
            let waiting_for = match operator.transition_status().await {
                Ok(handover) if is_goal(&handover) => {
                    step.done("");
                    return Ok(handover);
                }
                Ok(TransitionStatus::Open(state)) => state,
                Ok(_) => "the deletion delay is not over".to_owned(),
                Err(error) => patiently(error)?,
            };
            step.waiting(&waiting_for);
            if !poller.wait().await {
                return Err(Halt::Unsure(
                    Problem::new("the operator has not ended the transition").detail(waiting_for),
                ));
            }
        }
    }
}
