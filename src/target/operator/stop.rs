//! Stopping a job by suspending its resource.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::intent::{Act, Intent, own_spec};
use super::{KubernetesOperator, REQUEST_PAUSE};
use crate::base::{JobId, words};
use crate::flink::{Error, JobState, Result, SavepointMode, SavepointRequest, SavepointStatus};
use crate::kubernetes::{Resource, spec};
use crate::storage::Location;

/// How often the checkpoint statistics are read during a slow stop. Flink caches each reply, and
/// the Kubernetes operator takes a finished job's last snapshot from that same cache.
const STATISTICS_INTERVAL: Duration = Duration::from_secs(30);

fn is_savepoint_of(path: &str, job: &JobId) -> bool {
    Location::parse(path).name().starts_with(&job.savepoint_prefix())
}

impl KubernetesOperator {
    /// The options are set even where they are the default, because the operator's own
    /// configuration may have other values.
    pub(super) async fn suspend_with_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        let options = json!({
            "kubernetes.operator.job.upgrade.last-state-fallback.enabled": "false",
            "kubernetes.operator.job.drain-on-savepoint-deletion": (request.mode == SavepointMode::Drain).to_string(),
            "kubernetes.operator.savepoint.dispose-on-delete": "false",
            "kubernetes.operator.savepoint.format.type": words::name_of(request.format).to_uppercase(),
        });
        self.stopping_at.set(None);
        self.suspend(request.trigger.to_string(), &request.job, "savepoint", options).await
    }

    /// Takes the suspension back. Otherwise the operator would carry it out whenever it can. The
    /// write also makes a request that is still on its way fail with a conflict.
    pub(super) async fn withdraw_suspension(&self, request: &SavepointRequest) -> Result<()> {
        let token = request.trigger.to_string();
        // The Kubernetes operator starts no job in place of one that finishes after the withdrawal.
        let outcome = self.outcome(&self.read().await?, request);
        if matches!(outcome, SavepointStatus::InProgress | SavepointStatus::Failed(_))
            && self.is_stopping(&request.job, &outcome).await?
        {
            return Err(Error::Local("Flink is stopping the job, or has just stopped it".into()));
        }
        let change = |live: &Resource| {
            let mut spec = live.spec().clone();
            let cause = match (Intent::of(live), self.outcome(live, request)) {
                (Some(Intent { act: Act::Withdraw { .. }, .. }), SavepointStatus::Failed(_))
                | (_, SavepointStatus::Written(_)) => return Ok(None),
                (
                    Some(Intent { act: Act::Suspend { .. }, generation, .. }),
                    SavepointStatus::Unknown,
                ) if generation == live.generation() => {
                    return Err(self.refusal("another run has suspended the resource"));
                }
                (_, SavepointStatus::Unknown) => "the request never took effect".to_owned(),
                (_, outcome) => {
                    spec = own_spec(live);
                    spec["job"]["state"] = "running".into();
                    if let SavepointStatus::Failed(cause) = outcome {
                        cause
                    } else {
                        "the Kubernetes operator did not stop the job in time".into()
                    }
                }
            };
            Ok(Some(Intent::applied(token.clone(), Act::Withdraw { cause }, live, spec)))
        };
        self.write(false, change).await
    }

    /// The mode is not `stateless`, because the operator would then forget the last checkpoint.
    pub(super) async fn suspend_with_cancel(&self, job: &JobId) -> Result<()> {
        tokio::time::sleep(REQUEST_PAUSE).await;
        let options =
            json!({"kubernetes.operator.job.upgrade.last-state.job-cancel.enabled": "true"});
        self.suspend(format!("cancel {job}"), job, "last-state", options).await
    }

    async fn suspend(&self, token: String, job: &JobId, mode: &str, options: Value) -> Result<()> {
        let change = |live: &Resource| {
            if Intent::of(live).is_some_and(|intent| intent.token == token) {
                return Ok(None);
            }
            if live.job().as_ref() != Some(job)
                || mode == "savepoint" && live.spec()["job"]["state"] == "suspended"
            {
                return Err(self.refusal(&format!(
                    "the resource no longer runs job {job}, or is being suspended"
                )));
            }
            let mut spec = own_spec(live);
            let config = spec::config(&spec);
            let keys = options.as_object().into_iter().flatten().map(|(key, _)| key);
            let before: Value = keys.map(|key| (key.clone(), json!(config.get(key)))).collect();
            let undo = json!({"job": {"upgradeMode": spec["job"]["upgradeMode"]}, "flinkConfiguration": before});
            let patch = json!({"job": {"state": "suspended", "upgradeMode": mode}, "flinkConfiguration": options});
            spec::merge(&mut spec, &patch);
            Ok(Some(Intent::applied(token.clone(), Act::Suspend { undo }, live, spec)))
        };
        self.write(false, change).await
    }

    /// An error in the status may only mean that the Kubernetes operator has stopped waiting. So it
    /// counts only if Flink is not stopping the job either.
    pub(super) async fn suspension_result(
        &self,
        request: &SavepointRequest,
    ) -> Result<SavepointStatus> {
        tokio::time::sleep(REQUEST_PAUSE).await;
        let live = self.read().await?;
        let outcome = self.outcome(&live, request);
        if live.spec()["job"]["state"] != "suspended"
            || !matches!(outcome, SavepointStatus::Failed(_))
        {
            return Ok(outcome);
        }
        match live.suspended_with().as_deref() {
            // The status can name the checkpoint before the savepoint, from Flink's cache.
            Some("savepoint") => {
                let path = self.final_savepoint(&request.job).await?;
                return Ok(path.map_or(outcome, SavepointStatus::Written));
            }
            Some(_) => return Ok(outcome),
            None => {}
        }
        if self.stopping_at.get().is_some_and(|seen| seen.elapsed() < STATISTICS_INTERVAL)
            && let Some(JobState::Running | JobState::Finished) =
                self.flink.job_state(&request.job).await?
        {
            return Ok(SavepointStatus::InProgress);
        }
        let is_stopping = async || self.is_stopping(&request.job, &outcome).await;
        if !is_stopping().await? {
            // Flink's cache may be hiding a savepoint that has just begun.
            tokio::time::sleep(self.flink.cluster().await?.cache_time).await;
            if !is_stopping().await? {
                return Ok(self.outcome(&self.read().await?, request));
            }
        }
        self.stopping_at.set(Some(Instant::now()));
        Ok(SavepointStatus::InProgress)
    }

    /// The savepoint with which the job has finished, according to Flink.
    async fn final_savepoint(&self, job: &JobId) -> Result<Option<String>> {
        if self.flink.job_state(job).await? != Some(JobState::Finished) {
            return Ok(None);
        }
        tokio::time::sleep(self.flink.cluster().await?.cache_time + REQUEST_PAUSE).await;
        let seen = self.flink.checkpoints(job).await?;
        let path =
            seen.latest_savepoint.filter(|_| seen.is_stopping).and_then(|it| it.external_path);
        Ok(path.filter(|path| is_savepoint_of(path, job)))
    }

    /// Whether Flink is stopping the job with a savepoint, or has done so.
    async fn is_stopping(&self, job: &JobId, outcome: &SavepointStatus) -> Result<bool> {
        // Flink does not list a savepoint that is waiting for an unaligned checkpoint.
        let may_be_queued =
            matches!(outcome, SavepointStatus::Failed(it) if it.contains("Timed out"));
        let seen = self.flink.checkpoints(job).await?;
        Ok(match self.flink.job_state(job).await? {
            Some(JobState::Finished) => true,
            Some(JobState::Running) => seen.is_stopping || may_be_queued && seen.in_progress > 0,
            _ => false,
        })
    }

    /// What the resource alone says about the request.
    fn outcome(&self, live: &Resource, request: &SavepointRequest) -> SavepointStatus {
        let (Some(intent), token) = (Intent::of(live), request.trigger.to_string()) else {
            return SavepointStatus::Unknown;
        };
        match &intent.act {
            Act::Start { after, from: Some(path), .. } if after.as_ref() == Some(&token) => {
                return SavepointStatus::Written(path.clone());
            }
            _ if intent.token != token => return SavepointStatus::Unknown,
            Act::Withdraw { cause } => return SavepointStatus::Failed(cause.clone()),
            Act::Start { .. } | Act::Suspend { .. } => {}
        }
        match (
            live.suspended_with().filter(|_| live.has_observed(intent.generation)),
            live.upgrade_path(),
        ) {
            _ if live.spec()["job"]["state"] != "suspended" => {
                SavepointStatus::Failed("someone else has resumed the resource".into())
            }
            (Some(mode), Some(path))
                if mode == "savepoint" && is_savepoint_of(path, &request.job) =>
            {
                SavepointStatus::Written(path.into())
            }
            (Some(_), _) => SavepointStatus::Failed(
                "the Kubernetes operator has suspended the job without taking a savepoint".into(),
            ),
            (None, _) => intent.answer(live).map_or(SavepointStatus::InProgress, |(_, error)| {
                SavepointStatus::Failed(self.masked(&error))
            }),
        }
    }
}
