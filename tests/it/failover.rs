//! The JobManager of a cluster with high availability is killed, and another takes its place.

use std::fs;
use std::sync::Arc;
use std::time::Instant;

use lab::{Cluster, FLINK_1_20, wait_until};
use serde_json::json;

use crate::harness::{Gate, Project, QUICK, When};

fn highly_available() -> Project {
    let settings = [
        QUICK,
        ("high-availability.type", "zookeeper"),
        ("high-availability.zookeeper.client.session-timeout", "4000"),
        ("high-availability.zookeeper.client.retry-wait", "500"),
        ("high-availability.zookeeper.client.max-retry-attempts", "30"),
    ];
    let project = Project::with(Arc::new(Cluster::start(FLINK_1_20, &settings)));
    project.start_by_hand(json!({}));
    project
}

/// The folder in which Flink records how a job ended, until it has cleaned up after the job.
const RESULTS: &str = "recovery/job-result-store/default";

/// Flink cannot start again if it is killed while it writes a job's result to a local disk.
fn await_clean_up(project: &Project) {
    let lacks = |folder: &str, part: &str| {
        let files = fs::read_dir(project.cluster.folder().join(folder)).unwrap();
        files.flatten().all(|file| !file.file_name().to_string_lossy().contains(part))
    };
    wait_until("the job's end to be recorded", || lacks("recovery/default", "submitted"));
    wait_until("the clean-up to end", || lacks(RESULTS, "DIRTY"));
}

fn fail_over_once_the_job_is_forgotten(project: &Project) {
    await_clean_up(project);
    project.cluster.replace_job_manager();
}

#[test]
fn an_upgrade_survives_a_failover_during_the_stop() {
    let mut project = highly_available();
    project.script("hold", "touch switches/hold-snapshots");
    project.set(json!({"hooks": {"before-stop": [{"name": "hold", "run": ["./hold"]}]}}));
    let upgrade = project.spawn(&["upgrade"]);
    let has_begun = |entry: fs::DirEntry| {
        fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_some())
    };
    wait_until("the savepoint to begin", || {
        fs::read_dir(project.path("savepoints")).into_iter().flatten().flatten().any(has_begun)
    });
    project.cluster.replace_job_manager();
    project.switch("hold-snapshots", false);

    let ended = upgrade.finish();
    project.set(json!({"hooks": null}));
    ended.expect("done");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn an_upgrade_survives_a_failover_between_the_stop_and_the_start() {
    let mut project = highly_available();
    let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    fail_over_once_the_job_is_forgotten(&project);
    gate.open();
    upgrade.finish().expect("done");
    assert!(gate.proxy.count("POST", "/upload") > 3, "the jar is uploaded again");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn an_upgrade_survives_a_failover_that_brings_the_old_job_back() {
    let mut project = highly_available();
    let old = project.live_jobs().remove(0);
    let earlier =
        project.cluster.savepoint(&old, project.path("earlier").to_str().unwrap(), "CANONICAL");
    let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    fail_over_once_the_job_is_forgotten(&project);
    // The real race lasts only milliseconds, so the test restarts the old job itself, as the new
    // JobManager would.
    project.cluster.await_slots();
    let args = project.args(&["--checkpoint-ms", "3600000"]);
    project
        .submit_by_hand(json!({"jobId": old, "savepointPath": earlier, "programArgsList": args}));
    gate.open();

    let upgrade = upgrade.finish().expect("done");
    assert_eq!(upgrade.said(&format!("has brought job {old} back")).text("duplicates"), "none");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn an_upgrade_survives_a_failover_during_validation() {
    let mut project = highly_available();
    project.hold_validation();
    let mut upgrade = project.spawn(&["upgrade"]);
    upgrade.await_line("Run `wait` ...");
    project.await_output_of("v2");
    let killed = Instant::now();
    project.cluster.replace_job_manager();
    project.cluster.await_slots();
    let without_job_manager = killed.elapsed().as_millis() as u64;
    fs::write(project.path("go"), "").unwrap();
    let upgrade = upgrade.finish().expect("done");
    upgrade.found("restored", "pass", "");
    assert!(
        upgrade.json["downtime_ms"].as_u64() >= Some(without_job_manager),
        "{}",
        upgrade.stdout
    );
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn a_rollback_reports_duplicates_although_a_failover_reset_the_checkpoint_count() {
    let mut project = highly_available();
    project.set(json!({"to": {"args": project.args(&["--checkpoint-ms", "3600000"])}}));
    project.hold_validation();
    let mut upgrade = project.spawn(&["upgrade"]);
    upgrade.await_line("Run `wait` ...");
    drop(upgrade);
    fs::write(project.path("go"), "").unwrap();
    let job = project.live_jobs().remove(0);
    wait_until("a checkpoint that commits output", || {
        project.cluster.post(&format!("/jobs/{job}/checkpoints"), json!({}));
        project.output().written_by("v2") > 0
    });
    project.cluster.replace_job_manager();
    project.cluster.await_slots();
    project.cluster.await_running(&job);
    let statistics = project.cluster.get(&format!("/jobs/{job}/checkpoints"));
    assert_eq!(statistics["counts"]["completed"], 0);

    assert_eq!(project.expect("done", &["rollback", "--cancel"]).text("duplicates"), "certain");
    assert!(project.prove("v1").duplicated() > 0);
}

/// Kills an upgrade before its submit reaches Flink. After a failover, the new JobManager cannot
/// show that the submit never arrived.
fn resume_is_unsure_after(fail_over: impl FnOnce(&Project, &str)) {
    let mut project = highly_available();
    let old = project.live_jobs().remove(0);
    let gate = Gate::before(&mut project, "POST", "/run", When::Never);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    fail_over(&project, &old);
    project.cluster.await_slots();

    let unsure = project.expect("needs-attention", &["resume"]);
    unsure.said("it is unknown whether job").said("The job is not running");
    assert_eq!(project.follow_hints(unsure).expect("done").text("duplicates"), "possible");
    project.prove_exactly_once(&["v1"]);
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn resume_needs_attention_after_a_kill_and_a_failover_before_the_start() {
    resume_is_unsure_after(|project, _| fail_over_once_the_job_is_forgotten(project));
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn resume_needs_attention_after_a_failover_that_lists_the_old_job_again() {
    resume_is_unsure_after(|project, old| {
        await_clean_up(project);
        // The real race lasts only milliseconds, so the test writes the file that a JobManager
        // leaves if it is killed during the clean-up.
        let result = json!({"id": old, "application-status": "SUCCEEDED", "net-runtime": 1});
        let file = project.cluster.folder().join(RESULTS).join(format!("{old}_DIRTY.json"));
        fs::write(file, json!({"version": 1, "result": result}).to_string()).unwrap();
        project.cluster.replace_job_manager();
        project.cluster.await_slots();
        let listed = || project.cluster.get("/jobs/overview")["jobs"][0].take();
        wait_until("the old job to be listed", || listed()["jid"] == old);
        assert_eq!(
            (&listed()["name"], &listed()["tasks"]["total"]),
            (&json!("unknown"), &json!(0))
        );
    });
}
