//! A key's bytes decide where its state lies, so Flink migrates no key.

use super::assignment::{OldOperator, StateAssignment};
use super::fit::{Fit, fit};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::{Serializer, State};

const CHECK: Check = Check::KeyType;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let keyed: Vec<_> = assignment
        .pairs()
        .filter_map(|(held, new_operator)| Some((held, held.key?, new_operator)))
        .collect();
    let found: Vec<_> = (keyed.iter())
        .filter_map(|&(held, key, new_operator)| {
            Some(objection(held, key, new_operator)?.about(new_operator.label()))
        })
        .collect();
    let pass = format!("unchanged, in {}", words::count(keyed.len() as u64, "keyed operator"));
    match assignment.evidence.old {
        // A graph shows every key, so unread state hides none.
        Some(_) if found.is_empty() => vec![CHECK.pass(pass)],
        _ => assignment.conclude(CHECK, found, &pass),
    }
}

fn objection(held: &OldOperator, old: &Serializer, new_operator: &Operator) -> Option<Finding> {
    let label = new_operator.label();
    let finding = match &new_operator.key {
        None if new_operator.is_keyed => {
            CHECK.inconclusive(format!("`{label}` does not show its key's type"))
        }
        None => {
            let message = format!("`{label}` is no longer keyed, so its keyed state would be lost");
            let is_keyed = |state: &State| !state.is_timers() && state.is_keyed();
            if held.states.iter().any(is_keyed) { CHECK.fail(message) } else { CHECK.warn(message) }
        }
        Some(new) => match fit(old, new) {
            Fit::Same => return None,
            Fit::Unknown(why) => CHECK.inconclusive(format!("the key of `{label}` changes: {why}")),
            Fit::Migrates(why) | Fit::Breaks(why) => {
                CHECK.fail(format!("the key of `{label}` changes: {why}"))
            }
        },
    };
    Some(finding.hint("keep the key as it was, or rewrite the state with the State Processor API"))
}
