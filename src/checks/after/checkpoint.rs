//! Whether the job can checkpoint, and still does so at the end of the observation.
//!
//! A checkpoint passes through every task. So it is also the proof that no task has frozen, and that
//! no TaskManager has died without Flink noticing.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Checkpoints;

/// A healthy start can show a failed checkpoint, so only those that flinkup asked for count.
const TRIES: usize = 3;

/// Whether one has completed that was triggered at this time on the JobManager's clock, or later.
pub fn has_completed_since(checkpoints: &Checkpoints, time: i64) -> bool {
    let latest = checkpoints.latest.iter().chain(&checkpoints.latest_savepoint);
    latest.map(|checkpoint| checkpoint.trigger_timestamp).max() >= Some(time)
}

/// `refusals` holds why each checkpoint failed that flinkup has triggered since the last success.
/// `lacks_proof_of_life`: the observation has ended, and no checkpoint has completed since.
pub fn judge(
    checkpoints: &Checkpoints,
    wanted: u32,
    lacks_proof_of_life: bool,
    refusals: &[String],
) -> Finding {
    let completed = words::count(checkpoints.completed, "checkpoint");
    let mut tally = format!("{completed} completed (needed: {wanted})");
    if checkpoints.completed >= wanted {
        if !lacks_proof_of_life {
            return Check::Checkpoint.pass(tally);
        }
        tally += ", but none since the end of the observation, so the job may have frozen";
    }
    match refusals.last().or(checkpoints.failing.as_ref()) {
        Some(cause) if refusals.len() >= TRIES => {
            Check::Checkpoint.fail(format!("{tally}, and {TRIES} in a row failed: {cause}"))
        }
        Some(cause) => Check::Checkpoint.inconclusive(format!("{tally}. The last failed: {cause}")),
        None => Check::Checkpoint.inconclusive(tally),
    }
}
