//! Names the state that no check could prove before the stop.

use super::INTERNAL_STATES;
use super::assignment::{OldOperator, StateAssignment};
use super::lost::Fate;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::State;

pub fn judge(assignment: &StateAssignment) -> Option<Finding> {
    assignment.evidence.dry_starts?;
    let (mut late, mut unopened) = (Vec::new(), Vec::new());
    for (old, new) in assignment.pairs() {
        let list = if assignment.opened(old).is_some() { &mut late } else { &mut unopened };
        let unknown = old.states.iter().filter(|state| is_unknown(assignment, old, new, state));
        list.extend(unknown.map(|state| format!("{}/{}", new.label(), state.name)));
    }
    let keyed = assignment.pairs().filter(|(old, new)| old.key.is_some() && !new.is_sql);
    let parts = [
        (late, "the states {}, which the new build may register only at the first record"),
        (unopened, "the states {}, whose operators were not opened"),
        (keyed.map(|(_, new)| new.label().to_owned()).collect(), "the values of the keys of {}"),
    ];
    let parts = parts.into_iter().filter(|(names, _)| !names.is_empty());
    let parts = parts.map(|(names, text)| text.replace("{}", &words::quoted(names)));
    let parts = Some(Vec::from_iter(parts).join("; ")).filter(|parts| !parts.is_empty())?;
    let message = format!("only real records can show whether these still fit: {parts}");
    Some(Check::StateUnchecked.skipped(message).hint("`flinkup rehearse` tries them"))
}

fn is_unknown(
    assignment: &StateAssignment,
    old: &OldOperator,
    new: &Operator,
    state: &State,
) -> bool {
    // A connector saves plain bytes, and the `state-meaning` check compares their formats.
    let is_of_connector =
        new.obstacle.is_some() && state.serializer.family() == "BytePrimitiveArray";
    !(state.is_timers() || is_of_connector || INTERNAL_STATES.contains(&&*state.name))
        && assignment.fate(old, state) == Fate::Unknown
        && !assignment.drops_state(old, state)
}
