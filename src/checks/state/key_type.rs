//! Checks that the type of each key stays the same.
//!
//! The serialized bytes of a key decide where its state is stored, so Flink cannot migrate keys.

use super::assignment::{OldOperator, StateAssignment};
use super::compatibility::{Compatibility, compatibility, is_custom};
use super::{kryo_layout, sql, verdict};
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
            Some(
                judge_operator(assignment, old_operator, key, new_operator)?
                    .about(new_operator.label()),
            )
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
    assignment: &StateAssignment,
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
        Some(new) => {
            let change = |why| {
                format!("the key of {} changes: {why}", sql::name_of(assignment.new, new_operator))
            };
            match compare(assignment, old_operator, old, new) {
                Compatibility::Same => return None,
                // Flink needs a migration for every change of an Avro schema.
                Compatibility::Unknown(why)
                    if old.all().into_iter().chain(new.all()).any(is_custom) =>
                {
                    CHECK.inconclusive(change(why))
                }
                Compatibility::Migrates(why)
                | Compatibility::Unknown(why)
                | Compatibility::Breaks(why) => CHECK.fail(change(why)),
            }
        }
    };
    Some(match new_operator.is_sql {
        true => sql::with_changes(finding, assignment, old_operator, new_operator),
        false => finding
            .hint("keep the key as it was, or rewrite the state with the State Processor API"),
    })
}

fn compare(
    assignment: &StateAssignment,
    operator: &OldOperator,
    old: &Serializer,
    new: &Serializer,
) -> Compatibility {
    let by_kryo = |graph| kryo_layout::change(old, None, graph, assignment.new);
    if let Some(why) = assignment.evidence.old.and_then(by_kryo) {
        return Compatibility::Breaks(why);
    }
    match assignment.opened(operator).and_then(|opened| opened.key.as_ref()) {
        Some(verdict) if verdict.is_as_is() => Compatibility::Same,
        Some(verdict) => Compatibility::Breaks(verdict::explain(verdict, old, new)),
        None => compatibility(old, new),
    }
}
