//! Whether each entry of `drop-state` names state that Flink will really leave behind.

use super::assignment::StateAssignment;
use crate::base::words;
use crate::checks::{Check, Finding};

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    if !assignment.drops.is_empty() && !assignment.is_complete() {
        return vec![unproven()];
    }
    assignment.drops.iter().map(|entry| judge_entry(assignment, entry).about(entry)).collect()
}

pub fn unproven() -> Finding {
    Check::DropState
        .fail("Flink would drop the state of every orphan, and it is unknown which those are")
        .hint("give this machine read access to the state, or name the old build in `from`")
}

fn judge_entry(assignment: &StateAssignment, entry: &str) -> Finding {
    let (check, side) = (Check::DropState, assignment.side);
    let held = assignment.stateful().find(|held| held.id.is_named(entry));
    match held.map(|held| (held.new_operator, held.bytes)) {
        Some((Some(new_operator), _)) => check
            .fail(format!(
                "`{}` is still in the graph, so Flink would restore it",
                new_operator.label()
            ))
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
