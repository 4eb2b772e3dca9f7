//! Checks whether the new build can read the values of each state.
//!
//! A job graph shows few states, because most are registered at run time. But a snapshot names the
//! class of each POJO, Avro record and enum, and the probe reports which serializer the new jar
//! uses for that class.

use super::assignment::StateAssignment;
use super::compatibility::{Compatibility, compatibility, worst};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{Class, JobGraph, Operator};
use crate::savepoint::{Serializer, State};

const CHECK: Check = Check::StateSchema;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let (mut compared, mut found) = (0_u64, Vec::new());
    for (old_operator, new_operator) in assignment.pairs() {
        let results =
            old_operator.states.iter().filter(|state| !state.is_timers()).filter_map(|state| {
                let compatibility =
                    by_descriptor(state, new_operator).or_else(|| by_classes(assignment, state))?;
                Some(compatibility.within(&format!(
                    "state `{}` of `{}`",
                    state.name,
                    new_operator.label()
                )))
            });
        let finding = match worst(results.inspect(|_| compared += 1)) {
            Compatibility::Same | Compatibility::Migrates(_) => continue,
            Compatibility::Unknown(why) => CHECK.inconclusive(why),
            Compatibility::Breaks(why) => CHECK.fail(why).hint(
                "keep the old type and add a new field next to it, or rewrite the state with the \
                 State Processor API",
            ),
        };
        found.push(finding.about(new_operator.label()));
    }
    if compared == 0 && assignment.unread_cause().is_none() {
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

fn by_descriptor(state: &State, new_operator: &Operator) -> Option<Compatibility> {
    let declared = new_operator.states.iter().find(|declared| declared.name == state.name)?;
    let new = declared.serializer.as_ref()?;
    // Outside keyed state, Flink saves the serializers of a list's or a map's parts.
    Some(match (&state.map_key, &new.children()[..]) {
        (Some(old), [key, value]) => {
            compatibility(old, key).max(compatibility(&state.serializer, value))
        }
        (None, [element]) if !state.is_keyed() => compatibility(&state.serializer, element),
        _ => compatibility(&state.serializer, new),
    })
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
            [serializer].into_iter().chain(subclasses.iter().flat_map(outermost_classes)).collect()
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
    // The `state-classes` check reports a class that is missing.
    let new = class(assignment.new)?;
    let breaks = |class| matches!(derived(class), None | Some(Compatibility::Breaks(_)));
    let kryo = |serializer: &Serializer| serializer.kryo_classes().count();
    Some(match assignment.evidence.old.and_then(class) {
        Some(old) if breaks(old) && old == new => Compatibility::Same,
        Some(old) if breaks(old) => unknown(),
        // Jobs usually give explicit type information exactly where Flink would otherwise fall back
        // to Kryo.
        None if breaks(new) && new.serializer.as_ref().map(kryo) > Some(kryo(saved)) => unknown(),
        _ => derived(new).unwrap_or_else(unknown),
    })
}
