//! Checks that the job's last checkpoint is kept after the job ends.
//!
//! `--from-checkpoint` cancels the job, and by default Flink then deletes the job's checkpoints.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, JobState, JobSummary, Settings};

/// `takes_another` is true if the job will be asked for a checkpoint just before its cancel.
pub fn judge(
    job: &JobSummary,
    settings: Option<&Settings>,
    checkpoints: &Checkpoints,
    takes_another: bool,
) -> Finding {
    let check = Check::CheckpointRetained;
    let is_kept = settings.is_some_and(|Settings { externalization: kept, .. }| {
        kept.enabled && (job.state == JobState::Failed || !kept.delete_on_cancellation)
    });
    match (&checkpoints.latest, latest_path(checkpoints)) {
        // This case comes first, because a job that has no checkpoint now may complete one before
        // it is cancelled.
        _ if !is_kept => check
            .fail(
                "Flink deletes this job's checkpoints when the job ends, because \
                 RETAIN_ON_CANCELLATION is not set",
            )
            .hint("do not cancel the job. Let it recover, and upgrade with a savepoint"),
        (_, None) => {
            check.fail("the job has no checkpoint in storage that the new job could restore")
        }
        (Some(latest), Some(_)) if takes_another => check.warn(format!(
            "the job takes a checkpoint just before it is cancelled, and the input since then will \
             be read again. If that fails, checkpoint {} from {} ago is retained",
            latest.id,
            words::duration(job.since(latest.trigger_timestamp)),
        )),
        (Some(latest), Some(_)) => check.warn(format!(
            "checkpoint {} is retained. The input of the last {} will be read again",
            latest.id,
            words::duration(job.since(latest.trigger_timestamp)),
        )),
        (None, Some(path)) => check.warn(format!(
            "the job has completed no checkpoint. All input since {path} will be read again"
        )),
    }
}

/// The path of the snapshot that the job would restore if it restarted now.
pub fn latest_path(checkpoints: &Checkpoints) -> Option<&str> {
    match &checkpoints.latest {
        Some(latest) => latest.path(),
        None => checkpoints.restored.as_ref()?.path(),
    }
}
