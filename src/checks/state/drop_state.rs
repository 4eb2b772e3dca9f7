//! Checks whether each entry of `drop-state` names state that Flink will really drop.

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
        .fail(
            "`drop-state` would make Flink drop the state of every operator that is not in the new \
             graph, and flinkup cannot tell which operators those are",
        )
        .hint(
            "give this machine read access to the state, or name the old build in the runbook's \
             `from` section",
        )
}

fn judge_entry(assignment: &StateAssignment, entry: &str) -> Finding {
    let (check, side) = (Check::DropState, assignment.side);
    let named = assignment.named_by(entry);
    if named.len() > 1 {
        let ids = words::some_of(named.iter().map(|old| format!("{:.8}", old.id)));
        return check
            .fail(format!(
                "`{entry}` could mean {} operators, which have the ids {ids}",
                named.len()
            ))
            .hint(format!(
                "in `{side}`, give the id of each operator whose state is to be dropped"
            ));
    }
    if let (None, Some(old)) =
        (named.first(), assignment.unmatched().find(|old| old.names().include(entry)))
    {
        return check
            .warn(format!("`{entry}` drops nothing, because the operator of that name has a uid"))
            .hint(format!("to drop that operator's state, write `{}` in `{side}`", old.entry()));
    }
    match named.first().map(|old_operator| (old_operator.new_operator, old_operator.bytes)) {
        Some((Some(new_operator), _)) => check
            .fail(format!(
                "`{}` is still in the graph, so Flink would restore its state",
                new_operator.label()
            ))
            .hint("to start the operator empty, give it a new uid")
            .hint(format!("to keep its state, remove `{entry}` from `{side}`")),
        Some((None, bytes)) => {
            let size = bytes.map(|bytes| format!(" ({})", words::size(bytes))).unwrap_or_default();
            check.pass(format!("the state of `{entry}`{size} will be dropped"))
        }
        None => check
            .warn(format!(
                "`{entry}` no longer applies: this entry matches no state that could be dropped"
            ))
            .hint(format!("remove the entry from `{side}`")),
    }
}
