//! A job that has ended can come back.
//!
//! A JobManager reports a job's end before it stores that fact for high availability. If it dies in
//! between, the next JobManager recovers the job from its last checkpoint, which is older than the
//! savepoint.

use super::stop::await_end;
use super::{Executor, StepResult};
use crate::checks::duplicates::Written;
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
        // On such a target the cluster has exited, or a suspension keeps the job from running.
        if can.ends_with_job
            || can.stops_by_suspension
            || flink.job_state(&old.job).await?.is_none_or(|state| state.has_ended())
        {
            continue;
        }
        executor.env.warn(format!("a new JobManager has brought job {} back", old.job));
        if let Some(request) = attempt.request.clone().filter(|_| may_stop_again)
            && std::ptr::eq(attempt, run.attempt())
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
        let written = match flink.checkpoints(&old.job).await.map(|seen| seen.completed) {
            Ok(0) => Written::Uncommitted,
            Ok(completed) => Written::Committed(completed),
            Err(_) => Written::Unknown,
        };
        executor.record(Record::Revived { written });
        step.done("");
    }
    Ok(false)
}
