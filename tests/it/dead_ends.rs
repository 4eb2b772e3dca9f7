//! After each of these faults, the first hinted command leads to one healthy job.

use std::fs;
use std::sync::Arc;

use lab::{Cluster, FLINK_1_20, Jar, wait_until};
use serde_json::json;

use crate::harness::{FRESH, Gate, Project, QUICK, Ran, When};

/// Returns blue's id, and the upgrade that awaits its promotion.
fn awaiting_promotion() -> (Project, String, Ran) {
    let mut project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    let switchover = json!({"duplicates": "accept", "promote": "manual"});
    project.set(json!({"strategy": "blue-green", "blue-green": switchover}));
    let blue = project.start_by_hand(json!({}));
    let upgrade = project.expect("awaiting-promotion", &["upgrade"]);
    (project, blue, upgrade)
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn green_is_promoted_after_blue_has_ended() {
    let (project, blue, upgrade) = awaiting_promotion();
    project.cluster.cancel(&blue);
    wait_until("blue to end", || project.live_jobs().len() == 1);
    let status = project.expect("awaiting-promotion", &["status"]);
    assert_eq!(status.text("message"), "green runs, and blue has ended");

    let promoted = project.expect("done", &["promote"]);
    promoted.found("promotion", "warn", "The rollback point is now");
    assert_eq!(project.live_jobs(), [upgrade.text("job_id")]);
    let rollback = project.expect("done", &["rollback"]);
    assert_eq!(rollback.json["savepoint"], promoted.json["savepoint"]);
    assert!(project.prove("v1").miscounting_builds().is_empty());
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn green_is_promoted_after_a_savepoint_of_blue_has_failed() {
    let (project, blue, upgrade) = awaiting_promotion();
    // Flink cannot create the run's directory while a file has its name.
    let obstacle = project.path("savepoints").join(upgrade.text("run"));
    fs::write(&obstacle, "").unwrap();
    let failed = project.expect("needs-attention", &["promote"]);
    failed.found("promotion", "fail", "the savepoint failed");
    assert_eq!(project.live_jobs().len(), 2);

    fs::remove_file(obstacle).unwrap();
    let promoted = project.follow_hints(failed).expect("done");
    promoted.found("promotion", "pass", "");
    assert_eq!(project.cluster.state(&blue), "FINISHED");
    assert_eq!(project.live_jobs(), [upgrade.text("job_id")]);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn a_corrected_from_is_started_after_the_wrong_one_has_failed() {
    let (mut project, _) = Project::running();
    project.jar("wrong.jar", Jar::named("wrong").with("state-type-changed"));
    project.set(json!({"from": {"jar": "wrong.jar"}, "accept": {"from-consistent": "a mistake"}}));
    project.sneak_in_a_changed_uid();
    let failed = project.expect("needs-attention", &["upgrade"]);

    project.set(json!({"from": {"jar": "v1.jar"}}));
    let rollback = project.follow_hints(failed).expect("done");
    assert!(rollback.text("message").contains("rolled back to v1.jar"));
    project.expect("done", &["status"]);
    project.prove("v1");
}

fn without_high_availability() -> Project {
    let project = Project::with(Arc::new(Cluster::start(FLINK_1_20, &[QUICK])));
    project.start_by_hand(json!({}));
    project
}

/// The TaskManager is replaced too, so that the lost job's tasks end at once.
fn restart(project: &Project) {
    project.cluster.replace_job_manager();
    project.cluster.replace_task_manager();
    project.switch("hold-snapshots", false);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn a_job_that_is_lost_during_its_savepoint_starts_from_its_last_checkpoint() {
    let mut project = without_high_availability();
    project.script("hold", "touch switches/hold-snapshots");
    project.set(json!({"hooks": {"before-stop": [{"name": "hold", "run": ["./hold"]}]}}));
    let upgrade = project.spawn(&["upgrade"]);
    wait_until("the savepoint to begin", || {
        let mut runs = fs::read_dir(project.path("savepoints")).into_iter().flatten().flatten();
        runs.any(|run| fs::read_dir(run.path()).is_ok_and(|mut inside| inside.next().is_some()))
    });
    restart(&project);
    // The hook would also hold the savepoint with which `prove` drains the job.
    project.script("hold", "true");

    let named = "Its last retained checkpoint is ";
    upgrade.finish().expect("needs-attention").said(named);
    project.expect("needs-attention", &["status"]).said(named);
    let refused = project.expect("needs-attention", &["rollback"]);
    let rollback = project.follow_hints(refused).expect("done");
    assert!(rollback.text("savepoint").contains("/chk-"));
    assert!(project.prove("v1").miscounting_builds().is_empty());
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn a_new_job_that_is_lost_before_its_first_checkpoint_is_rolled_back() {
    for is_watched in [true, false] {
        let mut project = without_high_availability();
        // If flinkup waited out this timeout, the test would give up first.
        project.set(json!({"validate": {"timeout": "1h"}}));
        let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
        let mut upgrade = project.spawn(&["upgrade"]);
        gate.await_request();
        project.switch("hold-snapshots", true);
        gate.open();
        upgrade.await_line("Start v2.jar: done");
        if is_watched {
            restart(&project);
            upgrade.finish().expect("rolled-back").found(
                "tasks-running",
                "fail",
                "no longer knows",
            );
        } else {
            drop(upgrade);
            restart(&project);
            let resumed = project.expect("needs-attention", &["resume"]);
            project.follow_hints(resumed).expect("done");
        }
        assert!(project.prove("v1").miscounting_builds().is_empty());
    }
}
