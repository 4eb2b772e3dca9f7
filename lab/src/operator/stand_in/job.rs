//! The rules for a FlinkDeployment with a job, and for a FlinkSessionJob.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Controller;
use crate::operator::{essence, recorded, text};
use crate::wait_for;

const DEFAULTS: [(&str, &str); 3] = [
    ("execution.shutdown-on-application-finish", "false"),
    ("execution.submit-failed-job-on-application-error", "true"),
    ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
];
const TIMED_OUT: &str = "Timed out stopping the job";
const JOB_ID: &str = "$internal.pipeline.job-id";

/// The type of an exception, and its message.
type Failure = (&'static str, String);

impl Controller {
    pub(super) fn reconcile_job(&self, resource: &Value, status: &mut Value) {
        let last = recorded(&status["reconciliationStatus"]["lastReconciledSpec"]);
        if last["job"]["state"] == "running" {
            self.observe(resource, status);
        }
        match self.apply(resource, &last, status) {
            Ok(Some(spec)) => {
                status["observedGeneration"] = resource["metadata"]["generation"].clone();
                let last = json!({"spec": spec}).to_string();
                status["reconciliationStatus"]["state"] = "DEPLOYED".into();
                status["reconciliationStatus"]["lastReconciledSpec"] = last.into();
                status["error"] = Value::Null;
            }
            // As in version 1.10, a change with no effect does not count as observed.
            Ok(None) => {}
            Err(failure) => report(status, failure),
        }
    }

    fn observe(&self, resource: &Value, status: &mut Value) {
        let (cluster, job) = (self.cluster(host(resource)), job_id(status));
        let container = self.job_manager(host(resource)).unwrap_or_default();
        let overview = cluster.try_get("/jobs/overview").unwrap_or_default();
        let mut jobs = overview["jobs"].as_array().into_iter().flatten();
        let state = jobs.find(|it| it["jid"] == job).map_or("RECONCILING", |it| text(&it["state"]));
        status["jobStatus"]["state"] = state.into();
        let mut deployment = if overview["jobs"].is_array() { "READY" } else { "DEPLOYING" };
        match (container["state"].get("waiting"), state) {
            (Some(waiting), _) => {
                report(status, ("DeploymentFailedException", text(&waiting["message"]).into()));
                deployment = "ERROR";
            }
            (_, "RECONCILING") if deployment == "READY" => status["error"] = "Job Not Found".into(),
            (_, "RUNNING") => {
                let reconciliation = &mut status["reconciliationStatus"];
                reconciliation["lastStableSpec"] = reconciliation["lastReconciledSpec"].clone();
                if !text(&status["error"]).contains(TIMED_OUT) {
                    status["error"] = Value::Null;
                }
                self.clean_up(resource, status);
            }
            (_, "FINISHED" | "CANCELED" | "FAILED") => self.note_last_snapshot(resource, status),
            _ => {}
        }
        if !is_session_job(resource) {
            status["jobManagerDeploymentStatus"] = deployment.into();
        }
    }

    fn note_last_snapshot(&self, resource: &Value, status: &mut Value) {
        let path = format!("/jobs/{}/checkpoints", job_id(status));
        let seen = self.cluster(host(resource)).try_get(&path).unwrap_or_default();
        let snapshots = ["restored", "completed", "savepoint"].map(|it| &seen["latest"][it]);
        let last =
            snapshots.into_iter().filter(|it| it.is_object()).max_by_key(|it| it["id"].as_u64());
        if let Some(last) = last {
            status["jobStatus"]["upgradeSavepointPath"] = last["external_path"].clone();
        }
    }

    /// Deletes the oldest savepoints of a history that has grown too long.
    fn clean_up(&self, resource: &Value, status: &mut Value) {
        let option =
            |key| self.option(&resource["spec"], &format!("kubernetes.operator.savepoint.{key}"));
        let history = status.pointer_mut("/jobStatus/savepointInfo/savepointHistory");
        let Some(Value::Array(history)) = history else { return };
        let excess =
            history.len().saturating_sub(option("history.max.count").parse().unwrap_or(10));
        for old in history.drain(..excess).filter(|_| option("cleanup.enabled") != "false") {
            let request = json!({"savepoint-path": old["location"]});
            self.cluster(host(resource)).post("/savepoint-disposal", request);
        }
    }

    /// Returns the spec to record, or `None` if nothing has been done.
    fn apply(
        &self,
        resource: &Value,
        last: &Value,
        status: &mut Value,
    ) -> Result<Option<Value>, Failure> {
        let mut spec = resource["spec"].clone();
        Self::validate(&spec, last).map_err(|it| ("ValidationException", it.into()))?;
        let is_wanted = spec["job"]["state"] != "suspended";
        spec["job"]["state"] = if is_wanted { "running" } else { "suspended" }.into();
        let (nonce, initial) =
            (&spec["job"]["savepointRedeployNonce"], &spec["job"]["initialSavepointPath"]);
        if last.is_null() || !nonce.is_null() && *nonce != last["job"]["savepointRedeployNonce"] {
            if is_session_job(resource) && !last.is_null() {
                if job_id(status).is_empty() {
                    return Err((
                        "ReconciliationException",
                        "java.lang.NullPointerException".into(),
                    ));
                }
                self.cluster(host(resource)).cancel(&job_id(status));
            }
            status["jobStatus"]["upgradeSavepointPath"] = initial.clone();
            if is_wanted {
                self.deploy(resource, status, initial);
            }
            spec["job"]["upgradeMode"] = "savepoint".into();
            return Ok(Some(spec));
        }
        if spec["job"]["state"] == last["job"]["state"] && essence(&spec) == essence(last) {
            return Ok(None);
        }
        let mut mode = last["job"]["upgradeMode"].clone();
        if last["job"]["state"] == "running" {
            let Some(used) = self.suspend(resource, last, status)? else { return Ok(None) };
            mode = used.into();
        }
        if is_wanted {
            let is_stateless = mode == "stateless" || spec["job"]["upgradeMode"] == "stateless";
            let path = status["jobStatus"]["upgradeSavepointPath"].clone();
            self.deploy(resource, status, if is_stateless { &Value::Null } else { &path });
        }
        spec["job"]["upgradeMode"] = mode;
        Ok(Some(spec))
    }

    fn validate(spec: &Value, last: &Value) -> Result<(), &'static str> {
        if spec["job"]["parallelism"] == 0 {
            return Err("Job parallelism must be larger than 0");
        }
        if last["job"]["state"] == "suspended"
            && last["job"]["upgradeMode"] == "last-state"
            && last["flinkVersion"] != spec["flinkVersion"]
        {
            return Err("Changing flinkVersion after last-state suspend is not allowed.");
        }
        Ok(())
    }

    /// Returns the mode in which the job will be restored, or `None` if the change has to wait.
    fn suspend(
        &self,
        resource: &Value,
        last: &Value,
        status: &mut Value,
    ) -> Result<Option<&'static str>, Failure> {
        let (spec, state) = (&resource["spec"], status["jobStatus"]["state"].clone());
        let waits = self
            .option(spec, "kubernetes.operator.job.upgrade.last-state-fallback.enabled")
            == "false";
        let mut restore = "savepoint";
        match (text(&spec["job"]["upgradeMode"]), text(&state)) {
            (_, "FINISHED" | "CANCELED" | "FAILED") => {}
            ("savepoint", "RUNNING") => self.stop_with_savepoint(resource, last, status)?,
            ("savepoint", _) if waits => return Ok(None),
            (_, "RECONCILING") if self.option(spec, "high-availability.type").is_empty() => {
                return Ok(None);
            }
            (_, "RECONCILING") => {
                self.delete_cluster(host(resource));
                restore = "last-state";
            }
            _ => {
                self.cluster(host(resource)).cancel(&job_id(status));
                self.note_last_snapshot(resource, status);
            }
        }
        if is_session_job(resource)
            && spec["job"]["upgradeMode"] == "savepoint"
            && matches!(text(&state), "RUNNING" | "FINISHED")
        {
            status["jobStatus"]["jobId"] = Value::Null;
        }
        status["jobStatus"]["state"] = "FINISHED".into();
        Ok(Some(if spec["job"]["upgradeMode"] == "stateless" { "stateless" } else { restore }))
    }

    fn stop_with_savepoint(
        &self,
        resource: &Value,
        last: &Value,
        status: &mut Value,
    ) -> Result<(), Failure> {
        let (cluster, job) = (self.cluster(host(resource)), job_id(status));
        // The real one asks again only after its intervals, which that test makes long.
        if text(&status["error"]).contains(TIMED_OUT) {
            return Err(("UpgradeFailureException", TIMED_OUT.into()));
        }
        let option = |key| self.option(&resource["spec"], &format!("kubernetes.operator.{key}"));
        let request = json!({
            "targetDirectory": self.option(last, "state.savepoints.dir"),
            "drain": option("job.drain-on-savepoint-deletion") == "true",
            "formatType": Some(option("savepoint.format.type")).filter(|it| !it.is_empty()),
        });
        let trigger = cluster.post(&format!("/jobs/{job}/stop"), request);
        let path = format!("/jobs/{job}/savepoints/{}", text(&trigger["request-id"]));
        let timeout = self.option(last, "execution.checkpointing.timeout").parse();
        let deadline = Instant::now() + Duration::from_millis(timeout.unwrap_or(600_000));
        let location = wait_for("a savepoint", || match cluster.get(&path)["operation"].take() {
            Value::Null => (Instant::now() > deadline).then_some(Err(TIMED_OUT)),
            result => Some(result.get("location").cloned().ok_or("Savepoint Error")),
        });
        let location = location.map_err(|message| ("UpgradeFailureException", message.into()))?;
        let own = &mut status["jobStatus"];
        if option("snapshot.resource.enabled") == "false" {
            let history = &mut own["savepointInfo"]["savepointHistory"];
            let earlier = history.as_array().into_iter().flatten().cloned();
            *history = earlier.chain([json!({"location": location})]).collect();
        }
        own["upgradeSavepointPath"] = location;
        Ok(())
    }

    fn deploy(&self, resource: &Value, status: &mut Value, savepoint: &Value) {
        let (spec, name) = (&resource["spec"], host(resource));
        let (job, mut config) = (&spec["job"], self.config(spec));
        config.retain(|key, _| !key.starts_with("kubernetes.operator."));
        let id = config.remove(JOB_ID).unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
        let (_, jar) = text(&job["jarURI"]).split_once("://").unwrap();
        if is_session_job(resource) {
            let cluster = self.cluster(name);
            let request = json!({
                "jobId": id, "programArgsList": job["args"], "parallelism": job["parallelism"],
                "savepointPath": savepoint, "allowNonRestoredState": job["allowNonRestoredState"] == true,
            });
            cluster.post(&format!("/jars/{}/run", cluster.upload(jar.as_ref())), request);
        } else {
            self.delete_cluster(name);
            let slots: u64 = config["taskmanager.numberOfTaskSlots"].parse().unwrap();
            let of_replicas = spec["taskManager"]["replicas"].as_u64().map(|it| it * slots);
            let parallelism = of_replicas.or(job["parallelism"].as_u64()).unwrap().to_string();
            let own = [("parallelism.default", &*parallelism), ("pipeline.name", name)];
            for (key, value) in DEFAULTS.into_iter().chain(own) {
                config.entry(key.into()).or_insert(value.into());
            }
            let jar = format!("local://{jar}");
            let mut args = vec!["standalone-job", "--jars", &jar, "--job-id", &id];
            args.extend(savepoint.as_str().into_iter().flat_map(|path| ["--fromSavepoint", path]));
            args.extend(
                job["entryClass"].as_str().into_iter().flat_map(|it| ["--job-classname", it]),
            );
            args.extend(
                (job["allowNonRestoredState"] == true).then_some("--allowNonRestoredState"),
            );
            args.extend(job["args"].as_array().unwrap().iter().map(text));
            self.create_cluster(name, spec, &config, &args);
            status["jobManagerDeploymentStatus"] = "DEPLOYING".into();
        }
        (status["jobStatus"]["jobId"], status["jobStatus"]["state"]) =
            (id.into(), "RECONCILING".into());
    }
}

fn report(status: &mut Value, (kind, message): Failure) {
    status["error"] = json!({"type": kind, "message": message}).to_string().into();
}

fn job_id(status: &Value) -> String {
    text(&status["jobStatus"]["jobId"]).to_owned()
}

fn is_session_job(resource: &Value) -> bool {
    resource["spec"]["deploymentName"].is_string()
}

/// The FlinkDeployment whose cluster runs the job.
fn host(resource: &Value) -> &str {
    resource["spec"]["deploymentName"].as_str().unwrap_or(text(&resource["metadata"]["name"]))
}
