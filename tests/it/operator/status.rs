//! A resource's status can be late, stale or wrong. Flink's REST API says what really happened.

use std::net::TcpStream;

use lab::{FLINK_1_20, Proxy, Reply, wait_until};
use serde_json::{Value, json};

use crate::harness::Running;
use crate::harness::operated::{DEPLOYMENT, Operated, SESSION_JOB, flink_version};

/// A second stop would make Flink fail the first one. The Kubernetes operator retries at once if its
/// next reconciliation became due while it waited, so that interval has to be long too.
const SLOW_RETRIES: [(&str, &str); 3] = [
    ("kubernetes.operator.reconcile.interval", "30s"),
    ("kubernetes.operator.retry.initial.interval", "15s"),
    ("kubernetes.operator.retry.max.interval", "15s"),
];

/// Starts a job that gives a savepoint more time than its spec does.
fn start_with_own_timeout(project: Operated, mut options: Value) -> Operated {
    options["execution.checkpointing.timeout"] = "2000".into();
    project.publish("v1", "own-timeout");
    project.publish("v2", "own-timeout");
    project.start(json!({"flinkConfiguration": options}))
}

/// Returns once the Kubernetes operator has given up on the savepoint, which is still held.
fn spawn_slow_upgrade(project: &mut Operated) -> Running {
    let hold = json!({"name": "hold", "run": ["touch", "switches/hold-snapshots"]});
    project.set(json!({"hooks": {"before-stop": [hold]}}));
    let upgrade = project.spawn(&["upgrade"]);
    wait_until("the timeout", || {
        project.resource()["status"]["error"].to_string().contains("Timed out")
    });
    project.set(json!({"hooks": null}));
    upgrade
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_savepoint_that_outlasts_the_kubernetes_operators_timeout_is_awaited() {
    let mut project = start_with_own_timeout(Operated::new(SESSION_JOB, &SLOW_RETRIES), json!({}));
    let proxy = Proxy::start(&project.cluster.url, |_| Reply::Forward);
    project.set(json!({"cluster": {"url": proxy.url}}));

    let upgrade = spawn_slow_upgrade(&mut project);
    let await_polls = || {
        let asked = proxy.count("GET", "/status");
        wait_until("flinkup to react", || {
            let has_given_up = project.resource()["spec"]["job"]["state"] != "suspended";
            has_given_up || proxy.count("GET", "/status") > asked + 4
        });
    };
    await_polls();
    // Each of these reads would fill the cache from which the Kubernetes operator reads too.
    let reads = proxy.count("GET", "/checkpoints");
    await_polls();
    assert_eq!(proxy.count("GET", "/checkpoints"), reads);

    project.switch("hold-snapshots", false);
    upgrade.finish().expect("done").found("restored", "pass", "savepoint-");
    project.await_settled();
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_rollback_follows_a_redeployment_that_gave_the_job_another_id() {
    let project = Operated::running(SESSION_JOB);
    let upgraded = project.expect("done", &["upgrade"]).text("job_id");
    project.await_settled();
    // The autoscaler also redeploys the job without a change to its build.
    project.patch(json!({"spec": {"restartNonce": 1}}));
    project.await_settled();
    assert_ne!(project.job(), upgraded);
    project.expect("done", &["rollback"]).found("job-known", "pass", "");
    project.await_settled();
    project.prove("v1");
}

/// CI has no time for these tests.
mod exhaustive {
    use super::*;
    use crate::harness::{QUICK, Ran};

    const LONG_CACHE: (&str, &str) = ("rest.cache.checkpoint-statistics.timeout", "25000");

    /// Lets the savepoint complete just after Flink has cached statistics that lack it.
    fn upgrade_behind_the_cache(project: &mut Operated, cluster: &lab::Cluster) -> Ran {
        let (job, upgrade) = (project.job(), spawn_slow_upgrade(project));
        project.operator.pause(true);
        wait_until("the statistics to be refreshed", || {
            cluster.get(&format!("/jobs/{job}/checkpoints")).to_string().contains("SYNC_SAVEPOINT")
        });
        project.switch("hold-snapshots", false);
        wait_until("the stop", || cluster.state(&job) == "FINISHED");
        project.operator.pause(false);
        upgrade.finish()
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn the_savepoint_is_used_although_the_status_names_the_checkpoint_before_it() {
        let project = Operated::new(DEPLOYMENT, &SLOW_RETRIES);
        let mut project = start_with_own_timeout(project, json!({LONG_CACHE.0: LONG_CACHE.1}));
        project.set(json!({"to": {"config": {LONG_CACHE.0: "200"}}}));
        let cluster = project.operator.cluster("orders");

        let upgraded = upgrade_behind_the_cache(&mut project, &cluster).expect("done");
        upgraded.found("restored", "pass", "savepoint-");
        let named = project.resource()["spec"]["job"]["initialSavepointPath"].take();
        assert_eq!(named, upgraded.text("savepoint"));
        project.await_settled();
        assert_eq!(project.prove_by_output("v2").duplicated(), 0);
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_session_job_whose_status_names_the_checkpoint_before_the_savepoint_is_created_again() {
        let project = Operated::with_session(SESSION_JOB, &SLOW_RETRIES, &[QUICK, LONG_CACHE]);
        let mut project = start_with_own_timeout(project, json!({}));
        let cluster = project.cluster.clone();

        let ended = upgrade_behind_the_cache(&mut project, &cluster).expect("needs-attention");
        ended.said("create it again");
        let named = project.resource()["status"]["jobStatus"]["upgradeSavepointPath"].take();
        assert!(named.as_str().unwrap().contains("/chk-"), "{named}");

        let mut spec = project.first_spec.clone();
        spec["job"]["initialSavepointPath"] = ended.text("savepoint").into();
        project.kubectl(&["delete", "flinksessionjob", "orders"]);
        project.operator.create(SESSION_JOB, "orders", spec);
        project.await_settled();
        project.prove_exactly_once(&["v1"]);
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_failed_job_that_the_next_job_manager_does_not_list_is_rolled_back() {
        let project = Operated::new(DEPLOYMENT, &[]);
        let ha = project.high_availability();
        let project = project.start(ha);
        project.publish("v2", "uid-changed");
        project.expect("rolled-back", &["upgrade"]).found("tasks-running", "fail", "");
        project.await_settled();
        assert_eq!(project.prove_by_output("v1").duplicated(), 0);
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn an_error_that_passes_is_no_failure_but_one_that_lasts_is_even_behind_an_ingress() {
        let mut project = Operated::running(DEPLOYMENT);
        let url = project.operator.cluster("orders").url.clone();
        let address = url.trim_start_matches("http://").to_owned();
        let ingress = Proxy::start(&url, move |_| match TcpStream::connect(&address) {
            Ok(_) => Reply::Forward,
            Err(_) => Reply::Answer(503, "<h1>Service Temporarily Unavailable</h1>".into()),
        });
        let late = project.image("v3");
        project.set(json!({"cluster": {"url": ingress.url}, "to": {"image": late}}));

        project.switch("hold-main", true);
        let mut upgrade = project.spawn(&["upgrade"]);
        upgrade.await_line("failed to pull");
        project.publish("v3", "");
        upgrade.await_line("Job Not Found");
        project.switch("hold-main", false);
        upgrade.finish().expect("done");

        project.await_settled();
        let missing = project.image("missing");
        project.set(json!({"cluster": {"start-timeout": "80s"}, "to": {"image": missing}}));
        project.expect("rolled-back", &["upgrade"]).found("submitted", "fail", "failed to pull");
        project.await_settled();
        assert_eq!(project.prove_by_output("v3").duplicated(), 0);
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_job_id_that_the_spec_fixes_is_upgraded_and_rolled_back() {
        let id = "0123456789abcdef0123456789abcdef";
        let project = Operated::new(DEPLOYMENT, &[])
            .start(json!({"flinkConfiguration": {"$internal.pipeline.job-id": id}}));
        let upgraded = project.expect("done", &["upgrade"]);
        assert_eq!(upgraded.found("restored", "pass", "savepoint-012345").text("job_id"), id);
        project.await_output_of("v2");
        project.await_settled();
        let rolled_back = project.expect("done", &["rollback"]);
        rolled_back.found("restored", "pass", &upgraded.text("savepoint"));
        project.await_settled();
        project.expect("unchanged", &["rollback"]);
        project.prove_by_output("v1");
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_rollback_returns_to_the_old_flink_after_a_suspension_as_last_state() {
        let project = Operated::new(DEPLOYMENT, &[]);
        let ha = project.high_availability();
        let mut project = project.start(ha);
        // Version 1.10 knows no Flink 2, and it does not compare the version with the image.
        let label = if project.cluster.version == FLINK_1_20 { "1.19" } else { "2.1" };
        project.set(json!({"to": {"flink-version": label}, "accept": {"flink-version": "a test"}}));
        let savepoint = project.expect("done", &["upgrade"]).text("savepoint");
        project.await_settled();

        // The Kubernetes operator sees the job as RECONCILING while its JobManager cannot start.
        project.registry.delete(&project.publish("v2", ""));
        project.kubectl(&["delete", "pod", "-l", "component=jobmanager"]);
        wait_until("RECONCILING", || {
            project.resource()["status"]["jobStatus"]["state"] == "RECONCILING"
        });
        project
            .patch(json!({"spec": {"job": {"state": "suspended", "upgradeMode": "last-state"}}}));
        wait_until("the suspension", || lab::Operator::has_deployed(&project.resource()));
        let last =
            project.resource()["status"]["reconciliationStatus"]["lastReconciledSpec"].take();
        assert!(last.as_str().unwrap().contains(r#""upgradeMode":"last-state""#), "{last}");

        project.expect("done", &["rollback"]).found("restored", "pass", &savepoint);
        assert_eq!(
            project.resource()["spec"]["flinkVersion"],
            flink_version(project.cluster.version)
        );
        project.await_settled();
        project.prove_by_output("v1");
    }
}
