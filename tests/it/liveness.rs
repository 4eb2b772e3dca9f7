//! Validation has to pass a healthy job and must not pass an unhealthy one. It may judge only the
//! job that this run has started.

use std::fs;
use std::sync::Arc;

use lab::{Cluster, FLINK_1_20, wait_until};
use serde_json::json;

use crate::harness::{FRESH, Gate, Project, QUICK, Running, When};

/// An upgrade whose new job runs, and whose validation waits for the file `go`.
fn held_in_validation(project: &mut Project) -> (Running, String) {
    project.hold_validation();
    let mut upgrade = project.spawn(&["upgrade"]);
    upgrade.await_line("Run `wait` ...");
    (upgrade, project.live_jobs().remove(0))
}

#[test]
fn a_job_that_freezes_after_its_first_checkpoint_does_not_pass() {
    let (mut project, _) = Project::running();
    project.v2_with("freezes");
    project.set_args(&["--checkpoint-ms", "200"]);
    project.set(json!({"validate": {"observe": "8s", "timeout": "20s"}}));
    let upgrade = project.expect("needs-attention", &["upgrade"]);
    upgrade.found("checkpoint", "inconclusive", "none since the end of the observation");
    project.expect("done", &["rollback", "--cancel"]);
    project.prove("v1");
}

#[test]
fn a_task_manager_that_has_died_unnoticed_is_waited_for_and_counts_as_downtime() {
    let mut project = Project::with(Arc::new(Cluster::start(FLINK_1_20, &[QUICK])));
    project.start_by_hand(json!({}));
    let (mut upgrade, job) = held_in_validation(&mut project);
    project.cluster.await_checkpoint(&job);
    project.cluster.kill_task_manager();
    fs::write(project.path("go"), "").unwrap();
    upgrade.await_line("Observe for");
    wait_until("Flink to notice", || project.cluster.get("/overview")["taskmanagers"] == 0);
    project.cluster.add_task_manager();

    upgrade.finish().expect("done").found("restarts", "pass", "after a lost TaskManager");
    assert!(fs::read_to_string(&project.stored("runs")[0]).unwrap().contains("went-down"));
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_rescale_does_not_count_as_a_restart() {
    let mut project = Project::on(FLINK_1_20, &[QUICK, ("jobmanager.scheduler", "adaptive")]);
    project.start_by_hand(json!({}));
    let (upgrade, job) = held_in_validation(&mut project);
    project.cluster.await_checkpoint(&job);
    project.cluster.rescale(&job, 1);
    let checkpoints = format!("/jobs/{job}/checkpoints");
    wait_until("the rescale", || project.cluster.get(&checkpoints)["counts"]["restored"] == 2);
    fs::write(project.path("go"), "").unwrap();
    upgrade.finish().expect("done").found(
        "restarts",
        "pass",
        "0 restarts (limit: 0), and 1 rescale",
    );
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn an_idle_file_source_only_warns() {
    let mut project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    fs::create_dir(project.path("in")).unwrap();
    project.set_args(&["--in", project.path("in").to_str().unwrap()]);
    project.v1_with("files");
    project.v2_with("files");
    project.set(json!({"validate": {"max-output-age": "2s", "max-watermark-stall": "2s"}}));
    project.start_by_hand(json!({}));
    for command in ["upgrade", "rollback"] {
        let ran = project.expect("done", &[command]);
        ran.found("output-fresh", "warn", "no input has arrived");
        ran.found("watermark", "warn", "no input has arrived").found("input-replay", "pass", "");
    }
}

#[test]
fn a_job_that_another_run_has_replaced_is_not_rolled_back() {
    let (mut project, _) = Project::running();
    // The job's first checkpoint is never due, so the first run could mistake the end of the job
    // for a failure.
    project.set_args(&["--checkpoint-ms", "3600000"]);
    let (first, _) = held_in_validation(&mut project);
    project.jar("v3.jar", lab::Jar::named("v3"));
    project.set(
        json!({"name": "other", "hooks": null, "from": {"jar": "v2.jar"}, "to": {"jar": "v3.jar"}}),
    );
    let second = project.expect("done", &["upgrade"]);

    let first = first.finish().expect("needs-attention");
    first.said("someone else has stopped job").said("it was stopped with the savepoint");
    assert_eq!(project.live_jobs(), [second.text("job_id")]);
    project.prove_exactly_once(&["v1", "v2", "v3"]);
}

#[test]
fn a_job_that_someone_cancels_is_rolled_back_only_when_asked() {
    let (mut project, _) = Project::running();
    let (upgrade, job) = held_in_validation(&mut project);
    project.cluster.cancel(&job);
    let upgrade = upgrade.finish().expect("needs-attention");
    upgrade.said("it was cancelled");
    assert!(project.live_jobs().is_empty());
    project.follow_hints(upgrade).expect("done");
    project.prove("v1");
}

#[test]
fn no_job_is_started_if_another_one_appeared_during_the_stop() {
    let (mut project, _) = Project::running();
    let gate = Gate::before(&mut project, "POST", "/stop", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    let elsewhere = project.path("elsewhere").display().to_string();
    let stranger =
        project.submit_by_hand(json!({"programArgsList": project.args(&["--out", &elsewhere])}));
    gate.open();
    upgrade.finish().expect("needs-attention").said("has been started meanwhile");
    assert_eq!(project.live_jobs(), [stranger]);
}
