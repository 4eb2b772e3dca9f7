//! An upgrade's own rollback, after its new job has failed.

use super::{Executor, Halt, StepResult, late_submit};
use crate::base::Problem;
use crate::checks::Finding;
use crate::engine::{outage, preflight};
use crate::journal::Record;

/// Runs the rollback's preflight, and records its cutover as the run's second attempt.
pub async fn plan_rollback(executor: &Executor<'_>, failure: Option<&Problem>) -> StepResult {
    let failure = failure.expect("this step follows a failure");
    executor.env.warn(format!("{}, so flinkup rolls back", failure.message));
    let halt = |mut problem: Problem| {
        problem.details.splice(0..0, failure.details.clone());
        problem.message = format!("{}, and {}", failure.message, problem.message);
        Halt::Resumable(problem)
    };
    let draft = outage::retry_until_answered(executor.env, async || {
        late_submit::block_late_submit(executor).await?;
        preflight::propose_rollback_of(executor.context, &executor.run()).await
    });
    let draft =
        draft.await.map_err(|problem| halt(problem.under("the rollback could not start")))?;
    let failures: Vec<_> = draft.findings.iter().filter(|finding| finding.failed()).collect();
    if !failures.is_empty() {
        return Err(halt(Finding::problem("the rollback is refused", failures)));
    }
    executor.record(Record::RollbackPlanned { cutover: draft.cutover.into() });
    executor.record_findings(draft.findings);
    Ok(())
}
