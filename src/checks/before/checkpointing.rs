//! Checks that the new build takes checkpoints.
//!
//! A job without checkpoints loses all progress at each failure, and commits no transaction.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Settings;

pub fn judge(old: Option<&Settings>, new: &Settings) -> Finding {
    let check = Check::Checkpointing;
    let hint = "set `execution.checkpointing.interval` in the runbook's `to.config`";
    match (old.and_then(|old| old.interval), new.interval) {
        (_, Some(interval)) => {
            check.pass(format!("the build takes a checkpoint every {}", words::duration(interval)))
        }
        (Some(was), None) => check
            .fail(format!(
                "the new build turns checkpointing off, but the old job took a checkpoint every {}",
                words::duration(was)
            ))
            .hint(hint),
        (None, None) => check.warn("the build takes no checkpoints").hint(hint),
    }
}
