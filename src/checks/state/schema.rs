//! Whether the new build can read each state's values.
//!
//! A graph shows few states, since most are registered at run time. But a snapshot names the class
//! of each POJO, Avro record and enum, and the probe says what the new jar makes of that class.

use super::assignment::StateAssignment;
use super::fit::{Fit, fit, worst};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{Class, JobGraph, Operator};
use crate::savepoint::{Serializer, State};

const CHECK: Check = Check::StateSchema;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let (mut compared, mut found) = (0_u64, Vec::new());
    for (held, new_operator) in assignment.pairs() {
        let fits = held.states.iter().filter(|state| !state.is_timers()).filter_map(|state| {
            let fit =
                by_descriptor(state, new_operator).or_else(|| by_classes(assignment, state))?;
            Some(fit.within(&format!("state `{}` of `{}`", state.name, new_operator.label())))
        });
        let finding = match worst(fits.inspect(|_| compared += 1)) {
            Fit::Same | Fit::Migrates(_) => continue,
            Fit::Unknown(why) => CHECK.inconclusive(why),
            Fit::Breaks(why) => CHECK.fail(why).hint(
                "keep the old type and add a new field beside it, or rewrite the state with the \
                 State Processor API",
            ),
        };
        found.push(finding.about(new_operator.label()));
    }
    if compared == 0 && assignment.blindness().is_none() {
        return vec![CHECK.skipped("no state's new type shows before the job runs")];
    }
    let states = words::count(compared, "state");
    let pass = format!("no type breaks, in the {states} whose new type shows before the job runs");
    assignment.conclude(CHECK, found, &pass)
}

fn by_descriptor(state: &State, new_operator: &Operator) -> Option<Fit> {
    let declared = new_operator.states.iter().find(|declared| declared.name == state.name)?;
    let new = declared.serializer.as_ref()?;
    // Outside keyed state, Flink saves the serializers of a list's or a map's parts.
    Some(match (&state.map_key, &new.children()[..]) {
        (Some(old), [key, value]) => fit(old, key).max(fit(&state.serializer, value)),
        (None, [element]) if !state.is_keyed() => fit(&state.serializer, element),
        _ => fit(&state.serializer, new),
    })
}

fn by_classes(assignment: &StateAssignment, state: &State) -> Option<Fit> {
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

/// Flink derives a serializer from a class, unless the job gives it type information by hand.
fn by_class<'a>(assignment: &StateAssignment<'a>, saved: &Serializer) -> Option<Fit> {
    let name = saved.class();
    let class = |build: &'a JobGraph| build.classes.get(name)?.as_ref();
    let derived = |class: &Class| class.serializer.as_ref().map(|new| fit(saved, new));
    let by_hand = || Fit::Unknown(format!("{name} may get its type information only at run time"));
    if name.starts_with("org.apache.avro.generic.") {
        return Some(by_hand());
    }
    // `state-classes` reports one that is gone.
    let new = class(assignment.new)?;
    let breaks = |class| matches!(derived(class), None | Some(Fit::Breaks(_)));
    let kryo = |serializer: &Serializer| serializer.kryo_classes().count();
    Some(match assignment.evidence.old.and_then(class) {
        Some(old) if breaks(old) && old == new => Fit::Same,
        Some(old) if breaks(old) => by_hand(),
        // Type information is mostly given by hand just where Flink would fall back on Kryo.
        None if breaks(new) && new.serializer.as_ref().map(kryo) > Some(kryo(saved)) => by_hand(),
        _ => derived(new).unwrap_or_else(by_hand),
    })
}
