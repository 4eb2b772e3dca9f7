//! A project whose job is a resource on a real API server. The lab's stand-in for the Kubernetes
//! operator manages the resource.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use lab::{Cluster, FLINK_1_20, Kubernetes, StandIn, wait_until};
use serde_json::{Value, json};

use super::Project;
use super::pool::Pool;

fn api_server() -> Arc<Kubernetes> {
    static SERVER: Pool<(), Kubernetes> = Pool::new();
    SERVER.share((), Kubernetes::start)
}

pub struct Operated {
    pub operator: StandIn,
    pub kubernetes: Arc<Kubernetes>,
    kind: &'static str,
    project: Project,
}

impl Operated {
    /// Starts `v1`. The runbook changes the jar's URI to that of `v2`. flinkup has only the role
    /// that the docs give, in the namespace that its kubeconfig context names. `options` is the
    /// configuration of a FlinkBlueGreenDeployment.
    pub fn running(kind: &'static str, options: Value) -> Self {
        let mut project = match kind {
            "FlinkSessionJob" => Project::new(),
            _ => Project::with(Arc::new(Cluster::vacant(FLINK_1_20, &[]))),
        };
        let (kubernetes, name) = (api_server(), project.name.clone());
        let operator = StandIn::start(kubernetes.clone(), &name);
        kubernetes.kubectl(
            &name,
            &["create", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rbac.yaml")],
        );
        kubernetes.kubectl(
            &name,
            &["create", "rolebinding", "flinkup", "--role=flinkup", "--user=flinkup"],
        );
        kubernetes.write_kubeconfig(&project.path("kubeconfig"), "flinkup", &name);
        project.variables.push(("KUBECONFIG", project.path("kubeconfig").display().to_string()));

        let [old, new] =
            ["v1.jar", "v2.jar"].map(|jar| format!("local://{}", project.path(jar).display()));
        let [savepoints, checkpoints] = ["savepoints", "checkpoints"]
            .map(|it| format!("file://{}", project.path(it).display()));
        let mut spec = json!({
            "flinkConfiguration": {"state.savepoints.dir": savepoints, "state.checkpoints.dir": checkpoints},
            "job": {"jarURI": old, "args": project.args(&[]), "parallelism": 2, "upgradeMode": "savepoint"},
        });
        if kind == "FlinkSessionJob" {
            operator.adopt_session("session", project.cluster.clone());
            spec["deploymentName"] = "session".into();
        } else {
            spec["flinkVersion"] = "v1_20".into();
        }
        if kind == "FlinkBlueGreenDeployment" {
            spec = json!({"configuration": options, "template": {"spec": spec}});
        }
        operator.create(kind, "orders", spec);
        let cluster = json!({"url": null, "kubernetes": {"resource": format!("{kind}/orders")}});
        project.set(json!({"cluster": cluster, "savepoints": null, "from": null, "to": {"jar": null, "args": null, "jar-uri": new}}));
        let operated = Self { operator, kubernetes, kind, project };
        operated.await_settled();
        operated.await_output_of("v1");
        operated
    }

    pub fn resource(&self) -> Value {
        self.kubernetes.get(&self.operator.path(self.kind, "orders")).unwrap()
    }

    pub fn patch(&self, patch: Value) {
        self.kubernetes.patch(&self.operator.path(self.kind, "orders"), &patch);
    }

    /// Waits until the Kubernetes operator has seen the spec, and reports that the job is running.
    pub fn await_settled(&self) {
        wait_until("the operator", || {
            let resource = self.resource();
            let seen = resource["status"].get("observedGeneration");
            resource["status"]["jobStatus"]["state"] == "RUNNING"
                && seen.is_none_or(|it| *it == resource["metadata"]["generation"])
        });
    }
}

impl Deref for Operated {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Operated {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}
