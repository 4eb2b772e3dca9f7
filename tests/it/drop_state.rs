//! State is dropped only for the operators that the runbook names.

use serde_json::{Value, json};

use crate::harness::{Gate, Project, When};

fn running(traits: &str) -> Project {
    let project = Project::new();
    project.v1_with(traits);
    project.start_by_hand(json!({}));
    project
}

#[test]
fn named_state_is_dropped_and_the_entry_then_goes_stale() {
    let mut project = running("audit");
    project.set(json!({"to": {"drop-state": ["audit", "count"]}}));
    let words = "`count` is still in the graph, so Flink would restore it";
    project.expect("refused", &["upgrade"]).found("drop-state", "fail", words);

    project.set(json!({"to": {"drop-state": ["audit"]}}));
    project.v2_with("uid-changed");
    assert_eq!(project.expect("refused", &["upgrade"]).keys("fail"), ["state-mapping/count"]);
    project.v2_with("");
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.found(
        "drop-state",
        "pass",
        "the savepoint has 1 operator to drop, and `drop-state` names",
    );
    upgrade.said("leaving the state of `audit` behind");

    let again = project.expect("done", &["upgrade", "--force"]);
    again.found("drop-state", "warn", "`audit` no longer applies");
    again.found("drop-state", "pass", "has 0 operators to drop");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn state_that_appears_after_preflight_is_not_dropped() {
    let mut project = Project::new();
    project.switch("no-prices", true);
    project.v1_with("audit prices");
    let old = project.start_by_hand(json!({}));
    project.set(json!({"to": {"drop-state": ["audit"]}}));
    let gate = Gate::before(&mut project, "POST", "/stop", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    project.switch("no-prices", false);
    project.await_full_checkpoint(&old);
    gate.open();

    let upgrade = upgrade.finish().expect("rolled-back");
    upgrade.found(
        "drop-state",
        "fail",
        "which `drop-state` does not name. flinkup therefore forbids",
    );
    project.prove_exactly_once(&["v1"]);
}

#[test]
fn a_rollback_drops_only_the_state_that_the_from_section_names() {
    let mut project = running("");
    project.v2_with("audit");
    let new = project.expect("done", &["upgrade"]).text("job_id");
    let savepoint = project.expect("done", &["savepoint"]).text("savepoint");
    let rollback = ["rollback", "--savepoint", &savepoint];
    project.expect("refused", &rollback).found("state-mapping", "fail", "").said("from.drop-state");
    assert_eq!(project.live_jobs(), [new]);

    project.set(json!({"from": {"drop-state": ["audit"]}}));
    project.expect("done", &rollback).found("drop-state", "pass", "1 operator to drop");
    project.prove("v1");
}

#[test]
fn the_name_and_the_short_id_that_plan_prints_work_in_the_runbook() {
    let mut project = running("no-uid");
    let plan = project.expect("refused", &["plan"]);
    let is_unmatched = |it: &&Value| it["id"] == "state-mapping" && it["verdict"] == "fail";
    let finding = plan.json["checks"].as_array().unwrap().iter().find(is_unmatched).unwrap();
    let (name, message) = (&finding["subject"], finding["message"].as_str().unwrap());
    let short_id = &message.split_once("` (").unwrap().1[..8];
    for entry in [name.as_str().unwrap(), short_id] {
        let accept = json!({format!("state-mapping/{entry}"): "known"});
        project.set(json!({"to": {"drop-state": null}, "accept": accept}));
        let accepted = project.expect("done", &["plan"]);
        assert!(!accepted.keys("warn").iter().any(|key| key.starts_with("unused-entry")));
        project.set(json!({"to": {"drop-state": [entry]}, "accept": null}));
        project.expect("done", &["plan"]).found("drop-state", "pass", "will be dropped");
    }
    project.expect("done", &["upgrade"]).found("drop-state", "pass", "1 operator to drop");
}
