//! Compares how Kryo writes a state's classes in the old and in the new build.
//!
//! Kryo writes no field names, and Flink takes every change of a class for compatible. The restore
//! then fails on the data, or reads values into the wrong fields.

use std::collections::BTreeSet;

use crate::base::words;
use crate::graph::{JobGraph, KryoForm, KryoLayout, Operator};
use crate::savepoint::Serializer;

/// Returns the first change that makes the saved bytes unreadable. `operator` is in the old graph.
pub fn change(
    saved: &Serializer,
    operator: Option<&Operator>,
    old: &JobGraph,
    new: &JobGraph,
) -> Option<String> {
    let mut waiting = Vec::new();
    for serializer in saved.all() {
        match serializer {
            Serializer::Kryo { class } => {
                waiting.push(class);
                waiting.extend(
                    operator.and_then(|it| it.state_elements.get(class)).into_iter().flatten(),
                );
            }
            // A snapshot names only `java.util.List` for a field of the type `List<Item>`.
            Serializer::Pojo { class, fields, .. } if let Some(layout) = old.kryo.get(class) => {
                let of_kryo =
                    fields.iter().filter(|it| matches!(it.serializer, Serializer::Kryo { .. }));
                waiting.extend(of_kryo.filter_map(|it| layout.contains.get(&it.name)).flatten());
            }
            _ => {}
        }
    }
    let mut seen = BTreeSet::new();
    while let Some(class) = waiting.pop() {
        if let Some((before, after)) = old.kryo.get(class).zip(new.kryo.get(class))
            && seen.insert(class)
        {
            if let Some(change) = difference(before, after) {
                return Some(format!("{class} {change}, and Kryo cannot migrate a class"));
            }
            waiting.extend(before.contains.values().flatten());
        }
    }
    None
}

fn difference(old: &KryoLayout, new: &KryoLayout) -> Option<String> {
    match (old.form, new.form) {
        (KryoForm::Unknown, _) | (_, KryoForm::Unknown) => None,
        (before, after) if before != after => {
            Some(format!("is now serialized by {} instead of {}", new.serializer, old.serializer))
        }
        // New constants at the end leave the position of each saved one as it was.
        (KryoForm::Ordinal, _) => {
            (!new.parts.starts_with(&old.parts)).then(|| "reorders or loses a constant".into())
        }
        _ => {
            let [before, after] = [old, new].map(|layout| BTreeSet::from_iter(&layout.parts));
            let changes = [("loses", &before - &after), ("gains", &after - &before)];
            let changes = changes.into_iter().filter(|(_, parts)| !parts.is_empty());
            let changes = changes.map(|(verb, parts)| format!("{verb} {}", words::some_of(parts)));
            Some(Vec::from_iter(changes).join(" and ")).filter(|text| !text.is_empty())
        }
    }
}
