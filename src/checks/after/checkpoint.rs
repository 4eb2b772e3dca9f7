//! Whether the job can checkpoint.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Checkpoints;

/// A healthy start can show a failed checkpoint, so only those that flinkup asked for count.
const TRIES: usize = 3;

/// `refusals` holds why each checkpoint failed that flinkup has triggered since the last success.
pub fn judge(checkpoints: &Checkpoints, wanted: u32, refusals: &[String]) -> Finding {
    let completed = words::count(checkpoints.completed, "checkpoint");
    let tally = format!("{completed} completed (needed: {wanted})");
    match refusals.last().or(checkpoints.failing.as_ref()) {
        _ if checkpoints.completed >= wanted => Check::Checkpoint.pass(tally),
        Some(cause) if refusals.len() >= TRIES => {
            Check::Checkpoint.fail(format!("{tally}, and {TRIES} in a row failed: {cause}"))
        }
        Some(cause) => Check::Checkpoint.inconclusive(format!("{tally}. The last failed: {cause}")),
        None => Check::Checkpoint.inconclusive(tally),
    }
}
