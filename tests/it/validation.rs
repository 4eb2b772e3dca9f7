//! The checks that the new job has to pass, and what happens when it fails them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lab::{FLINK_1_17, FLINK_1_20, FLINK_2_3, Jar, Proxy, Reply, wait_until};
use serde_json::json;

use crate::harness::{Project, QUICK};

#[test]
fn finished_tasks_are_healthy() {
    let mut project = Project::new();
    project.set_args(&["--bounded-source", "yes"]);
    project.start_by_hand(json!({}));
    project.expect("done", &["upgrade"]).found("tasks-running", "pass", "1 finished");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_checkpoint_is_triggered_where_none_is_due() {
    for version in [FLINK_1_17, FLINK_1_20, FLINK_2_3] {
        let mut project = Project::on(version, &[QUICK]);
        project.start_by_hand(json!({}));
        let args = project.args(&["--checkpoint-ms", "3600000"]);
        project.set(json!({"to": {"args": args}, "validate": {"checkpoints": 2}}));
        project.expect("done", &["upgrade"]).found("checkpoint", "pass", "(needed: 2)");
    }
}

#[test]
fn checkpoints_that_fail_without_a_restart_fail_validation() {
    let (mut project, _) = Project::running();
    let config = json!({
        "execution.checkpointing.tolerable-failed-checkpoints": "1000",
        "execution.checkpointing.timeout": "300ms",
    });
    project.jar("v2.jar", Jar::named("v2").with("checkpoints-hang"));
    let args = project.args(&["--checkpoint-ms", "3600000"]);
    project.set(json!({"to": {"args": args, "config": config}}));
    let upgrade = project.expect("rolled-back", &["upgrade"]);
    upgrade.found("checkpoint", "fail", "expired");
    project.prove_exactly_once(&["v1"]);
}

#[test]
fn a_missed_deadline_before_any_checkpoint_rolls_back() {
    let (mut project, _) = Project::running();
    project.v2_with("checkpoints-hang");
    project.set(json!({"validate": {"timeout": "10s"}}));
    let upgrade = project.expect("rolled-back", &["upgrade"]);
    upgrade.found("checkpoint", "inconclusive", "0 checkpoints completed").said("Cancel job");
    assert_eq!(upgrade.text("duplicates"), "none");
    project.prove_exactly_once(&["v1"]);
}

#[test]
fn state_that_is_gone_only_warns() {
    let mut project = Project::new();
    project.set_args(&["--state-bytes", "2000000"]);
    let old = project.start_by_hand(json!({}));
    wait_until("a checkpoint with all of the state", || {
        let checkpoints = project.cluster.get(&format!("/jobs/{old}/checkpoints"));
        checkpoints["latest"]["completed"]["state_size"].as_u64() > Some(2_000_000)
    });
    project.v2_with("state-cleared");
    project.set(json!({"validate": {"checkpoints": 3}}));
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.found("state-size", "warn", "the old job's had 1.9 MiB").found(
        "vertex-state",
        "warn",
        "`count` had 1.9 MiB",
    );
    upgrade.found("operator-state", "warn", "`count` had 1.9 MiB");
}

#[test]
fn the_warning_for_a_renamed_state_lists_the_old_names_too() {
    let (mut project, _) = Project::running();
    project.set(json!({"dry-start": "off"}));
    project.v2_with("state-renamed");
    let upgrade = project.expect("done", &["upgrade"]);
    let words = "`count` uses the state `total`, which was not in the savepoint. The savepoint had `ballast`, `count`";
    upgrade.found("state-names", "warn", words).found("state-size", "pass", "");
}

#[test]
fn a_type_that_changes_only_at_the_first_record_is_rolled_back() {
    let project = Project::new();
    project.v1_with("prices");
    project.await_full_checkpoint(&project.submit_by_hand(json!({})));
    project.v2_with("prices prices-as-text");
    let upgrade = project.expect("rolled-back", &["upgrade"]);
    upgrade.found("restarts", "fail", "StateMigrationException");
    upgrade.found(
        "state-unchecked",
        "skipped",
        "`prices/prices`, which the new build may register",
    );
    project.prove("v1");
}

#[test]
fn a_job_that_flink_starts_empty_is_rolled_back() {
    let (mut project, _) = Project::running();
    let is_first = AtomicBool::new(true);
    let proxy = Proxy::start(&project.cluster.url, move |request| {
        match request.is("POST", "/run") && is_first.swap(false, SeqCst) {
            true => Reply::Garble("savepointPath", "savepointPaht"),
            false => Reply::Forward,
        }
    });
    project.connect_through(&proxy);
    project.expect("rolled-back", &["upgrade"]).found("restored", "fail", "started empty");
    project.prove("v1");
}

#[test]
fn a_job_that_has_claimed_its_savepoint_is_offered_no_rollback() {
    let (mut project, _) = Project::running();
    let proxy = Proxy::start(&project.cluster.url, |request| match request.is("POST", "/run") {
        true => Reply::Garble(r#""NO_CLAIM""#, r#""CLAIM"   "#),
        false => Reply::Forward,
    });
    project.connect_through(&proxy);
    let upgrade = project.expect("needs-attention", &["upgrade"]);
    upgrade.found("claim-mode", "fail", "restored with CLAIM").found("restarts", "pass", "");
    assert!(!upgrade.stderr.contains("flinkup rollback"), "{}", upgrade.stderr);
    let resumed = project.follow_hints(upgrade).expect("done");
    assert!(resumed.json["rollback_command"].is_null());
    project.expect("refused", &["rollback"]).found("savepoint-exists", "fail", "claimed");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_late_failure_under_the_adaptive_scheduler_is_reported_with_its_cause() {
    let mut project = Project::on(FLINK_1_20, &[QUICK, ("jobmanager.scheduler", "adaptive")]);
    project.start_by_hand(json!({}));
    project.sneak_in_a_changed_uid();
    let upgrade = project.expect("rolled-back", &["upgrade"]);
    upgrade.said("Cannot map checkpoint/savepoint state");
    project.jar("v2.jar", Jar::named("v2"));
    project.expect("done", &["upgrade"]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn restarts_within_the_limit_pass() {
    let (mut project, _) = Project::running();
    project.script(
        "crash-once",
        "touch switches/crash-once; while [ -e switches/crash-once ]; do sleep 0.1; done",
    );
    let hook = json!({"name": "crash", "run": ["./crash-once"]});
    project.set(json!({"hooks": {"after-start": [hook]}, "validate": {"max-restarts": 1}}));
    project.expect("done", &["upgrade"]).found("restarts", "pass", "1 restart (limit: 1)");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_paused_run_leaves_the_job_running_and_resume_validates_it_again() {
    let (mut project, _) = Project::running();
    project.script("crash-once", "[ -e once ] || { touch once switches/crash-once; sleep 600; }");
    let hook = json!({"name": "crash", "run": ["./crash-once"]});
    project.set(json!({"on-failure": "pause", "hooks": {"after-start": [hook]}}));
    let paused = project.expect("needs-attention", &["upgrade"]);
    paused
        .found("restarts", "fail", "the price service is gone")
        .said("flinkup rollback runbook.yaml");
    assert_eq!(project.live_jobs(), [paused.text("job_id")]);

    project.cluster.await_running(&paused.text("job_id"));
    assert_eq!(project.expect("done", &["resume"]).text("run"), paused.text("run"));
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_pause_with_no_job_running_suggests_a_command_that_works() {
    let (mut project, _) = Project::running();
    project.sneak_in_a_changed_uid();
    project.set(json!({"on-failure": "pause"}));
    let paused = project.expect("needs-attention", &["upgrade"]);
    let savepoint = paused.text("savepoint");
    paused
        .said("The job is not running")
        .said(&format!("deploy runbook.yaml --savepoint {savepoint}"));
    assert!(paused.json["job_id"].is_null());

    project.jar("v2.jar", Jar::named("v2"));
    project.expect("needs-attention", &["upgrade"]).said("is unfinished");
    project.expect("done", &["deploy", "--savepoint", &savepoint]).found(
        "tasks-running",
        "pass",
        "7 of 7",
    );
    project.prove_exactly_once(&["v1", "v2"]);
}
