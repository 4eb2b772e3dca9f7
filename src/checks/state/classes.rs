//! A restore loads every class that the state names, even for a state that is no longer used.

use std::collections::BTreeSet;

use super::assignment::StateAssignment;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::{Serializer, Snapshot, State};

const CHECK: Check = Check::StateClasses;

/// The classes to ask the probe about.
pub fn named_in(snapshot: Option<&Snapshot>) -> BTreeSet<String> {
    let operators = snapshot.iter().flat_map(|snapshot| &snapshot.operators);
    let serializers =
        operators.flat_map(|op| op.states.iter().flat_map(State::serializers).chain(&op.key));
    serializers.flat_map(Serializer::all).map(|inner| inner.class().to_owned()).collect()
}

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let is_gone =
        |inner: &&Serializer| matches!(assignment.new.classes.get(inner.class()), Some(None));
    let found = assignment.pairs().filter_map(|(held, new_operator)| {
        let (place, gone) = held.serializers().find_map(|(place, serializer)| {
            Some((place, serializer.all().into_iter().find(is_gone)?.class()))
        })?;
        let needs = format!("{place} of `{}` needs {gone}", new_operator.label());
        let finding = if gone.starts_with("org.apache.flink.") {
            let flink = &assignment.new.flink_version;
            CHECK.fail(format!("{needs}, which neither Flink {flink} nor the jar has")).hint(
                "bundle the library that has it, or move the state to another serializer on the old \
                 Flink first, with the State Processor API",
            )
        } else {
            CHECK.fail(format!("{needs}, which the jar lacks")).hint(
                "keep the class under its old name, or rewrite the state with the State Processor API",
            )
        };
        Some(finding.about(new_operator.label()))
    });
    let loaded = assignment.new.classes.values().flatten().count() as u64;
    let pass = format!("the build loads the {} that the state needs", words::count(loaded, "type"));
    assignment.conclude(CHECK, found.collect(), &pass)
}
