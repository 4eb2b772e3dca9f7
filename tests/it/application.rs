//! Application mode, with the `start-job` in runbooks/ and Flink's own `standalone-job.sh`.

use std::sync::Arc;

use lab::{Cluster, Daemon, FLINK_1_20, Jar, Proxy, QUICK_JVM, Reply, flink_home};
use serde_json::json;

use crate::harness::{Project, QUICK};

const MEMORY: (&str, &str) = ("jobmanager.memory.process.size", "1g");

/// The second ends the clusters, and has to be dropped first.
fn deployed() -> (Project, Daemon) {
    let mut project = Project::with(Arc::new(Cluster::vacant(FLINK_1_20, &[QUICK, MEMORY])));
    let (reaper, home) = (Daemon::reaping(project.cluster.folder()), flink_home(FLINK_1_20));
    project.variables = project.cluster.script_variables();
    project
        .variables
        .extend([("FLINK_HOME", home.display().to_string()), ("_JAVA_OPTIONS", QUICK_JVM.into())]);
    let launch = [concat!(env!("CARGO_MANIFEST_DIR"), "/runbooks/start-job")];
    project.set(json!({"flink-home": home, "from": null, "to": {"jar": "v1.jar", "launch": launch, "parallelism": 2}}));
    project.expect("done", &["deploy", "--empty"]);
    project.set(json!({"to": {"jar": "v2.jar"}}));
    (project, reaper)
}

#[test]
fn an_upgrade_survives_a_kill_and_the_loss_of_the_stop_s_only_reply() {
    let (mut project, _reaper) = deployed();
    project.v2_with("uid-changed");
    project.expect("refused", &["plan"]).found("state-mapping", "fail", "count");
    project.v2_with("");
    project.kill_upgrade_in_launch();
    let resumed = project.expect("done", &["resume"]);
    resumed.found("restored", "pass", "").found(
        "savepoint-access",
        "inconclusive",
        "takes no jars",
    );

    // The cluster goes once it has served the result, which flinkup then has to find on storage.
    let (cluster, asked) = (project.cluster.clone(), std::sync::atomic::AtomicBool::new(false));
    let proxy = Proxy::start(&project.cluster.url, move |request| {
        let is_stopping =
            asked.fetch_or(request.is("POST", "/stop"), std::sync::atomic::Ordering::Relaxed);
        if is_stopping && request.path.contains("/savepoints/") {
            lab::wait_until("the cluster to go", || cluster.try_get(&request.path).is_none());
            return Reply::Reset;
        }
        Reply::Forward
    });
    project.jar("v3.jar", Jar::named("v3"));
    project.set(json!({"cluster": {"url": proxy.url}, "to": {"jar": "v3.jar"}}));
    let mut upgrade = project.spawn(&["upgrade"]);
    upgrade.await_line("Stop job");
    lab::wait_until("the cluster to go", || project.cluster.try_get("/overview").is_none());
    drop((upgrade, proxy));
    project.set(json!({"cluster": {"url": project.cluster.url}}));
    project.expect("done", &["resume"]).found("restored", "pass", "");
    project.prove_exactly_once(&["v1", "v2", "v3"]);
}

#[test]
fn a_launch_that_fails_and_a_job_that_fails_are_rolled_back() {
    let (mut project, _reaper) = deployed();
    let mut own = project.expect("done", &["status"]).json["jobs"][0]["build"]["launch"].take();
    project.set(json!({"to": {"launch": ["./start"]}}));
    project.expect("refused", &["plan"]).found("launch-ready", "fail", "missing");
    project.script("start", r#"echo "no such image, for $1 and $FLINKUP_CLAIM_MODE"; exit 7"#);
    project.set(json!({"to": {"launch": ["./start", "${run:claim-mode}"]}}));
    let ran = project.expect("rolled-back", &["upgrade"]);
    ran.found("submitted", "fail", "exit status 7: no such image, for NO_CLAIM and NO_CLAIM");

    project.v2_with("crashes");
    project.set(json!({"to": {"launch": own.take()}, "validate": {"observe": "4s"}}));
    project.expect("rolled-back", &["upgrade"]).found(
        "restarts",
        "fail",
        "the price service is gone",
    );
    project.prove("v1");
}
