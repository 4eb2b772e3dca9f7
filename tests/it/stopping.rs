//! The stop, and all that can go wrong with it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use lab::{Proxy, Reply, wait_until};
use serde_json::json;

use crate::harness::{Gate, Project, RETAINED, Ran, When, on_disk};

fn retained() -> serde_json::Value {
    json!({RETAINED.0: RETAINED.1})
}

#[test]
fn an_unwritable_directory_leaves_the_job_running() {
    let (mut project, job) = Project::running();
    // Not even root can make a folder inside a file.
    project.set(json!({"savepoints": {"dir": project.path("v1.jar/savepoints")}}));
    project.expect("refused", &["plan"]).found("savepoint-access", "fail", "cannot write to");
    project.set(json!({"accept": {"savepoint-access": "Flink is to find out"}}));
    let upgrade = project.expect("refused", &["upgrade"]);
    upgrade.said("Failed to create savepoint directory").said(&format!("Job {job} is RUNNING"));
    project.assert_untouched(&job);
    project.expect("unchanged", &["rollback"]);

    project.set(json!({"savepoints": {"dir": "savepoints"}}));
    project.expect("done", &["upgrade"]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn nothing_is_submitted_if_a_task_fails_during_the_savepoint() {
    let mut project = Project::new();
    project.set_args(&["--checkpoint-ms", "3600000"]);
    let job = project.submit_by_hand(json!({}));
    project.script("break", "touch switches/fail-snapshots");
    project.set(json!({"hooks": {"before-stop": [{"name": "break", "run": ["./break"]}]}}));
    let upgrade = project.expect("refused", &["upgrade"]);
    upgrade.said("the savepoint failed").said("the ledger cannot be flushed");
    assert_eq!(upgrade.text("job_id"), job);
    project.assert_untouched(&job);
}

#[test]
fn a_job_that_the_failed_savepoint_kills_needs_attention() {
    let mut project = Project::new();
    let mut config = retained();
    config["restart-strategy.type"] = json!("none");
    let job = project.start_by_hand(json!({"flinkConfiguration": config}));
    let gate = Gate::before(&mut project, "POST", "/stop", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    project.switch("crash", true);
    wait_until("the job to fail", || project.cluster.state(&job) == "FAILED");
    gate.open();
    upgrade
        .finish()
        .expect("needs-attention")
        .said("The job is not running")
        .said("--from-checkpoint");
    assert_eq!(gate.proxy.count("POST", "/run"), 0);

    project.switch("crash", false);
    project.expect("done", &["upgrade", "--from-checkpoint"]);
    assert_eq!(project.prove("v2").duplicated(), 0);
}

#[test]
fn a_savepoint_is_used_although_the_job_failed_while_stopping() {
    let mut project = Project::new();
    project.set(json!({"from": {"args": project.args(&["--checkpoint-ms", "3600000"])}}));
    let old = project.submit_by_hand(json!({}));
    project.switch("fail-commit-v1", true);
    let warning = "the savepoint is good, but the job failed as it stopped";
    let upgrade = project.expect("done", &["upgrade"]);
    assert!(upgrade.said(warning).json["warnings"].to_string().contains(warning));
    let report = Ran::of(&mut project.command(&["report"])).stdout;
    assert!(report.split_once("Warnings").unwrap().1.contains(warning), "{report}");
    assert_eq!(project.cluster.state(&old), "FAILED");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn nothing_is_submitted_while_the_old_job_still_runs() {
    let (mut project, old) = Project::running();
    let (lies_left, is_early) = (Arc::new(AtomicU32::new(20)), Arc::new(AtomicBool::new(false)));
    let proxy = Proxy::start(&project.cluster.url, {
        let (lies_left, is_early) = (lies_left.clone(), is_early.clone());
        move |request| {
            let is_lingering = lies_left.load(SeqCst) > 0;
            is_early.fetch_or(is_lingering && request.is("POST", "/run"), SeqCst);
            if is_lingering && request.is("GET", &format!("{old}/status")) {
                lies_left.fetch_sub(1, SeqCst);
                return Reply::Answer(200, r#"{"status":"RUNNING"}"#.into());
            }
            Reply::Forward
        }
    });
    project.connect_through(&proxy);
    project.expect("done", &["upgrade"]);
    assert_eq!((lies_left.load(SeqCst), is_early.load(SeqCst)), (0, false));
}

#[test]
fn a_newer_savepoint_of_another_job_is_not_used() {
    let (mut project, old) = Project::running();
    let args = project.args(&["--name", &format!("{}-other", project.name), "--out", "elsewhere"]);
    let other = project.submit_by_hand(json!({"programArgsList": args, "parallelism": 1}));
    let gate = Gate::before(&mut project, "GET", "/status", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    let directory =
        fs::read_dir(project.path("savepoints")).unwrap().next().unwrap().unwrap().path();
    project.cluster.post(&format!("/jobs/{other}/stop"), json!({"targetDirectory": directory}));
    wait_until("the other savepoint", || project.cluster.state(&other) == "FINISHED");
    gate.open();

    let savepoint = upgrade.finish().expect("done").text("savepoint");
    assert_eq!(fs::read_dir(directory).unwrap().count(), 2);
    assert!(savepoint.contains(&format!("savepoint-{}", &old[..6])));
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_slow_savepoint_has_an_unknown_outcome_until_resume_finds_it() {
    let (mut project, old) = Project::running();
    project.set(json!({"savepoints": {"timeout": "2s"}}));
    project.switch("hold-snapshots", true);
    project
        .expect("needs-attention", &["upgrade"])
        .said("outcome is unknown")
        .said("flinkup resume");
    project.assert_untouched(&old);

    project.switch("hold-snapshots", false);
    wait_until("the stop", || project.cluster.state(&old) == "FINISHED");
    project.expect("needs-attention", &["status"]).said("The job is not running");
    project.expect("done", &["resume"]);
    project.set(json!({"savepoints": {"timeout": null}}));
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_savepoint_whose_result_has_expired_is_found_on_the_job() {
    let (mut project, _) = Project::running();
    let proxy =
        Proxy::start(&project.cluster.url, |request| match request.path.contains("/savepoints/") {
            true => Reply::Answer(404, r#"{"errors":["There is no savepoint operation"]}"#.into()),
            false => Reply::Forward,
        });
    project.connect_through(&proxy);
    project.expect("done", &["upgrade"]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_checkpoint_after_an_expired_savepoint_result_blocks_upgrade_but_not_retire() {
    for (command, outcome) in [("retire", "done"), ("upgrade", "needs-attention")] {
        let (mut project, _) = Project::running();
        let cluster = project.cluster.clone();
        let proxy = Proxy::start(&project.cluster.url, move |request| {
            if request.path.contains("/savepoints/") {
                return Reply::Answer(404, r#"{"errors":["There is no such operation"]}"#.into());
            }
            if request.is("GET", "/checkpoints") {
                let mut statistics = cluster.get(&request.path);
                if let Some(id) = statistics["latest"]["savepoint"]["id"].as_u64() {
                    statistics["latest"]["completed"]["id"] = json!(id + 1);
                    return Reply::Answer(200, statistics.to_string());
                }
            }
            Reply::Forward
        });
        project.connect_through(&proxy);
        let ran = project.expect(outcome, &[command]);
        assert_eq!(ran.json["savepoint"].is_string(), command == "retire");
        assert_eq!(project.live_jobs(), [] as [String; 0]);
    }
}

#[test]
fn a_native_savepoint_carries_rocksdb_state() {
    let mut project = Project::new();
    let config = json!({"state.backend.type": "rocksdb"});
    project.start_by_hand(json!({"flinkConfiguration": config}));
    project.set(json!({"savepoints": {"format": "native"}, "to": {"config": config}}));
    let upgrade = project.expect("done", &["upgrade"]);
    let metadata = fs::read(on_disk(&upgrade.text("savepoint")).join("_metadata")).unwrap();
    assert!(metadata.windows(9).any(|bytes| bytes == b"MANIFEST-"), "no RocksDB file in it");
    project.prove_exactly_once(&["v1", "v2"]);
}

fn send_into_a_restart_loop(project: &Project, job: &str) {
    project.switch("crash", true);
    wait_until("a restart loop", || {
        let exceptions = project.cluster.get(&format!("/jobs/{job}/exceptions"));
        exceptions["exceptionHistory"]["entries"].as_array().unwrap().len() > 1
    });
}

#[test]
fn a_job_in_a_restart_loop_is_upgraded_from_its_checkpoint() {
    let mut project = Project::new();
    let job = project.start_by_hand(json!({"flinkConfiguration": retained()}));
    project.await_output_of("v1");
    send_into_a_restart_loop(&project, &job);
    project.set(json!({"to": {"args": project.args(&["--switches", "none"])}}));
    let refusal = project.expect("refused", &["upgrade"]);
    refusal.found("job-healthy", "fail", "the price service is gone").said("--from-checkpoint");

    let upgrade = project.expect("done", &["upgrade", "--from-checkpoint"]);
    upgrade
        .found("checkpoint-retained", "warn", "will be read again")
        .found("restored", "pass", "/chk-");
    assert_eq!(upgrade.text("duplicates"), "none");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_job_whose_checkpoints_are_not_retained_is_never_cancelled() {
    let (project, job) = Project::running();
    send_into_a_restart_loop(&project, &job);
    let refusal = project.expect("refused", &["upgrade", "--from-checkpoint"]);
    refusal.found("checkpoint-retained", "fail", "RETAIN_ON_CANCELLATION");
    assert_eq!(project.live_jobs(), [job]);
}
