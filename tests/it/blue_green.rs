//! Blue/green upgrades. Blue is stopped only after green has passed validation.

use lab::{FLINK_1_20, wait_until};
use serde_json::json;

use crate::harness::{FRESH, Project, QUICK, Relay};

fn with_blue() -> (Project, String) {
    let mut project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    project.set(json!({"strategy": "blue-green", "blue-green": {"duplicates": "accept"}}));
    let blue = project.start_by_hand(json!({}));
    (project, blue)
}

#[test]
fn green_takes_over_and_the_last_savepoint_of_blue_is_the_rollback_point() {
    let (mut project, blue) = with_blue();
    project.set(json!({"blue-green": {"duplicates": null, "delay": "1s"}}));
    project.expect("refused", &["upgrade"]).found("overlap", "fail", "writes to");
    project.assert_untouched(&blue);

    project.set(json!({"blue-green": {"duplicates": "accept"}}));
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.found("overlap", "warn", "upsert").found("caught-up", "pass", "watermark");
    assert_eq!(
        (&upgrade.json["duplicates"], &upgrade.json["downtime_ms"]),
        (&json!("certain"), &json!(0))
    );
    assert_eq!(project.cluster.state(&blue), "FINISHED");
    project.await_output_of("v2");
    assert!(project.output().duplicated() > 0);
    project.expect("unchanged", &["upgrade"]);

    assert_eq!(project.expect("done", &["rollback"]).json["savepoint"], upgrade.json["savepoint"]);
    assert!(project.prove("v1").miscounting_builds().is_empty());
}

#[test]
fn a_green_that_fails_leaves_blue_alone() {
    let (mut project, blue) = with_blue();
    project.v2_with("crashes");
    project.set(json!({"validate": {"observe": "1min"}}));
    let ran = project.expect("rolled-back", &["upgrade"]);
    assert_eq!(ran.found("restarts", "fail", "the price service is gone").text("job_id"), blue);
    let report = project.command(&["report"]).output().unwrap().stdout;
    assert!(String::from_utf8(report).unwrap().contains("| Failures of green | "));
    project.expect("refused", &["upgrade"]).found("not-rolled-back", "fail", "");
    project.expect("unchanged", &["rollback"]);
    assert_eq!(project.live_jobs(), [&*blue]);
    assert_eq!(project.cluster.get(&format!("/jobs/{blue}/checkpoints"))["counts"]["restored"], 0);
    project.prove("v1");
}

#[test]
fn a_person_promotes_green_or_rolls_it_back() {
    let (mut project, blue) = with_blue();
    project.set(json!({"blue-green": {"promote": "manual"}}));
    project.expect("refused", &["promote"]);
    project.expect("awaiting-promotion", &["upgrade"]).said("flinkup promote");
    assert_eq!(project.live_jobs().len(), 2);
    project.expect("awaiting-promotion", &["upgrade"]);
    project.expect("done", &["rollback"]);
    assert_eq!(project.live_jobs(), [&*blue]);

    let green = project.expect("awaiting-promotion", &["upgrade", "--retry"]).text("job_id");
    assert_eq!(project.expect("done", &["promote"]).text("job_id"), green);
    project.expect("unchanged", &["promote"]);
    project.prove("v2");
}

#[test]
fn on_kafka_the_overlap_is_reported_in_offsets() {
    let mut relay = Relay::new();
    let blue = relay.start();
    relay.set(json!({"strategy": "blue-green", "blue-green": {"duplicates": "accept"}}));
    relay.expect("refused", &["upgrade"]).found("prefix-apart", "fail", "fence each other");
    relay.assert_untouched(&blue);

    let own = format!("${{run:colour}}-{}", relay.name);
    relay.set_args("to", &["--group", &own, "--prefix", &own]);
    let ran = relay.expect("done", &["upgrade"]);
    ran.found("prefix-apart", "pass", "green-").found("caught-up", "pass", "behind");
    let ranges = ran.json["overlap"]["ranges"].as_array().unwrap().iter();
    let told: u64 =
        ranges.map(|it| it["until"].as_u64().unwrap() - it["from"].as_u64().unwrap()).sum();
    assert_eq!(relay.prove("v2").len() as u64, told);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_green_that_cannot_catch_up_misses_its_deadline() {
    let mut relay = Relay::new();
    let (blue, own) = (relay.start(), format!("green-{}", relay.name));
    relay.kafka.create(&own, 2, -1);
    relay.build("v2", "slow");
    relay.set_args(
        "to",
        &["--out", &own, "--group", &own, "--prefix", &own, "--timeout-ms", "5000"],
    );
    relay.set(json!({"strategy": "blue-green", "validate": {"timeout": "12s", "max-lag": 10}}));
    let ran = relay.expect("rolled-back", &["upgrade"]);
    assert_eq!(ran.found("lag", "fail", "").json["duplicates"], "none");
    wait_until("blue to be alone", || relay.live_jobs() == [&*blue]);
    assert_eq!(relay.prove("v1"), [] as [serde_json::Value; 0]);
}

#[test]
fn green_is_not_started_if_nothing_could_show_that_it_has_caught_up() {
    let (mut project, blue) = with_blue();
    project.v2_with("no-watermarks");
    project.expect("refused", &["upgrade"]).found("caught-up", "fail", "report no lag");
    project.assert_untouched(&blue);
    project.set(json!({"accept": {"caught-up": "a person promotes it"}}));
    project.expect("done", &["plan"]).found("caught-up", "warn", "");
}
