//! flinkup never ends a healthy job in order to restore a snapshot that is incomplete.

use std::fs;
use std::path::{Path, PathBuf};

use lab::{FLINK_1_20, wait_until};
use serde_json::{Value, json};

use crate::harness::{FRESH, Gate, Project, QUICK, RETAINED, When, on_disk};

/// These arguments make the state too large to be stored inside `_metadata`.
const STATE: [&str; 4] = ["--state-bytes", "500000", "--checkpoint-ms", "200"];

fn a_data_file(folder: &Path) -> PathBuf {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files
        .filter(|file| !file.ends_with("_metadata"))
        .max_by_key(|it| it.metadata().unwrap().len())
        .unwrap()
}

/// Damages the savepoint in several ways, and repairs it each time. `folder` is the savepoint's
/// path on this machine.
fn assert_damage_is_refused(project: &Project, folder: &Path, lines: &[&[&str]]) {
    for (file, kept, words) in [
        (a_data_file(folder), None, "is missing"),
        (a_data_file(folder), Some(100), "has 100 bytes instead of"),
        (folder.join("_metadata"), Some(100), "_metadata is cut short"),
    ] {
        let whole = fs::read(&file).unwrap();
        kept.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, &whole[..bytes]))
            .unwrap();
        // `plan --savepoint` cannot even begin with a `_metadata` that is cut short.
        for line in lines.iter().take(if file.ends_with("_metadata") { 1 } else { lines.len() }) {
            project.expect("refused", line).found("snapshot-files", "fail", words);
        }
        fs::write(&file, whole).unwrap();
    }
}

fn upgraded(project: &mut Project) -> (String, String) {
    project.set_args(&STATE);
    project.await_full_checkpoint(&project.submit_by_hand(json!({})));
    let upgrade = project.expect("done", &["upgrade"]);
    (upgrade.text("savepoint"), upgrade.text("job_id"))
}

#[test]
fn a_damaged_savepoint_is_refused_and_the_job_keeps_running() {
    let mut project = Project::new();
    let (savepoint, job) = upgraded(&mut project);
    let lines: [&[_]; 2] = [&["rollback"], &["plan", "--savepoint", &savepoint]];
    assert_damage_is_refused(&project, on_disk(&savepoint), &lines);
    assert_eq!(project.live_jobs(), [job.as_str()]);

    // A resumed rollback checks the files again, because any amount of time may have passed.
    let gate = Gate::before(&mut project, "POST", "/stop", When::Never);
    let rollback = project.spawn(&["rollback"]);
    gate.await_request();
    drop(rollback);
    let file = a_data_file(on_disk(&savepoint));
    fs::rename(&file, project.path("backup")).unwrap();
    project.expect("needs-attention", &["resume"]).found("snapshot-files", "fail", "is missing");
    assert_eq!(project.live_jobs(), [job]);

    fs::rename(project.path("backup"), file).unwrap();
    project.expect("done", &["resume"]).found("restored", "pass", "");
    project.prove("v1");
}

#[test]
fn the_cluster_checks_the_files_that_this_machine_cannot_read() {
    let out_of_sight =
        &[QUICK, RETAINED, ("state.checkpoints.dir", "file:///proc/self/cwd/checkpoints")];
    let mut project = Project::on(FLINK_1_20, out_of_sight);
    project.set(json!({"savepoints": {"dir": "/proc/self/cwd/savepoints"}}));
    let (savepoint, _) = upgraded(&mut project);
    let folder = project.cluster.folder().join(savepoint.replace("file:/proc/self/cwd/", ""));
    assert_damage_is_refused(&project, &folder, &[&["rollback"]]);
    let plan = project.expect("done", &["plan", "--from-checkpoint"]);
    plan.found("snapshot-files", "pass", "each exists");
    project.expect("done", &["rollback"]).found("snapshot-files", "pass", "each exists");
    project.prove("v1");
}

#[test]
fn a_checkpoint_that_names_a_missing_file_is_refused_before_the_cancel() {
    let mut project = Project::new();
    project.set_args(&STATE);
    let config = json!({"state.backend.type": "rocksdb", "state.backend.incremental": "true", RETAINED.0: RETAINED.1});
    project.set(json!({"to": {"config": config}}));
    let job = project.start_by_hand(json!({"flinkConfiguration": config}));
    project.await_full_checkpoint(&job);
    project.expect("done", &["plan", "--from-checkpoint"]).found(
        "snapshot-files",
        "pass",
        "each exists",
    );

    // The job has its own copy of each shared file, so it keeps running. Each new checkpoint still
    // refers to the deleted files.
    project.switch("hold-snapshots", true);
    let checkpoints = format!("/jobs/{job}/checkpoints");
    wait_until("a checkpoint that waits", || {
        let waiting = &project.cluster.get(&checkpoints)["history"][0];
        waiting["status"] == "IN_PROGRESS" && waiting["end_to_end_duration"].as_i64() >= Some(0)
    });
    let shared = project.cluster.folder().join("checkpoints").join(&job).join("shared");
    fs::read_dir(shared).unwrap().for_each(|file| drop(fs::remove_file(file.unwrap().path())));
    project.expect("refused", &["upgrade", "--from-checkpoint"]).found(
        "snapshot-files",
        "fail",
        "is missing",
    );
    project.assert_untouched(&job);
}

/// A job that is slower than its source, with unaligned checkpoints that hold its queues.
fn backpressured(traits: &str) -> (Project, String) {
    let mut project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    let config =
        json!({"execution.checkpointing.unaligned.enabled": "true", RETAINED.0: RETAINED.1});
    project.set(json!({"from": {"config": config}, "to": {"config": config}}));
    project.v1_with(&format!("slow {traits}"));
    let job = project.start_by_hand(json!({"flinkConfiguration": config}));
    wait_until("records in flight", || latest(&project, &job)["persisted_data"].as_u64() > Some(0));
    (project, job)
}

fn latest(project: &Project, job: &str) -> Value {
    project.cluster.get(&format!("/jobs/{job}/checkpoints"))["latest"]["completed"].take()
}

#[test]
fn records_in_flight_forbid_another_topology_or_record_type() {
    let (mut project, job) = backpressured("long-shuffle");
    for (traits, words) in [
        ("", "lacks the REBALANCE connection from `sent` to `received`"),
        ("text-shuffle", "the record type of the REBALANCE connection"),
    ] {
        project.v2_with(traits);
        project.expect("refused", &["upgrade", "--from-checkpoint"]).found(
            "in-flight",
            "fail",
            words,
        );
    }
    project.assert_untouched(&job);

    project.v2_with("long-shuffle");
    let upgrade = project.expect("done", &["upgrade", "--from-checkpoint"]);
    upgrade.found("in-flight", "pass", "stay the same").found("state-size", "pass", "");
    project.prove("v2");

    // This plan names the same checkpoint explicitly, and the build that wrote it is unknown.
    project.set(json!({"from": null}));
    project.v2_with("long-shuffle filter");
    let line = ["plan", "--savepoint", &upgrade.text("savepoint")];
    project.expect("done", &line).found("in-flight", "inconclusive", "record types are unknown");
}

#[test]
fn backpressure_gives_a_warning_and_queued_records_do_not_count_as_state() {
    let project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    let config = json!({"execution.checkpointing.unaligned.enabled": "true"});
    project.v1_with("slow unpaced");
    let job = project.start_by_hand(json!({"flinkConfiguration": config}));
    let plan = lab::wait_for("Flink's metric of backpressure", || {
        let plan = project.expect("done", &["plan"]);
        plan.keys("warn").contains(&"backpressure".into()).then_some(plan)
    });
    plan.found("backpressure", "warn", "Unlike the running job's unaligned checkpoints");
    assert!(plan.json["plan"]["estimated_downtime_ms"].is_null());
    let queued = latest(&project, &job)["persisted_data"].as_u64().unwrap();
    assert!(
        plan.json["plan"]["state_bytes"].as_u64().unwrap() < queued / 2,
        "{queued} {}",
        plan.stdout
    );
}
