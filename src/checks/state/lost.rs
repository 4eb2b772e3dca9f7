//! Checks that the new build still uses each saved state.
//!
//! Flink restores a state that the job never registers, and reports no error. So after a state's
//! descriptor is renamed, the job silently starts that state empty.

use super::assignment::{OldOperator, StateAssignment};
use super::sql;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{OpenedOperator, Operator, RegisteredState};
use crate::savepoint::{OperatorId, State};

const CHECK: Check = Check::StateLost;

/// What becomes of a saved state whose operator is still in the graph.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Used,
    Lost,
    /// An earlier release stopped using it, and Flink has kept it since.
    AlreadyUnused,
    /// The operator was not opened, or may register the state at the first record.
    Unknown,
}

impl StateAssignment<'_> {
    pub(super) fn fate(&self, old: &OldOperator, state: &State) -> Fate {
        let Some(opened) = self.opened(old) else { return Fate::Unknown };
        let in_new = opened.counterpart(state);
        if in_new.is_some_and(|it| !it.is_only_declared) {
            return Fate::Used;
        }
        let mut added = added_states(opened, state);
        let in_old = self.evidence.dry_starts.and_then(|it| it.opened_in_old(old.id));
        match (in_old.map(|it| it.counterpart(state)), in_new) {
            // A descriptor that is left over from before a rename is not a use of the state.
            (Some(Some(before)), Some(_)) if !before.is_only_declared => {
                if added.any(|it| !it.is_only_declared) { Fate::Lost } else { Fate::Used }
            }
            (_, Some(_)) => Fate::Used,
            (Some(Some(before)), None) if !before.is_only_declared => Fate::Lost,
            (Some(Some(_)), None) if added.next().is_some() => Fate::Lost,
            // Only keyed state can be registered after the operator has opened.
            (Some(None), None) if !state.is_keyed() => Fate::AlreadyUnused,
            (None, None) if !state.is_keyed() || added.any(|it| is_alike(it, state)) => Fate::Lost,
            _ => Fate::Unknown,
        }
    }

    /// The old operators that have a state which the new build's dry start has not registered.
    pub fn with_unregistered_state(&self) -> Vec<OperatorId> {
        self.operators_with(|old, state| {
            let is_registered = |it: &RegisteredState| !it.is_only_declared;
            self.opened(old).is_some_and(|new| !new.counterpart(state).is_some_and(is_registered))
        })
    }

    pub fn with_lost_keyed_state(&self) -> Vec<OperatorId> {
        self.operators_with(|old, state| state.is_keyed() && self.fate(old, state) == Fate::Lost)
    }

    fn operators_with(&self, is_wanted: impl Fn(&OldOperator, &State) -> bool) -> Vec<OperatorId> {
        let has_one = |old: &&OldOperator| old.states.iter().any(|state| is_wanted(old, state));
        self.pairs().map(|(old, _)| old).filter(has_one).map(|old| old.id).collect()
    }

    /// The states that would be lost although they may hold data, as `drop-state` entries.
    pub(super) fn lost_entries(&self) -> impl Iterator<Item = String> {
        self.pairs().flat_map(|(old, _)| {
            let lost = self.lost(old).filter(|state| self.holds_data(old, state) != Some(false));
            lost.map(|state| old.entry_of(state))
        })
    }

    fn lost<'s>(&'s self, old: &'s OldOperator) -> impl Iterator<Item = &'s State> {
        let is_lost = move |state: &&State| self.fate(old, state) == Fate::Lost;
        old.states.iter().filter(is_lost).filter(move |state| !self.drops_state(old, state))
    }

    fn holds_data(&self, old: &OldOperator, state: &State) -> Option<bool> {
        let filled = match state.is_keyed() {
            true => self.evidence.dry_starts?.filled.get(&old.id),
            false => old.filled_lists,
        };
        Some(filled?.contains(&state.name))
    }
}

/// The states that the operator registers, that were not saved, and that could replace `saved`.
fn added_states<'a>(
    opened: &'a OpenedOperator,
    saved: &State,
) -> impl Iterator<Item = &'a RegisteredState> {
    let is_timers = saved.is_timers();
    let is_added = move |it: &&RegisteredState| (it.kind == "timers") == is_timers;
    opened.states.iter().filter(|it| it.verdicts.is_none()).filter(is_added)
}

fn is_alike(new: &RegisteredState, saved: &State) -> bool {
    new.kind == saved.kind && new.serializer().as_ref() == Some(&saved.serializer)
}

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    if assignment.evidence.dry_starts.is_none_or(|starts| starts.new.is_err()) {
        return Vec::new();
    }
    let found = assignment.pairs().filter_map(|(old, new)| judge_operator(assignment, old, new));
    let used = assignment.pairs().flat_map(|(old, _)| {
        let states = old.states.iter().filter(|state| !state.is_timers());
        states.filter(|state| assignment.fate(old, state) == Fate::Used)
    });
    let used = words::count(used.count() as u64, "saved state");
    CHECK.unless(found.collect(), format!("the new build uses {used}, and is not seen to lose any"))
}

fn judge_operator(
    assignment: &StateAssignment,
    old: &OldOperator,
    new: &Operator,
) -> Option<Finding> {
    // Flink registers the timer states of every process function, and most of them stay empty.
    let (filled, empty): (Vec<_>, Vec<_>) = (assignment.lost(old))
        .filter(|state| !state.is_timers() || assignment.holds_data(old, state) != Some(false))
        .partition(|state| assignment.holds_data(old, state).unwrap_or(!state.is_timers()));
    let (name, side) = (sql::name_of(assignment.new, new), assignment.side);
    let lost = if filled.is_empty() { &empty } else { &filled };
    let states = words::quoted(lost.iter().map(|state| &state.name));
    let mut message = format!("{name} no longer registers the state {states}, ");
    message += match (filled.is_empty(), lost.first()?.is_timers()) {
        (false, _) => "so the job would lose what that state holds",
        (true, false) => "which is empty now. Anything that it holds at the stop is lost",
        (true, true) => "so any timers that are set now would never fire",
    };
    let added = Vec::from_iter(added_states(assignment.opened(old)?, lost[0]).map(|it| &it.name));
    let mut finding = match filled.is_empty() {
        true => CHECK.warn(message),
        false => CHECK.fail(message),
    };
    if !added.is_empty() && !new.is_sql {
        let added = words::some_of(added);
        finding.message += &format!(". It registers the new state {added}, which starts empty");
        finding = finding.hint("if the state was renamed, give its descriptor the old name back");
    }
    let entries = words::quoted(lost.iter().map(|state| old.entry_of(state)));
    let hint = format!("to drop that state on purpose, add {entries} to `{side}`");
    Some(finding.about(new.label()).hint(hint))
}
