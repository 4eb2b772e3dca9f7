//! Whether each entry of `drop-state` names state that Flink will really leave behind.

use super::handover::Handover;
use crate::base::words;
use crate::checks::{Check, Finding};

pub fn judge(handover: &Handover) -> Vec<Finding> {
    if !handover.drops.is_empty() && !handover.is_complete() {
        return vec![unproven()];
    }
    handover.drops.iter().map(|entry| judge_entry(handover, entry).about(entry)).collect()
}

pub fn unproven() -> Finding {
    Check::DropState
        .fail("Flink would drop the state of every orphan, and it is unknown which those are")
        .hint("give this machine read access to the state, or name the old build in `from`")
}

fn judge_entry(handover: &Handover, entry: &str) -> Finding {
    let (check, side) = (Check::DropState, handover.side);
    let held = handover.stateful().find(|held| held.id.is_named(entry));
    match held.map(|held| (held.heir, held.bytes)) {
        Some((Some(heir), _)) => check
            .fail(format!("`{}` is still in the graph, so Flink would restore it", heir.label()))
            .hint("to start the operator empty, give it a new uid")
            .hint(format!("to keep its state, take `{entry}` out of `{side}`")),
        Some((None, bytes)) => {
            let size = bytes.map(|bytes| format!(", {},", words::size(bytes))).unwrap_or_default();
            check.pass(format!("the state of `{entry}`{size} is left behind"))
        }
        None => check
            .warn(format!("`{entry}` no longer applies: no operator with that uid or id has state"))
            .hint(format!("take it out of `{side}`")),
    }
}
