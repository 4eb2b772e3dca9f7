//! Checks that each stateful operator has a uid.
//!
//! Without a uid, Flink derives an operator's id from the structure of the job graph, so the id can
//! change whenever the graph changes.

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
    let (from_sql, from_code): (Vec<&Operator>, Vec<_>) =
        stateful.iter().filter(|new| new.uid.is_none()).partition(|new| new.is_sql);
    if !from_code.is_empty() {
        let names = words::some_of(from_code.iter().map(|operator| &operator.name));
        return Check::Uids
            .warn(format!(
                "no uid is set for {names}, so a change to the job graph can make that state \
                 impossible to restore"
            ))
            .hint(
                "give each operator a `uid`, add the `setUidHash` that `flinkup plan` then asks \
                 for, and set `pipeline.auto-generate-uids: false`",
            );
    }
    match from_sql[..] {
        [] => {
            let operators = words::count(stateful.len() as u64, "operator");
            Check::Uids.pass(format!("every operator with state has a uid ({operators})"))
        }
        _ => Check::Uids
            .skipped("SQL operators get uids only in a compiled plan, so they are not checked"),
    }
}
