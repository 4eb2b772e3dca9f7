//! A job that has ended can come back.
//!
//! A JobManager reports a job's end before it stores that fact for high availability. If it dies in
//! between, the next JobManager recovers the job from its last checkpoint, which is older than the
//! savepoint.

use super::stop::await_end;
use super::{Executor, StepResult};
use crate::base::JobId;
use crate::checks::duplicates::Written;
use crate::engine::cluster::Cluster;
use crate::journal::{Record, StopState};

/// Ends each job that this run has stopped and that runs again. With `may_stop_again`, an old job
/// that has completed checkpoints since is to take a new savepoint instead, and true is returned.
pub async fn end_revived(executor: &Executor<'_>, may_stop_again: bool) -> StepResult<bool> {
    let run = executor.run();
    for attempt in run.attempts().filter(|it| matches!(it.stop, StopState::Saved | StopState::Done))
    {
        let (Some(old), Some(_)) = (&attempt.cutover.old, &attempt.cutover.new) else { continue };
        let cluster = executor.cluster(attempt.cutover.cluster_move.as_ref().map(|it| &it.from));
        let (flink, can) = (cluster.flink(), cluster.capabilities());
        let is_current = std::ptr::eq(attempt, run.attempt());
        // After a launch, the address belongs to the next cluster, whose job may have the same id.
        let has_launched = attempt.launched_at.is_some() || attempt.job().is_some();
        let is_replaced = can.ends_with_job && (has_launched || !is_current);
        // The Kubernetes operator itself keeps a suspended job from running.
        if is_replaced || can.stops_by_suspension || !is_back(cluster, &old.job).await? {
            continue;
        }
        executor.env.warn(format!("a new JobManager has brought job {} back", old.job));
        if let Some(request) = attempt.request.clone().filter(|_| may_stop_again)
            && is_current
            && let completed @ 1.. = flink.checkpoints(&old.job).await?.completed
        {
            executor.record(Record::Revived { written: Written::Committed(completed) });
            executor.record(Record::WillSavepoint { request });
            return Ok(true);
        }
        // This is recorded before the cancel, because nothing shows later that the job was back.
        executor.record(Record::Revived { written: Written::Uncommitted });
        // All of the job's state is in the savepoint, and whatever it commits now is a duplicate.
        let step =
            executor.env.step(format!("Cancel job {}, which had ended before", old.job.short()));
        await_end(executor, &step, cluster, old, true).await?;
        executor.record(Record::Revived { written: written_by(cluster, &old.job).await });
        step.done("");
    }
    Ok(false)
}

async fn is_back(cluster: &Cluster, job: &JobId) -> StepResult<bool> {
    match cluster.flink().job_state(job).await {
        // Such a cluster is expected to exit, and requests fail while it does.
        Err(_) if cluster.capabilities().ends_with_job => Ok(false),
        state => Ok(state?.is_some_and(|state| !state.has_ended())),
    }
}

/// What a job that has been cancelled again has committed since it was recovered.
async fn written_by(cluster: &Cluster, job: &JobId) -> Written {
    let completed = cluster.flink().checkpoints(job).await.map(|seen| seen.completed);
    // A cluster that has exited shows no checkpoint either, so the job has to be known afterwards.
    match (completed, cluster.flink().job_state(job).await) {
        (Ok(completed @ 1..), _) => Written::Committed(completed),
        (Ok(0), Ok(Some(_))) => Written::Uncommitted,
        _ => Written::Unknown,
    }
}
