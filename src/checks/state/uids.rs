//! Without a uid, an operator's id follows from the shape of the graph, and changes with it.

use std::collections::HashSet;

use super::assignment::StateAssignment;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{HoldsState, Operator};

pub fn judge(assignment: &StateAssignment) -> Finding {
    let operators: HashSet<_> =
        assignment.pairs().map(|(_, new_operator)| new_operator.id).collect();
    let is_stateful = |new: &&Operator| {
        new.holds_state == HoldsState::Yes
            || new.holds_state == HoldsState::Maybe && (new.is_keyed || operators.contains(&new.id))
    };
    let stateful: Vec<_> = assignment.new.operators.iter().filter(is_stateful).collect();
    let (planned, written): (Vec<&Operator>, Vec<_>) =
        stateful.iter().filter(|new| new.uid.is_none()).partition(|new| new.is_sql);
    if !written.is_empty() {
        let names = words::some_of(written.iter().map(|operator| &operator.name));
        return Check::Uids
            .warn(format!(
                "a change of the graph can orphan the state of {names}, for lack of a uid"
            ))
            .hint(
                "give each a `uid`, with the `setUidHash` that `plan` then asks for, and set \
                 `pipeline.auto-generate-uids: false`",
            );
    }
    match planned[..] {
        [] => {
            let operators = words::count(stateful.len() as u64, "operator");
            Check::Uids.pass(format!("{operators} with state, and each has a uid"))
        }
        _ => Check::Uids.skipped("SQL gives its operators uids only in a compiled plan"),
    }
}
