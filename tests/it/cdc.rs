//! A Postgres CDC source cannot read again what a checkpoint has confirmed.

use lab::{Postgres, wait_until};
use serde_json::json;

use crate::harness::Project;

/// Inserts ten rows, and waits until the job has committed the last of them and moved its slot.
fn feed(project: &Project, postgres: &Postgres) {
    let (before, position) =
        (project.output().records(), postgres.value("SELECT pg_current_wal_lsn()"));
    // The connector confirms a transaction only once it has read a later one.
    (0..2).for_each(|_| postgres.insert(5));
    wait_until("the rows", || project.output().records() >= before + 10);
    let has_moved = format!("SELECT confirmed_flush_lsn > '{position}' FROM pg_replication_slots");
    wait_until("the slot to move", || postgres.value(&has_moved) == "t");
}

#[test]
#[ignore = "fetches Postgres with micromamba"]
fn a_plain_rollback_needs_accept_and_keeping_progress_loses_nothing() {
    let (mut project, postgres) = (Project::new(), Postgres::start());
    project.set_args(&["--port", &postgres.port.to_string()]);
    project.v1_with("cdc");
    project.v2_with("cdc");
    postgres.insert(10);
    project.start_by_hand(json!({"parallelism": 1}));
    wait_until("the snapshot of the table", || project.output().records() == 10);
    feed(&project, &postgres);

    // The business check fails only once the new job has moved the slot.
    project.script("check", "while [ ! -e go ]; do sleep 0.1; done; exit 1");
    project.set(json!({"validate": {"commands": [{"name": "check", "run": ["./check"]}]}}));
    let mut upgrade = project.spawn(&["upgrade"]);
    upgrade.await_line("Run `check` ...");
    feed(&project, &postgres);
    std::fs::write(project.path("go"), "").unwrap();
    let upgrade = upgrade.finish().expect("needs-attention");
    upgrade
        .found("input-replay", "warn", "replication slot")
        .said("After that checkpoint, pause for a person");
    assert_eq!(upgrade.text("input_replay"), "impossible");
    assert_eq!(project.live_jobs(), [upgrade.text("job_id")]);

    let refusal = project.expect("refused", &["rollback"]);
    refusal.found("input-replay", "fail", "will never reach the old job").said("--keep-progress");
    assert!(!refusal.stderr.contains("will be read again"), "{}", refusal.stderr);
    upgrade.said("flinkup rollback runbook.yaml --keep-progress");
    project.expect("done", &["rollback", "--keep-progress"]);
    feed(&project, &postgres);
    let output = project.output();
    assert_eq!((output.builds(), output.records(), output.lost()), (vec!["v1", "v2", "v1"], 40, 0));

    // With `accept`, the loss is real: the old job never sees the rows that the new one has had.
    project
        .set(json!({"validate": {"commands": null}, "accept": {"input-replay": "reloaded later"}}));
    let upgrade = project.expect("done", &["upgrade", "--retry"]);
    upgrade.was_prepared();
    assert!(upgrade.text("rollback_command").ends_with("--keep-progress"));
    feed(&project, &postgres);
    let rollback = project.expect("done", &["rollback"]);
    assert_eq!(
        [rollback.text("input_replay"), rollback.text("duplicates")],
        ["impossible", "possible"]
    );
    feed(&project, &postgres);
    assert!(project.output().written_by("v1") < 50);
}
