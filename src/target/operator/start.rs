//! Starting a job by writing its spec, and following what the operator makes of that.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::KubernetesOperator;
use super::intent::{Act, Intent};
use crate::base::JobId;
use crate::flink::{Error, Result};
use crate::kubernetes::{Colours, Resource, spec};
use crate::runbook::ResourceKind;
use crate::savepoint;
use crate::target::{LaunchRequest, LaunchStatus, Starter};

/// How far a FlinkBlueGreenDeployment has got with a change.
pub enum TransitionStatus {
    /// The operator may still give the new child up.
    Open(String),
    /// It has seen the new child run, and will delete the old one if that lasts.
    Decided,
    Done,
    /// The old child runs on.
    Aborted(String),
}

/// The spec with the resource's own nonces, since any other value would set the operator off.
pub(super) fn carrying_on(spec: &Value, live: &Resource) -> Value {
    let (mut spec, old) = (spec.clone(), spec::deployment(live.spec()));
    let kept = json!({
        "restartNonce": old["restartNonce"],
        "job": {"savepointRedeployNonce": old["job"]["savepointRedeployNonce"], "initialSavepointPath": old["job"]["initialSavepointPath"]},
    });
    json_patch::merge(spec::deployment_mut(&mut spec), &kept);
    spec
}

fn bump(nonce: &mut Value) {
    *nonce = nonce.as_i64().unwrap_or_default().wrapping_add(1).into();
}

#[async_trait(?Send)]
impl Starter for KubernetesOperator {
    async fn start(&self, order: &LaunchRequest<'_>) -> Result<()> {
        let (uid, wanted) = order
            .resource
            .ok_or(Error::Local("this build was not made for the operator".into()))?;
        let Colours { active, other } = self.colours(&self.resource().await?).await?;
        let change = |live: &Resource| {
            let last = Intent::of(live);
            if last.as_ref().is_some_and(|intent| intent.token == order.job.to_string()) {
                return Ok(None);
            }
            if live.uid() != uid {
                return Err(Error::Local(
                    "this is another resource than the one that the run began with".into(),
                ));
            }
            let mut spec = carrying_on(wanted, live);
            let (is_in_place, mode) =
                (spec::is_in_place(&self.stated(live), wanted), spec::upgrade_mode(wanted));
            let own = spec::deployment_mut(&mut spec);
            own["job"]["state"] = "running".into();
            own["job"]["allowNonRestoredState"] =
                order.restore.is_some_and(|it| it.drops_state).into();
            match order.restore.map(|it| it.path) {
                // A redeploy would fail for a FlinkSessionJob, which then has no job to cancel.
                Some(path)
                    if mode != "stateless"
                        && live.suspended_with().as_deref() == Some("savepoint")
                        && (live.spec()["job"]["state"] == "suspended" || live.job().is_none())
                        && live.upgrade_path().is_some_and(|own| savepoint::same(own, path)) => {}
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
                .filter_map(Resource::job);
            let (after, from) =
                (last.map(|it| it.token), order.restore.map(|it| it.path.to_owned()));
            Ok(Some(Intent::applied(
                order.job.to_string(),
                Act::Start { after, from, before: jobs.collect() },
                live,
                spec,
            )))
        };
        self.write(false, change).await
    }

    async fn arrival(&self, job: &JobId) -> Result<LaunchStatus> {
        let live = self.resource().await?;
        let Some(intent) = Intent::of(&live) else { return Ok(LaunchStatus::Never) };
        let Act::Start { before, .. } = &intent.act else { return Ok(LaunchStatus::Never) };
        let Colours { active, other } = self.colours(&live).await?;
        let mut runners = active.iter().chain(&other).chain([&live]).filter(|it| it.is_deployed());
        let runner =
            runners.find_map(|it| Some((it, it.job().filter(|own| !before.contains(own))?)));
        // Once it runs, it goes by its own id.
        if intent.token != job.to_string()
            && runner.as_ref().is_none_or(|(_, own)| own != job)
            && live.job().as_ref() != Some(job)
        {
            return Ok(LaunchStatus::Never);
        }
        if live.generation() != intent.generation {
            return Ok(LaunchStatus::Overridden(
                "someone else has changed the resource since flinkup wrote it".into(),
            ));
        }
        if let Some((runner, own)) = runner
            && self.flink.jobs().await?.iter().any(|listed| listed.id == own)
        {
            let from = runner
                .text("/spec/job/initialSavepointPath")
                .filter(|_| self.kind() == ResourceKind::BlueGreen);
            return Ok(LaunchStatus::There { job: own, from: from.map(Into::into) });
        }
        Ok(match (intent.answer(&live), live.reconciliation()) {
            (Some(error), _) => {
                LaunchStatus::Failed(format!("the operator says: {}", self.said(&error)))
            }
            (_, Some("ROLLING_BACK" | "ROLLED_BACK")) if live.has_observed(intent.generation) => {
                LaunchStatus::Overridden(
                    "the operator is rolling the resource back by itself".into(),
                )
            }
            _ if self.kind() == ResourceKind::BlueGreen => {
                LaunchStatus::Underway(format!("the resource is {}", live.blue_green_state()))
            }
            _ if !live.has_observed(intent.generation) => {
                let error =
                    live.error().map(|error| format!(". Its last error: {}", self.said(&error)));
                LaunchStatus::Underway(format!(
                    "the operator has not taken the spec up{}",
                    error.unwrap_or_default()
                ))
            }
            _ => LaunchStatus::Underway("the operator is deploying the job".into()),
        })
    }

    /// The next spec replaces it.
    async fn abandon(&self, _: &JobId) -> Result<()> {
        Ok(())
    }
}

impl KubernetesOperator {
    /// An abort also ends in an `ACTIVE_` state, so success is a new job in the active child.
    pub async fn transition_status(&self) -> Result<TransitionStatus> {
        let live = self.resource().await?;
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
            Some(error) if live.job_state() == "FAILING" => {
                TransitionStatus::Aborted(self.said(&error))
            }
            _ if state.starts_with("TRANSITIONING_") && live.is_counting_down() => {
                TransitionStatus::Decided
            }
            _ => TransitionStatus::Open(format!("the resource is {state}")),
        })
    }
}
