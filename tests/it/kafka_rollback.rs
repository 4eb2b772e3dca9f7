//! Which Kafka records a rollback writes twice, and the rollbacks that write no record twice.

use std::collections::BTreeSet;
use std::sync::Arc;

use lab::{FLINK_1_20, Kafka, wait_for, wait_until};
use serde_json::json;

use crate::harness::{Gate, Ran, Relay, When, flinkup};

#[test]
fn a_rollback_writes_again_exactly_the_ranges_that_it_records() {
    let relay = Relay::new();
    relay.start();
    relay.expect("done", &["upgrade"]);
    let rollback = relay.expect("done", &["rollback"]);
    let shown = rollback.stderr.find(&format!("{}-0: offsets ", relay.input));
    assert!(shown.is_some() && shown < rollback.stderr.find("Stop job"), "{}", rollback.stderr);
    assert_eq!(
        (&rollback.json["duplicates"], &rollback.json["replayed_is_whole"]),
        (&json!("certain"), &json!(true))
    );

    let history = relay.expect("done", &["history"]);
    let ranges = history.json["runs"][1]["replayed"].as_array().unwrap();
    let numbers = ranges.iter().flat_map(|range| {
        let [partition, from, until] =
            ["partition", "from", "until"].map(|key| range[key].as_u64().unwrap());
        (from..until).map(move |offset| 2 * offset + partition)
    });
    let twice: BTreeSet<_> =
        relay.prove("v1").iter().map(|it| it["id"].as_u64().unwrap()).collect();
    assert!(!twice.is_empty());
    assert_eq!(twice, numbers.collect());
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_build_that_fails_before_its_first_checkpoint_leaves_no_duplicates() {
    let mut relay = Relay::new();
    relay.start();
    relay.build("v2", "crashes");
    relay.set_args("to", &["--checkpoint-ms", "86400000"]);
    let upgrade = relay.expect("rolled-back", &["upgrade"]);
    assert_eq!(
        (&upgrade.json["duplicates"], &upgrade.json["replayed"]),
        (&json!("none"), &json!([]))
    );
    assert!(relay.prove("v1").is_empty());
}

#[test]
fn keeping_progress_checks_for_dropped_and_empty_state_and_writes_nothing_twice() {
    let mut relay = Relay::new();
    relay.build("v1", "extra");
    relay.build("v2", "extra");
    relay.set(json!({"to": {"drop-state": ["v1-extra"]}}));
    relay.start();
    let new = relay.expect("done", &["upgrade"]).text("job_id");

    let refused = relay.expect("refused", &["rollback", "--keep-progress"]);
    assert_eq!(refused.keys("fail"), ["state-mapping/v2-extra", "start-empty/v1-extra"]);
    refused.said("`--drop-state`").said("`--start-empty v1-extra`");
    let bare = ["plan", "--rollback", "--keep-progress", "--drop-state", "--start-empty"];
    relay.expect("done", &bare).found("drop-state", "pass", "v2-extra");
    assert_eq!(relay.live_jobs(), [new]);

    let line =
        ["rollback", "--keep-progress", "--drop-state", "v2-extra", "--start-empty", "v1-extra"];
    let gate = Gate::before(&mut relay, "POST", "/run", When::Never);
    let killed = relay.spawn(&line);
    gate.await_request();
    drop(killed);
    gate.open();
    let rollback = relay.expect("done", &line);
    assert_eq!(
        (&rollback.json["duplicates"], &rollback.json["abandoned_savepoint"]),
        (&json!("none"), &json!(null))
    );
    relay.expect("unchanged", &["rollback"]);
    assert!(relay.prove("v1").is_empty());
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn an_expiring_rollback_point_gives_a_warning_and_its_restart_loop_is_explained() {
    let forgetful = "transactional.id.expiration.ms=8000\n\
                     transaction.remove.expired.transaction.cleanup.interval.ms=500";
    let relay = Relay::on(FLINK_1_20, Relay::USUAL, Arc::new(Kafka::start(forgetful)));
    relay.start();
    let saved = relay.expect("done", &["upgrade"]).text("savepoint");
    let status = wait_for("a warning", || {
        Some(relay.expect("done", &["status"])).filter(|status| !status.keys("warn").is_empty())
    });
    status.found("rollback-point", "warn", "keeps transactional ids for 8 s");

    let inspect = ["inspect", &saved];
    let shown = Ran::of(flinkup(&relay.path("")).args(inspect)).stdout;
    let pending: Vec<_> =
        shown.lines().filter_map(|line| line.split_once("pending transaction")).collect();
    wait_until("the broker to forget", || {
        let known = relay.kafka.list("transactions");
        pending.iter().all(|(_, id)| !known.contains(&format!("'{}'", id.trim())))
    });
    let rollback = relay.expect("needs-attention", &["rollback"]);
    rollback.found("rollback-point", "warn", "the sink cannot restore");
    rollback.said("the broker has forgotten the savepoint's transactional ids");

    relay.kafka.cut(&relay.input);
    let status = relay.expect("needs-attention", &["status"]);
    status.found("rollback-point", "warn", "a rollback would skip records");
}
