//! Reads the status of a resource of the Kubernetes operator. The status can describe an earlier
//! generation of the spec, so the caller names the generation that it means.

use serde_json::Value;

use super::spec;
use crate::base::JobId;
use crate::flink::root_cause;

#[derive(Clone, Debug, Default)]
pub struct Resource(pub Value);

/// The two FlinkDeployments that belong to a FlinkBlueGreenDeployment.
#[derive(Clone, Debug, Default)]
pub struct BlueGreenDeployments {
    /// The deployment that the Kubernetes operator considers active. During a transition, this is
    /// the one with the old job.
    pub active: Option<Resource>,
    pub other: Option<Resource>,
}

impl Resource {
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid").unwrap_or_default()
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    pub fn generation(&self) -> u64 {
        self.0["metadata"]["generation"].as_u64().unwrap_or_default()
    }

    /// The Kubernetes operator reports a generation as observed once the old job has stopped, which
    /// is before the new job is deployed.
    pub fn has_observed(&self, generation: u64) -> bool {
        self.0["status"]["observedGeneration"].as_u64() >= Some(generation)
    }

    /// Whether the Kubernetes operator reports that it has deployed the current spec.
    pub fn is_deployed(&self) -> bool {
        self.has_observed(self.generation()) && self.reconciliation() == Some("DEPLOYED")
    }

    pub fn reconciliation(&self) -> Option<&str> {
        self.text("/status/reconciliationStatus/state")
    }

    pub fn job(&self) -> Option<JobId> {
        self.text("/status/jobStatus/jobId")?.parse().ok()
    }

    pub fn job_state(&self) -> &str {
        self.text("/status/jobStatus/state").unwrap_or("unknown")
    }

    /// The upgrade mode in which the Kubernetes operator has suspended the job. It can differ from
    /// the mode that was requested.
    pub fn suspended_with(&self) -> Option<String> {
        let last: Value =
            serde_json::from_str(self.text("/status/reconciliationStatus/lastReconciledSpec")?)
                .ok()?;
        let is_suspended = self.reconciliation() == Some("DEPLOYED")
            && last["spec"]["job"]["state"] == "suspended";
        is_suspended.then(|| spec::upgrade_mode(&last["spec"]).to_owned())
    }

    /// This path does not prove that a savepoint was taken. The Kubernetes operator also puts
    /// checkpoints in this field, and leaves old paths in it.
    pub fn upgrade_path(&self) -> Option<&str> {
        self.text("/status/jobStatus/upgradeSavepointPath")
    }

    /// The message of the resource's error, followed by the messages of its causes. The error can
    /// be left over from an earlier generation.
    pub fn error(&self) -> Option<String> {
        let text = self.text("/status/error")?;
        let Ok(error @ Value::Object(_)) = serde_json::from_str(text) else {
            return Some(text.to_owned());
        };
        let causes = error["throwableList"].as_array().into_iter().flatten();
        let messages: Vec<_> =
            [&error].into_iter().chain(causes).filter_map(|it| it["message"].as_str()).collect();
        // One of the messages can contain a stack trace from Flink.
        Some(match messages.iter().rfind(|message| message.contains("Caused by: ")) {
            Some(trace) => root_cause(trace),
            None => messages
                .iter()
                .filter_map(|message| message.lines().next())
                .collect::<Vec<_>>()
                .join(": "),
        })
    }

    pub fn blue_green_state(&self) -> &str {
        self.text("/status/blueGreenState").unwrap_or("unknown")
    }

    /// Whether the delay before the old deployment is deleted has begun. Up to version 1.15 of the
    /// Kubernetes operator, an aborted transition does not reset this.
    pub fn has_begun_deletion_delay(&self) -> bool {
        self.text("/status/deploymentReadyTimestamp").is_some_and(|at| !at.starts_with("1970-"))
    }

    /// The colour of the active deployment, and then the colour of the other deployment.
    pub fn colours(&self) -> [&'static str; 2] {
        match self.blue_green_state() {
            "ACTIVE_GREEN" | "SAVEPOINTING_GREEN" | "TRANSITIONING_TO_BLUE" => ["green", "blue"],
            _ => ["blue", "green"],
        }
    }

    /// The GitOps tool that manages this resource, and that would undo a change to the spec.
    pub fn manager(&self) -> Option<&'static str> {
        let metadata = &self.0["metadata"];
        let keys = ["labels", "annotations"]
            .into_iter()
            .filter_map(|key| metadata[key].as_object())
            .flatten();
        let managers = metadata["managedFields"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|it| it["manager"].as_str());
        keys.map(|(key, _)| key.as_str()).chain(managers).find_map(|sign| match sign {
            _ if sign.starts_with("argocd") => Some("Argo CD"),
            _ if sign.contains(".fluxcd.io/")
                || matches!(sign, "kustomize-controller" | "helm-controller") =>
            {
                Some("Flux")
            }
            _ => None,
        })
    }
}
