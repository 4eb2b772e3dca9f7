//! Application mode, with the `start-job` in runbooks/ and Flink's own `standalone-job.sh`.

use std::fs;
use std::sync::Arc;

use lab::{Cluster, Daemon, FLINK_1_20, Jar, QUICK_JVM, flink_home, wait_for, wait_until};
use serde_json::{Value, json};

use crate::harness::{Project, QUICK, RETAINED};

const START_JOB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/runbooks/start-job");
const MEMORY: (&str, &str) = ("jobmanager.memory.process.size", "1g");

/// The second ends the clusters, and has to be dropped first.
fn deployed() -> (Project, Daemon) {
    let cluster = Cluster::vacant(FLINK_1_20, &[QUICK, MEMORY, RETAINED]);
    let mut project = Project::with(Arc::new(cluster));
    let (reaper, home) = (Daemon::reaping(project.cluster.folder()), flink_home(FLINK_1_20));
    project.variables = project.cluster.script_variables();
    project
        .variables
        .extend([("FLINK_HOME", home.display().to_string()), ("_JAVA_OPTIONS", QUICK_JVM.into())]);
    project.set(
        json!({"from": null, "to": {"jar": "v1.jar", "launch": [START_JOB], "parallelism": 2}}),
    );
    project.expect("done", &["deploy", "--empty"]);
    project.set(json!({"to": {"jar": "v2.jar"}}));
    (project, reaper)
}

#[test]
fn a_failed_launch_is_rolled_back_and_a_killed_one_is_resumed() {
    let (mut project, _reaper) = deployed();
    project.set(json!({"flink-home": null, "to": {"launch": ["./start", "${run:claim-mode}"]}}));
    project.expect("refused", &["plan"]).found("launch-ready", "fail", "missing");
    project.script("start", r#"echo "no such image, for $1 and $FLINKUP_CLAIM_MODE"; exit 7"#);
    let ran = project.expect("rolled-back", &["upgrade"]);
    ran.found("submitted", "fail", "exit status 7: no such image, for NO_CLAIM and NO_CLAIM");

    project.set(json!({"flink-home": flink_home(FLINK_1_20), "to": {"launch": [START_JOB]}}));
    project.kill_upgrade_in_launch();
    let resumed = project.expect("done", &["resume"]);
    resumed.found("restored", "pass", "").found("state-mapping", "pass", "");
    resumed.found("savepoint-access", "inconclusive", "takes no jars");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn the_stop_s_only_reply_is_lost() {
    let (mut project, _reaper) = deployed();
    // The cluster goes once it has served the result, which flinkup then has to find on storage.
    let hold = json!([{"name": "hold", "run": ["touch", "switches/hold-snapshots"]}]);
    project.set(json!({"hooks": {"before-stop": hold}}));
    let (job, upgrade) = (project.live_jobs().remove(0), project.spawn(&["upgrade"]));
    let result = wait_for("the stop", || {
        let journals: String = project.stored("runs").iter().flat_map(fs::read_to_string).collect();
        let records = journals.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let request = records.map(|mut it| it["request"].take()).find(|it| it["job"] == *job)?;
        let path = format!("/jobs/{job}/savepoints/{}", request["trigger"].as_str()?);
        project.cluster.get(&path).get("status").map(|_| path)
    });
    drop(upgrade);
    project.switch("hold-snapshots", false);
    wait_until("the cluster to go", || project.cluster.try_get(&result).is_none());
    project.set(json!({"hooks": null}));
    project.expect("done", &["resume"]).found("restored", "pass", "");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_job_that_fails_is_rolled_back() {
    let (mut project, _reaper) = deployed();
    project.v2_with("crashes");
    project.set(json!({"validate": {"observe": "4s"}}));
    project.expect("rolled-back", &["upgrade"]).found(
        "restarts",
        "fail",
        "the price service is gone",
    );
    project.prove("v1");
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn it_goes_on_from_a_checkpoint_and_back_with_its_progress() {
    let (mut project, _reaper) = deployed();
    project.set(json!({"flink-home": flink_home(FLINK_1_20)}));
    project.await_output_of("v1");
    project.expect("done", &["upgrade", "--from-checkpoint"]).found("restored", "pass", "/chk-");
    project.await_output_of("v2");
    // Nothing has recorded which Flink runs `v1`.
    project.expect("refused", &["rollback", "--keep-progress"]).said("when it is first started");

    project.jar("v3.jar", Jar::named("v3"));
    project.set(json!({"to": {"jar": "v3.jar"}}));
    project.expect("done", &["upgrade"]);
    project.await_output_of("v3");
    project.expect("done", &["rollback", "--keep-progress"]);
    project.prove_exactly_once(&["v1", "v2", "v3", "v2"]);
}
