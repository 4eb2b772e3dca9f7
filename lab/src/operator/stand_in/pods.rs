//! Creates and deletes the Kubernetes objects of a Flink cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Controller;
use crate::wait_until;

impl Controller {
    /// `args` are those of the JobManager's container.
    pub(super) fn create_cluster(
        &self,
        name: &str,
        spec: &Value,
        config: &BTreeMap<String, String>,
        args: &[&str],
    ) {
        let metadata = |own: String, component| json!({"name": own, "labels": {"app": name, "component": component}});
        let create = |kind, object| self.kubernetes.create(&self.objects(kind), object);
        let mut config = config.clone();
        config.insert("jobmanager.rpc.address".into(), format!("{name}.{}", self.name));
        config.insert("kubernetes.cluster-id".into(), name.into());
        config.insert("kubernetes.namespace".into(), self.name.clone());
        let data = json!({"config.yaml": format!("{:#}", json!(config))});
        create(
            "configmaps",
            json!({"metadata": metadata(format!("flink-config-{name}"), ""), "data": data}),
        );
        let ports = json!({"ports": [{"name": "rest", "port": 8081}]});
        create(
            "services",
            json!({"metadata": metadata(format!("{name}-rest"), ""), "spec": ports}),
        );

        let task_manager = spec["job"].is_object().then_some(("taskmanager", &["taskmanager"][..]));
        for (component, args) in [("jobmanager", args)].into_iter().chain(task_manager) {
            let variables = &spec["podTemplate"]["spec"]["containers"][0]["env"];
            let container = json!({"name": "flink-main-container", "image": spec["image"], "args": args, "env": variables});
            let metadata = metadata(format!("{name}-{component}"), component);
            create("pods", json!({"metadata": metadata, "spec": {"containers": [container]}}));
        }
    }

    pub(super) fn delete_cluster(&self, name: &str) {
        for kind in ["pods", "services", "configmaps"] {
            self.kubernetes.delete(&format!("{}?labelSelector=app%3D{name}", self.objects(kind)));
        }
        wait_until("the JobManager to end", || self.cluster(name).try_get("/config").is_none());
    }

    /// The status of the container of the cluster's JobManager.
    pub(super) fn job_manager(&self, name: &str) -> Option<Value> {
        let mut pod =
            self.kubernetes.get(&format!("{}/{name}-jobmanager", self.objects("pods")))?;
        Some(pod.pointer_mut("/status/containerStatuses/0").map(Value::take).unwrap_or_default())
    }

    fn objects(&self, kind: &str) -> String {
        format!("/api/v1/namespaces/{}/{kind}", self.name)
    }
}
