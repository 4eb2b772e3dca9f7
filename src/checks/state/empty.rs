//! Whether an operator of the old build would come back with none of the state that it had.

use super::assignment::StateAssignment;
use crate::base::words::shell_word;
use crate::checks::{Check, Finding};
use crate::graph::{HoldsState, Operator};
use crate::savepoint::OperatorId;

/// `had_state` speaks of the time before the upgrade. `allowed` is `None` to allow any.
pub fn judge(
    assignment: &StateAssignment,
    had_state: impl Fn(OperatorId) -> bool,
    allowed: Option<&[String]>,
) -> Vec<Finding> {
    let check = Check::StartEmpty;
    if !assignment.is_complete() {
        return vec![check.inconclusive("the running job's operators are unknown")];
    }
    let is_heir = |new: &Operator| {
        assignment
            .held
            .iter()
            .any(|held| held.new_operator.is_some_and(|new_operator| new_operator.id == new.id))
    };
    let stateful = assignment
        .new
        .operators
        .iter()
        .filter(|op| op.holds_state == HoldsState::Yes || had_state(op.id));
    let found = stateful.filter(|operator| !is_heir(operator)).map(|operator| {
        let message = format!("`{}` would start with no state", operator.label());
        let entry = operator.uid.clone().unwrap_or_else(|| operator.id.to_string());
        let finding = match allowed {
            Some(allowed) if !allowed.iter().any(|entry| operator.id.is_named(entry)) => check
                .fail(message)
                .hint(format!("to allow that, add `--start-empty {}`", shell_word(&entry))),
            _ => check.warn(format!("{message}, as `--start-empty` allows")),
        };
        finding.about(operator.label())
    });
    check.unless(found.collect(), "each operator with state gets some")
}
