//! A stand-in for the Flink Kubernetes Operator, for machines that cannot get the real one's jars.
//!
//! It does only what the tests need, and the same tests have shown each of these behaviours on the
//! real one. Where versions differ, it behaves like the version that is hardest for flinkup.

mod blue_green;
mod job;
mod pods;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{DEFINITIONS, KINDS, Namespace, options, text};
use crate::Kubernetes;
use crate::repeating::Repeating;

pub struct StandIn {
    /// The lock is held during a reconciliation, so none goes on once `pause` has returned.
    is_paused: Arc<Mutex<bool>>,
    _thread: Repeating,
}

struct Controller {
    namespace: Arc<Namespace>,
    defaults: BTreeMap<String, String>,
}

impl StandIn {
    pub fn start(namespace: Arc<Namespace>, defaults: &[(&str, &str)]) -> Self {
        let defaults = defaults.iter().map(|(key, it)| (key.to_string(), it.to_string())).collect();
        let (controller, is_paused) =
            (Controller { namespace, defaults }, Arc::new(Mutex::new(false)));
        let own = is_paused.clone();
        let thread = Repeating::every(Duration::from_millis(300), move || {
            let is_paused = own.lock().unwrap();
            if !*is_paused {
                controller.reconcile();
            }
        });
        Self { is_paused, _thread: thread }
    }

    pub fn pause(&self, is_paused: bool) {
        *self.is_paused.lock().unwrap() = is_paused;
    }
}

/// The lab does not copy the Kubernetes operator's own schema. This one checks only the upgrade
/// mode.
pub fn define(kind: &str, kubernetes: &Kubernetes) {
    let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let job = open(
        json!({"upgradeMode": {"type": "string", "enum": ["savepoint", "last-state", "stateless"]}}),
    );
    let plural = kind.to_lowercase() + "s";
    let version = json!({
        "name": "v1beta1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": open(json!({"spec": open(json!({"job": job}))}))},
    });
    let spec = json!({"group": "flink.apache.org", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let metadata = json!({"name": format!("{plural}.flink.apache.org")});
    kubernetes.create(DEFINITIONS, json!({"metadata": metadata, "spec": spec}));
}

impl Controller {
    fn reconcile(&self) {
        for kind in KINDS {
            for resource in self.kubernetes.list(&self.path(kind, "")) {
                let (name, mut status) =
                    (text(&resource["metadata"]["name"]), resource["status"].clone());
                if kind == "FlinkBlueGreenDeployment" {
                    self.reconcile_colours(&resource, &mut status);
                } else if resource["spec"]["job"].is_object() {
                    self.reconcile_job(&resource, &mut status);
                } else if status.is_null() {
                    self.create_cluster(name, &resource["spec"], &BTreeMap::new(), &["jobmanager"]);
                    status = json!({"jobManagerDeploymentStatus": "READY"});
                }
                if status != resource["status"] {
                    self.kubernetes.patch_status(&self.path(kind, name), &status);
                }
            }
        }
    }

    /// The spec's options, on top of the defaults.
    fn config(&self, spec: &Value) -> BTreeMap<String, String> {
        self.defaults.clone().into_iter().chain(options(&spec["flinkConfiguration"])).collect()
    }

    fn option(&self, spec: &Value, key: &str) -> String {
        self.config(spec).remove(key).unwrap_or_default()
    }
}

impl Deref for Controller {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}
