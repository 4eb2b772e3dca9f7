//! What a resource's status says. Each answer is about the generation that the caller names.

use serde_json::Value;

use super::spec;
use crate::base::JobId;
use crate::flink::root_cause;

#[derive(Clone, Debug, Default)]
pub struct Resource(pub Value);

/// A FlinkBlueGreenDeployment's children.
#[derive(Clone, Debug, Default)]
pub struct Colours {
    /// The one that the operator counts as running the job. In a transition it is the outgoing one.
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

    /// It says so once the old job has stopped, and so before the new one is deployed.
    pub fn has_observed(&self, generation: u64) -> bool {
        self.0["status"]["observedGeneration"].as_u64() >= Some(generation)
    }

    /// Whether the operator has done all that the spec asks, as far as it can tell.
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

    /// The mode in which the operator has suspended the job, which can differ from the one asked for.
    pub fn suspended_with(&self) -> Option<String> {
        let last: Value =
            serde_json::from_str(self.text("/status/reconciliationStatus/lastReconciledSpec")?)
                .ok()?;
        let is_suspended = self.reconciliation() == Some("DEPLOYED")
            && last["spec"]["job"]["state"] == "suspended";
        is_suspended.then(|| spec::upgrade_mode(&last["spec"]).to_owned())
    }

    /// No record: the operator also puts checkpoints there, and leaves old ones.
    pub fn upgrade_path(&self) -> Option<&str> {
        self.text("/status/jobStatus/upgradeSavepointPath")
    }

    /// Its message and those of its causes. It can be left over from an earlier generation.
    pub fn error(&self) -> Option<String> {
        let text = self.text("/status/error")?;
        let Ok(error @ Value::Object(_)) = serde_json::from_str(text) else {
            return Some(text.to_owned());
        };
        let causes = error["throwableList"].as_array().into_iter().flatten();
        let messages: Vec<_> =
            [&error].into_iter().chain(causes).filter_map(|it| it["message"].as_str()).collect();
        // Flink's own trace can stand inside one of them.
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

    /// Whether the deletion delay has begun. Up to 1.15, an abort does not reset that.
    pub fn is_counting_down(&self) -> bool {
        self.text("/status/deploymentReadyTimestamp").is_some_and(|at| !at.starts_with("1970-"))
    }

    /// The colours of its active child, and of the other.
    pub fn colours(&self) -> [&'static str; 2] {
        match self.blue_green_state() {
            "ACTIVE_GREEN" | "SAVEPOINTING_GREEN" | "TRANSITIONING_TO_BLUE" => ["green", "blue"],
            _ => ["blue", "green"],
        }
    }

    /// The tool that will put its own spec back.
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
