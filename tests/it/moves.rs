//! `to.cluster`: a job moves to another cluster or another Flink, and back.

use std::sync::Arc;

use lab::{Cluster, FLINK_1_17, FLINK_1_20, FLINK_2_1, FLINK_2_2, FLINK_2_3, Jar, Proxy, Reply};
use serde_json::json;

use crate::harness::{Project, QUICK, Ran, shared};

/// A project whose runbook moves its job to `second`.
struct Move {
    project: Project,
    second: Arc<Cluster>,
}

impl Move {
    fn new(from: &'static str, to: &'static str, traits: &str) -> Self {
        let (mut project, second) = std::thread::scope(|scope| {
            let second = scope.spawn(|| shared(to, &[QUICK]));
            (Project::on(from, &[QUICK]), second.join().unwrap())
        });
        project.set(json!({"to": {"cluster": {"url": second.url}}}));
        project.v1_with(traits);
        project.await_full_checkpoint(&project.submit_by_hand(json!({})));
        let this = Self { project, second };
        this.v2_with(traits);
        this
    }

    fn v2_with(&self, traits: &str) {
        Jar::named("v2").with(traits).write(self.second.version, &self.project.path("v2.jar"));
    }

    #[track_caller]
    fn assert_runs_on_second(&self, ran: &Ran) {
        assert_eq!(self.second.jobs(&self.project.name, true), [ran.text("job_id")]);
        assert_eq!(self.project.live_jobs(), [""; 0]);
    }

    #[track_caller]
    fn assert_runs_on_first(&self, ran: &Ran) {
        assert_eq!(self.project.live_jobs(), [ran.text("job_id")]);
        assert_eq!(self.second.jobs(&self.project.name, true), [""; 0]);
    }

    fn there_and_back(mut self) {
        self.project.set(json!({"savepoints": {"format": "native"}}));
        let upgrade = self.project.expect("done", &["upgrade"]);
        let versions = format!("from {} to {}", self.project.cluster.version, self.second.version);
        upgrade.found("flink-version", "pass", &versions).found("mixed-change", "pass", "");
        upgrade.said("a canonical savepoint").found("state-names", "pass", "");
        self.assert_runs_on_second(&upgrade);
        self.project.await_output_of("v2");
        assert_eq!(self.project.output().duplicated(), 0);
        self.assert_runs_on_second(&self.project.expect("unchanged", &["upgrade"]));

        // The journal knows both clusters, whichever the runbook still names.
        self.project.set(json!({"to": {"cluster": null}}));
        self.assert_runs_on_second(&self.project.expect("done", &["status"]));
        self.assert_runs_on_first(&self.project.expect("done", &["rollback"]));
        self.project.expect("unchanged", &["rollback"]);
        assert_eq!(self.project.prove("v1").builds(), ["v1", "v2", "v1"]);
    }
}

impl Drop for Move {
    fn drop(&mut self) {
        self.second.jobs(&self.project.name, true).iter().for_each(|job| self.second.cancel(job));
    }
}

#[test]
fn a_job_moves_from_1_17_to_1_20_and_back() {
    Move::new(FLINK_1_17, FLINK_1_20, "carts").there_and_back();
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_job_moves_from_2_1_to_2_2_and_back() {
    Move::new(FLINK_2_1, FLINK_2_2, "carts").there_and_back();
}

#[test]
fn a_move_that_fails_is_rolled_back_to_the_first_cluster() {
    let this = Move::new(FLINK_1_17, FLINK_1_20, "");
    this.v2_with("filter checkpoints-fail");
    let upgrade = this.project.expect("rolled-back", &["upgrade"]);
    upgrade.found("mixed-change", "warn", "changes Flink, and adds or removes 1 operator");
    upgrade.said("Flink: 1.17.2 -> 1.20.5");
    this.assert_runs_on_first(&upgrade);
    this.project.prove_exactly_once(&["v1"]);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_late_submit_to_the_second_cluster_is_blocked_after_the_rollback() {
    let mut this = Move::new(FLINK_1_17, FLINK_1_20, "");
    let (release, held) = std::sync::mpsc::channel();
    let held = std::sync::Mutex::new(Some(held));
    let delayed = crate::harness::FirstSubmit::default();
    let proxy = Proxy::start(&this.second.url, move |request| match delayed.is(request) {
        true => held.lock().unwrap().take().map_or(Reply::Reset, Reply::Delay),
        false => Reply::Forward,
    });
    this.project.set(json!({"to": {"cluster": {"url": proxy.url}}, "dry-start": "off"}));
    let upgrade = this.project.spawn(&["upgrade"]);
    lab::wait_until("the submit", || proxy.count("POST", "/run") > 0);
    drop(upgrade);

    let rollback = this.project.expect("done", &["rollback"]);
    rollback.said("Block a late submit of job");
    assert_eq!(rollback.text("duplicates"), "none");
    release.send(()).unwrap();
    let output = this.project.prove_exactly_once(&["v1"]);
    assert_eq!((output.written_by("v2"), this.second.jobs(&this.project.name, true).len()), (0, 0));
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_rollback_needs_accept_if_the_second_cluster_does_not_answer() {
    let mut this = Move::new(FLINK_1_17, FLINK_1_20, "");
    let is_down = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let proxy = Proxy::start(&this.second.url, {
        let is_down = is_down.clone();
        move |_| {
            if is_down.load(std::sync::atomic::Ordering::SeqCst) {
                Reply::Reset
            } else {
                Reply::Forward
            }
        }
    });
    this.project.set(json!({"to": {"cluster": {"url": proxy.url}}, "dry-start": "off"}));
    let new = this.project.expect("done", &["upgrade"]).text("job_id");
    is_down.store(true, std::sync::atomic::Ordering::SeqCst);
    this.project.expect("refused", &["rollback"]).found("other-cluster", "fail", "may still run");

    this.second.cancel(&new);
    this.project.set(json!({"accept": {"other-cluster": "it is switched off"}}));
    let rollback = this.project.expect("done", &["rollback"]);
    assert_eq!(rollback.text("duplicates"), "certain");
    this.assert_runs_on_first(&rollback);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_downgrade_and_a_directory_that_the_second_cluster_lacks_are_refused() {
    let mut this = Move::new(FLINK_1_20, FLINK_1_17, "");
    // Each cluster has a working folder of its own.
    this.project.set(json!({"savepoints": {"dir": "/proc/self/cwd/savepoints"}}));
    let plan = this.project.expect("refused", &["plan"]);
    assert_eq!(plan.keys("fail"), ["savepoint-access", "flink-version"]);
    plan.said("from 1.20.5 to 1.17.2 is a downgrade").said("the new job's cluster cannot read");
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_move_to_flink_2_is_refused_for_kryo_and_for_a_removed_serializer() {
    let this = Move::new(FLINK_1_20, FLINK_2_3, "carts kryo scala");
    let plan = this.project.expect("refused", &["plan"]);
    assert_eq!(plan.keys("fail"), ["state-classes/carts", "kryo/carts"]);
    plan.said("`carts` uses Kryo for state `cart` (carts.Cart)");
    plan.said("state `unit` of `carts` needs org.apache.flink.api.scala");
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_job_without_kryo_or_a_removed_serializer_moves_to_flink_2() {
    let this = Move::new(FLINK_1_20, FLINK_2_3, "carts");
    let upgrade = this.project.expect("done", &["upgrade"]);
    this.assert_runs_on_second(upgrade.found("flink-version", "warn", "does not promise"));
    this.project.await_output_of("v2");
    this.project.expect("done", &["retire"]);
    this.project.output().assert_drained_whole();
}
