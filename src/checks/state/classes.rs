//! Checks that the new build has every class that the state refers to.
//!
//! A restore loads all of those classes, even for a state that the job no longer uses.

use super::assignment::StateAssignment;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::SavedClasses;
use crate::savepoint::{Serializer, Snapshot, State};

const CHECK: Check = Check::StateClasses;

/// The classes to ask the probe about.
pub fn named_in(snapshot: Option<&Snapshot>) -> SavedClasses {
    let operators = snapshot.iter().flat_map(|snapshot| &snapshot.operators);
    let serializers =
        operators.flat_map(|op| op.states.iter().flat_map(State::serializers).chain(&op.key));
    let mut classes = SavedClasses::new();
    for serializer in serializers.flat_map(Serializer::all) {
        let snapshots = classes.entry(serializer.class().to_owned()).or_default();
        if let Serializer::Avro { bytes, .. } = serializer {
            snapshots.insert(bytes.clone());
        }
    }
    classes
}

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let is_gone =
        |inner: &&Serializer| matches!(assignment.new.classes.get(inner.class()), Some(None));
    let found = assignment.pairs().filter_map(|(old_operator, new_operator)| {
        let (place, gone) = old_operator.serializers().find_map(|(place, serializer)| {
            Some((place, serializer.all().into_iter().find(is_gone)?.class()))
        })?;
        let needs = format!("{place} of `{}` needs {gone}", new_operator.label());
        let finding = if gone.starts_with("org.apache.flink.") {
            let flink = &assignment.new.flink_version;
            CHECK.fail(format!("{needs}, which is neither in Flink {flink} nor in the jar")).hint(
                "add the library with that class to the jar, or first use the State Processor API \
                 on the old Flink to move the state to another serializer",
            )
        } else {
            CHECK.fail(format!("{needs}, which is not in the jar")).hint(
                "keep the class under its old name, or rewrite the state with the State Processor \
                 API",
            )
        };
        Some(finding.about(new_operator.label()))
    });
    let loaded = assignment.new.classes.values().flatten().count() as u64;
    let pass =
        format!("the build can load the {} that the state needs", words::count(loaded, "type"));
    assignment.conclude(CHECK, found.collect(), &pass)
}
