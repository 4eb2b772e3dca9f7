//! A field of a POJO or an Avro record that is renamed.
//!
//! Flink sees one field that is removed and one that is added. Both are allowed, so it drops the
//! saved values and gives the new field its default.

use std::collections::BTreeMap;

use serde_json::Value;

use super::CHECK;
use crate::base::words;
use crate::checks::Finding;
use crate::checks::state::assignment::{OldOperator, StateAssignment};
use crate::graph::Operator;
use crate::savepoint::Serializer;

/// The type of each field, by its name.
type Fields = BTreeMap<String, String>;

pub fn judge(assignment: &StateAssignment, old: &OldOperator, new: &Operator) -> Option<Finding> {
    let used = old.states.iter().filter(|it| !it.is_timers() && !assignment.drops_state(old, it));
    let found = used.flat_map(|state| {
        let registered = assignment.opened(old).and_then(|it| it.counterpart(state)?.state());
        let mut now = BTreeMap::new();
        for saved in state.serializers().flat_map(Serializer::all) {
            let class = assignment.new.classes.get(saved.class()).and_then(Option::as_ref);
            now.extend(
                class.and_then(|it| it.serializer.as_ref()).map(records).unwrap_or_default(),
            );
        }
        now.extend(registered.iter().flat_map(|it| it.serializers()).flat_map(records));
        let place = format!("state `{}` of `{}`", state.name, new.label());
        let saved = state.serializers().flat_map(records);
        saved.filter_map(move |(class, before)| compare(&place, &class, &before, now.get(&class)?))
    });
    found.min_by_key(|finding| !finding.failed())
}

fn compare(place: &str, class: &str, old: &Fields, new: &Fields) -> Option<Finding> {
    let only_in = |own: &'_ Fields, other: &Fields| -> Fields {
        own.clone().into_iter().filter(|(name, _)| !other.contains_key(name)).collect()
    };
    let (removed, added) = (only_in(old, new), only_in(new, old));
    if removed.is_empty() || added.is_empty() {
        return None;
    }
    let message = format!(
        "in {place}, {class} loses the field {} and gains the field {}. If that is a rename, the \
         field would lose its saved values",
        words::some_of(removed.keys()),
        words::some_of(added.keys()),
    );
    let is_number =
        |kind: &str| ["short", "int", "long", "float", "double"].contains(&&*kind.to_lowercase());
    let is_alike = |a: &String, b: &String| a == b || is_number(a) && is_number(b);
    let is_rename = removed.values().any(|old| added.values().any(|new| is_alike(old, new)));
    let finding = if is_rename { CHECK.fail(message) } else { CHECK.warn(message) };
    Some(finding.hint("keep the field's old name. In an Avro schema, you can list it in `aliases`"))
}

/// The fields of every POJO and every Avro record in a serializer, by the name of the class.
fn records(serializer: &Serializer) -> BTreeMap<String, Fields> {
    let mut all = BTreeMap::new();
    for inner in serializer.all() {
        match inner {
            Serializer::Pojo { class, fields, .. } => {
                let fields = fields.iter().map(|it| (it.name.clone(), it.serializer.to_string()));
                all.insert(class.clone(), fields.collect());
            }
            Serializer::Avro { schema, .. } => {
                add_avro_records(&serde_json::from_str(schema).unwrap_or_default(), &mut all);
            }
            _ => {}
        }
    }
    all
}

/// A field is listed under its aliases too, because Avro reads a saved field of such a name into
/// it.
fn add_avro_records(schema: &Value, all: &mut BTreeMap<String, Fields>) {
    if let Some((name, fields)) = schema["name"].as_str().zip(schema["fields"].as_array()) {
        let entries = fields.iter().flat_map(|field| {
            let aliases = field["aliases"].as_array().into_iter().flatten();
            let names = aliases.chain([&field["name"]]).filter_map(Value::as_str);
            names.map(|name| (name.to_owned(), avro_type(&field["type"])))
        });
        all.insert(name.to_owned(), entries.collect());
    }
    match schema {
        Value::Array(items) => items.iter().for_each(|item| add_avro_records(item, all)),
        Value::Object(members) => members.values().for_each(|item| add_avro_records(item, all)),
        _ => {}
    }
}

/// An added field needs a default, and so is often made optional. That makes no difference here.
fn avro_type(schema: &Value) -> String {
    match schema {
        Value::String(name) => name.clone(),
        Value::Array(union) => union.iter().filter(|it| *it != "null").map(avro_type).collect(),
        Value::Object(members) => members.get("type").map(avro_type).unwrap_or_default(),
        _ => String::new(),
    }
}
