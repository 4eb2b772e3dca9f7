//! Checks whether the new build can read the values of each state.
//!
//! For a state that the dry start has seen, the verdict is Flink's own. For any other state, the
//! snapshot still names the class of each POJO, Avro record and enum, and the probe reports which
//! serializer the new jar uses for that class.

use super::assignment::{OldOperator, StateAssignment};
use super::compatibility::{Compatibility, compatibility, worst};
use super::{kryo_layout, sql, verdict};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{Class, JobGraph, Operator};
use crate::savepoint::{Serializer, State};

const CHECK: Check = Check::StateSchema;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let (mut compared, mut found) = (0_u64, Vec::new());
    for (old, new) in assignment.pairs() {
        let result = |state: &State| {
            let result = judge_state(assignment, old, new, state)?;
            compared += u64::from(!state.is_timers());
            Some(match new.is_sql {
                _ if result == Compatibility::Same => result,
                true => {
                    result.within(&format!("the state of {}", sql::name_of(assignment.new, new)))
                }
                false => result.within(&format!("state `{}` of `{}`", state.name, new.label())),
            })
        };
        // A change of the key also changes the timers, and the `key-type` check reports that.
        let has_other_key =
            assignment.opened(old).and_then(|it| it.key.as_ref()).is_some_and(|it| !it.is_as_is());
        let states = old.states.iter().filter(|state| !(state.is_timers() && has_other_key));
        let finding = match worst(states.filter_map(result)) {
            Compatibility::Same | Compatibility::Migrates(_) => continue,
            Compatibility::Unknown(why) => CHECK.inconclusive(why),
            Compatibility::Breaks(why) if new.is_sql => {
                sql::with_changes(CHECK.fail(why), assignment, old, new)
            }
            Compatibility::Breaks(why) => CHECK.fail(why).hint(
                "keep the old type, and add a new field or a new state next to it, or rewrite the \
                 state with the State Processor API",
            ),
        };
        found.push(finding.about(new.label()));
    }
    if compared == 0 && found.is_empty() && assignment.unread_cause().is_none() {
        return vec![
            CHECK.skipped("flinkup cannot see the new type of any state before the job runs"),
        ];
    }
    let states = words::count(compared, "state");
    let pass = format!(
        "flinkup can see the new type of {states} before the job runs, and found no incompatible \
         change"
    );
    assignment.conclude(CHECK, found, &pass)
}

/// Describes the first state whose schema is seen to change, even if Flink can migrate it.
pub fn changed(assignment: &StateAssignment) -> Option<String> {
    assignment.pairs().find_map(|(old, new)| {
        let changes = |state: &&State| {
            let registered = assignment.opened(old).and_then(|it| it.counterpart(state));
            match registered.and_then(|it| it.verdicts.as_ref()) {
                Some(it) => [&it.value].into_iter().chain(&it.map_key).any(|it| !it.is_as_is()),
                None => judge_state(assignment, old, new, state) > Some(Compatibility::Same),
            }
        };
        let state = old.states.iter().find(changes)?;
        Some(format!("the schema of the state `{}` of `{}` changes", state.name, new.label()))
    })
}

/// Returns `None` if nothing shows the state's new type.
fn judge_state(
    assignment: &StateAssignment,
    old: &OldOperator,
    new: &Operator,
    state: &State,
) -> Option<Compatibility> {
    let opened = assignment.opened(old);
    let is_reported =
        |it: &Serializer| matches!(assignment.new.classes.get(it.class()), Some(None));
    // The `state-classes` check reports a class that is missing.
    if state.serializers().flat_map(Serializer::all).any(is_reported) {
        return None;
    }
    if let Some(cause) = opened.and_then(|it| it.unreadable.get(&state.name)) {
        return Some(Compatibility::Breaks(format!("Flink cannot load the serializer: {cause}")));
    }
    let by_flink = opened.and_then(|it| it.counterpart(state)).map(|registered| {
        verdict::obstacle(state, registered, &assignment.new.settings.state_backend)
            .map_or(Compatibility::Same, Compatibility::Breaks)
    });
    if state.is_timers() {
        return by_flink;
    }
    let by_kryo = assignment.evidence.old.and_then(|graph| {
        let change = |it| kryo_layout::change(it, old.in_old_graph, graph, assignment.new);
        state.serializers().find_map(change).map(Compatibility::Breaks)
    });
    let result = by_flink.or_else(|| by_descriptor(assignment, state, new));
    by_kryo.or(result).or_else(|| by_classes(assignment, state))
}

fn by_descriptor(
    assignment: &StateAssignment,
    state: &State,
    new_operator: &Operator,
) -> Option<Compatibility> {
    let declared = new_operator.states.iter().find(|declared| declared.name == state.name)?;
    let new = declared.serializer.as_ref()?;
    // Outside keyed state, Flink saves the serializers of a list's or a map's parts.
    let result = match (&state.map_key, &new.children()[..]) {
        (Some(old), [key, value]) => {
            compatibility(old, key).max(compatibility(&state.serializer, value))
        }
        (None, [element]) if !state.is_keyed() => compatibility(&state.serializer, element),
        _ => compatibility(&state.serializer, new),
    };
    let is_avro = |it: &Serializer| matches!(it, Serializer::Avro { .. });
    match result {
        Compatibility::Unknown(_) if new.all().into_iter().any(is_avro) => {
            by_classes(assignment, state)
        }
        result => Some(result),
    }
}

fn by_classes(assignment: &StateAssignment, state: &State) -> Option<Compatibility> {
    let evolving = state.serializers().flat_map(outermost_classes);
    evolving.filter_map(|saved| by_class(assignment, saved)).max()
}

fn outermost_classes(serializer: &Serializer) -> Vec<&Serializer> {
    match serializer {
        Serializer::Other { nested, .. } => nested.iter().flat_map(outermost_classes).collect(),
        Serializer::Kryo { .. } => Vec::new(),
        Serializer::Pojo { subclasses, .. } => {
            let nested = serializer.all().into_iter();
            let avro = nested.filter(|it| matches!(it, Serializer::Avro { .. }));
            let subclasses = subclasses.iter().flat_map(outermost_classes);
            [serializer].into_iter().chain(avro).chain(subclasses).collect()
        }
        Serializer::Avro { .. } | Serializer::Enum { .. } => vec![serializer],
    }
}

/// Compares a saved serializer with the one that Flink derives from the same class in the new
/// build. That comparison is not valid if the job gives Flink explicit type information.
fn by_class<'a>(assignment: &StateAssignment<'a>, saved: &Serializer) -> Option<Compatibility> {
    let name = saved.class();
    let class = |build: &'a JobGraph| build.classes.get(name)?.as_ref();
    let derived = |class: &Class| class.serializer.as_ref().map(|new| compatibility(saved, new));
    let unknown = || {
        Compatibility::Unknown(format!(
            "flinkup cannot compare {name}, because that state may get its type information only \
             at run time"
        ))
    };
    if name.starts_with("org.apache.avro.generic.") {
        return Some(unknown());
    }
    let new = class(assignment.new)?;
    if let Serializer::Avro { bytes, .. } = saved
        && let Some((verdict, serializer)) = new.verdicts.get(bytes).zip(new.serializer.as_ref())
    {
        let why = verdict.is_incompatible().then(|| verdict::explain(verdict, saved, serializer));
        return Some(why.map_or(Compatibility::Same, Compatibility::Breaks));
    }
    let breaks = |class| matches!(derived(class), None | Some(Compatibility::Breaks(_)));
    Some(match assignment.evidence.old.and_then(class) {
        Some(old) if breaks(old) && old.fields == new.fields => Compatibility::Same,
        Some(old) if breaks(old) => unknown(),
        None if breaks(new)
            && new.serializer.as_ref().is_some_and(|it| may_be_given(saved, it)) =>
        {
            unknown()
        }
        _ => derived(new).unwrap_or_else(unknown),
    })
}

/// Jobs usually give explicit type information for collections. Flink 1 would otherwise serialize
/// them with Kryo, and Flink 2 with serializers that allow nulls.
fn may_be_given(saved: &Serializer, derived: &Serializer) -> bool {
    let fallbacks = |serializer: &Serializer| {
        let is_fallback = |it: &&Serializer| it.family() == "Kryo" || it.family() == "Nullable";
        serializer.all().into_iter().filter(is_fallback).count()
    };
    fallbacks(derived) > fallbacks(saved)
}
