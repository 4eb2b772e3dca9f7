//! The rules for a FlinkBlueGreenDeployment. Its timestamps and the durations in its options are in
//! milliseconds.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::Controller;
use crate::operator::{Operator, essence, recorded, text};

const CHILD: &str = "FlinkDeployment";

impl Controller {
    pub(super) fn reconcile_colours(&self, resource: &Value, status: &mut Value) {
        let (spec, last) = (&resource["spec"], recorded(&status["lastReconciledSpec"]));
        let (mut template, before) = (spec["template"]["spec"].clone(), &last["template"]["spec"]);
        let state = text(&status["blueGreenState"]).to_owned();
        let [own, other] =
            if state.ends_with("GREEN") { ["GREEN", "BLUE"] } else { ["BLUE", "GREEN"] };
        let name = |colour: &str| {
            format!("{}-{}", text(&resource["metadata"]["name"]), colour.to_lowercase())
        };
        let child = |colour| self.kubernetes.get(&self.path(CHILD, &name(colour)));
        let is_ready = child(own).is_some_and(|it| {
            it["status"]["jobStatus"]["state"] == "RUNNING" && Operator::has_deployed(&it)
        });
        let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        let number = |value: &Value| text(value).parse::<u64>().unwrap_or_default();
        let option = |key, default: u64| {
            let value = &spec["configuration"][format!("kubernetes.operator.bluegreen.{key}")];
            text(value).parse().unwrap_or(default)
        };
        let is_active = state.starts_with("ACTIVE");

        if last.is_null() || essence(&template) != essence(before) {
            status["lastReconciledSpec"] = json!({"spec": spec}).to_string().into();
            if is_active && !is_ready {
                return conclude(
                    status,
                    own,
                    "FAILING",
                    Some("Transition not possible, current Flink Deployment is not READY"),
                );
            }
            if is_active
                && template["job"]["savepointRedeployNonce"]
                    == before["job"]["savepointRedeployNonce"]
            {
                let job = child(own).unwrap()["status"]["jobStatus"]["jobId"].take();
                let directory = text(&template["flinkConfiguration"]["state.savepoints.dir"]);
                let path = self.cluster(&name(own)).savepoint(text(&job), directory, "CANONICAL");
                template["job"]["initialSavepointPath"] = path.replace("file:", "").into();
            }
            // A change during a transition goes to the new FlinkDeployment.
            let incoming = if is_active { other } else { own };
            match child(incoming) {
                Some(_) => self
                    .kubernetes
                    .patch(&self.path(CHILD, &name(incoming)), &json!({"spec": template})),
                None => self.create(CHILD, &name(incoming), template),
            }
            status["blueGreenState"] = format!("TRANSITIONING_TO_{incoming}").into();
            status["abortTimestamp"] =
                (now + option("abort.grace-period", 600_000)).to_string().into();
            (status["jobStatus"]["state"], status["error"]) = ("RECONCILING".into(), Value::Null);
        } else if !is_active && is_ready {
            let ready = number(&status["deploymentReadyTimestamp"]);
            if child(other).is_none() {
                conclude(status, own, "RUNNING", None);
            } else if ready == 0 {
                status["deploymentReadyTimestamp"] = now.to_string().into();
            } else if now > ready + option("deployment-deletion.delay", 0) {
                self.kubernetes.delete(&self.path(CHILD, &name(other)));
                self.delete_cluster(&name(other));
                conclude(status, own, "RUNNING", None);
            }
        } else if !is_active && now > number(&status["abortTimestamp"]) {
            self.kubernetes.patch(
                &self.path(CHILD, &name(own)),
                &json!({"spec": {"job": {"state": "suspended"}}}),
            );
            conclude(status, other, "FAILING", Some("Aborting deployment"));
        }
    }
}

fn conclude(status: &mut Value, colour: &str, state: &str, error: Option<&str>) {
    status["blueGreenState"] = format!("ACTIVE_{colour}").into();
    status["deploymentReadyTimestamp"] = "1970-01-01T00:00:00Z".into();
    (status["jobStatus"]["state"], status["error"]) = (state.into(), error.into());
}
