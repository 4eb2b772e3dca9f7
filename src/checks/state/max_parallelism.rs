//! Saved state is cut into a fixed number of key groups: its max parallelism.

use std::collections::{BTreeSet, HashSet};

use super::assignment::{OldOperator, StateAssignment};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{HoldsState, Operator};

const CHECK: Check = Check::MaxParallelism;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let stateful: HashSet<_> =
        assignment.pairs().map(|(_, new_operator)| &new_operator.chain).collect();
    let mut limits: Vec<_> = (assignment.held.iter())
        .filter_map(|held| Some((held, held.new_operator?, held.max_parallelism?)))
        .collect();
    // Flink judges a chain as a whole, so one finding for each is enough. It names a keyed operator.
    limits.sort_by_key(|(held, new_operator, _)| {
        (!new_operator.is_keyed, held.holds == HoldsState::No)
    });
    let mut named = HashSet::new();
    let found: Vec<_> = (limits.iter())
        .filter_map(|&(held, new_operator, limit)| {
            let finding =
                objection(held, new_operator, limit, stateful.contains(&new_operator.chain))?;
            named.insert(&new_operator.chain).then(|| finding.about(new_operator.label()))
        })
        .collect();
    let widest = limits.iter().map(|(_, new_operator, _)| new_operator.parallelism).max();
    match widest.zip(limits.iter().map(|(.., limit)| limit).min()) {
        _ if !found.is_empty() => found,
        Some((widest, lowest)) => vec![CHECK.pass(format!(
            "the widest operator runs at {widest}, and the lowest max parallelism is {lowest}"
        ))],
        None if assignment.evidence.snapshot.is_ok() => vec![CHECK.skipped("no state is restored")],
        None => vec![CHECK.inconclusive("the state's max parallelism is unknown")],
    }
}

fn objection(
    held: &OldOperator,
    new_operator: &Operator,
    limit: u32,
    has_state: bool,
) -> Option<Finding> {
    let (label, parallelism) = (new_operator.label(), new_operator.parallelism);
    let or_rewrite = "or rewrite the state with the State Processor API";
    match new_operator.max_parallelism {
        Some(stated) if stated != limit => Some(
            CHECK
                .fail(format!("`{label}` has max parallelism {stated}, but was saved with {limit}"))
                .hint(format!("set it back to {limit}, {or_rewrite}")),
        ),
        _ if parallelism > limit && has_state => {
            let message =
                format!("`{label}` would run at {parallelism}, but its max parallelism is {limit}");
            let finding = match held.holds {
                HoldsState::Maybe => CHECK.inconclusive(message),
                _ => CHECK.fail(message),
            };
            Some(finding.hint(format!("stay at {limit} or below, {or_rewrite}")))
        }
        _ => None,
    }
}

/// Flink derives an unset one from the first parallelism, and the state then keeps it for ever.
pub fn is_set(assignment: &StateAssignment) -> Finding {
    let check = Check::MaxParallelismSet;
    let keyed: Vec<_> = assignment.new.operators.iter().filter(|op| op.is_keyed).collect();
    let unset: Vec<_> = keyed.iter().filter(|op| op.max_parallelism.is_none()).collect();
    if keyed.is_empty() {
        return check.skipped("no operator is keyed");
    }
    if unset.is_empty() {
        return check.pass("every keyed operator sets its max parallelism");
    }
    let saved: BTreeSet<_> =
        assignment.held.iter().filter_map(|held| held.max_parallelism).collect();
    let hint = match Vec::from_iter(saved)[..] {
        [] => "set `pipeline.max-parallelism` now: it cannot change later".to_owned(),
        [saved] => format!("set `pipeline.max-parallelism` to {saved}, which the state has"),
        _ => "give each `setMaxParallelism`, with the value that `flinkup inspect` shows".into(),
    };
    let labels = words::some_of(unset.iter().map(|operator| operator.label()));
    check.warn(format!("max parallelism is left to Flink for {labels}")).hint(hint)
}
