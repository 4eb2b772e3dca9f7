//! Checks that the type of each key stays the same.
//!
//! The serialized bytes of a key decide where its state is stored, so Flink cannot migrate keys.

use super::assignment::{OldOperator, StateAssignment};
use super::compatibility::{Compatibility, compatibility};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::{Serializer, State};

const CHECK: Check = Check::KeyType;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let keyed: Vec<_> = assignment
        .pairs()
        .filter_map(|(old_operator, new_operator)| {
            Some((old_operator, old_operator.key?, new_operator))
        })
        .collect();
    let found: Vec<_> = (keyed.iter())
        .filter_map(|&(old_operator, key, new_operator)| {
            Some(judge_operator(old_operator, key, new_operator)?.about(new_operator.label()))
        })
        .collect();
    let pass = format!(
        "the key type is unchanged in {}",
        words::count(keyed.len() as u64, "keyed operator")
    );
    match assignment.evidence.old {
        // The old job graph shows every key type, so the check is complete even if the state could
        // not be read.
        Some(_) if found.is_empty() => vec![CHECK.pass(pass)],
        _ => assignment.conclude(CHECK, found, &pass),
    }
}

fn judge_operator(
    old_operator: &OldOperator,
    old: &Serializer,
    new_operator: &Operator,
) -> Option<Finding> {
    let label = new_operator.label();
    let finding = match &new_operator.key {
        None if new_operator.is_keyed => CHECK.inconclusive(format!(
            "flinkup cannot read the key type of `{label}` from the job graph"
        )),
        None => {
            let message = format!("`{label}` is no longer keyed, so its keyed state would be lost");
            let is_keyed = |state: &State| !state.is_timers() && state.is_keyed();
            if old_operator.states.iter().any(is_keyed) {
                CHECK.fail(message)
            } else {
                CHECK.warn(message)
            }
        }
        Some(new) => match compatibility(old, new) {
            Compatibility::Same => return None,
            Compatibility::Unknown(why) => {
                CHECK.inconclusive(format!("the key of `{label}` changes: {why}"))
            }
            Compatibility::Migrates(why) | Compatibility::Breaks(why) => {
                CHECK.fail(format!("the key of `{label}` changes: {why}"))
            }
        },
    };
    Some(finding.hint("keep the key as it was, or rewrite the state with the State Processor API"))
}
