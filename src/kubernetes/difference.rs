//! Compares two specs by what they mean to the Kubernetes operator. Its own copy of a spec has a
//! null or a default for each field that is not set, and its own spelling of numbers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::spec;

const DEFAULTS: [(&str, &str); 4] = [
    ("job.state", "running"),
    ("job.upgradeMode", "stateless"),
    ("job.parallelism", "0"),
    ("jobManager.replicas", "1"),
];

/// A change at a path that begins with one of these starts no new job.
const IN_PLACE: [&str; 9] = [
    "job.upgradeMode",
    "job.initialSavepointPath",
    "job.allowNonRestoredState",
    "job.savepointTriggerNonce",
    "job.checkpointTriggerNonce",
    "job.autoscalerResetNonce",
    "flinkConfiguration.kubernetes.operator",
    "flinkConfiguration.job.autoscaler",
    "flinkConfiguration.parallelism.default",
];

/// The Kubernetes operator ignores the removal of these. The autoscaler adds the last one to the
/// deployed spec only.
const IGNORED_IF_REMOVED: [&str; 3] = [
    "restartNonce",
    "job.savepointRedeployNonce",
    "flinkConfiguration.pipeline.jobvertex-parallelism-overrides",
];

/// The paths at which two specs differ, as in `job.jarURI`.
pub fn paths(old: &Value, new: &Value) -> BTreeSet<String> {
    let (old, new) = (fields(old), fields(new));
    old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).cloned().collect()
}

pub fn is_same(old: &Value, new: &Value) -> bool {
    fields(old) == fields(new)
}

/// The paths that `wanted` sets, and at which `actual` has another value.
pub fn unmet(wanted: &Value, actual: &Value) -> BTreeSet<String> {
    let set = fields(wanted);
    paths(wanted, actual).into_iter().filter(|path| set.contains_key(path)).collect()
}

/// Whether the Kubernetes operator would apply this change without a new job.
pub fn is_in_place(old: &Value, new: &Value) -> bool {
    let (old, new) = (spec::deployment(old), spec::deployment(new));
    let set = fields(new);
    paths(old, new).iter().all(|path| {
        IN_PLACE.iter().any(|prefix| path.starts_with(prefix))
            || IGNORED_IF_REMOVED.contains(&path.as_str()) && !set.contains_key(path)
    })
}

/// The patch with which `spec::merge` turns one spec into the other. Its options have flat keys.
pub fn patch(old: &Value, new: &Value) -> Value {
    fn below(path: &str, [old, new]: [&Value; 2], changed: &BTreeSet<String>) -> Option<Value> {
        if changed.contains(path) {
            return Some(new.clone());
        }
        let keys = [new, old].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        let entry = |key: &String| {
            Some((key.clone(), below(&joined(path, key), [&old[key], &new[key]], changed)?))
        };
        let own: Value = keys.filter_map(entry).collect();
        (own != json!({})).then(|| if new.is_null() { Value::Null } else { own })
    }
    let specs = [old, new].map(with_flat_options);
    below("", specs.each_ref(), &paths(old, new)).unwrap_or(json!({}))
}

fn with_flat_options(spec: &Value) -> Value {
    let (mut spec, config) = (spec.clone(), spec::config(spec));
    if let Some(own) = spec::deployment_mut(&mut spec).as_object_mut() {
        own.insert("flinkConfiguration".into(), json!(config));
    }
    spec
}

fn joined(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

fn fields(spec: &Value) -> BTreeMap<String, Value> {
    fn collect(path: String, value: Value, all: &mut BTreeMap<String, Value>) {
        let Value::Object(own) = value else { return drop(all.insert(path, value)) };
        own.into_iter().for_each(|(key, value)| collect(joined(&path, &key), value, all));
    }
    let mut all = BTreeMap::new();
    meaning(&with_flat_options(spec))
        .into_iter()
        .for_each(|it| collect(String::new(), it, &mut all));
    all.retain(|path, value| {
        let path = path.trim_start_matches("template.spec.");
        !DEFAULTS.contains(&(path, value.as_str().unwrap_or_default()))
    });
    all
}

/// The value with every scalar as text, and without its empty parts.
fn meaning(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        Value::String(_) => Some(value.clone()),
        Value::Array(items) => (!items.is_empty()).then(|| items.iter().map(meaning).collect()),
        Value::Object(own) => {
            let set = own.iter().filter_map(|(key, it)| Some((key.clone(), meaning(it)?)));
            Some(set.collect()).filter(|set| *set != json!({}))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubernetes_operators_copy_of_a_spec_is_the_same_spec() {
        let own = json!({
            "flinkConfiguration": {"state": {"backend.type": "rocksdb"}, "list": ["a", "b"]},
            "jobManager": {"resource": {"cpu": 1}},
            "job": {"jarURI": "local:///a.jar"},
        });
        let mut copy = json!({
            "flinkConfiguration": {"state.backend.type": "rocksdb", "list": "a;b"},
            "jobManager": {"resource": {"cpu": 1.0, "memory": null}, "replicas": 1},
            "job": {"jarURI": "local:///a.jar", "args": [], "parallelism": 0, "state": "running"},
            "ingress": null,
        });
        assert!(is_same(&own, &copy));
        copy["job"]["savepointRedeployNonce"] = 1.into();
        assert!(is_in_place(&copy, &own) && !is_in_place(&own, &copy));
        assert!(unmet(&own, &copy).is_empty() && !unmet(&copy, &own).is_empty());
    }

    #[test]
    fn a_patch_has_only_what_changes() {
        let old =
            json!({"image": "a", "job": {"args": ["x"], "entryClass": "B", "parallelism": 2}});
        let new = json!({"image": "a", "job": {"args": ["x", "y"], "parallelism": 2}});
        assert_eq!(patch(&old, &new), json!({"job": {"args": ["x", "y"], "entryClass": null}}));
        assert_eq!(Vec::from_iter(paths(&old, &new)), ["job.args", "job.entryClass"]);
    }
}
