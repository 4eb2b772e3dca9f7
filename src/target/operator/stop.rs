//! Stopping a job by suspending its resource.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::intent::{Act, Intent, own_spec};
use super::{BREATH, KubernetesOperator};
use crate::base::{JobId, words};
use crate::flink::{Client, Operation, Result, SavepointMode, SavepointRequest};
use crate::kubernetes::{Resource, spec};
use crate::storage::Location;
use crate::target::{Starter, Target};

#[async_trait(?Send)]
impl Target for KubernetesOperator {
    fn flink(&self) -> &Client {
        &self.flink
    }

    fn starter(&self) -> Option<&dyn Starter> {
        Some(self)
    }

    fn operator(&self) -> Option<&KubernetesOperator> {
        Some(self)
    }

    /// The options are set even where they are the default, which the operator's own may override.
    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        if request.mode == SavepointMode::KeepRunning {
            return self.flink.request_savepoint(request).await;
        }
        let options = json!({
            "kubernetes.operator.job.upgrade.last-state-fallback.enabled": "false",
            "kubernetes.operator.job.drain-on-savepoint-deletion": (request.mode == SavepointMode::Drain).to_string(),
            "kubernetes.operator.savepoint.format.type": words::name_of(request.format).to_uppercase(),
        });
        self.suspend(request.trigger.to_string(), &request.job, "savepoint", options).await
    }

    /// Takes the suspension back, or the operator would carry it out whenever it can. The write
    /// also makes a conflict of a request that is still on its way.
    async fn withdraw_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        let token = request.trigger.to_string();
        let change = |live: &Resource| {
            let mut spec = live.spec().clone();
            let cause = match (Intent::of(live), self.outcome(live, request)) {
                (Some(Intent { act: Act::Withdraw { .. }, .. }), Operation::Failed(_))
                | (_, Operation::Written(_)) => return Ok(None),
                (Some(Intent { act: Act::Suspend { .. }, generation, .. }), Operation::Unknown)
                    if generation == live.generation() =>
                {
                    return Err(self.refusal("another run has suspended the resource"));
                }
                (_, Operation::Unknown) => "the request never took effect".to_owned(),
                (_, outcome) => {
                    spec = own_spec(live);
                    spec["job"]["state"] = "running".into();
                    if let Operation::Failed(cause) = outcome {
                        cause
                    } else {
                        "the operator did not stop the job in time".into()
                    }
                }
            };
            Ok(Some(Intent::applied(token.clone(), Act::Withdraw { cause }, live, spec)))
        };
        self.write(false, change).await
    }

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<Operation> {
        if request.mode == SavepointMode::KeepRunning {
            return self.flink.savepoint_result(request).await;
        }
        tokio::time::sleep(BREATH).await;
        Ok(self.outcome(&self.resource().await?, request))
    }

    /// Not as `stateless`, after which the operator would forget the job's last checkpoint.
    async fn cancel(&self, job: &JobId) -> Result<()> {
        tokio::time::sleep(BREATH).await;
        let options =
            json!({"kubernetes.operator.job.upgrade.last-state.job-cancel.enabled": "true"});
        self.suspend(format!("cancel {job}"), job, "last-state", options).await
    }
}

impl KubernetesOperator {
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
            spec["flinkConfiguration"] = json!(config);
            let patch = json!({"job": {"state": "suspended", "upgradeMode": mode}, "flinkConfiguration": options});
            json_patch::merge(&mut spec, &patch);
            Ok(Some(Intent::applied(token.clone(), Act::Suspend { undo }, live, spec)))
        };
        self.write(false, change).await
    }

    fn outcome(&self, live: &Resource, request: &SavepointRequest) -> Operation {
        let (Some(intent), token) = (Intent::of(live), request.trigger.to_string()) else {
            return Operation::Unknown;
        };
        match &intent.act {
            Act::Start { after, from: Some(path), .. } if after.as_ref() == Some(&token) => {
                return Operation::Written(path.clone());
            }
            _ if intent.token != token => return Operation::Unknown,
            Act::Withdraw { cause } => return Operation::Failed(cause.clone()),
            Act::Start { .. } | Act::Suspend { .. } => {}
        }
        let is_own =
            |path: &&str| Location::parse(path).name().starts_with(&request.job.savepoint_prefix());
        match (
            live.suspended_with().filter(|_| live.has_observed(intent.generation)),
            live.upgrade_path(),
        ) {
            _ if live.spec()["job"]["state"] != "suspended" => {
                Operation::Failed("someone else has resumed the resource".into())
            }
            (Some(mode), Some(path)) if mode == "savepoint" && is_own(&path) => {
                Operation::Written(path.into())
            }
            (Some(_), _) => Operation::Failed(
                "the operator has suspended the job with no savepoint of it".into(),
            ),
            (None, _) => intent
                .answer(live)
                .map_or(Operation::InProgress, |error| Operation::Failed(self.said(&error))),
        }
    }
}
