//! Upgrades and rollbacks of the sample job on Flink 1.17, 1.20 and 2.3, with Flink's default
//! caches.

use std::fs;

use lab::Jar;
use serde_json::json;

use crate::harness::{Project, Ran, on_disk, on_each_version};

fn an_upgrade_loses_nothing(project: Project) {
    let old = project.start_by_hand(json!({}));
    let plan = project.expect("done", &["plan"]);
    plan.found("from-consistent", "pass", "consistent with the running graph");
    assert!(plan.json["plan"]["estimated_downtime_ms"].is_u64());
    project.assert_untouched(&old);
    assert!(!project.path(".flinkup").exists());

    let upgrade = project.expect("done", &["upgrade"]);
    let (new, savepoint) = (upgrade.text("job_id"), upgrade.text("savepoint"));
    upgrade.found("restored", "pass", &savepoint).found("vertex-state", "pass", "");
    upgrade.found("operator-state", "pass", "none is nearly empty").found(
        "state-names",
        "pass",
        "",
    );
    upgrade.said(&format!("savepoint: {savepoint}"));
    assert_eq!(
        on_disk(&savepoint).parent().unwrap(),
        project.path("savepoints").join(upgrade.text("run"))
    );
    assert!(upgrade.json["downtime_ms"].as_u64() > Some(0));
    assert_eq!(project.cluster.state(&old), "FINISHED");
    assert_eq!(project.expect("unchanged", &["upgrade"]).text("job_id"), new);
    assert_eq!(project.live_jobs(), [new]);

    project.prove_exactly_once(&["v1", "v2"]);
    assert!(on_disk(&savepoint).join("_metadata").exists(), "the new job claimed the savepoint");
}

fn a_rollback_restores_the_old_build_and_a_second_one_does_nothing(project: Project) {
    project.start_by_hand(json!({}));
    let upgrade = project.expect("done", &["upgrade"]);
    project.await_output_of("v2");
    fs::remove_file(project.path("v1.jar")).unwrap();

    let rollback = project.expect("done", &["rollback"]);
    assert_eq!(rollback.text("savepoint"), upgrade.text("savepoint"));
    assert_eq!(rollback.text("duplicates"), "certain");
    assert!(on_disk(&rollback.text("abandoned_savepoint")).exists());
    assert_eq!(project.cluster.state(&upgrade.text("job_id")), "FINISHED");
    assert_eq!(project.expect("unchanged", &["rollback"]).text("job_id"), rollback.text("job_id"));

    let output = project.prove("v1");
    assert_eq!(output.builds(), ["v1", "v2", "v1"]);
    assert_eq!(output.duplicated(), output.written_by("v2"));
}

fn three_releases_come_from_one_runbook(mut project: Project) {
    project.set(json!({"from": null, "to": {"jar": "app.jar", "parallelism": 2}}));
    project.jar("app.jar", Jar::named("v1"));
    project.expect("done", &["deploy", "--empty"]);
    for release in ["v2", "v3", "v4"] {
        project.jar("app.jar", Jar::named(release));
        project.expect("done", &["upgrade"]).found("rollback-ready", "pass", "kept that build");
    }
    project.prove_exactly_once(&["v1", "v2", "v3", "v4"]);
}

fn upgrade_to_broken(project: &Project, fault: &str, outcome: &str) -> Ran {
    project.start_by_hand(json!({}));
    project.v2_with(fault);
    let upgrade = project.expect(outcome, &["upgrade"]);
    assert_eq!(project.live_jobs(), [upgrade.text("job_id")]);
    upgrade
}

fn a_main_that_throws_is_refused(project: Project) {
    let upgrade = upgrade_to_broken(&project, "main-throws", "refused");
    upgrade.found("new-graph", "fail", "IllegalStateException: no price list");
    project.assert_untouched(&upgrade.text("job_id"));
    project.prove_exactly_once(&["v1"]);
}

fn a_changed_uid_is_rolled_back(mut project: Project) {
    project.sneak_in_a_changed_uid();
    let upgrade = upgrade_to_broken(&project, "uid-changed", "rolled-back");
    upgrade
        .found("submitted", "fail", "Cannot map checkpoint/savepoint state")
        .said("is `count` in the old job");
    assert!(!upgrade.stderr.contains("allowNonRestoredState"));
    assert_eq!(upgrade.text("duplicates"), "none");
    project.prove_exactly_once(&["v1"]);
}

fn a_changed_state_type_is_rolled_back(mut project: Project) {
    project.set(json!({"dry-start": "off"}));
    let upgrade = upgrade_to_broken(&project, "state-type-changed", "rolled-back");
    upgrade.found("restarts", "fail", "StateMigrationException").said("Cancel job");
    assert_eq!(upgrade.text("duplicates"), "none");
    project.prove_exactly_once(&["v1"]);
}

fn failing_checkpoints_are_rolled_back(project: Project) {
    let upgrade = upgrade_to_broken(&project, "checkpoints-fail", "rolled-back");
    upgrade.found("restarts", "fail", "the ledger cannot be flushed");
    assert_eq!(upgrade.text("duplicates"), "none");
    project.prove_exactly_once(&["v1"]);
}

fn a_crash_every_few_seconds_is_rolled_back(mut project: Project) {
    // The crash comes after 2.5 s. Several checkpoints fit before it.
    project.set_args(&["--checkpoint-ms", "300"]);
    project.set(json!({"validate": {"observe": "4s"}}));
    let upgrade = upgrade_to_broken(&project, "crashes", "rolled-back");
    upgrade.found("restarts", "fail", "the price service is gone").said("Cancel job");
    assert_eq!(upgrade.text("duplicates"), "certain");
    let output = project.prove("v1");
    assert_eq!(output.duplicated(), output.written_by("v2"));
}

fn a_failed_business_check_is_rolled_back(mut project: Project) {
    project.script(
        "check-totals",
        r#"awk -F, '$1 == "record" && $4 != int($3 / 10) + 1 { print "wrong total at", $3; exit 1 }' out/part-*"#,
    );
    let command = json!({"name": "totals match", "run": ["./check-totals"]});
    project.set(json!({"validate": {"commands": [command]}}));
    let upgrade = upgrade_to_broken(&project, "miscounts", "rolled-back");
    upgrade.found("command", "fail", "exit status 1: wrong total at");
    assert!(on_disk(&upgrade.text("abandoned_savepoint")).exists());
    assert_eq!(upgrade.text("duplicates"), "certain");
    let output = project.prove("v1");
    assert_eq!(output.duplicated(), output.written_by("v2"));
}

on_each_version!(
    &[];
    an_upgrade_loses_nothing,
    a_rollback_restores_the_old_build_and_a_second_one_does_nothing;
    three_releases_come_from_one_runbook,
    a_main_that_throws_is_refused,
    a_changed_uid_is_rolled_back,
    a_changed_state_type_is_rolled_back,
    failing_checkpoints_are_rolled_back,
    a_crash_every_few_seconds_is_rolled_back,
    a_failed_business_check_is_rolled_back,
);
