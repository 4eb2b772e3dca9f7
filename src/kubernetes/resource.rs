//! Reads the status of a resource of the Kubernetes operator. The status can describe an earlier
//! generation of the spec, so the caller names the generation that it means.

use serde_json::Value;

use super::{difference, spec};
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

/// What the error in a status says about the job that is being started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The Kubernetes operator will not carry out this spec.
    Rejection,
    /// The job or its JobManager has failed.
    Failure,
    /// Kubernetes or the Kubernetes operator tries again, as after a failed pull of the image.
    Retried,
    /// Something is only slow, such as a `main()` that has not submitted its job yet.
    Slow,
}

impl Resource {
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace").unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid").unwrap_or_default()
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    pub fn with_spec(&self, spec: Value) -> Self {
        let mut changed = self.clone();
        changed.0["spec"] = spec;
        changed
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
        self.has_taken_up_spec() && self.reconciliation() == Some("DEPLOYED")
    }

    /// Version 1.10 does not count a generation as observed if its change has no effect, and a
    /// FlinkBlueGreenDeployment counts none. So the spec in the status is compared too.
    pub fn has_taken_up_spec(&self) -> bool {
        self.has_observed(self.generation())
            || self
                .reconciled_spec()
                .is_some_and(|last| difference::is_in_place(&last, self.spec()))
    }

    /// The spec that the Kubernetes operator has last acted on.
    pub fn reconciled_spec(&self) -> Option<Value> {
        (self.spec_at("/status/reconciliationStatus/lastReconciledSpec"))
            .or_else(|| self.spec_at("/status/lastReconciledSpec"))
    }

    /// The last spec whose job the Kubernetes operator has seen running.
    pub fn stable_spec(&self) -> Option<Value> {
        self.spec_at("/status/reconciliationStatus/lastStableSpec")
    }

    fn spec_at(&self, pointer: &str) -> Option<Value> {
        serde_json::from_str::<Value>(self.text(pointer)?).ok()?.get_mut("spec").map(Value::take)
    }

    pub fn is_job_manager_ready(&self) -> bool {
        self.text("/status/jobManagerDeploymentStatus") == Some("READY")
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
        let last = self.reconciled_spec()?;
        let is_suspended =
            self.reconciliation() == Some("DEPLOYED") && last["job"]["state"] == "suspended";
        is_suspended.then(|| spec::upgrade_mode(&last).to_owned())
    }

    /// This path does not prove that a savepoint was taken. The Kubernetes operator also puts
    /// checkpoints in this field, and leaves old paths in it.
    pub fn upgrade_path(&self) -> Option<&str> {
        self.text("/status/jobStatus/upgradeSavepointPath")
    }

    /// The mode in which the Kubernetes operator has restored the current job.
    pub fn restored_with(&self) -> Option<String> {
        self.reconciled_spec().map(|last| spec::upgrade_mode(&last).to_owned())
    }

    /// Whether the savepoint is in the history that the Kubernetes operator cleans up, which it
    /// keeps only if it creates no FlinkStateSnapshot.
    pub fn has_in_history(&self, is_it: impl Fn(&str) -> bool) -> bool {
        let history = self.0.pointer("/status/jobStatus/savepointInfo/savepointHistory");
        let all = history.and_then(Value::as_array).into_iter().flatten();
        all.filter_map(|it| it["location"].as_str()).any(is_it)
    }

    pub fn error_kind(&self) -> Option<ErrorKind> {
        let text = self.text("/status/error")?;
        let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        Some(match self.job_state() {
            _ if text == "Job Not Found" => ErrorKind::Slow,
            _ if says(&["ValidationException", "UpgradeFailureException"]) => ErrorKind::Rejection,
            "FAILING" if self.text("/status/blueGreenState").is_some() => ErrorKind::Rejection,
            "FAILED" => ErrorKind::Failure,
            // The last sign means that a session cluster has refused the job.
            _ if says(&["restarting failed container", "CrashLoop", "RestClientException"]) => {
                ErrorKind::Failure
            }
            _ => ErrorKind::Retried,
        })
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

    /// The tool that manages this resource, and that would undo a change to the spec.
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
        let signs: Vec<_> = keys.map(|(key, _)| key.as_str()).chain(managers).collect();
        // Argo CD and Flux can both install a Helm chart, so Helm comes last.
        let tools: [(_, &[&str]); 3] = [
            ("Argo CD", &["argocd"]),
            ("Flux", &[".fluxcd.io/", "kustomize-controller", "helm-controller"]),
            ("Helm", &["meta.helm.sh/"]),
        ];
        let is_seen = |own: &&str| signs.iter().any(|sign| sign.contains(own));
        tools.into_iter().find(|(_, own)| own.iter().any(is_seen)).map(|(tool, _)| tool)
    }
}
