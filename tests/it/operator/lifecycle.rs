//! Upgrades and rollbacks of a FlinkDeployment and of a FlinkSessionJob.

use std::fs;

use lab::{Jar, flink_home, wait_until};
use serde_json::{Value, json};

use crate::harness::operated::{DEPLOYMENT, Operated, SESSION_JOB};

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_deployment_is_rolled_back_killed_and_upgraded() {
    let mut project = Operated::running(DEPLOYMENT);
    let uid = project.resource()["metadata"]["uid"].take();
    project.publish("v2", "uid-changed");
    project.expect("done", &["plan"]).found("state-mapping", "inconclusive", "cannot be read");
    let home = flink_home(project.cluster.version);
    project.set(json!({"flink-home": home, "to": {"jar": "v2.jar"}}));
    project.expect("refused", &["plan"]).found("state-mapping", "fail", "count");

    project.set(json!({"to": {"jar": null}}));
    let failed = project.expect("rolled-back", &["upgrade"]);
    // The JobManager exits a moment after the failure, so flinkup may not have read the cause.
    let causes = ["Cannot map checkpoint/savepoint state", "back-off", "has not recovered the job"];
    assert!(causes.iter().any(|cause| failed.stderr.contains(cause)), "{}", failed.stderr);
    let job = project.resource()["spec"]["job"].take();
    assert_eq!(
        (&job["initialSavepointPath"], &job["savepointRedeployNonce"]),
        (&failed.json["savepoint"], &json!(1))
    );

    project.publish("v2", "");
    project.await_settled();
    project
        .patch(json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "orders"}}}));
    project.spawn(&["upgrade", "--retry"]).await_line("Write the new spec: done");
    let resumed = project.expect("done", &["resume"]);
    let printed: Value =
        serde_json::from_str(&resumed.found("gitops", "warn", "Argo CD").text("spec")).unwrap();
    let resource = project.resource();
    assert_eq!((&printed, &resource["metadata"]["uid"]), (&resource["spec"], &uid));
    assert_eq!(printed["flinkConfiguration"], project.first_spec["flinkConfiguration"]);
    project.expect("unchanged", &["upgrade"]);
    assert_eq!(project.prove_by_output("v2").duplicated(), 0);
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_session_job_is_upgraded_and_rolled_back() {
    let mut project = Operated::running(SESSION_JOB);
    project.set(json!({"to": {"patch": {"spec": {"job": {"parallelism": 0}}}}}));
    project.expect("rolled-back", &["upgrade"]).found("submitted", "fail", "must be larger than 0");
    assert_eq!(project.resource()["spec"]["job"]["parallelism"], 2);

    project.await_settled();
    project.set(json!({"to": {"patch": null}}));
    project.operator.pause(true);
    let upgrade = project.spawn(&["upgrade"]);
    wait_until("the suspension", || project.resource()["spec"]["job"]["state"] == "suspended");
    drop(upgrade);
    project.operator.pause(false);
    let savepoint = project.expect("done", &["upgrade"]).text("savepoint");
    project.await_output_of("v2");
    assert_eq!(project.expect("done", &["rollback"]).text("savepoint"), savepoint);

    project.await_settled();
    let (running, url) = (project.live_jobs(), project.cluster.url.clone());
    project.add_rehearsal();
    project.set(json!({"to": {"jar": "v2.jar"}, "rehearsal": {"cluster": {"url": url}}}));
    project.expect("done", &["rehearse"]).found("recovery", "pass", "");
    assert_eq!(project.live_jobs(), running);

    project.set(json!({"to": {"jar": null}, "rehearsal": null}));
    project.jar("v3.jar", Jar::named("v3"));
    let mut manifest = project.resource();
    manifest["spec"]["job"]["jarURI"] =
        format!("file://{}", project.path("v3.jar").display()).into();
    manifest["spec"]["job"]["upgradeMode"] = "last-state".into();
    fs::write(project.path("all.yaml"), format!("kind: Service\n---\n{manifest:#}\n")).unwrap();
    project.set(json!({"cluster": {"url": url}, "to": {"jar-uri": null, "manifest": "all.yaml"}}));
    project.expect("done", &["upgrade"]).found("upgrade-mode", "pass", "last-state");
    project.await_settled();
    project.prove("v3");
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn changes_that_the_kubernetes_operator_would_get_wrong_are_refused() {
    let mut project = Operated::running(SESSION_JOB);
    let (job, mut spec) = (project.live_jobs().remove(0), project.resource()["spec"].take());
    let options =
        |key: &str| json!({"flinkConfiguration": {format!("kubernetes.operator.{key}"): "true"}});
    for (patch, check, words) in [
        (json!({"job": {"upgradeMode": "stateless"}}), "upgrade-mode", "no state"),
        (json!({"job": {"upgradeMode": "sometimes"}}), "spec-valid", "Unsupported value"),
        (
            json!({"flinkConfiguration": {"s3.secret-key": "hunter2"}}),
            "plain-secret",
            "s3.secret-key",
        ),
        (options("job.drain-on-savepoint-deletion"), "operator-settings", "drains"),
        (options("savepoint.dispose-on-delete"), "operator-settings", "would delete"),
    ] {
        project.set(json!({"to": {"patch": {"spec": patch}}}));
        let ran = project.expect("refused", &["upgrade"]);
        assert!(!ran.found(check, "fail", words).stderr.contains("hunter2"));
        project.set(json!({"to": {"patch": null}}));
    }
    project.assert_untouched(&job);

    project.operator.pause(true);
    project.set(json!({"savepoints": {"timeout": "1s"}}));
    project.expect("refused", &["upgrade"]).said("did not stop the job in time");
    project.patch(json!({"spec": {"restartNonce": 1}}));
    project.expect("refused", &["plan"]).found("resource-ready", "fail", "has not deployed");
    project.patch(json!({"spec": {"restartNonce": null}}));
    // Version 1.10 never reports a generation as observed whose spec is the deployed one.
    project.expect("done", &["plan"]).found("resource-ready", "pass", "");
    spec["job"]["state"] = "running".into();
    assert_eq!(project.resource()["spec"], spec);
    project.operator.pause(false);
    project.await_settled();

    project.set(json!({"savepoints": null}));
    fs::write(project.path("savepoints"), "no folder").unwrap();
    project.expect("refused", &["upgrade"]).said("Savepoint Error");
    assert_eq!(project.resource()["spec"]["job"]["state"], "running");

    project.await_settled();
    fs::remove_file(project.path("savepoints")).unwrap();
    let stateless = json!({"spec": {"job": {"upgradeMode": "stateless"}}});
    project.set(
        json!({"to": {"patch": stateless}, "accept": {"upgrade-mode/stateless": "it keeps none"}}),
    );
    project.expect("done", &["upgrade"]).found("restored", "pass", "started empty");
    project.set(json!({"to": {"patch": {"spec": {"job": {"upgradeMode": "savepoint"}}}}}));

    project.await_settled();
    project.operator.pause(true);
    let status = project.operator.path(SESSION_JOB, "orders") + "/status";
    project.kubernetes.patch(&status, &json!({"status": {"jobStatus": {"state": "RESTARTING"}}}));
    project.expect("refused", &["upgrade"]).found(
        "operator-settings",
        "fail",
        "fall back to last-state",
    );

    project.set(json!({"cluster": {"kubernetes": {"namespace": "default"}}}));
    project.expect("error", &["plan"]).said("cannot get resource");
}

/// CI has no time for these tests.
mod exhaustive {
    use super::*;

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_deployment_is_upgraded_from_its_last_checkpoint() {
        let mut project = Operated::running(DEPLOYMENT);
        let other = json!({"flinkVersion": "v1_19", "job": {"upgradeMode": "last-state"}});
        project.set(json!({"to": {"patch": {"spec": other}}}));
        project.expect("refused", &["plan"]).found("upgrade-mode", "fail", "another Flink");
        project.set(json!({"to": {"patch": null}}));

        project
            .expect("done", &["upgrade", "--from-checkpoint"])
            .found("restored", "pass", "/chk-");
        project.expect("refused", &["rollback", "--keep-progress"]).said("nothing shows");
        assert_eq!(project.resource()["spec"]["job"]["upgradeMode"], "savepoint");
        assert_eq!(project.prove_by_output("v2").duplicated(), 0);
    }
}
