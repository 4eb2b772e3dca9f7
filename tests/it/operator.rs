//! The Flink Kubernetes Operator's resources, through a real API server and its proxy.

use std::fs;

use lab::{FLINK_1_20, Jar, flink_home, wait_until};
use serde_json::{Value, json};

use crate::harness::Operated;

#[test]
#[ignore = "needs micromamba, for kube-apiserver and etcd"]
fn a_deployment_is_rolled_back_killed_and_upgraded() {
    let mut project = Operated::running("FlinkDeployment", Value::Null);
    let uid = project.resource()["metadata"]["uid"].take();
    project.v2_with("uid-changed");
    project.expect("done", &["plan"]).found("state-mapping", "inconclusive", "cannot be read");
    project.set(json!({"flink-home": flink_home(FLINK_1_20), "to": {"jar": "v2.jar"}}));
    project.expect("refused", &["plan"]).found("state-mapping", "fail", "count");

    project.set(json!({"to": {"jar": null}}));
    let failed = project.expect("rolled-back", &["upgrade"]);
    // The JobManager exits a moment after the failure. After that, only the Kubernetes operator
    // reports a cause.
    let causes =
        ["Cannot map checkpoint/savepoint state", "the Kubernetes operator says: back-off"];
    assert!(causes.iter().any(|cause| failed.stderr.contains(cause)), "{}", failed.stderr);
    let job = project.resource()["spec"]["job"].take();
    assert_eq!(
        (&job["initialSavepointPath"], &job["savepointRedeployNonce"]),
        (&failed.json["savepoint"], &json!(1))
    );

    project.v2_with("");
    project.await_settled();
    project
        .patch(json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "orders"}}}));
    project.spawn(&["upgrade", "--retry"]).await_line("Write the new spec: done");
    let resumed = project.expect("done", &["resume"]);
    let printed: Value =
        serde_json::from_str(&resumed.found("gitops", "warn", "Argo CD").text("spec")).unwrap();
    let resource = project.resource();
    assert_eq!((&printed, &resource["metadata"]["uid"]), (&resource["spec"], &uid));
    assert_eq!(
        printed["flinkConfiguration"].as_object().unwrap().len(),
        2,
        "the stop's options have stayed"
    );
    project.expect("unchanged", &["upgrade"]);
    assert_eq!(project.prove_by_output("v2").duplicated(), 0);
}

#[test]
#[ignore = "needs micromamba, for kube-apiserver and etcd"]
fn a_session_job_is_upgraded_and_rolled_back() {
    let mut project = Operated::running("FlinkSessionJob", Value::Null);
    project.set(json!({"to": {"config": {"kubernetes.namespace": "other"}}}));
    project.expect("rolled-back", &["upgrade"]).found(
        "submitted",
        "fail",
        "Forbidden Flink config key",
    );
    assert!(project.resource()["spec"]["flinkConfiguration"].get("kubernetes.namespace").is_none());

    project.await_settled();
    project.set(json!({"to": {"config": null}}));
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
        format!("local://{}", project.path("v3.jar").display()).into();
    manifest["spec"]["job"]["upgradeMode"] = "last-state".into();
    fs::write(project.path("all.yaml"), format!("kind: Service\n---\n{manifest:#}\n")).unwrap();
    project.set(json!({"cluster": {"url": url}, "to": {"jar-uri": null, "manifest": "all.yaml"}}));
    project.expect("done", &["upgrade"]).found("upgrade-mode", "pass", "last-state");
    project.await_settled();
    project.prove("v3");
}

#[test]
#[ignore = "needs micromamba, for kube-apiserver and etcd"]
fn changes_that_the_kubernetes_operator_would_get_wrong_are_refused() {
    let mut project = Operated::running("FlinkSessionJob", Value::Null);
    let (job, spec) = (project.live_jobs().remove(0), project.resource()["spec"].take());
    let options =
        |key: &str| json!({"flinkConfiguration": {format!("kubernetes.operator.{key}"): "true"}});
    for (patch, check, words) in [
        (json!({"job": {"upgradeMode": "stateless"}}), "upgrade-mode", "no state"),
        (json!({"job": {"upgradeMode": "sometimes"}}), "spec-valid", "Unsupported value"),
        (
            json!({"flinkVersion": "v2_0", "job": {"upgradeMode": "last-state"}}),
            "upgrade-mode",
            "another Flink",
        ),
        (
            json!({"flinkConfiguration": {"s3.secret-key": "hunter2"}}),
            "plain-secret",
            "s3.secret-key",
        ),
        (options("job.drain-on-savepoint-deletion"), "operator-settings", "drains"),
        (options("deployment.rollback.enabled"), "operator-settings", "by itself"),
        (options("savepoint.dispose-on-delete"), "operator-settings", "would delete"),
    ] {
        project.set(json!({"to": {"patch": {"spec": patch}}}));
        let ran = project.expect("refused", &["upgrade"]);
        assert!(!ran.found(check, "fail", words).stderr.contains("hunter2"));
        project.set(json!({"to": {"patch": null}}));
    }

    project.operator.pause(true);
    project.set(json!({"savepoints": {"timeout": "1s"}}));
    project.expect("refused", &["upgrade"]).said("did not stop the job in time");
    project.expect("refused", &["plan"]).found("resource-ready", "fail", "has not deployed");
    project.operator.pause(false);
    project.await_settled();
    project.assert_untouched(&job);
    let mut now = project.resource()["spec"].take();
    assert_eq!(now["job"].as_object_mut().unwrap().remove("state").unwrap(), "running");
    assert_eq!(now, spec);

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
    let status = project.operator.path("FlinkSessionJob", "orders") + "/status";
    project.kubernetes.patch(&status, &json!({"status": {"jobStatus": {"state": "RESTARTING"}}}));
    project.expect("refused", &["upgrade"]).found(
        "operator-settings",
        "fail",
        "fall back to last-state",
    );

    project.set(json!({"cluster": {"kubernetes": {"namespace": "default"}}}));
    project.expect("error", &["plan"]).said("cannot get resource");
}

fn blue_green(delay_ms: &str) -> Operated {
    let options = json!({
        "kubernetes.operator.bluegreen.deployment-deletion.delay": delay_ms,
        "kubernetes.operator.bluegreen.abort.grace-period": "170000",
    });
    let mut project = Operated::running("FlinkBlueGreenDeployment", options);
    project.set(json!({"blue-green": {"duplicates": "accept"}}));
    project
}

#[track_caller]
fn assert_whole(project: &Operated, build: &str, state: &str) {
    assert_eq!(project.resource()["status"]["blueGreenState"], state);
    project.await_output_of(build);
    wait_until("every record", || project.output().lost() == 0);
    assert!(project.output().miscounting_builds().is_empty() && project.output().fired() == 0);
}

#[test]
#[ignore = "needs micromamba, for kube-apiserver and etcd"]
fn a_transition_is_resumed_after_a_kill_and_an_abort_is_reported_as_a_rollback() {
    let mut project = blue_green("0");
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", project.name);
    project.kubernetes.create(&quotas, json!({"metadata": {"name": "small"}}));
    let full = json!({"status": {"hard": {"pods": "4"}, "used": {"pods": "3"}}});
    project.kubernetes.patch(&format!("{quotas}/small/status"), &full);
    project.expect("refused", &["plan"]).found("transition", "fail", "is deleted 0").found(
        "transition",
        "fail",
        "quota",
    );
    project.kubernetes.delete(&format!("{quotas}/small"));

    let options = |key: &str, ms| json!({"to": {"patch": {"spec": {"configuration": {format!("kubernetes.operator.bluegreen.{key}"): ms}}}}});
    project.set(options("deployment-deletion.delay", "10000"));
    project.kill_upgrade_after("Write the new spec");
    assert_eq!(
        project.expect("done", &["resume"]).found("restored", "pass", "").json["duplicates"],
        "certain"
    );
    assert_whole(&project, "v2", "ACTIVE_GREEN");

    project.set(options("abort.grace-period", "1000"));
    project.expect("refused", &["plan"]).found("transition", "fail", "in place");
    project.v1_with("uid-changed");
    let broken = format!("local://{}", project.path("v1.jar").display());
    project.set(json!({"to": {"jar-uri": broken}}));
    project.expect("rolled-back", &["upgrade"]).found("handover", "fail", "Aborting");
    assert_whole(&project, "v2", "ACTIVE_GREEN");
    project.expect("refused", &["plan", "--retry"]).found("transition", "fail", "left over");
}

#[test]
#[ignore = "needs micromamba, for kube-apiserver and etcd"]
fn a_new_build_that_fails_validation_is_replaced_by_the_old_build() {
    let mut project = blue_green("10000");
    project.set(json!({"validate": {"commands": [{"name": "totals", "run": ["false"]}]}}));
    project.expect("rolled-back", &["upgrade"]).found("command", "fail", "exit status 1");
    assert_whole(&project, "v1", project.resource()["status"]["blueGreenState"].as_str().unwrap());
    assert_eq!(project.expect("done", &["status"]).json["jobs"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs micromamba, for kube-apiserver and etcd"]
fn a_deployment_is_upgraded_from_its_last_checkpoint() {
    let project = Operated::running("FlinkDeployment", Value::Null);
    project.expect("done", &["upgrade", "--from-checkpoint"]).found("restored", "pass", "/chk-");
    project.expect("refused", &["rollback", "--keep-progress"]).said("nothing shows");
    assert_eq!(project.resource()["spec"]["job"]["upgradeMode"], "savepoint");
    assert_eq!(project.prove_by_output("v2").duplicated(), 0);
}
