//! Checks whether `rollback --keep-progress` would start a stateful operator of the old build with
//! no state.

use super::assignment::StateAssignment;
use crate::base::words::shell_word;
use crate::checks::names::OperatorNames;
use crate::checks::{Check, Finding};
use crate::graph::{HoldsState, Operator};
use crate::savepoint::OperatorId;

/// `had_state` says whether an operator had state before the upgrade. `allowed` lists the operators
/// that may start empty, and `None` allows all of them.
pub fn judge(
    assignment: &StateAssignment,
    had_state: impl Fn(OperatorId) -> bool,
    allowed: Option<&[String]>,
) -> Vec<Finding> {
    let check = Check::StartEmpty;
    if !assignment.is_complete() {
        return vec![check.inconclusive("the running job's operators are unknown")];
    }
    let restores_state = |new: &Operator| {
        assignment.old_operators.iter().any(|old_operator| {
            old_operator.new_operator.is_some_and(|new_operator| new_operator.id == new.id)
        })
    };
    let stateful = assignment
        .new
        .operators
        .iter()
        .filter(|op| op.holds_state == HoldsState::Yes || had_state(op.id));
    let found = stateful.filter(|operator| !restores_state(operator)).map(|operator| {
        let message = format!("`{}` would start with no state", operator.label());
        let entry = operator.uid.clone().unwrap_or_else(|| operator.id.to_string());
        let finding = match allowed {
            Some(allowed)
                if !allowed.iter().any(|entry| OperatorNames::from(operator).include(entry)) =>
            {
                check
                    .fail(message)
                    .hint(format!("to allow that, add `--start-empty {}`", shell_word(&entry)))
            }
            _ => check.warn(format!("{message}, as `--start-empty` allows")),
        };
        finding.about(operator.label())
    });
    check.unless(found.collect(), "every stateful operator of the old build will restore state")
}
