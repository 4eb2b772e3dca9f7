//! The options in a spec. The Kubernetes operator accepts nested keys, lists, numbers and booleans,
//! and hands Flink one text for each key.

use std::collections::BTreeMap;

use serde_json::Value;

/// The options as Flink gets them.
pub fn flatten(options: &Value) -> BTreeMap<String, String> {
    let set = entries(options).into_iter().filter(|(_, value)| !value.is_null());
    set.map(|(key, value)| (key, text(value))).collect()
}

/// Sets each option of `changes`, or removes it if its value is null. An option stays at the place
/// where it is written. If flinkup moved it, the owner's next apply would add it a second time.
pub fn change(options: &mut Value, changes: &Value) {
    for (key, value) in entries(changes) {
        let value = Some(value).filter(|it| !it.is_null()).map(text);
        if !replace(options, &key, value.as_deref())
            && let Some(value) = value
        {
            options[key] = value.into();
        }
    }
}

/// Turns numbers and booleans into text, which the schema of older versions requires.
pub fn quote(options: &mut Value) {
    match options {
        Value::Object(all) => all.values_mut().for_each(quote),
        Value::Number(_) | Value::Bool(_) => *options = text(options).into(),
        Value::Null | Value::String(_) | Value::Array(_) => {}
    }
}

/// Returns whether the option was there.
fn replace(options: &mut Value, key: &str, value: Option<&str>) -> bool {
    let mut is_found = false;
    let Some(all) = options.as_object_mut() else { return false };
    all.retain(|name, own| match key.strip_prefix(name) {
        Some("") if !own.is_object() => {
            is_found = true;
            if let Some(value) = value.filter(|value| *value != text(own)) {
                *own = value.into();
            }
            value.is_some()
        }
        Some(rest) if rest.strip_prefix('.').is_some_and(|rest| replace(own, rest, value)) => {
            is_found = true;
            !entries(own).is_empty()
        }
        _ => true,
    });
    is_found
}

fn entries(options: &Value) -> Vec<(String, &Value)> {
    let mut all = Vec::new();
    for (key, value) in options.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => all
                .extend(entries(value).into_iter().map(|(rest, it)| (format!("{key}.{rest}"), it))),
            _ => all.push((key.clone(), value)),
        }
    }
    all
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(";"),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_option_is_changed_where_it_is_written() {
        let mut options = json!({
            "state": {"backend.type": "hashmap", "old": {"key": 1}},
            "slots": 2,
            "list": ["a", 1],
        });
        assert_eq!(flatten(&options)["list"], "a;1");
        let changes = json!({
            "state.backend": {"type": "rocksdb"}, "state.old.key": null,
            "slots": "2", "list": "a;1", "new": {"key": true},
        });
        change(&mut options, &changes);
        let expected = json!({
            "state": {"backend.type": "rocksdb"}, "slots": 2, "list": ["a", 1], "new.key": "true",
        });
        assert_eq!(options, expected);
    }
}
