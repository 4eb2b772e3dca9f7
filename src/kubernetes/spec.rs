//! A resource's `spec`. It stays JSON, so that no field of a later operator is lost.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::flink::Version;
use crate::runbook::{BuildOptions, ResourceEdit, Template};

/// These keys are set for each start, so they are not part of a build.
const PER_START_KEYS: [&str; 4] =
    ["state", "initialSavepointPath", "savepointRedeployNonce", "allowNonRestoredState"];

/// The part that describes the job: in a FlinkBlueGreenDeployment, its template.
pub fn deployment(spec: &Value) -> &Value {
    spec.pointer("/template/spec").unwrap_or(spec)
}

pub fn deployment_mut(spec: &mut Value) -> &mut Value {
    if spec.pointer("/template/spec").is_some() { &mut spec["template"]["spec"] } else { spec }
}

/// The Kubernetes operator accepts nested keys, numbers and booleans too.
pub fn flatten(options: &Value) -> BTreeMap<String, String> {
    let entry = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => {
            flatten(value).into_iter().map(|(rest, it)| (format!("{key}.{rest}"), it)).collect()
        }
        Value::String(text) => vec![(key.clone(), text.clone())],
        other => vec![(key.clone(), other.to_string())],
    };
    options.as_object().into_iter().flatten().flat_map(entry).collect()
}

pub fn config(spec: &Value) -> BTreeMap<String, String> {
    flatten(&deployment(spec)["flinkConfiguration"])
}

pub fn savepoint_dir(spec: &Value) -> Option<String> {
    let mut config = config(spec);
    config.remove("execution.checkpointing.savepoint-dir").or(config.remove("state.savepoints.dir"))
}

pub fn upgrade_mode(spec: &Value) -> &str {
    deployment(spec)["job"]["upgradeMode"].as_str().unwrap_or("stateless")
}

pub fn flink_version(spec: &Value) -> Option<Version> {
    Some(
        deployment(spec)["flinkVersion"]
            .as_str()?
            .trim_start_matches('v')
            .replace('_', ".")
            .as_str()
            .into(),
    )
}

/// The name that messages use: the jar, and also the image if the jar is inside it.
pub fn name(spec: &Value) -> Option<String> {
    let [image, uri] =
        ["/image", "/job/jarURI"].map(|at| deployment(spec).pointer(at).and_then(Value::as_str));
    let image = image.filter(|_| uri.is_none_or(|uri| uri.starts_with("local:")));
    let names =
        uri.into_iter().chain(image).filter_map(|it| it.split('?').next()?.rsplit('/').next());
    Some(names.collect::<Vec<_>>().join(" in ")).filter(|name| !name.is_empty())
}

/// Leaves out what belongs to one start, and flattens the configuration so that each option has
/// one spelling.
pub fn normalized(mut spec: Value) -> Value {
    let config: Map<_, _> =
        config(&spec).into_iter().map(|(key, value)| (key, value.into())).collect();
    if let Some(own) = deployment_mut(&mut spec).as_object_mut() {
        own.shift_remove("restartNonce");
        own.insert("flinkConfiguration".into(), config.into());
        if let Some(Value::Object(job)) = own.get_mut("job") {
            job.retain(|key, _| !PER_START_KEYS.contains(&key.as_str()));
        }
    }
    spec
}

pub fn edited(spec: &Value, edit: &ResourceEdit) -> Value {
    let mut spec = normalized(edit.spec.as_ref().unwrap_or(spec).clone());
    edit.patch.iter().for_each(|patch| json_patch::merge(&mut spec, patch));
    spec = normalized(spec);
    json_patch::merge(deployment_mut(&mut spec), &edit.keys);
    spec
}

/// How the operator will call `main()`.
pub fn options(spec: &Value) -> BuildOptions {
    let job = &deployment(spec)["job"];
    let text = |value: &Value| {
        value.as_str().map_or_else(|| Template::from(&*value.to_string()), Template::from)
    };
    BuildOptions {
        entry_class: job["entryClass"].as_str().map(Into::into),
        args: job["args"].as_array().into_iter().flatten().map(text).collect(),
        config: config(spec).into_iter().map(|(key, value)| (key, value.as_str().into())).collect(),
        parallelism: job["parallelism"]
            .as_u64()
            .and_then(|it| it.try_into().ok())
            .filter(|it| *it > 0),
    }
}

/// The paths at which two specs differ, as in `job.jarURI`.
pub fn differences(old: &Value, new: &Value) -> BTreeSet<String> {
    let (old, new) = (flatten(old), flatten(new));
    old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).cloned().collect()
}

/// Whether the operator would apply this change without a new job.
pub fn is_in_place(old: &Value, new: &Value) -> bool {
    const IGNORED: [&str; 7] = [
        "job.upgradeMode",
        "job.savepointTriggerNonce",
        "job.checkpointTriggerNonce",
        "job.autoscalerResetNonce",
        "flinkConfiguration.kubernetes.operator",
        "flinkConfiguration.job.autoscaler",
        "flinkConfiguration.parallelism.default",
    ];
    let changed = differences(deployment(old), deployment(new));
    changed.iter().all(|path| IGNORED.iter().any(|prefix| path.starts_with(prefix)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_option_has_one_spelling_however_it_is_nested() {
        let live = json!({"template": {"spec": {
            "flinkConfiguration": {"state": {"backend.type": "hashmap"}, "a.b": 1},
            "job": {"state": "running", "savepointRedeployNonce": 3},
        }}});
        let patch = json!({"template": {"spec": {"flinkConfiguration": {"a": {"b": 2}}}}});
        let keys = json!({"flinkConfiguration": {"state.backend.type": "rocksdb"}});
        let new = edited(&live, &ResourceEdit { spec: None, patch: Some(patch), keys });
        let expected =
            json!({"flinkConfiguration": {"a.b": "2", "state.backend.type": "rocksdb"}, "job": {}});
        assert_eq!(deployment(&new), &expected);
        assert!(!is_in_place(&normalized(live), &new));
    }
}
