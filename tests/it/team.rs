//! State in S3, its lease, and people who run flinkup at the same time.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use lab::{Jar, Proxy, Reply, S3};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Gate, Project, RETAINED, Ran, Running, When};

struct Team {
    project: Project,
    old: String,
    s3: S3,
}

impl Team {
    fn new(checks_signatures: bool) -> Self {
        let (mut project, old) = Project::running();
        fs::create_dir_all(project.path("buckets/team")).unwrap();
        let s3 = S3::start(&project.path("buckets"), checks_signatures);
        project.set(json!({"state": "s3://team/flinkup"}));
        project.variables = vec![("AWS_ENDPOINT_URL", s3.url.clone())];
        Self { project, old, s3 }
    }

    /// S3Proxy keeps each object as a file.
    fn stored(&self, name: &str) -> PathBuf {
        self.project.path("buckets/team/flinkup").join(&self.project.name).join(name)
    }
}

/// A folder with nothing but these files of the project.
fn elsewhere(project: &Project, files: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in files {
        fs::copy(project.path(file), folder.path().join(file)).unwrap();
    }
    folder
}

#[test]
fn ci_upgrades_and_a_laptop_with_only_the_runbook_rolls_back() {
    let team = Team::new(true);
    let project = &team.project;
    // This jar is large enough for a multipart upload.
    project.jar("v1.jar", Jar::named("v1").with_megabytes(20));
    let runner = elsewhere(project, &["runbook.yaml", "v1.jar", "v2.jar"]);
    let upgrade = Ran::of(project.scripted(&["upgrade"]).current_dir(&runner).env("CI", "true"));
    assert!(!upgrade.expect("done").stdout.contains("state-folder"));
    assert_eq!(fs::read_dir(&runner).unwrap().count(), 3);
    drop(runner);

    let laptop = elsewhere(project, &["runbook.yaml"]);
    let rollback = Ran::of(project.scripted(&["rollback"]).current_dir(&laptop));
    assert_eq!(rollback.expect("done").text("duplicates"), "certain");
    assert_eq!(project.expect("done", &["history"]).json["runs"].as_array().unwrap().len(), 2);
    assert_eq!(project.prove("v1").builds(), ["v1", "v2", "v1"]);
}

#[test]
fn the_lease_of_a_dead_owner_is_freed_by_unlock_or_expires() {
    let mut team = Team::new(true);
    let die = |team: &mut Team, command| {
        let gate = Gate::before(&mut team.project, "POST", "/run", When::Never);
        let run = Running::start(team.project.scripted(&[command]).env("USER", "ci"));
        gate.await_request();
        drop(run);
        team.project.set(json!({"cluster": {"url": team.project.cluster.url}}));
        team.project
            .expect("refused", &["resume"])
            .said("held by ci@")
            .said(" UTC")
            .said("flinkup unlock");
    };
    die(&mut team, "upgrade");
    team.project.expect("done", &["unlock"]);
    team.project.expect("unchanged", &["unlock"]);
    team.project.expect("done", &["resume"]);

    die(&mut team, "rollback");
    let long_ago = SystemTime::now() - Duration::from_secs(70);
    File::open(team.stored("lock")).unwrap().set_modified(long_ago).unwrap();
    team.project.expect("done", &["rollback"]);
    team.project.prove("v1");
}

fn a_live_run_hands_over_after_its_cut_over(project: &mut Project) {
    project.hold_validation();
    let gate = Gate::before(project, "POST", "/stop", When::Opened);
    let mut upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    project.expect("refused", &["unlock"]).said("--take-over");
    let rollback =
        Running::start(project.scripted(&["rollback", "--take-over"]).env("USER", "on-call"));
    upgrade.await_line("has taken the job over, to roll the job back: finishing the cutover first");
    gate.open();

    upgrade.finish().expect("needs-attention").said("error: on-call@").said("from v2.jar");
    let back = rollback.finish().expect("done").text("job_id");
    assert_eq!(project.live_jobs(), [back]);
    project.prove("v1");
}

#[test]
fn the_person_on_call_takes_a_lease_over() {
    a_live_run_hands_over_after_its_cut_over(&mut Team::new(true).project);
}

#[test]
fn the_person_on_call_takes_a_local_lock_over() {
    a_live_run_hands_over_after_its_cut_over(&mut Project::running().0);
}

#[test]
fn an_owner_who_has_lost_the_lease_finishes_the_cutover_and_stops() {
    let mut team = Team::new(false);
    team.project.hold_validation();
    let gate = Gate::before(&mut team.project, "POST", "/stop", When::Opened);
    let mut upgrade = team.project.spawn(&["upgrade"]);
    gate.await_request();
    fs::remove_file(team.stored("lock")).unwrap();
    upgrade.await_line("this run has lost its lock: finishing the cutover first");
    gate.open();
    let stopped = upgrade.finish().expect("needs-attention");
    assert_eq!(team.project.live_jobs(), [stopped.text("job_id")]);

    fs::write(team.project.path("go"), "").unwrap();
    team.project.follow_hints(stopped).expect("done");
    team.project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_store_that_is_lost_at_the_stop_does_not_keep_the_job_down() {
    let mut team = Team::new(true);
    let is_lost = Arc::new(AtomicBool::new(false));
    let store = Proxy::start(&team.s3.url, {
        let is_lost = is_lost.clone();
        move |_| {
            if is_lost.load(SeqCst) { Reply::Answer(503, String::new()) } else { Reply::Forward }
        }
    });
    let project = &mut team.project;
    project.variables = vec![("AWS_ENDPOINT_URL", store.url.clone())];
    let gate = Gate::before(project, "POST", "/stop", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    is_lost.store(true, SeqCst);
    gate.open();
    let upgrade = upgrade.finish().expect("done");
    upgrade.said("the record of this run is incomplete");
    project.expect("error", &["rollback"]).said("`state` to a local folder");

    is_lost.store(false, SeqCst);
    let rollback = project.expect("done", &["rollback", "--take-over"]);
    assert_eq!(rollback.text("savepoint"), upgrade.text("savepoint"));
    project.prove("v1");
}

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    let mut team = Team::new(false);
    let store = Proxy::start(&team.s3.url, |_| Reply::Garble("if-none-match", "x-unheard-of"));
    team.project.variables = vec![("AWS_ENDPOINT_URL", store.url.clone())];
    team.project.expect("error", &["upgrade"]).said("ignores conditional writes");
    team.project.assert_untouched(&team.old);
}

/// Holds two runs at this request, and releases them only when both have reached it.
fn race(mut project: Project, line: &[&str], method: &'static str, path: &'static str) {
    let runners = [(); 2].map(|()| {
        let gate = Gate::before(&mut project, method, path, When::Opened);
        let folder = elsewhere(&project, &["runbook.yaml", "v1.jar", "v2.jar"]);
        let run = Running::start(project.scripted(line).current_dir(&folder));
        gate.await_request();
        (gate, folder, run)
    });
    runners.iter().for_each(|(gate, ..)| gate.open());
    let mut ended = runners.map(|(gate, folder, run)| (run.finish(), gate, folder));
    ended.sort_by_key(|(ran, ..)| ran.code);
    let [(winner, ..), (loser, ..)] = &ended;
    assert_eq!(
        [winner.code, loser.code],
        [Some(0), Some(4)],
        "{}\n{}",
        winner.stderr,
        loser.stderr
    );
    assert!(
        loser.said("another run").json["downtime_ms"].is_null()
            && !loser.stderr.contains("from v2.jar")
    );
    assert_eq!(project.cluster.jobs(&project.name, false).len(), 2);
    assert_eq!(project.live_jobs(), [winner.text("job_id")]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn two_runs_with_no_shared_state_make_one_stop_and_one_job() {
    race(Project::running().0, &["upgrade"], "POST", "/stop");
}

#[test]
fn two_runs_that_cancel_the_old_job_start_only_one_new_job() {
    let project = Project::new();
    let retention = json!({RETAINED.0: RETAINED.1});
    project
        .await_full_checkpoint(&project.submit_by_hand(json!({"flinkConfiguration": retention})));
    race(project, &["upgrade", "--from-checkpoint"], "PATCH", "");
}

#[test]
fn pruning_keeps_the_rollback_point_and_every_savepoint() {
    let mut team = Team::new(true);
    team.project.hurry();
    let project = &team.project;
    let savepoints = ["v2", "v3", "v4"].map(|release| {
        project.jar("v2.jar", Jar::named(release));
        project.expect("done", &["upgrade"]).text("savepoint")
    });
    project.expect("done", &["savepoint"]);
    project.expect("unchanged", &["prune"]);
    let pruned = project.expect("done", &["prune", "--keep", "1"]);
    assert_eq!(pruned.text("message"), "removed 2 runs and 2 jars");
    assert!(savepoints.iter().all(|path| crate::harness::on_disk(path).exists()));
    assert!(pruned.stdout.contains(&savepoints[0]));

    project.expect("done", &["rollback"]);
    project.prove("v3");
}
