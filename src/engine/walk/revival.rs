//! A job that has ended can come back.
//!
//! A JobManager reports a job's end before it records that for its successor. If it dies in between,
//! the next one recovers the job from its last checkpoint, which lies before the savepoint.

use super::stop::Ending;
use super::{Executor, Walk};
use crate::checks::duplicates::Written;
use crate::engine::cluster::Cluster;
use crate::journal::{Attempt, OldJob, Record, StopState};

impl Executor<'_> {
    /// Ends each job that this run has ended and that runs again. Returns true if the outgoing one
    /// has run on for so long that it has been set to stop with a new savepoint instead.
    pub(super) async fn end_revived(&self, may_stop_again: bool) -> Walk<bool> {
        let run = self.run();
        let has_ended = |attempt: &&Attempt| {
            matches!(attempt.stop, StopState::Saved | StopState::Done)
                && attempt.cutover.new.is_some()
        };
        for attempt in run.attempts().filter(has_ended) {
            let Some(old) = &attempt.cutover.old else { continue };
            let cluster = self.cluster(
                attempt.cutover.cluster_move.as_ref().map(|cluster_move| &cluster_move.from),
            );
            // Its cluster has gone with it.
            if cluster.target.starter().is_some() {
                continue;
            }
            let flink = cluster.flink();
            if flink.job_state(&old.job).await?.is_none_or(|state| state.has_ended()) {
                continue;
            }
            self.site.warn(format!("a new JobManager has brought job {} back", old.job));
            if let Some(request) = attempt.request.clone().filter(|_| may_stop_again)
                && std::ptr::eq(attempt, run.attempt())
                && let completed @ 1.. = flink.checkpoints(&old.job).await?.completed
            {
                self.note(Record::Revived { written: Written::Committed(completed) });
                self.note(Record::WillSavepoint { request });
                return Ok(true);
            }
            // Recorded first, since nothing shows later that it was ever back.
            self.note(Record::Revived { written: Written::Uncommitted });
            self.cancel_revived(cluster, old).await?;
        }
        Ok(false)
    }

    /// All of its state is in the savepoint, and whatever it commits now is a duplicate.
    async fn cancel_revived(&self, cluster: &Cluster, old: &OldJob) -> Walk {
        let step = self.site.step(format!("Cancel job {}, which had ended", old.job.short()));
        self.await_end(&step, cluster, old, Ending::Cancel).await?;
        let written = match cluster.flink().checkpoints(&old.job).await.map(|seen| seen.completed) {
            Ok(0) => Written::Uncommitted,
            Ok(completed) => Written::Committed(completed),
            Err(_) => Written::Unknown,
        };
        self.note(Record::Revived { written });
        step.done("");
        Ok(())
    }
}
