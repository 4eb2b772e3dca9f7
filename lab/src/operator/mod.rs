//! A stand-in for the Flink Kubernetes Operator, whose own jar Maven does not serve.
//!
//! It drives real Flink by the Kubernetes operator's documented rules, including the pitfalls that
//! matter to flinkup. A `jarURI` is `local://` and a path on this machine. The image is not used.

mod blue_green;
mod job;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Cluster, Kubernetes};

/// Reconciles one namespace until it is dropped.
pub struct StandIn {
    controller: Arc<Controller>,
    thread: Option<JoinHandle<()>>,
}

struct Controller {
    kubernetes: Arc<Kubernetes>,
    namespace: String,
    /// The key is the name of the cluster's FlinkDeployment.
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
    is_paused: AtomicBool,
    is_ended: AtomicBool,
}

impl StandIn {
    /// Creates the namespace, and starts to reconcile it.
    pub fn start(kubernetes: Arc<Kubernetes>, namespace: &str) -> Self {
        kubernetes.create("/api/v1/namespaces", json!({"metadata": {"name": namespace}}));
        let (clusters, is_paused, is_ended) = Default::default();
        let controller = Arc::new(Controller {
            kubernetes,
            namespace: namespace.into(),
            clusters,
            is_paused,
            is_ended,
        });
        let own = controller.clone();
        let thread = std::thread::spawn(move || {
            while !own.is_ended.load(Ordering::Relaxed) {
                if !own.is_paused.load(Ordering::Relaxed) {
                    own.reconcile();
                }
                std::thread::sleep(Duration::from_millis(300));
            }
        });
        Self { controller, thread: Some(thread) }
    }

    pub fn create(&self, kind: &str, name: &str, spec: Value) {
        self.controller.create(kind, name, spec);
    }

    /// Registers a running session cluster as the FlinkDeployment `name`.
    pub fn adopt_session(&self, name: &str, cluster: Arc<Cluster>) {
        self.controller.expose(name, cluster);
        self.create("FlinkDeployment", name, json!({}));
    }

    /// The path of the resource on the API server.
    pub fn path(&self, kind: &str, name: &str) -> String {
        self.controller.path(kind, name)
    }

    pub fn pause(&self, is_paused: bool) {
        self.controller.is_paused.store(is_paused, Ordering::Relaxed);
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.controller.is_ended.store(true, Ordering::Relaxed);
        // If the thread has panicked, the panic has already been printed.
        let _ = self.thread.take().unwrap().join();
    }
}

impl Controller {
    fn reconcile(&self) {
        for kind in ["FlinkBlueGreenDeployment", "FlinkDeployment", "FlinkSessionJob"] {
            let list = self.kubernetes.get(&self.path(kind, "")).unwrap();
            for resource in list["items"].as_array().unwrap() {
                let mut status = resource["status"].clone();
                if kind == "FlinkBlueGreenDeployment" {
                    self.reconcile_colours(resource, &mut status);
                } else if resource["spec"]["job"].is_object() {
                    self.reconcile_job(resource, &mut status);
                }
                if status != resource["status"] {
                    let path = self.path(kind, text(&resource["metadata"]["name"]));
                    self.kubernetes.patch(&format!("{path}/status"), &json!({"status": status}));
                }
            }
        }
    }

    fn path(&self, kind: &str, name: &str) -> String {
        let path = format!(
            "/apis/flink.apache.org/v1beta1/namespaces/{}/{}s/{name}",
            self.namespace,
            kind.to_lowercase()
        );
        path.trim_end_matches('/').to_owned()
    }

    fn create(&self, kind: &str, name: &str, spec: Value) {
        let resource = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.kubernetes.create(&self.path(kind, ""), resource);
    }

    fn expose(&self, name: &str, cluster: Arc<Cluster>) {
        let port = cluster.url.rsplit(':').next().unwrap().parse().unwrap();
        self.kubernetes.expose(&self.namespace, &format!("{name}-rest"), port);
        self.clusters.lock().unwrap().insert(name.into(), cluster);
    }

    fn cluster(&self, name: &str) -> Option<Arc<Cluster>> {
        self.clusters.lock().unwrap().get(name).cloned()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The spec in a `lastReconciledSpec`.
fn recorded(status: &Value) -> Value {
    serde_json::from_str::<Value>(text(status)).unwrap_or_default()["spec"].take()
}

/// Returns the spec without the fields that can change without a restart.
fn essence(spec: &Value) -> Value {
    let mut spec = spec.clone();
    let is_ignored = |key: &str| {
        ["state", "upgradeMode", "initialSavepointPath", "allowNonRestoredState"].contains(&key)
            || key.starts_with("kubernetes.operator.")
    };
    for part in ["job", "flinkConfiguration"] {
        spec[part]
            .as_object_mut()
            .into_iter()
            .for_each(|map| map.retain(|key, _| !is_ignored(key)));
    }
    spec
}
