//! What a spec says about the pods of its Flink cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::spec::{config, deployment};

const MAIN_CONTAINER: &str = "flink-main-container";

/// This is missing if the spec leaves the image to the Kubernetes operator's defaults.
pub fn image(spec: &Value) -> Option<String> {
    let mut config = config(spec);
    let own = deployment(spec)["image"].as_str().map(Into::into);
    own.or(config.remove("kubernetes.container.image.ref"))
        .or(config.remove("kubernetes.container.image"))
        .filter(|name| !name.trim().is_empty())
}

/// The names of the Secrets with which the image is pulled.
pub fn pull_secrets(spec: &Value) -> Vec<String> {
    let listed = of_pods(spec, "imagePullSecrets").filter_map(|it| it["name"].as_str());
    let option = config(spec).remove("kubernetes.container.image.pull-secrets").unwrap_or_default();
    listed.chain(option.split_terminator(';')).map(|name| name.trim().to_owned()).collect()
}

/// The environment variables of the JobManager whose values are in the spec.
pub fn variables(spec: &Value) -> BTreeMap<String, String> {
    let of_option = |(key, value): (String, String)| {
        Some((key.strip_prefix("containerized.master.env.")?.to_owned(), value))
    };
    let of_template = of_main_container(spec, "env")
        .filter_map(|it| Some((it["name"].as_str()?.into(), it["value"].as_str()?.into())));
    of_template.chain(config(spec).into_iter().filter_map(of_option)).collect()
}

/// Whether a volume is mounted at this path or above it, and so can supply a file there.
pub fn is_mounted(spec: &Value, path: &str) -> bool {
    let mounts = of_main_container(spec, "volumeMounts").filter_map(|it| it["mountPath"].as_str());
    mounts.into_iter().any(|mount| std::path::Path::new(path).starts_with(mount))
}

/// What the JobManager gets from Secrets, ConfigMaps, volumes and init containers. `main()` has
/// none of this when it runs outside the cluster.
pub fn outside_inputs(spec: &Value) -> Value {
    let variables = of_main_container(spec, "env").filter(|it| it.get("valueFrom").is_some());
    let others = ["envFrom", "volumeMounts"].into_iter().flat_map(|it| of_main_container(spec, it));
    let options =
        ["kubernetes.secrets", "kubernetes.env.secretKeyRef"].map(|it| config(spec).remove(it));
    json!([
        variables.chain(others).chain(of_pods(spec, "initContainers")).collect::<Vec<_>>(),
        options
    ])
}

/// The entries of a list in the common pod template, and then in the JobManager's own.
fn of_pods<'a>(spec: &'a Value, list: &'a str) -> impl Iterator<Item = &'a Value> {
    let templates = [deployment(spec), &deployment(spec)["jobManager"]];
    templates.into_iter().filter_map(move |it| it["podTemplate"]["spec"][list].as_array()).flatten()
}

fn of_main_container<'a>(spec: &'a Value, list: &'a str) -> impl Iterator<Item = &'a Value> {
    let containers = of_pods(spec, "containers").filter(|it| it["name"] == MAIN_CONTAINER);
    containers.filter_map(move |it| it[list].as_array()).flatten()
}
