//! Checks each operator's max parallelism.
//!
//! Saved state is divided into a fixed number of key groups. That number is the max parallelism,
//! and a restore cannot change it.

use std::collections::{BTreeSet, HashSet};

use super::assignment::{OldOperator, StateAssignment};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{HoldsState, Operator};

const CHECK: Check = Check::MaxParallelism;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let stateful: HashSet<_> =
        assignment.pairs().map(|(_, new_operator)| &new_operator.chain).collect();
    let mut limits: Vec<_> = (assignment.old_operators.iter())
        .filter_map(|old_operator| {
            Some((old_operator, old_operator.new_operator?, old_operator.max_parallelism?))
        })
        .collect();
    // Flink checks a chain as a whole, so one finding for each chain is enough. The sort makes that
    // finding name a keyed operator, if the chain has one.
    limits.sort_by_key(|(old_operator, new_operator, _)| {
        (!new_operator.is_keyed, old_operator.holds == HoldsState::No)
    });
    let mut reported_chains = HashSet::new();
    let found: Vec<_> = (limits.iter())
        .filter_map(|&(old_operator, new_operator, limit)| {
            let finding = judge_operator(
                old_operator,
                new_operator,
                limit,
                stateful.contains(&new_operator.chain),
            )?;
            reported_chains.insert(&new_operator.chain).then(|| finding.about(new_operator.label()))
        })
        .collect();
    let highest = limits.iter().map(|(_, new_operator, _)| new_operator.parallelism).max();
    match highest.zip(limits.iter().map(|(.., limit)| limit).min()) {
        _ if !found.is_empty() => found,
        Some((highest, lowest)) => vec![CHECK.pass(format!(
            "no operator conflicts with its saved max parallelism: the highest parallelism is \
             {highest}, and the lowest max parallelism is {lowest}"
        ))],
        None if assignment.evidence.snapshot.is_ok() => vec![CHECK.skipped("no state is restored")],
        None => vec![CHECK.inconclusive("the state's max parallelism is unknown")],
    }
}

fn judge_operator(
    old_operator: &OldOperator,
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
            let message = format!(
                "`{label}` would run at parallelism {parallelism}, but its max parallelism is \
                 {limit}"
            );
            let finding = match old_operator.holds {
                HoldsState::Maybe => CHECK.inconclusive(message),
                _ => CHECK.fail(message),
            };
            Some(finding.hint(format!("use a parallelism of {limit} or less, {or_rewrite}")))
        }
        _ => None,
    }
}

/// Warns if a keyed operator sets no max parallelism. Flink then derives the value from the
/// parallelism at the first start, and the state keeps that value permanently.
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
    let saved: BTreeSet<_> = assignment
        .old_operators
        .iter()
        .filter_map(|old_operator| old_operator.max_parallelism)
        .collect();
    let hint = match Vec::from_iter(saved)[..] {
        [] => {
            "set `pipeline.max-parallelism` now, because it cannot be changed once there is state"
                .to_owned()
        }
        [saved] => {
            format!(
                "set `pipeline.max-parallelism` to {saved}, which is the value in the saved state"
            )
        }
        _ => "call `setMaxParallelism` on each operator, with the value that `flinkup inspect` \
              shows"
            .into(),
    };
    let labels = words::some_of(unset.iter().map(|operator| operator.label()));
    check.warn(format!("no max parallelism is set for {labels}, so Flink chooses it")).hint(hint)
}
