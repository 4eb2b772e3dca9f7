//! Follows a transition, in which the Kubernetes operator itself replaces the job. The operator
//! decides. flinkup can only watch, or write the next spec.

use super::{Executor, Halt, StepResult, keep_waiting};
use crate::base::Problem;
use crate::checks::Check;
use crate::checks::duplicates::{DuplicateRisk, Replay};
use crate::engine::poller::{CALM, Poller};
use crate::journal::{Record, RunKind};
use crate::runbook::OnFailure;
use crate::target::TransitionStatus;

/// After validation, waits for the operator to delete the old job.
pub async fn await_transition(executor: &Executor<'_>) -> StepResult {
    let first = poll_until(executor, "Check whether the old job still runs", |_| true).await?;
    let has_ended = |it: &_| matches!(it, TransitionStatus::Done | TransitionStatus::Aborted(_));
    let last = poll_until(
        executor,
        "Wait for the Kubernetes operator to delete the old job's resource",
        has_ended,
    )
    .await?;
    if let TransitionStatus::Aborted(cause) = last {
        let finding = Check::Handover.fail(cause);
        return Err(Halt::Failed(executor.record_failure(
            "the Kubernetes operator has aborted the blue/green transition",
            finding,
        )));
    }
    executor.record(Record::Stopped);
    executor.record_findings(vec![match first {
        TransitionStatus::Done => Check::Handover
            .warn("the old job's resource was deleted before the checks of the new job had ended"),
        _ => Check::Handover.pass(
            "the checks of the new job ended within the deletion delay, and the old job is gone",
        ),
    }]);
    let reason =
        "both jobs wrote the output from the savepoint until the old job's resource was deleted";
    record_duplicates(executor, DuplicateRisk::Certain, reason);
    Ok(())
}

/// After a failure: if the operator has aborted and left the old job running, that is the best
/// rollback there is. It can also abort the transition of the rollback itself.
pub async fn record_if_aborted(executor: &Executor<'_>) -> StepResult<bool> {
    let run = executor.run();
    let rolls_back =
        run.kind == RunKind::Upgrade && executor.plan.on_failure == OnFailure::Rollback;
    let Some(old) = run.first.old_job().filter(|_| rolls_back && run.first.is_transition()) else {
        return Ok(false);
    };
    if executor.source().listed(old).await?.is_none_or(|job| !job.is_live()) {
        return Ok(false);
    }
    // A faulty job that has come up is writing output, so the rollback does not wait for it.
    let is_decided =
        |it: &_| run.attempt().up_at.is_some() || !matches!(it, TransitionStatus::Open(_));
    let TransitionStatus::Aborted(cause) =
        poll_until(executor, "Wait for the Kubernetes operator's decision", is_decided).await?
    else {
        return Ok(false);
    };
    let hint = "the resource still holds the new spec, although the old job runs. If you edit the \
         resource, the Kubernetes operator tries another blue/green transition";
    executor.record_findings(vec![Check::Handover.fail(cause).hint(hint)]);
    executor.record(Record::RollbackPlanned { cutover: Box::default() });
    record_duplicates(
        executor,
        DuplicateRisk::Possible,
        "the new job may have written output while the old one ran",
    );
    Ok(true)
}

fn record_duplicates(executor: &Executor, duplicates: DuplicateRisk, reason: &str) {
    let (reason, ranges) = (reason.into(), Vec::new());
    executor.record(Record::Replayed {
        replay: Replay { duplicates, reason, ranges, ranges_are_whole: false },
    });
}

async fn poll_until(
    executor: &Executor<'_>,
    title: &str,
    is_goal: impl Fn(&TransitionStatus) -> bool,
) -> StepResult<TransitionStatus> {
    let timeout = executor.run().attempt().cutover.old.as_ref().map(|old| old.timeout);
    let (step, poller) = (executor.env.step(title), Poller::new(timeout.unwrap_or_default(), CALM));
    loop {
        let waiting_for = match executor.source().target.transition_status().await {
            Ok(status) if is_goal(&status) => {
                step.done("");
                return Ok(status);
            }
            Ok(TransitionStatus::Open(state)) => state,
            Ok(_) => "the deletion delay is not over".to_owned(),
            Err(error) => keep_waiting(error)?,
        };
        step.waiting(&waiting_for);
        if !poller.wait().await {
            let problem =
                Problem::new("the Kubernetes operator has not ended the blue/green transition");
            return Err(Halt::Resumable(problem.detail(waiting_for)));
        }
    }
}
