//! A rehearsal finds problems that no static check can find, and it does not affect the live job.

use std::fs;
use std::path::Path;

use lab::{FLINK_1_17, FLINK_1_20, FLINK_2_2, FLINK_2_3, flink_home, wait_until};
use serde_json::json;

use crate::harness::{FRESH, Project, QUICK, Relay, broker, on_disk, shared};

/// Returns a project in which `v1` runs, with a rehearsal that compares the outputs.
fn rehearsing(version: &'static str, request: serde_json::Value) -> (Project, String) {
    let mut project = Project::on(version, &[QUICK, FRESH]);
    project.add_rehearsal();
    project.add_diff();
    let job = project.submit_by_hand(request);
    project.await_full_checkpoint(&job);
    (project, job)
}

fn leaves_the_live_job_alone(version: &'static str) {
    let (project, job) = rehearsing(version, json!({}));
    let ran = project.expect("done", &["rehearse"]);
    ran.found("isolation", "pass", "").found("recovery", "pass", "retained checkpoint");
    ran.found("output-diff", "pass", "");
    assert!(ran.json["counts"]["matched"].as_u64() > Some(100), "{}", ran.json["counts"]);
    assert!(ran.json["recovery"]["recovery_ms"].is_u64());
    project.assert_only_rehearsed(&job);
    project.prove_exactly_once(&["v1"]);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_correct_build_passes_on_flink_1_17() {
    leaves_the_live_job_alone(FLINK_1_17);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_correct_build_passes_on_flink_2_3() {
    leaves_the_live_job_alone(FLINK_2_3);
}

#[test]
fn an_upgrade_is_refused_for_faults_that_show_only_at_run_time() {
    let (mut project, job) = rehearsing(FLINK_1_20, json!({}));
    project.set(json!({"dry-start": "off"}));
    for (traits, check, words) in [
        ("state-type-changed", "restarts", "serializer"),
        ("state-renamed", "state-names", "total"),
        ("miscounts", "output-diff", "count"),
    ] {
        project.v2_with(traits);
        project.expect("refused", &["upgrade"]).found(check, "fail", words);
        project.assert_only_rehearsed(&job);
        let _ = fs::remove_dir_all(project.path("shadow"));
    }
    project.v2_with("");
    project.set(json!({"validate": {"state-sizes": {"count": {"min": "1GiB"}}}}));
    project.expect("refused", &["rehearse"]).found("state-limit", "fail", "at least");
    fs::remove_dir_all(project.path("shadow")).unwrap();

    project.set(json!({"validate": {"state-sizes": {"count": {"min": "0.5x", "max": "1MiB"}}}}));
    let upgrade = project.expect("done", &["upgrade"]);
    assert!(upgrade.found("state-limit", "pass", "").json["rehearsal"].is_string());
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_native_savepoint_of_rocksdb_is_rehearsed_on_another_cluster() {
    let rocks = json!({"state.backend.type": "rocksdb"});
    let (mut project, job) = rehearsing(FLINK_1_20, json!({"flinkConfiguration": rocks}));
    let other = shared(FLINK_1_20, &[QUICK]);
    project.set(json!({
        "savepoints": {"format": "native"},
        "to": {"config": rocks},
        "rehearsal": {"cluster": {"url": other.url}, "parallelism": 3},
    }));
    project.expect("done", &["rehearse"]).found("output-diff", "pass", "");
    project.assert_untouched(&job);
    project.assert_only_rehearsed(&job);
    assert_eq!([false, true].map(|live| other.jobs(&project.name, live).len()), [2, 0]);
}

fn files_in(folder: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn ci_needs_only_a_savepoint_and_a_flink_home() {
    let mut project = Project::new();
    project.add_rehearsal();
    project.add_diff();
    project.set_args(&["--only", "records", "--state-bytes", "1000000"]);
    let job = project.submit_by_hand(json!({}));
    project.await_full_checkpoint(&job);
    let kept = project.path("kept").display().to_string();
    let savepoint = project.cluster.savepoint(&job, &kept, "CANONICAL");
    let (before, records) = (files_in(on_disk(&savepoint)), project.output().records());
    wait_until("output to compare with", || project.output().records() > records + 400);
    project.cluster.cancel(&job);

    fs::create_dir(project.path("tmp")).unwrap();
    project.variables.push(("TMPDIR", project.path("tmp").display().to_string()));
    let home = flink_home(FLINK_1_20);
    project.set(json!({"cluster": null, "from": null, "rehearsal": {"flink-home": home}}));
    let ran = project.expect("done", &["rehearse", "--savepoint", &savepoint]);
    ran.found("recovery", "pass", "TaskManager was killed").found("output-diff", "pass", "");
    assert!(files_in(on_disk(&savepoint)) == before, "the given savepoint has changed");
    assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_rehearsal_is_refused_if_the_savepoint_copy_cannot_be_written() {
    let (mut project, job) = rehearsing(FLINK_1_20, json!({}));
    fs::write(project.path("file"), "").unwrap();
    project.set(json!({"savepoints": {"dir": project.path("file/savepoints")}}));
    project.expect("refused", &["rehearse"]).found("savepoint-copy", "fail", "cannot be written");
    project.set(json!({"rehearsal": {"args": project.args(&[])}}));
    project.expect("refused", &["plan"]).found("isolation", "fail", "and the live job to");
    project.assert_untouched(&job);
}

fn kafka_does_not_notice(mut relay: Relay) {
    let job = relay.start();
    let (shadow, own) = (format!("{}.shadow", relay.name), format!("try-{}", relay.name));
    relay.kafka.create(&shadow, 2, -1);
    let longer = format!("{}-try", relay.name);
    for (flags, check, words) in [
        (["--group", &own, "--prefix", &own], "isolation", "topic"),
        (["--out", &shadow, "--prefix", &own], "isolation", "group"),
        (["--out", &shadow, "--prefix", &longer], "prefix-apart", "fence each other"),
    ] {
        let args = relay.args(&flags);
        relay.set(json!({"rehearsal": {"args": args}}));
        relay.expect("refused", &["rehearse"]).found(check, "fail", words);
    }
    relay.assert_untouched(&job);

    let args = relay.args(&["--out", &shadow, "--group", &own, "--prefix", &own]);
    let [left, right] =
        [&relay.output, &shadow].map(|topic| format!("kafka://{}/{topic}", relay.kafka.address));
    let diff = json!({"left": left, "right": right, "key": ["id"], "ignore": ["at", "build"], "interval-field": "id", "warm-up": "50", "settle": "50"});
    relay.set(json!({"rehearsal": {"args": args, "run-for": "3s", "diff": diff}}));
    relay.expect("done", &["rehearse"]).found("output-diff", "pass", "");
    relay.assert_only_rehearsed(&job);
    assert_eq!(relay.prove("v1"), [] as [serde_json::Value; 0]);
}

#[test]
fn the_live_kafka_job_is_not_affected_with_connector_3() {
    kafka_does_not_notice(Relay::new());
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn the_live_kafka_job_is_not_affected_with_connector_5() {
    kafka_does_not_notice(Relay::on(FLINK_2_2, Relay::USUAL, broker()));
}
