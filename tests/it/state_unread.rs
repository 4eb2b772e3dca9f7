//! Runs in which this machine cannot read the state, or the probe cannot run.

use lab::{FLINK_1_20, Proxy};
use serde_json::json;

use crate::harness::{Project, QUICK, without_the_launcher};

/// This path is in the working folder of Flink's processes. flinkup has another working folder, so
/// it cannot read the files.
const OUT_OF_SIGHT: (&str, &str) = ("state.checkpoints.dir", "file:///proc/self/cwd/checkpoints");

fn running(traits: &str) -> Project {
    let mut project = Project::on(FLINK_1_20, &[QUICK, OUT_OF_SIGHT]);
    project.set(json!({"savepoints": {"dir": "/proc/self/cwd/savepoints"}}));
    project.v1_with(traits);
    project.await_full_checkpoint(&project.submit_by_hand(json!({})));
    project
}

#[test]
fn the_old_and_new_job_graphs_are_compared_if_the_state_cannot_be_read() {
    let mut project = running("audit");
    for (traits, failures) in [
        ("audit uid-changed", &["state-mapping/count"][..]),
        ("", &["state-mapping/audit"]),
        ("audit state-renamed", &["state-lost/count"]),
        ("audit state-type-changed", &["state-schema/count"]),
        ("audit key-changed", &["key-type/count", "key-type/window"]),
    ] {
        project.v2_with(traits);
        assert_eq!(project.expect("refused", &["plan"]).keys("fail"), failures);
    }
    project.v2_with("filter");
    project.set(json!({"to": {"drop-state": ["audit"]}}));
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.found(
        "state-mapping",
        "pass",
        "the old and the new job graph, because this machine cannot read",
    );
    assert_eq!(upgrade.keys("inconclusive"), ["state-classes", "state-schema", "kryo"]);
    upgrade.found("savepoint-access", "pass", "").found("state-names", "skipped", "cannot read");

    project.expect("done", &["rollback"]).found("savepoint-exists", "pass", "exists");
    project.prove("v1");
}

#[test]
fn no_state_is_dropped_if_the_old_job_graph_is_unknown_too() {
    let mut project = running("audit");
    project.set(json!({"from": null, "accept": {"rollback-ready": "the jar is lost"}}));
    project.expect("done", &["plan"]).found("state-mapping", "inconclusive", "are unknown");
    project.set(json!({"to": {"drop-state": ["audit"]}}));
    assert_eq!(project.expect("refused", &["plan"]).keys("fail"), ["drop-state"]);

    project.set(json!({"to": {"drop-state": null}}));
    project.v2_with("audit uid-changed");
    assert_eq!(project.expect("refused", &["plan"]).keys("fail"), ["state-mapping/count"]);
}

#[test]
fn the_cluster_checks_that_a_savepoint_exists_if_this_machine_cannot_read_it() {
    let project = running("");
    let upgrade = project.expect("done", &["upgrade"]);
    let own = upgrade.text("savepoint").replace("file:/proc/self/cwd/", "");
    std::fs::remove_dir_all(project.cluster.folder().join(own)).unwrap();
    project.expect("refused", &["rollback"]).found("savepoint-exists", "fail", "");
    assert_eq!(project.live_jobs(), [upgrade.text("job_id")]);
}

#[test]
fn without_the_launcher_main_runs_only_if_that_is_accepted() {
    let (mut project, job) = Project::running();
    let proxy = Proxy::start(&project.cluster.url, without_the_launcher);
    project.connect_through(&proxy);
    project.expect("refused", &["upgrade"]).found("launcher", "fail", "NoSuchMethodError");
    assert_eq!(proxy.count("POST", "v2.jar/plan"), 0);
    project.assert_untouched(&job);

    project.set(json!({"accept": {"launcher": "this main() is harmless"}}));
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.found(
        "state-mapping",
        "inconclusive",
        "could not read the job graph: NoSuchMethodError",
    );
    project.expect("done", &["rollback"]).found("input-replay", "warn", "cannot confirm");
    project.v2_with("main-throws");
    project.expect("refused", &["plan"]).found("new-graph", "fail", "no price list");
}
