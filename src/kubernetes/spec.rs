//! A resource's `spec`. It stays JSON, so that no field of a later operator is lost.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::options;
use crate::base::{JobId, Result};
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

pub fn config(spec: &Value) -> BTreeMap<String, String> {
    options::flatten(&deployment(spec)["flinkConfiguration"])
}

/// Whether the spec sets this option to this value.
pub fn has_option(spec: &Value, key: &str, value: &str) -> bool {
    config(spec).get(key).is_some_and(|own| own.trim().eq_ignore_ascii_case(value))
}

/// Applies a merge patch to a spec, or to the template's spec of a FlinkBlueGreenDeployment.
pub fn merge(spec: &mut Value, patch: &Value) {
    let mut patch = patch.clone();
    let own = deployment_mut(&mut patch).as_object_mut();
    let changes = own.and_then(|own| own.get_mut("flinkConfiguration")).filter(|it| it.is_object());
    let changes = changes.map(|changes| std::mem::replace(changes, json!({})));
    json_patch::merge(spec, &patch);
    if let Some(changes) = changes {
        options::change(&mut deployment_mut(spec)["flinkConfiguration"], &changes);
    }
}

/// The job id, if the spec gives the same one to each job.
pub fn fixed_job_id(spec: &Value) -> Option<JobId> {
    config(spec).get("$internal.pipeline.job-id")?.trim().parse().ok()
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

/// Leaves out what belongs to one start.
pub fn normalized(mut spec: Value) -> Value {
    if let Some(own) = deployment_mut(&mut spec).as_object_mut() {
        own.shift_remove("restartNonce");
        if let Some(Value::Object(job)) = own.get_mut("job") {
            job.retain(|key, _| !PER_START_KEYS.contains(&key.as_str()));
        }
    }
    spec
}

/// `namespace` is that of the resource, whose current spec is `spec`.
pub fn edited(spec: &Value, namespace: &str, edit: &ResourceEdit) -> Result<Value> {
    let mut spec = spec.clone();
    if let Some(manifest) = &edit.manifest {
        spec = manifest.spec_in(namespace)?.clone();
        deployment_mut(&mut spec)
            .get_mut("flinkConfiguration")
            .into_iter()
            .for_each(options::quote);
    }
    edit.patch.iter().for_each(|patch| merge(&mut spec, patch));
    merge(deployment_mut(&mut spec), &edit.keys);
    Ok(normalized(spec))
}

/// The parallelism that `taskManager.replicas` sets. It takes precedence over `job.parallelism`.
pub fn parallelism_of_replicas(spec: &Value) -> Option<u64> {
    Some(deployment(spec)["taskManager"]["replicas"].as_u64()? * slots(spec))
}

/// The number of slots of each TaskManager.
pub fn slots(spec: &Value) -> u64 {
    config(spec).get("taskmanager.numberOfTaskSlots").and_then(|it| it.parse().ok()).unwrap_or(1)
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
        parallelism: (parallelism_of_replicas(spec).or(job["parallelism"].as_u64()))
            .and_then(|it| it.try_into().ok())
            .filter(|it| *it > 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edits_reach_the_template_and_leave_out_what_belongs_to_one_start() {
        let live = json!({"template": {"spec": {
            "flinkConfiguration": {"state": {"backend.type": "hashmap"}, "a.b": 1},
            "job": {"state": "running", "savepointRedeployNonce": 3},
        }}});
        let patch = json!({"template": {"spec": {"flinkConfiguration": {"a": {"b": 2}}}}});
        let keys = json!({"flinkConfiguration": {"state.backend.type": "rocksdb"}});
        let edit = ResourceEdit { manifest: None, patch: Some(patch), keys };
        let config = json!({"a.b": "2", "state": {"backend.type": "rocksdb"}});
        let expected = json!({"flinkConfiguration": config, "job": {}});
        assert_eq!(deployment(&edited(&live, "", &edit).unwrap()), &expected);
    }
}
