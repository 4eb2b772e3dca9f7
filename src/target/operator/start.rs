//! Starts a job by writing its spec, and follows what the Kubernetes operator does with it.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::intent::{Act, Intent, stated_spec};
use super::{KubernetesOperator, REQUEST_PAUSE};
use crate::base::JobId;
use crate::flink::{Error, Result, TransportError};
use crate::kubernetes::{BlueGreenDeployments, ErrorKind, Resource, difference, spec};
use crate::runbook::ResourceKind;
use crate::savepoint;
use crate::target::{LaunchRequest, LaunchStatus, PreparedArtifact};

pub(super) const NOT_A_RESOURCE: &str = "this build was not made for the Kubernetes operator";

/// How far a FlinkBlueGreenDeployment has got with a change.
pub enum TransitionStatus {
    /// The operator may still abort. The text is the state of the resource.
    Open(String),
    /// The operator has seen the new job run, and deletes the old one after the deletion delay.
    Decided,
    Done,
    /// The operator has aborted for this reason, and the old job keeps running.
    Aborted(String),
}

/// The spec with the resource's own nonces, because any other value would restart the job.
pub(super) fn with_current_nonces(spec: &Value, live: &Resource) -> Value {
    let (mut spec, old) = (spec.clone(), spec::deployment(live.spec()));
    let kept = json!({
        "restartNonce": old["restartNonce"],
        "job": {"savepointRedeployNonce": old["job"]["savepointRedeployNonce"], "initialSavepointPath": old["job"]["initialSavepointPath"]},
    });
    json_patch::merge(spec::deployment_mut(&mut spec), &kept);
    spec
}

/// The Kubernetes operator rejects another version of Flink after a suspension as last-state, even
/// in a redeployment from a savepoint.
fn blocks_version(live: &Resource, wanted: &Value) -> bool {
    live.reconciled_spec().is_some_and(|last| {
        last["job"]["state"] == "suspended"
            && spec::upgrade_mode(&last) == "last-state"
            && last["flinkVersion"] != wanted["flinkVersion"]
    })
}

fn bump(nonce: &mut Value) {
    *nonce = nonce.as_i64().unwrap_or_default().wrapping_add(1).into();
}

impl KubernetesOperator {
    pub(super) async fn write_spec(&self, request: &LaunchRequest<'_>) -> Result<()> {
        let PreparedArtifact::Resource { uid, spec: wanted } = request.artifact else {
            return Err(Error::Local(NOT_A_RESOURCE.into()));
        };
        let live = self.read().await?;
        let BlueGreenDeployments { active, other } = self.colours(&live).await?;
        if let Some(restore) =
            request.restore.filter(|_| live.uid() == uid && blocks_version(&live, wanted))
        {
            self.replace_last_state(wanted, restore.path).await?;
        }
        let change = |live: &Resource| {
            let last = Intent::of(live);
            if last.as_ref().is_some_and(|intent| intent.token == request.job.to_string()) {
                return Ok(None);
            }
            if live.uid() != uid {
                return Err(Error::Local(
                    "this resource is not the one that the run began with".into(),
                ));
            }
            let mut spec = with_current_nonces(wanted, live);
            let (is_in_place, mode) =
                (difference::is_in_place(&stated_spec(live), wanted), spec::upgrade_mode(wanted));
            let own = spec::deployment_mut(&mut spec);
            own["job"]["state"] = "running".into();
            own["job"]["allowNonRestoredState"] =
                request.restore.is_some_and(|it| it.drops_state).into();
            match request.restore.map(|it| it.path) {
                // A redeploy would fail for a FlinkSessionJob, which then has no job to cancel.
                Some(path)
                    if mode != "stateless"
                        && live.suspended_with().as_deref() == Some("savepoint")
                        && (live.spec()["job"]["state"] == "suspended" || live.job().is_none())
                        && live.upgrade_path().is_some_and(|own| savepoint::same(own, path)) => {}
                Some(path)
                    if self.kind() == ResourceKind::SessionJob
                        && live.suspended_with().as_deref() == Some("savepoint")
                        && live.job().is_none() =>
                {
                    return Err(Error::Local(format!(
                        "the Kubernetes operator cannot redeploy this suspended FlinkSessionJob \
                         from {path}. Delete the resource, and create it again with that path as \
                         `job.initialSavepointPath`"
                    )));
                }
                Some(path) => {
                    own["job"]["initialSavepointPath"] = path.into();
                    bump(&mut own["job"]["savepointRedeployNonce"]);
                }
                None if self.kind() == ResourceKind::BlueGreen && is_in_place => {
                    bump(&mut own["restartNonce"])
                }
                None => {}
            }
            // A session job that has not come up keeps its id for the next try.
            let is_kept =
                self.kind() == ResourceKind::SessionJob && live.job_state() == "RECONCILING";
            let jobs = active
                .iter()
                .chain(&other)
                .chain([live])
                .filter(|_| !is_kept)
                .filter_map(Resource::job)
                .filter(|job| Some(job) != spec::fixed_job_id(wanted).as_ref());
            let (after, from) =
                (last.map(|it| it.token), request.restore.map(|it| it.path.to_owned()));
            Ok(Some(Intent::applied(
                request.job.to_string(),
                Act::Start { after, from, before: jobs.collect() },
                live,
                spec,
            )))
        };
        self.write(false, change).await
    }

    /// Turns a suspension as last-state into one that has this savepoint. It keeps the version of
    /// Flink, and starts no job.
    async fn replace_last_state(&self, wanted: &Value, path: &str) -> Result<()> {
        let token = format!("suspend at {path}");
        let change = |live: &Resource| {
            let is_sent = Intent::of(live).is_some_and(|intent| intent.token == token);
            let Some(last) = live.reconciled_spec().filter(|_| !is_sent) else { return Ok(None) };
            let mut spec = with_current_nonces(wanted, live);
            spec["flinkVersion"] = last["flinkVersion"].clone();
            spec["job"]["state"] = "suspended".into();
            spec["job"]["initialSavepointPath"] = path.into();
            bump(&mut spec["job"]["savepointRedeployNonce"]);
            Ok(Some(Intent::applied(token.clone(), Act::Suspend { undo: json!({}) }, live, spec)))
        };
        self.write(false, change).await?;
        let began = Instant::now();
        while blocks_version(&self.read().await?, wanted) {
            if began.elapsed() > self.patience {
                let cause = "the Kubernetes operator still has the job suspended as last-state";
                return Err(self.flink.transport_error(TransportError::NoAnswer(cause.into())));
            }
            tokio::time::sleep(REQUEST_PAUSE).await;
        }
        Ok(())
    }

    /// What an error in the status means for the job that is being started.
    pub(super) fn status_of_error(
        &self,
        error: Option<(ErrorKind, String)>,
    ) -> Option<LaunchStatus> {
        let is_retried = matches!(error, Some((ErrorKind::Retried, _)));
        let since = is_retried.then(|| self.retried_since.get().unwrap_or_else(Instant::now));
        self.retried_since.set(since);
        let (kind, text) = error?;
        let text = format!("the Kubernetes operator says: {}", self.masked(&text));
        let may_pass = since.is_some_and(|since| since.elapsed() < self.patience);
        Some(match may_pass || kind == ErrorKind::Slow {
            true => LaunchStatus::InProgress(text),
            false => LaunchStatus::Failed(text),
        })
    }

    pub(super) async fn status_of_spec(&self, job: &JobId) -> Result<LaunchStatus> {
        let live = self.read().await?;
        let Some(intent) = Intent::of(&live) else { return Ok(LaunchStatus::NotReceived) };
        let Act::Start { before, .. } = &intent.act else { return Ok(LaunchStatus::NotReceived) };
        let BlueGreenDeployments { active, other } = self.colours(&live).await?;
        let mut runners = active.iter().chain(&other).chain([&live]).filter(|it| it.is_deployed());
        let runner =
            runners.find_map(|it| Some((it, it.job().filter(|own| !before.contains(own))?)));
        // Once the job runs, the engine asks by the id that the operator gave it.
        if intent.token != job.to_string()
            && runner.as_ref().is_none_or(|(_, own)| own != job)
            && live.job().as_ref() != Some(job)
        {
            return Ok(LaunchStatus::NotReceived);
        }
        if live.generation() != intent.generation {
            return Ok(LaunchStatus::Overridden(
                "someone else has changed the resource since flinkup wrote it".into(),
            ));
        }
        // A JobManager that does not answer must not hide the reason that the status gives.
        let listed = if runner.is_some() { self.flink.jobs().await } else { Ok(Vec::new()) };
        if let Some((runner, own)) = runner
            && listed.iter().flatten().any(|listed| listed.id == own)
        {
            let from = runner
                .text("/spec/job/initialSavepointPath")
                .filter(|_| self.kind() == ResourceKind::BlueGreen);
            return Ok(LaunchStatus::Started { job: own, from: from.map(Into::into) });
        }
        if let Some(status) = self.status_of_error(intent.answer(&live)) {
            return Ok(status);
        }
        listed?;
        Ok(match live.reconciliation() {
            Some("ROLLING_BACK" | "ROLLED_BACK") if live.has_observed(intent.generation) => {
                LaunchStatus::Overridden(
                    "the Kubernetes operator is rolling the resource back by itself".into(),
                )
            }
            _ if self.kind() == ResourceKind::BlueGreen => {
                LaunchStatus::InProgress(format!("the resource is {}", live.blue_green_state()))
            }
            _ if !live.has_observed(intent.generation) => {
                let error =
                    live.error().map(|error| format!(". Its last error: {}", self.masked(&error)));
                LaunchStatus::InProgress(format!(
                    "the Kubernetes operator has not observed the new spec yet{}",
                    error.unwrap_or_default()
                ))
            }
            _ => LaunchStatus::InProgress("the Kubernetes operator is deploying the job".into()),
        })
    }

    /// An abort also ends in an `ACTIVE_` state, so success is a new job in the active child.
    pub(super) async fn status_of_transition(&self) -> Result<TransitionStatus> {
        let live = self.read().await?;
        let Some(intent @ Intent { act: Act::Start { before, .. }, .. }) = &Intent::of(&live)
        else {
            return Ok(TransitionStatus::Aborted("the change was never applied".into()));
        };
        let (state, active) = (live.blue_green_state(), self.colours(&live).await?.active);
        let is_new = active.and_then(|child| child.job()).is_some_and(|job| !before.contains(&job));
        Ok(match intent.answer(&live) {
            _ if is_new && state.starts_with("ACTIVE_") && live.job_state() == "RUNNING" => {
                TransitionStatus::Done
            }
            Some((_, error)) if live.job_state() == "FAILING" => {
                TransitionStatus::Aborted(self.masked(&error))
            }
            _ if state.starts_with("TRANSITIONING_") && live.has_begun_deletion_delay() => {
                TransitionStatus::Decided
            }
            _ => TransitionStatus::Open(format!("the resource is {state}")),
        })
    }
}
