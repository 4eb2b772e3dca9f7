//! Follows a spec that something other than flinkup has written.

use super::KubernetesOperator;
use crate::flink::Result;
use crate::kubernetes::{ErrorKind, Resource, spec};
use crate::runbook::ResourceKind;
use crate::target::LaunchStatus;

impl KubernetesOperator {
    /// What has become of the resource's current spec.
    pub(super) async fn status_of_rollout(&self) -> Result<LaunchStatus> {
        let live = self.read().await?;
        let waiting = |what: &str| Ok(LaunchStatus::InProgress(what.into()));
        if live.has_taken_up_spec() && live.reconciliation() == Some("ROLLED_BACK") {
            let how = "the Kubernetes operator has rolled the resource back by itself";
            return Ok(LaunchStatus::Failed(how.into()));
        }
        if spec::deployment(live.spec())["job"]["state"] == "suspended" {
            return waiting("the spec suspends the job");
        }
        if let Some(runner) = self.runner_of_spec(&live).await?
            && let Some(job) = runner.job()
            && self.flink.jobs().await.iter().flatten().any(|listed| listed.id == job)
        {
            return Ok(LaunchStatus::Started { job, from: None });
        }
        // Until the Kubernetes operator has taken up this spec, the error may be about another, or
        // about a savepoint that is only slow.
        let error = live.error_kind().zip(live.error()).map(|(kind, text)| match kind {
            _ if live.has_taken_up_spec() => (kind, text),
            _ if live
                .text("/status/error")
                .is_some_and(|it| it.contains("ValidationException")) =>
            {
                (ErrorKind::Retried, text)
            }
            _ => (ErrorKind::Slow, text),
        });
        match self.status_of_error(error) {
            Some(status) => Ok(status),
            None if live.has_taken_up_spec() => {
                waiting("the Kubernetes operator is deploying the job")
            }
            None => waiting("the Kubernetes operator has not taken up the spec yet"),
        }
    }

    /// The resource whose job runs the current spec, once that is deployed.
    async fn runner_of_spec(&self, live: &Resource) -> Result<Option<Resource>> {
        if self.kind() != ResourceKind::BlueGreen {
            return Ok(live.is_deployed().then(|| live.clone()));
        }
        let is_over = live.has_taken_up_spec()
            && live.blue_green_state().starts_with("ACTIVE_")
            && live.job_state() == "RUNNING";
        Ok(self.colours(live).await?.active.filter(|_| is_over))
    }
}
