//! Asks the API server which image runs, and how an image may be pulled.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::server::ResourceClient;
use crate::flink::TransportError;
use crate::kubernetes::pods;
use crate::runbook::is_kubernetes_name;

/// This holds secrets in plain text, so it has no `Debug`.
#[derive(Default)]
pub struct PodEvidence {
    /// For a FlinkSessionJob, this is the spec of the session cluster, whose pods run the job.
    pub session: Option<Value>,
    /// The Docker configuration in each pull secret that flinkup may read.
    pub pull_secrets: Vec<Value>,
    /// The digest of the spec's image in the pod of the JobManager, if flinkup may list pods.
    pub running_digest: Option<String>,
}

impl ResourceClient {
    pub(super) async fn pod_evidence(&self, spec: &Value) -> Result<PodEvidence, TransportError> {
        let Some(cluster) = self.clusters().await?.into_iter().next() else {
            return Ok(PodEvidence::default());
        };
        let session = spec.get("deploymentName").map(|_| cluster.spec().clone());
        let (spec, mut pull_secrets) = (session.as_ref().unwrap_or(spec), Vec::new());
        for name in pods::pull_secrets(spec).iter().filter(|name| is_kubernetes_name(name)) {
            let secret = self.core(&format!("secrets/{name}")).await.unwrap_or_default();
            pull_secrets.extend(secret["data"][".dockerconfigjson"].as_str().and_then(decode));
        }
        let selector = format!("app%3D{},component%3Djobmanager", cluster.name());
        let listed = self.core(&format!("pods?labelSelector={selector}")).await.unwrap_or_default();
        let image = pods::image(spec);
        let mut all = listed["items"].as_array().into_iter().flatten();
        let running_digest = all.find_map(|pod| digest_in(pod, image.as_deref()?));
        Ok(PodEvidence { session, pull_secrets, running_digest })
    }
}

fn decode(text: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_STANDARD.decode(text).ok()?).ok()
}

fn digest_in(pod: &Value, image: &str) -> Option<String> {
    let container = pod["spec"]["containers"].as_array()?.iter().find(|it| it["image"] == image)?;
    let mut statuses = pod["status"]["containerStatuses"].as_array()?.iter();
    let status = statuses.find(|it| it["name"] == container["name"])?;
    Some(status["imageID"].as_str()?.split_once('@')?.1.to_owned())
}
