//! What a spec or the Kubernetes operator's own defaults say can change what an upgrade does.

use std::fs;

use lab::wait_until;
use serde_json::json;

use crate::harness::on_disk;
use crate::harness::operated::{DEPLOYMENT, Operated, SESSION_JOB, say_skipped};

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_rollback_keeps_the_clean_up_from_deleting_its_savepoint() {
    let defaults = [
        ("kubernetes.operator.snapshot.resource.enabled", "false"),
        ("kubernetes.operator.savepoint.history.max.count", "1"),
    ];
    let mut project = Operated::new(SESSION_JOB, &defaults).start(json!({}));
    let keep = "kubernetes.operator.savepoint.cleanup.enabled";
    project.set(json!({"to": {"config": {keep: "false"}}}));
    let savepoint = project.expect("done", &["upgrade"]).text("savepoint");
    project.await_settled();
    let is_in_history = || {
        let info = project.resource()["status"]["jobStatus"]["savepointInfo"].take();
        info["savepointHistory"].to_string().contains(&savepoint)
    };
    // Version 1.10 keeps the savepoint of an upgrade out of the history, so it is safe there.
    let is_exposed = is_in_history();
    assert!(is_exposed || !lab::Operator::is_recent());
    let rolled_back = project.expect("done", &["rollback"]);
    project.await_settled();

    // With a second savepoint, the history is longer than the limit.
    project.patch(json!({"spec": {"restartNonce": 1}}));
    project.await_settled();
    wait_until("the clean-up", || !is_in_history());
    project.await_checkpoints(&project.job(), 2);
    assert!(on_disk(&savepoint).join("_metadata").exists());
    if is_exposed {
        rolled_back.found("operator-settings", "warn", "clean-up");
    } else {
        assert_eq!(project.resource()["spec"]["flinkConfiguration"].get(keep), None);
    }
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn the_spec_is_left_as_its_owner_wrote_it() {
    let project = Operated::new(SESSION_JOB, &[]);
    project.publish("v1", "prices");
    let mut config = json!({
        "kubernetes.operator.savepoint.format.type": "NATIVE",
        "kubernetes.operator.deployment.rollback.enabled": "true",
    });
    if lab::Operator::is_recent() {
        config["shop"] = json!({"limit": 128, "regions": ["north", "south"]});
    }
    let mut project = project.start(json!({"flinkConfiguration": config}));
    let manifest = |spec| {
        let owner = json!({"meta.helm.sh/release-name": "orders"});
        json!({"apiVersion": "flink.apache.org/v1beta1", "kind": SESSION_JOB, "metadata": {"name": "orders", "annotations": owner}, "spec": spec})
    };
    let apply = |project: &Operated, spec, flag| {
        let file = project.path("applied.yaml");
        fs::write(&file, manifest(spec).to_string()).unwrap();
        project.kubectl(&["apply", "--server-side", flag, "-f", &file.to_string_lossy()]);
    };
    apply(&project, project.first_spec.clone(), "--force-conflicts=true");

    let old = project.job();
    project.set(json!({"to": {"drop-state": ["prices"]}, "image-check": null, "dry-start": "off"}));
    project.expect("done", &["upgrade"]).found("gitops", "warn", "Helm");
    let saved =
        project.cluster.get(&format!("/jobs/{old}/checkpoints"))["latest"]["savepoint"].take();
    assert_eq!(saved["savepointFormat"], "NATIVE", "{saved}");
    let spec = project.resource()["spec"].take();
    assert_eq!(spec["flinkConfiguration"], project.first_spec["flinkConfiguration"]);
    assert_ne!(spec["job"]["allowNonRestoredState"], true);
    project.expect("unchanged", &["upgrade"]);

    // This would fail with a conflict if flinkup still owned the jar's URI.
    let mut next = project.first_spec.clone();
    next["job"]["jarURI"] = "file:///next.jar".into();
    project.operator.pause(true);
    apply(&project, next, "--force-conflicts=false");
}

/// CI has no time for these tests.
mod exhaustive {
    use super::*;

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_claim_mode_in_the_defaults_and_a_parallelism_without_effect_are_refused() {
        let defaults = [("execution.savepoint-restore-mode", "CLAIM")];
        let mut project = Operated::new(DEPLOYMENT, &defaults)
            .start(json!({"taskManager": {"replicas": 1}, "flinkConfiguration": {"taskmanager.numberOfTaskSlots": "3"}}));
        project.set(json!({"to": {"parallelism": 4}}));
        let refused = project.expect("refused", &["upgrade"]);
        refused.found("operator-settings", "fail", "parallelism of 3");
        match lab::Operator::is_real() {
            true => _ = refused.found("operator-settings", "fail", "CLAIM"),
            false => say_skipped("the stand-in uses standalone mode, where Flink overrides CLAIM"),
        }

        let config = json!({"execution.savepoint-restore-mode": "NO_CLAIM"});
        project.set(
            json!({"to": {"parallelism": null, "patch": {"spec": {"flinkConfiguration": config}}}}),
        );
        let upgraded = project.expect("done", &["upgrade"]);
        let job =
            project.operator.cluster("orders").get(&format!("/jobs/{}/config", project.job()));
        assert_eq!(job["execution-config"]["job-parallelism"], 3);
        project.await_settled();
        project.expect("done", &["rollback"]).found("claim-mode", "pass", "not claimed");
        assert!(on_disk(&upgraded.text("savepoint")).join("_metadata").exists());
    }
}
