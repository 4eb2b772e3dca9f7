//! The Flink Kubernetes Operator in one namespace: the real one if its jars can be had, and
//! otherwise a stand-in. The lab's node runs the pods of either.

mod real;
mod stand_in;

use std::sync::Arc;

use serde_json::{Value, json};

use self::real::Real;
use self::stand_in::StandIn;
use crate::kubernetes::Node;
use crate::{Cluster, Kubernetes, Registry, wait_until};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const GROUP: &str = "/apis/flink.apache.org/v1beta1";
const KINDS: [&str; 3] = ["FlinkBlueGreenDeployment", "FlinkDeployment", "FlinkSessionJob"];

/// Reconciles its namespace until it is dropped.
pub struct Operator {
    implementation: Implementation,
    namespace: Arc<Namespace>,
}

enum Implementation {
    Real(Real),
    StandIn(StandIn),
}

struct Namespace {
    name: String,
    node: Node,
    kubernetes: Arc<Kubernetes>,
}

impl Operator {
    /// The options that make the real one look at its resources every second, not every minute.
    pub const QUICK: [(&str, &str); 6] = [
        ("kubernetes.operator.reconcile.interval", "1s"),
        ("kubernetes.operator.observer.progress-check.interval", "1s"),
        ("kubernetes.operator.observer.rest-ready.delay", "1s"),
        ("kubernetes.operator.retry.initial.interval", "1s"),
        ("kubernetes.operator.retry.max.interval", "2s"),
        ("kubernetes.operator.rate-limiter.limit", "0"),
    ];

    pub fn is_real() -> bool {
        real::jars().is_some()
    }

    /// FlinkBlueGreenDeployment and nested options both came after version 1.12.
    pub fn is_recent() -> bool {
        real::jars().is_none_or(|jars| real::definitions(jars).contains("FlinkBlueGreenDeployment"))
    }

    /// Creates the namespace, and starts to reconcile it. `defaults` is the Kubernetes operator's
    /// own configuration, which no resource shows.
    pub fn start(
        (kubernetes, registry): (Arc<Kubernetes>, Arc<Registry>),
        name: &str,
        defaults: &[(&str, &str)],
    ) -> Self {
        kubernetes.create("/api/v1/namespaces", json!({"metadata": {"name": name}}));
        let node = Node::start(kubernetes.clone(), registry, name);
        ["orders", "orders-blue", "orders-green"].iter().for_each(|it| node.add_cluster(it, None));
        let namespace = Arc::new(Namespace { name: name.into(), node, kubernetes });
        let implementation = match real::jars() {
            Some(jars) => Implementation::Real(Real::start(jars, namespace.clone(), defaults)),
            None => Implementation::StandIn(StandIn::start(namespace.clone(), defaults)),
        };
        Self { implementation, namespace }
    }

    pub(crate) fn define_resources(kubernetes: &Kubernetes) {
        match real::jars() {
            Some(jars) => real::define_resources(jars, kubernetes),
            None => KINDS.into_iter().for_each(|kind| stand_in::define(kind, kubernetes)),
        }
        // `kubectl wait` fails for a definition that has no conditions yet.
        let is_established = |definition: &Value| {
            let mut conditions =
                definition["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
        };
        wait_until("the definitions", || kubernetes.list(DEFINITIONS).iter().all(is_established));
    }

    /// The lab's node knows the names `orders` and `session`.
    pub fn create(&self, kind: &str, name: &str, spec: Value) {
        self.namespace.create(kind, name, spec);
    }

    /// Creates the FlinkDeployment `session`, whose pod is this running cluster.
    pub fn adopt_session(&self, mut spec: Value, cluster: &Cluster) {
        let address: std::net::SocketAddr = cluster.url["http://".len()..].parse().unwrap();
        self.namespace.node.add_cluster("session", Some(address));
        spec["flinkConfiguration"]["rest.port"] = address.port().to_string().into();
        self.create("FlinkDeployment", "session", spec);
    }

    /// The path of the resource on the API server.
    pub fn path(&self, kind: &str, name: &str) -> String {
        self.namespace.path(kind, name)
    }

    /// The REST API of the FlinkDeployment with this name.
    pub fn cluster(&self, name: &str) -> Cluster {
        self.namespace.cluster(name)
    }

    pub fn pause(&self, is_paused: bool) {
        match &self.implementation {
            Implementation::Real(real) => real.pause(is_paused),
            Implementation::StandIn(stand_in) => stand_in.pause(is_paused),
        }
    }

    /// Whether this is the spec that the resource's status records as the last one deployed.
    pub fn has_deployed(resource: &Value) -> bool {
        let status = &resource["status"]["reconciliationStatus"];
        let (spec, last) = (&resource["spec"], recorded(&status["lastReconciledSpec"]));
        let is_suspended = |spec: &Value| spec["job"]["state"] == "suspended";
        status["state"] == "DEPLOYED"
            && essence(spec) == essence(&last)
            && is_suspended(spec) == is_suspended(&last)
    }
}

impl Namespace {
    fn path(&self, kind: &str, name: &str) -> String {
        let path = format!("{GROUP}/namespaces/{}/{}s/{name}", self.name, kind.to_lowercase());
        path.trim_end_matches('/').to_owned()
    }

    fn create(&self, kind: &str, name: &str, spec: Value) {
        let resource = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.kubernetes.create(&self.path(kind, ""), resource);
    }

    fn cluster(&self, name: &str) -> Cluster {
        Cluster::at(self.node.url(name))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The spec in a `lastReconciledSpec`.
fn recorded(status: &Value) -> Value {
    serde_json::from_str::<Value>(text(status)).unwrap_or_default()["spec"].take()
}

/// The options of a spec, as the Kubernetes operator passes them to Flink.
fn options(config: &Value) -> std::collections::BTreeMap<String, String> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let entry = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => {
            options(value).into_iter().map(|(rest, it)| (format!("{key}.{rest}"), it)).collect()
        }
        Value::Array(items) => {
            vec![(key.clone(), items.iter().map(plain).collect::<Vec<_>>().join(";"))]
        }
        other => vec![(key.clone(), plain(other))],
    };
    config.as_object().into_iter().flatten().flat_map(entry).collect()
}

/// The parts of a spec that the tests change, and whose change restarts the job.
fn essence(spec: &Value) -> Value {
    let (job, mut config) = (&spec["job"], options(&spec["flinkConfiguration"]));
    config.retain(|key, _| !key.starts_with("kubernetes.operator."));
    let own = ["image", "flinkVersion", "restartNonce"].map(|key| &spec[key]);
    let of_job = ["jarURI", "args", "parallelism", "savepointRedeployNonce"].map(|key| &job[key]);
    json!([own, of_job, config, spec["taskManager"]["replicas"]])
}
