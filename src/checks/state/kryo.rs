//! Checks where the job uses Kryo.
//!
//! Flink falls back to Kryo if none of its own serializers supports a class. Kryo has no
//! schema evolution, and the Kryo version in Flink 2 cannot read data from the version in Flink 1.

use std::collections::{BTreeSet, HashMap};

use super::assignment::{OldOperator, StateAssignment};
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::Serializer;

const CHECK: Check = Check::Kryo;

/// Pairs of a place, such as a state or the key, and the class that Kryo serializes there.
type Uses<'a> = BTreeSet<(String, &'a str)>;

pub fn judge(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let old_operators: HashMap<_, _> = assignment
        .pairs()
        .map(|(old_operator, new_operator)| (new_operator.id, old_operator))
        .collect();
    let mut found: Vec<_> = (assignment.new.operators.iter())
        .filter_map(|new| {
            judge_operator(assignment, new, old_operators.get(&new.id).copied(), crosses_major)
        })
        .collect();
    // On a first start there is no saved state, so the job graph is all that there is to check.
    if found.is_empty()
        && assignment.unread_cause().is_some()
        && assignment.old_operators.is_empty()
    {
        return vec![CHECK.pass("the job graph shows no key, stream or state that uses Kryo")];
    }
    if crosses_major && assignment.unread_cause().is_some() {
        let message = "Flink 2 cannot read state that Flink 1 wrote with Kryo, and flinkup could \
                       not read the state to check for Kryo";
        found.push(
            CHECK.inconclusive(message).hint(
                "run `plan --savepoint` on a copy of the savepoint that this machine can read",
            ),
        );
    }
    assignment.conclude(CHECK, found, "no state, key or stream uses Kryo")
}

fn judge_operator(
    assignment: &StateAssignment,
    new: &Operator,
    old_operator: Option<&OldOperator>,
    crosses_major: bool,
) -> Option<Finding> {
    let label = new.label();
    let saved = uses(old_operator.iter().flat_map(|old| old.serializers()));
    if crosses_major && !saved.is_empty() {
        let message = format!(
            "Flink 2 cannot read data that Flink 1 wrote with Kryo, and `{label}` uses Kryo for"
        );
        let hint = "first use the State Processor API on Flink 1 to move that state to POJOs or \
                    Avro";
        return Some(CHECK.fail(format!("{message} {}", list(&saved))).about(label).hint(hint));
    }
    let opened = assignment.evidence.dry_starts.and_then(|it| it.new.as_ref().ok()?.opened(new.id));
    let registered = opened.iter().flat_map(|it| &it.states).filter_map(|it| it.state());
    let registered = Vec::from_iter(registered.filter(|state| !state.is_timers()));
    let mut all = uses(
        serializers_in_graph(new)
            .chain(registered.iter().map(|it| (format!("state `{}`", it.name), &it.serializer)))
            .chain(old_operator.iter().flat_map(|old| added_field_serializers(assignment, old))),
    );
    all.extend(saved.iter().cloned());
    // A serializer that the job has registered, as for Protobuf, has its own rules of evolution.
    all.retain(|(_, class)| {
        !assignment.new.kryo.get(*class).is_some_and(|it| it.has_own_serializer())
    });
    if all.is_empty() {
        return None;
    }
    let message = format!("`{label}` uses Kryo for {}", list(&all));
    let hint = "use POJOs or Avro, and set `pipeline.generic-types: false` to prevent any new use \
                of Kryo";
    Some(CHECK.warn(message).about(label).hint(hint))
}

fn serializers_in_graph(operator: &Operator) -> impl Iterator<Item = (String, &Serializer)> {
    let states = operator.states.iter().map(|s| (format!("state `{}`", s.name), &s.serializer));
    let others =
        [("the key".to_owned(), &operator.key), ("its output".to_owned(), &operator.output)];
    states.chain(others).filter_map(|(place, serializer)| Some((place, serializer.as_ref()?)))
}

/// The serializers of the fields that the new build adds to saved POJOs. A new field may use Kryo.
fn added_field_serializers<'a>(
    assignment: &'a StateAssignment,
    old_operator: &'a OldOperator,
) -> Vec<(String, &'a Serializer)> {
    let mut gained = Vec::new();
    for (place, serializer) in old_operator.serializers() {
        for saved in serializer.all() {
            let class = assignment.new.classes.get(saved.class()).and_then(Option::as_ref);
            if let (Serializer::Pojo { fields: old, .. }, Some(Serializer::Pojo { fields, .. })) =
                (saved, class.and_then(|class| class.serializer.as_ref()))
            {
                let added = fields.iter().filter(|new| old.iter().all(|old| old.name != new.name));
                gained.extend(added.map(|field| (place.clone(), &field.serializer)));
            }
        }
    }
    gained
}

fn uses<'a>(places: impl Iterator<Item = (String, &'a Serializer)>) -> Uses<'a> {
    let each = |(place, serializer): (String, &'a Serializer)| {
        serializer.kryo_classes().map(move |class| (place.clone(), class))
    };
    places.flat_map(each).collect()
}

fn list(uses: &Uses) -> String {
    uses.iter().map(|(place, class)| format!("{place} ({class})")).collect::<Vec<_>>().join(", ")
}
