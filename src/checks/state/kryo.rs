//! Kryo is Flink's fallback for a class that it does not understand. It has no schema evolution,
//! and Flink 2 has a Kryo that cannot read Flink 1's.

use std::collections::{BTreeSet, HashMap};

use super::assignment::{OldOperator, StateAssignment};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::Serializer;

const CHECK: Check = Check::Kryo;

/// A place, and the class that goes through Kryo there.
type Uses<'a> = BTreeSet<(String, &'a str)>;

pub fn judge(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let inherited: HashMap<_, _> =
        assignment.pairs().map(|(held, new_operator)| (new_operator.id, held)).collect();
    let mut found: Vec<_> = (assignment.new.operators.iter())
        .filter_map(|new| {
            objection(assignment, new, inherited.get(&new.id).copied(), crosses_major)
        })
        .collect();
    // A first start has no state that could be unread.
    if found.is_empty() && assignment.blindness().is_some() && assignment.held.is_empty() {
        return vec![CHECK.pass("in no key, stream or state that the graph shows")];
    }
    if crosses_major && assignment.blindness().is_some() {
        let message = "Flink 2 cannot read Kryo state of Flink 1, and the state is unread";
        found.push(CHECK.inconclusive(message).hint("run `plan --savepoint` on a copy of it"));
    }
    assignment.conclude(CHECK, found, "in no state, key or stream")
}

fn objection(
    assignment: &StateAssignment,
    new: &Operator,
    held: Option<&OldOperator>,
    crosses_major: bool,
) -> Option<Finding> {
    let label = new.label();
    let saved = uses(held.iter().flat_map(|held| held.serializers()));
    if crosses_major && !saved.is_empty() {
        let message = format!("Flink 2 cannot read Flink 1's Kryo, which `{label}` has in");
        let hint =
            "move that state to POJOs or Avro on Flink 1 first, with the State Processor API";
        return Some(CHECK.fail(format!("{message} {}", list(&saved))).about(label).hint(hint));
    }
    let mut all = uses(own(new).chain(held.iter().flat_map(|held| evolved(assignment, held))));
    all.extend(saved.iter().cloned());
    if all.is_empty() {
        return None;
    }
    let mut message = format!("`{label}` uses Kryo for {}", list(&all));
    let classes: BTreeSet<_> = saved.iter().map(|(_, class)| *class).collect();
    message.extend(classes.into_iter().filter_map(|class| change_of(assignment, class)));
    let hint = "use POJOs or Avro, and set `pipeline.generic-types: false` to keep it so";
    Some(CHECK.warn(message).about(label).hint(hint))
}

fn own(operator: &Operator) -> impl Iterator<Item = (String, &Serializer)> {
    let states = operator.states.iter().map(|s| (format!("state `{}`", s.name), &s.serializer));
    let others =
        [("the key".to_owned(), &operator.key), ("its output".to_owned(), &operator.output)];
    states.chain(others).filter_map(|(place, serializer)| Some((place, serializer.as_ref()?)))
}

/// A saved POJO can gain a field that goes through Kryo.
fn evolved<'a>(
    assignment: &'a StateAssignment,
    held: &'a OldOperator,
) -> Vec<(String, &'a Serializer)> {
    let mut gained = Vec::new();
    for (place, serializer) in held.serializers() {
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

fn change_of(assignment: &StateAssignment, class: &str) -> Option<String> {
    let [old, new] = [assignment.evidence.old?, assignment.new]
        .map(|build| Some(BTreeSet::from_iter(&build.classes.get(class)?.as_ref()?.fields)));
    let (old, new) = old.zip(new).filter(|(old, new)| old != new)?;
    let fields = words::quoted(old.symmetric_difference(&new));
    Some(format!(". {class} differs in {fields}, so Kryo is likely to misread what is saved"))
}
