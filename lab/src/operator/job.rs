//! The rules for a FlinkDeployment with a job, and for a FlinkSessionJob.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Controller, essence, recorded, text};
use crate::{Cluster, FLINK_1_20, wait_for};

const DEFAULTS: [(&str, &str); 4] = [
    ("execution.shutdown-on-application-finish", "false"),
    ("execution.submit-failed-job-on-application-error", "true"),
    ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
    ("web.refresh-interval", "200"),
];

impl Controller {
    pub(super) fn reconcile_job(&self, resource: &Value, status: &mut Value) {
        let cluster = self.cluster(host(resource));
        let job = text(&status["jobStatus"]["jobId"]).to_owned();
        if let Some(seen) = cluster
            .as_ref()
            .and_then(|it| it.try_get(&format!("/jobs/{job}/status")))
            .filter(|it| it["status"].is_string())
        {
            status["jobStatus"]["state"] = seen["status"].clone();
        }
        if status["observedGeneration"] == resource["metadata"]["generation"] {
            // A JobManager exits when its job cannot restore, and its pod would never stay up.
            if cluster.is_some_and(|it| it.has_crashed()) {
                let message = "back-off restarting failed container";
                let error = json!({"type": "DeploymentFailedException", "message": message});
                status["error"] = error.to_string().into();
                status["jobStatus"]["state"] = "RECONCILING".into();
            }
            return;
        }
        match self.apply(resource, status, cluster.as_deref()) {
            Ok(Some(spec)) => {
                status["observedGeneration"] = resource["metadata"]["generation"].clone();
                status["reconciliationStatus"] = json!({"state": "DEPLOYED", "lastReconciledSpec": json!({"spec": spec}).to_string()});
                status["error"] = Value::Null;
            }
            Ok(None) => {}
            // The generation stays unobserved, and is tried again.
            Err(message) => status["error"] = json!({"message": message}).to_string().into(),
        }
    }

    /// Returns the spec that was applied, or `None` if the change has to wait.
    fn apply(
        &self,
        resource: &Value,
        status: &mut Value,
        cluster: Option<&Cluster>,
    ) -> Result<Option<Value>, String> {
        let (mut spec, last) = (
            resource["spec"].clone(),
            recorded(&status["reconciliationStatus"]["lastReconciledSpec"]),
        );
        if spec["flinkConfiguration"].get("kubernetes.namespace").is_some() {
            return Err(
                "ValidationException: Forbidden Flink config key: kubernetes.namespace".into()
            );
        }
        let (job, nonce) = (
            text(&status["jobStatus"]["jobId"]).to_owned(),
            &spec["job"]["savepointRedeployNonce"],
        );
        let (is_session, is_wanted) =
            (spec["deploymentName"].is_string(), spec["job"]["state"] != "suspended");
        if last.is_null() || !nonce.is_null() && *nonce != last["job"]["savepointRedeployNonce"] {
            if is_session && !last.is_null() {
                if job.is_empty() {
                    return Err("java.lang.NullPointerException".into());
                }
                cluster.unwrap().cancel(&job);
            }
            status["jobStatus"]["upgradeSavepointPath"] =
                spec["job"]["initialSavepointPath"].clone();
            self.deploy(resource, status, &spec["job"]["initialSavepointPath"])?;
            return Ok(Some(spec));
        }
        let mut mode = last["job"]["upgradeMode"].clone();
        if last["job"]["state"] != "suspended" {
            if is_wanted && essence(&spec) == essence(&last) {
                return Ok(Some(spec));
            }
            let Some(used) = suspend(&spec, status, cluster.unwrap())? else { return Ok(None) };
            mode = used.into();
        }
        if is_wanted {
            let is_stateless = mode == "stateless" || spec["job"]["upgradeMode"] == "stateless";
            let path = if is_stateless {
                Value::Null
            } else {
                status["jobStatus"]["upgradeSavepointPath"].clone()
            };
            self.deploy(resource, status, &path)?;
        }
        spec["job"]["upgradeMode"] = mode;
        Ok(Some(spec))
    }

    fn deploy(
        &self,
        resource: &Value,
        status: &mut Value,
        savepoint: &Value,
    ) -> Result<(), String> {
        let (job, id) = (&resource["spec"]["job"], format!("{:032x}", fastrand::u128(..)));
        let jar = text(&job["jarURI"]);
        if resource["spec"]["deploymentName"].is_string() {
            let cluster = self.cluster(host(resource)).unwrap();
            let request = json!({
                "jobId": id, "programArgsList": job["args"], "parallelism": job["parallelism"],
                "savepointPath": savepoint, "allowNonRestoredState": job["allowNonRestoredState"] == true,
            });
            let upload = cluster.upload(jar.trim_start_matches("local://").as_ref());
            cluster.post(&format!("/jars/{upload}/run"), request);
        } else {
            self.clusters.lock().unwrap().remove(host(resource));
            let config = resource["spec"]["flinkConfiguration"].as_object().unwrap().iter();
            let parallelism = job["parallelism"].to_string();
            let mut settings = Vec::from(DEFAULTS);
            settings.extend(
                config
                    .map(|(key, value)| (&**key, text(value)))
                    .chain([("parallelism.default", &*parallelism)]),
            );
            let mut args = vec!["--jars", jar, "--job-id", &id];
            args.extend(savepoint.as_str().into_iter().flat_map(|path| ["--fromSavepoint", path]));
            args.extend(
                (job["allowNonRestoredState"] == true).then_some("--allowNonRestoredState"),
            );
            args.extend(job["args"].as_array().unwrap().iter().map(text));
            let args: Vec<_> = args.into_iter().map(Into::into).collect();
            self.expose(
                host(resource),
                Arc::new(Cluster::application(FLINK_1_20, &settings, &args)),
            );
        }
        (status["jobStatus"]["jobId"], status["jobStatus"]["state"]) =
            (id.into(), "RECONCILING".into());
        Ok(())
    }
}

/// The FlinkDeployment whose cluster runs the job.
fn host(resource: &Value) -> &str {
    resource["spec"]["deploymentName"].as_str().unwrap_or(text(&resource["metadata"]["name"]))
}

/// Returns the mode in which the job will be restored.
fn suspend(
    spec: &Value,
    status: &mut Value,
    cluster: &Cluster,
) -> Result<Option<&'static str>, String> {
    let (job, config) =
        (text(&status["jobStatus"]["jobId"]).to_owned(), &spec["flinkConfiguration"]);
    let (mode, state) = (text(&spec["job"]["upgradeMode"]), text(&status["jobStatus"]["state"]));
    if mode == "savepoint" && state == "RUNNING" {
        let drain = config["kubernetes.operator.job.drain-on-savepoint-deletion"] == "true";
        let request = json!({"targetDirectory": config["state.savepoints.dir"], "drain": drain});
        let trigger = cluster.post(&format!("/jobs/{job}/stop"), request);
        let path = format!("/jobs/{job}/savepoints/{}", text(&trigger["request-id"]));
        let result = wait_for("a savepoint", || {
            cluster.get(&path).get("operation").filter(|it| it.is_object()).cloned()
        });
        status["jobStatus"]["upgradeSavepointPath"] =
            result["location"].as_str().ok_or("UpgradeFailureException: Savepoint Error")?.into();
        if spec["deploymentName"].is_string() {
            status["jobStatus"]["jobId"] = Value::Null;
        }
    } else if mode == "savepoint"
        && config["kubernetes.operator.job.upgrade.last-state-fallback.enabled"] == "false"
    {
        return Ok(None);
    } else if cluster.jobs("", false).contains(&job) {
        cluster.cancel(&job);
        let latest = cluster.get(&format!("/jobs/{job}/checkpoints"))["latest"]["completed"]["external_path"].take();
        status["jobStatus"]["upgradeSavepointPath"] = latest;
    }
    status["jobStatus"]["state"] = "FINISHED".into();
    Ok(Some(if mode == "stateless" { "stateless" } else { "savepoint" }))
}
