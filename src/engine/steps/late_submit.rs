//! Before a rollback: makes sure that an unanswered request cannot start the new job later.

use super::Executor;
use super::start::{launch_time_left, record_if_started, start_timeout};
use crate::base::{JobId, Result};
use crate::checks::{Check, Verdict};
use crate::engine::poller::{CALM, Poller};
use crate::flink::Submission;
use crate::journal::{Record, StartState};
use crate::target::LaunchStatus;

pub async fn block_late_submit(executor: &Executor<'_>) -> Result<()> {
    match &executor.run().attempt().start {
        StartState::Intended(job)
            if executor.destination().capabilities().has_idempotent_submits =>
        {
            // Even if this fails, only one job can have that id, and the rollback deals with it.
            let _ = executor.destination().remove_graphs_for(job).await;
            take_job_id(executor, job).await
        }
        StartState::Intended(job) => settle_launch(executor, job).await,
        _ => Ok(()),
    }
}

/// As a rule the rollback's job takes the same id, and Flink accepts only one of the two. If that
/// job is on another cluster, or there is none, the id is taken by a job that fails at once.
async fn take_job_id(executor: &Executor<'_>, job: &JobId) -> Result<()> {
    let (run, cluster) = (executor.run(), executor.destination());
    let (attempt, cutover) = (run.attempt(), &run.attempt().cutover);
    // Unless the jobs run side by side, the submit is sent only after the stop.
    let is_needed = cutover.side_by_side.is_some()
        || cutover.cluster_move.is_some()
            && (cutover.old.is_none() || attempt.stopped_at.is_some());
    if !is_needed || cluster.flink().job_state(job).await?.is_some() {
        return Ok(());
    }
    let step = executor.env.step(format!("Block a late submit of job {}", job.short()));
    let answer = cluster.block_job_id(job, &run.id).await?;
    // A JobManager that has restarted would also accept the id of a job that it has forgotten.
    let tmp_dir = cluster.flink().cluster().await?.job_manager_tmp_dir;
    if !matches!(answer, Submission::Duplicate)
        && cutover.cluster_move.as_ref().is_none_or(|it| it.job_manager_tmp_dir == tmp_dir)
    {
        executor.record(Record::Rejected {
            cause: "flinkup blocked the job id before the submit arrived".into(),
        });
    }
    step.done("");
    Ok(())
}

/// Records what has become of a launch request, or else abandons it.
async fn settle_launch(executor: &Executor<'_>, job: &JobId) -> Result<()> {
    let (run, target) = (executor.run(), &executor.destination().target);
    let (attempt, poller) = (run.attempt(), Poller::new(start_timeout(executor), CALM));
    let step = executor.env.step(format!("Look for job {}", job.short()));
    let time_left = launch_time_left(executor);
    let has_failed = attempt.verdict(Check::Submitted) == Some(Verdict::Fail);
    loop {
        match target.launch_status(job).await? {
            status if record_if_started(executor, job, &status).is_some() => {}
            LaunchStatus::NotReceived | LaunchStatus::Unknown { .. }
                if attempt.launched_at.is_none() && attempt.stopped_at.is_some() =>
            {
                executor
                    .record(Record::Rejected { cause: "the launch request was never sent".into() });
            }
            LaunchStatus::NotReceived if attempt.is_transition() => {
                executor
                    .record(Record::StopFailed { cause: "the change was never applied".into() });
            }
            LaunchStatus::Unknown { .. }
                if poller.elapsed() < time_left && !has_failed && poller.wait().await =>
            {
                continue;
            }
            // A transition cannot be called off.
            LaunchStatus::InProgress(_) if attempt.is_transition() && poller.wait().await => {
                continue;
            }
            _ => target.abandon_launch(job).await?,
        }
        step.done("");
        return Ok(());
    }
}
