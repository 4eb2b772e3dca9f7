//! Guesses which new operator has replaced an old operator that has no match in the new graph.

use std::collections::HashSet;

use super::assignment::{OldOperator, StateAssignment};
use crate::base::words;
use crate::graph::{HoldsState, Operator};

/// The new operators that can hold state, but restore none.
pub struct Successors<'a>(Vec<&'a Operator>);

impl<'a> Successors<'a> {
    pub fn new(assignment: &StateAssignment<'a>) -> Self {
        let taken: HashSet<_> =
            assignment.pairs().map(|(_, new_operator)| new_operator.id).collect();
        let is_free =
            |new: &&Operator| new.holds_state != HoldsState::No && !taken.contains(&new.id);
        Self(assignment.new.operators.iter().filter(is_free).collect())
    }

    /// Returns `None` for a tie, because a wrong guess would lead someone to assign the state to
    /// the wrong operator.
    pub fn of(&self, unmatched: &OldOperator) -> Option<&'a Operator> {
        let mut ranked: Vec<_> =
            self.0.iter().map(|new| (similarity(unmatched, new), *new)).collect();
        ranked.sort_by_key(|(similarity, _)| std::cmp::Reverse(*similarity));
        // If the old graph is unknown, an equal key type may be the only sign that is available.
        let threshold = if unmatched.in_old_graph.is_some() { 4 } else { 1 };
        match ranked[..] {
            [(best, _), (next, _), ..] if best == next => None,
            [(best, new), ..] if best >= threshold => Some(new),
            _ => None,
        }
    }
}

fn similarity(old: &OldOperator, new: &Operator) -> u32 {
    let is_declared = |name| new.states.iter().any(|declared| declared.name == name);
    let uids = old.uid.zip(new.uid.as_deref());
    let signs = [
        (3, old.name == Some(&new.name)),
        (3, old.in_old_graph.is_some_and(|old| old.class == new.class)),
        (2, old.states.iter().any(|state| is_declared(state.name.as_str()))),
        (2, uids.is_some_and(|(old, new)| words::nearest(old, [new]).is_some())),
        (1, old.in_old_graph.is_some_and(|old| old.inputs == new.inputs)),
        (1, old.key == new.key.as_ref()),
    ];
    signs.iter().filter(|(_, holds)| *holds).map(|(weight, _)| weight).sum()
}
