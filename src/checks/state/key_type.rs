//! A key's bytes decide where its state lies, so Flink migrates no key.

use super::fit::{Fit, fit};
use super::handover::{Handover, Held};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::{Serializer, State};

const CHECK: Check = Check::KeyType;

pub fn judge(handover: &Handover) -> Vec<Finding> {
    let keyed: Vec<_> =
        handover.pairs().filter_map(|(held, heir)| Some((held, held.key?, heir))).collect();
    let found: Vec<_> = (keyed.iter())
        .filter_map(|&(held, key, heir)| Some(objection(held, key, heir)?.about(heir.label())))
        .collect();
    let pass = format!("unchanged, in {}", words::count(keyed.len() as u64, "keyed operator"));
    match handover.evidence.old {
        // A graph shows every key, so unread state hides none.
        Some(_) if found.is_empty() => vec![CHECK.pass(pass)],
        _ => handover.conclude(CHECK, found, &pass),
    }
}

fn objection(held: &Held, old: &Serializer, heir: &Operator) -> Option<Finding> {
    let label = heir.label();
    let finding = match &heir.key {
        None if heir.is_keyed => {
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
