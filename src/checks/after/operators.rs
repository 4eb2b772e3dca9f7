//! Checks, for each operator, whether its state was restored. Like the checks of the total size,
//! these checks only warn.

use std::collections::{HashMap, HashSet};

use super::state_size::{HAS_STATE, OTHER_BACKEND, is_emptied};
use crate::base::words::{self, size};
use crate::checks::performance::OperatorSize;
use crate::checks::state::{INTERNAL_STATES, OperatorMapping, StateMapping};
use crate::checks::{Check, Finding};
use crate::savepoint::{SavedOperator, Snapshot};

/// Compares each operator's size before and after. The size of a whole chain would not show that a
/// small operator has lost its state, if a large operator is in the same chain.
pub fn sizes(state_mapping: &StateMapping, now: Result<&Snapshot, &str>) -> Vec<Finding> {
    let (check, before) = (Check::OperatorState, &state_mapping.sizes);
    let now: HashMap<_, _> = match now {
        _ if state_mapping.changes_backend => return vec![check.skipped(OTHER_BACKEND)],
        Ok(_) if before.is_empty() => {
            return vec![check.skipped(
                "flinkup read no checkpoint of the old job, so there are no sizes to compare with",
            )];
        }
        Ok(now) => now.operators.iter().map(|operator| (operator.id, operator.bytes)).collect(),
        Err(cause) => return vec![check.skipped(cause)],
    };
    let pair = |new_operator: &OperatorMapping| {
        let old = *before.get(&new_operator.source(|id| before.contains_key(&id)))?;
        Some((old, *now.get(&new_operator.id)?)).filter(|_| old >= HAS_STATE)
    };
    let pairs: Vec<_> = state_mapping
        .operators
        .iter()
        .filter_map(|operator| Some((&operator.label, pair(operator)?)))
        .collect();
    let emptied = pairs.iter().filter(|(_, (old, new))| is_emptied(*old, *new));
    let found = emptied.map(|(label, (old, new))| {
        check
            .warn(format!("`{label}` had {} of state, and now has only {}", size(*old), size(*new)))
            .about(*label)
    });
    let compared = words::count(pairs.len() as u64, "operator");
    check.unless(
        found.collect(),
        format!("{compared} had state in the old job, and none is nearly empty now"),
    )
}

/// Looks for state names that the savepoint did not have. If a state descriptor is renamed, the
/// state starts empty with no error, and Flink keeps the old state without using it. Preflight
/// can miss that only in an operator whose states the dry start has not all seen.
pub fn names(
    state_mapping: &StateMapping,
    restored: Result<&Snapshot, &str>,
    now: Result<&Snapshot, &str>,
) -> Vec<Finding> {
    let check = Check::StateNames;
    let (restored, now) = match restored.and_then(|restored| Ok((restored, now?))) {
        Ok(both) => both,
        Err(cause) => return vec![check.skipped(cause)],
    };
    if let Some(cause) = restored.unread().or(now.unread()) {
        return vec![check.skipped(cause)];
    }
    let now: HashMap<_, _> = now.operators.iter().map(|operator| (operator.id, operator)).collect();
    let found = state_mapping.restored_operators(restored).into_iter().filter_map(
        |(new_operator, saved)| {
            let old: HashSet<_> = state_names(saved).collect();
            let new: Vec<_> = state_names(now.get(&new_operator.id)?)
                .filter(|n| !old.contains(n) && !INTERNAL_STATES.contains(n))
                .collect();
            (!old.is_empty() && !new.is_empty() && !new_operator.has_known_states).then(|| {
                let (label, new, old) =
                    (&new_operator.label, words::quoted(new), words::quoted(state_names(saved)));
                check
                    .warn(format!(
                        "`{label}` uses the state {new}, which was not in the savepoint. The \
                         savepoint had {old}"
                    ))
                    .about(label)
                    .hint(
                        "if a state descriptor was renamed, its state started empty. In that case, \
                         roll back and restore the old name",
                    )
            })
        },
    );
    check.unless(
        found.collect(),
        "no state of the new job's restored operators seems to have been renamed",
    )
}

/// The sizes of each operator that had state or has state now. The earlier size comes from the old
/// job's last checkpoint if that was read, and otherwise from the restored snapshot.
pub fn operator_sizes(
    state_mapping: &StateMapping,
    restored: Option<&Snapshot>,
    now: &Snapshot,
) -> Vec<OperatorSize> {
    let saved =
        restored.map(|restored| state_mapping.restored_operators(restored)).unwrap_or_default();
    let size_of = |new_operator: &OperatorMapping| {
        let after = now.operators.iter().find(|operator| operator.id == new_operator.id);
        let saved =
            saved.iter().find(|(own, _)| own.id == new_operator.id).map(|(_, saved)| *saved);
        let before =
            saved.map(|saved| state_mapping.sizes.get(&saved.id).copied().unwrap_or(saved.bytes));
        let states =
            after.into_iter().flat_map(state_names).filter(|name| !INTERNAL_STATES.contains(name));
        let (operator, states) = (new_operator.label.clone(), states.map(Into::into).collect());
        OperatorSize { operator, before, after: after.map(|it| it.bytes), states }
    };
    state_mapping
        .operators
        .iter()
        .map(size_of)
        .filter(|it| it.before.max(it.after) > Some(0))
        .collect()
}

fn state_names(operator: &SavedOperator) -> impl Iterator<Item = &str> {
    operator.states.iter().filter(|state| !state.is_timers()).map(|state| state.name.as_str())
}
