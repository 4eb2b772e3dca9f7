//! Checks whether the job completes checkpoints, and still does so at the end of the observation.
//!
//! A checkpoint passes through every task. A completed checkpoint therefore also proves that no
//! task is stuck, and that no TaskManager has died without Flink noticing.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Checkpoints;

/// The check fails after this many failed checkpoints in a row. A healthy job can have a failed
/// checkpoint while it starts, so only the checkpoints that flinkup triggered count.
const MAX_FAILURES: usize = 3;

/// Whether a checkpoint or a savepoint that was triggered at `time` or later has completed. `time`
/// is on the JobManager's clock.
pub fn has_completed_since(checkpoints: &Checkpoints, time: i64) -> bool {
    let latest = checkpoints.latest.iter().chain(&checkpoints.latest_savepoint);
    latest.map(|checkpoint| checkpoint.trigger_timestamp).max() >= Some(time)
}

/// `failures` holds the cause of each failed checkpoint that flinkup has triggered since the last
/// success. `has_none_since_observation` is true if the observation has ended, and no checkpoint
/// has completed since then.
pub fn judge(
    checkpoints: &Checkpoints,
    wanted: u32,
    has_none_since_observation: bool,
    failures: &[String],
) -> Finding {
    let completed = words::count(checkpoints.completed, "checkpoint");
    let mut message = format!("{completed} completed (needed: {wanted})");
    if checkpoints.completed >= wanted {
        if !has_none_since_observation {
            return Check::Checkpoint.pass(message);
        }
        message += ", but none since the end of the observation, so the job may be stuck";
    }
    match failures.last().or(checkpoints.failing.as_ref()) {
        Some(cause) if failures.len() >= MAX_FAILURES => Check::Checkpoint
            .fail(format!("{message}, and {MAX_FAILURES} checkpoints in a row failed: {cause}")),
        Some(cause) => Check::Checkpoint
            .inconclusive(format!("{message}. The last checkpoint failed: {cause}")),
        None => Check::Checkpoint.inconclusive(message),
    }
}
