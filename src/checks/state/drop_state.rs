//! Checks whether each entry of `drop-state` names state that Flink will really drop.

use super::assignment::StateAssignment;
use super::lost::Fate;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::OperatorId;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    if !assignment.drops.is_empty() && !assignment.is_complete() {
        return vec![unproven()];
    }
    let of_operators = assignment.drops.iter().map(|it| judge_entry(assignment, it).about(*it));
    let of_states = (assignment.state_drops.iter())
        .map(|&(entry, id, name)| judge_state_entry(assignment, entry, (id, name)).about(entry));
    of_operators.chain(of_states).collect()
}

/// Flink cannot leave out one state of an operator. So such an entry only confirms that the new
/// build is meant not to use the state.
fn judge_state_entry(
    assignment: &StateAssignment,
    entry: &str,
    (id, name): (OperatorId, &str),
) -> Finding {
    let (check, side) = (Check::DropState, assignment.side);
    let mut operators = assignment.stateful().filter(|old| old.id == id);
    let fate = operators.find_map(|old| {
        Some(assignment.fate(old, old.states.iter().find(|state| state.name == name)?))
    });
    match fate {
        Some(Fate::Used) => check
            .fail(format!("the new build still registers `{entry}`, so Flink would restore it"))
            .hint("to start a state empty, give its descriptor a new name, and drop the old name")
            .hint(format!("to keep the state, remove `{entry}` from `{side}`")),
        Some(Fate::Lost | Fate::AlreadyUnused) => check.pass(format!(
            "the new build does not use the state `{entry}`. Flink keeps the data in its snapshots"
        )),
        None if assignment.unread_cause().is_none() => check
            .warn(format!(
                "`{entry}` no longer applies: the operator has no saved state of that name"
            ))
            .hint(format!("remove the entry from `{side}`")),
        Some(Fate::Unknown) | None => check.skipped(format!(
            "the state `{entry}` is dropped only if the new build never registers it, and flinkup \
             cannot see that"
        )),
    }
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
        Some((Some(new_operator), _)) if new_operator.is_sql => check
            .fail(format!("`{entry}` is still in the query, so Flink would restore its state"))
            .hint(format!("remove `{entry}` from `{side}`")),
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
