//! Another tool applies the manifest. flinkup checks it before, and verifies the job afterwards.

use std::fs;

use serde_json::{Value, json};

use crate::harness::operated::{BLUE_GREEN, DEPLOYMENT, Operated, SESSION_JOB};
use crate::harness::{Ran, merge};

const GUIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/gitops");

/// The manifest in git.
struct Repository(Value);

impl Repository {
    /// From now on, flinkup has only the role from this file of the guide.
    fn of(project: &mut Operated, role: &str) -> Self {
        project.kubectl(&["delete", "rolebinding", "flinkup"]);
        project.kubectl(&["create", "-f", &format!("{GUIDE}/{role}.yaml")]);
        let role = format!("--role=flinkup-{role}");
        project.kubectl(&["create", "rolebinding", "flinkup", &role, "--user=flinkup"]);
        project.set(json!({"to": {"image": null, "jar-uri": null, "manifest": "rendered.yaml"}}));
        let metadata =
            json!({"name": "orders", "annotations": {"argocd.argoproj.io/tracking-id": "orders"}});
        let kind = project.resource()["kind"].take();
        let mut own = Self(
            json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata}),
        );
        own.commit(project, json!({"spec": project.first_spec}));
        own.sync(project);
        own
    }

    fn commit(&mut self, project: &Operated, patch: Value) {
        merge(&mut self.0, patch);
        fs::write(project.path("rendered.yaml"), format!("{:#}", self.0)).unwrap();
    }

    fn sync(&self, project: &Operated) {
        let file = project.path("rendered.yaml").display().to_string();
        project.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &file]);
    }
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_pull_request_is_checked_with_read_access_only() {
    let mut project = Operated::running(SESSION_JOB);
    project.set(json!({"image-check": null, "dry-start": "off"}));
    let mut git = Repository::of(&mut project, "plan");
    let jar = |project: &Operated, build| format!("file://{}.jar", project.path(build).display());
    project.publish("v2", "uid-changed");
    git.commit(&project, json!({"spec": {"job": {"jarURI": jar(&project, "v2")}}}));
    let generation = project.resource()["metadata"]["generation"].take();

    let comment = Ran::of(&mut project.command(&["plan", "--format", "md"]));
    assert_eq!(comment.code, Some(1), "{}", comment.stderr);
    assert!(comment.stdout.contains(": the upgrade would be refused\n\n| Verdict | Check | Finding |\n|---|---|---|\n| **fail** | state-mapping"), "{}", comment.stdout);

    project.publish("v2", "");
    git.commit(
        &project,
        json!({"spec": {"job": {"initialSavepointPath": "/old", "savepointRedeployNonce": 1}}}),
    );
    let junit = Ran::of(&mut project.command(&["plan", "--format", "junit"]));
    assert_eq!(junit.code, Some(0), "{}", junit.stderr);
    for part in [r#"failures="0""#, r#"name="gitops/redeploy""#, "starts from /old"] {
        assert!(junit.stdout.contains(part), "no `{part}` in {}", junit.stdout);
    }
    assert_eq!(project.resource()["metadata"]["generation"], generation);
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_failed_sync_is_undone_by_the_change_that_verify_prints() {
    let mut project = Operated::running(DEPLOYMENT);
    let mut git = Repository::of(&mut project, "verify");
    project.expect("done", &["verify"]).found("change", "warn", "no state");

    // As in a hook, `verify` begins only when the new job runs.
    git.commit(&project, json!({"spec": {"image": project.image("v2")}}));
    project
        .expect("needs-attention", &["verify", "--timeout", "1s"])
        .said("still differs from `to` in `image`");
    git.sync(&project);
    project.await_settled();
    let verified = project.expect("done", &["verify"]);
    verified.found("change", "pass", "of the job before it").found("rollback-ready", "pass", "-v1");
    verified.found("restored", "pass", &verified.text("savepoint")).found("checkpoint", "pass", "");
    project.expect("done", &["verify"]);

    project.publish("v3", "uid-changed");
    git.commit(&project, json!({"spec": {"image": project.image("v3")}}));
    let mut verify = project.spawn(&["verify"]);
    verify.await_line("Wait for the change");
    git.sync(&project);
    let failed = verify.finish().expect("needs-attention");
    let job =
        json!({"initialSavepointPath": failed.text("savepoint"), "savepointRedeployNonce": 1});
    assert_eq!(failed.json["revert"], json!({"spec": {"image": project.image("v2"), "job": job}}));

    git.commit(&project, failed.json["revert"].clone());
    git.sync(&project);
    project.expect("done", &["verify"]).found(
        "change",
        "pass",
        &format!("undoes run {}", failed.text("run")),
    );
    project.expect("done", &["status"]);
    let report = project.expect("done", &["report", "--run", &verified.text("run")]);
    assert!(report.stdout.contains(&verified.text("savepoint")));
    project.await_output_of("v2");
    let output = project.output();
    assert!(output.miscounting_builds().is_empty() && output.duplicated() == 0);
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn the_api_server_accepts_the_manifests_of_the_guide() {
    let project = Operated::new(SESSION_JOB, &[]);
    let created =
        project.kubectl(&["create", "--validate=strict", "--dry-run=server", "-f", GUIDE]);
    for name in ["job.batch/orders-verify-", "job.batch/orders-verify ", "serviceaccount/flinkup"] {
        assert!(created.contains(name), "no {name} in {created}");
    }
}

/// CI has no time for these tests.
mod exhaustive {
    use super::*;

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_verified_change_is_rolled_back_and_one_that_loses_the_state_fails() {
        let mut project = Operated::running(SESSION_JOB);
        project.set(json!({"cluster": {"start-timeout": "8s"}}));
        let v2 = format!("file://{}", project.path("v2.jar").display());
        let mut verify = project.spawn(&["verify"]);
        verify.await_line("still differs");
        project.patch(json!({"spec": {"job": {"jarURI": v2}}}));
        let verified = verify.finish().expect("done");
        project.await_settled();
        project.set(json!({"cluster": {"start-timeout": null}}));
        project.expect("done", &["rollback"]).found(
            "restored",
            "pass",
            &verified.text("savepoint"),
        );
        project.await_settled();

        // A change of the parallelism alone is not its own rollback when it is verified again.
        let check = |program| json!({"commands": [{"name": "totals", "run": [program]}]});
        project.set(json!({"to": null, "validate": check("false")}));
        project.patch(json!({"spec": {"job": {"parallelism": 3}}}));
        let failed = project.expect("needs-attention", &["verify"]);
        assert_eq!(failed.json["revert"]["spec"]["job"]["parallelism"], 2);
        project.set(json!({"validate": check("true")}));
        project.expect("done", &["verify"]).found("change", "pass", "of the job before it");
        // Nor does a redeployment of the same spec take the place of that change.
        project.await_settled();
        project.patch(json!({"spec": {"restartNonce": 1}}));
        project.expect("done", &["verify"]);
        let plan = project.expect("done", &["plan", "--rollback"]);
        assert!(plan.json["plan"]["steps"].to_string().contains(&failed.text("savepoint")));

        project.await_settled();
        let stale =
            json!({"initialSavepointPath": failed.text("savepoint"), "savepointRedeployNonce": 7});
        project.patch(json!({"spec": {"job": stale}}));
        let failed = project.expect("needs-attention", &["verify"]);
        assert!(failed.found("change", "fail", "had already gone on").json["revert"].is_null());

        project.await_settled();
        project.set(json!({"cluster": {"start-timeout": "8s"}}));
        project.patch(json!({"spec": {"job": {"parallelism": 0}}}));
        project.expect("needs-attention", &["verify"]).said("must be larger than 0");
        project.patch(json!({"spec": {"job": {"parallelism": 1, "upgradeMode": "stateless"}}}));
        let failed = project.expect("needs-attention", &["verify"]);
        assert!(failed.found("change", "fail", "no state").json["revert"].is_null());
        project.set(json!({"accept": {"change/state": "the totals start again"}}));
        project.expect("done", &["verify"]);
        project.expect("done", &["status"]);
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_transition_that_another_tool_has_begun_is_verified() {
        if !Operated::has_blue_green() {
            return;
        }
        let options =
            json!({"kubernetes.operator.bluegreen.reconciliation.reschedule-interval": "1000"});
        let project = Operated::new(BLUE_GREEN, &[]).start(json!({"configuration": options}));
        let mut verify = project.spawn(&["verify"]);
        verify.await_line("still differs");
        project.patch(json!({"spec": {"template": {"spec": {"image": project.image("v2")}}}}));
        verify.finish().expect("done").found("change", "pass", "of the job before it");
        assert_eq!(project.resource()["status"]["blueGreenState"], "ACTIVE_GREEN");
    }
}
