//! Runs that are cut short, and replies that are lost.

use std::fs;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;

use lab::{Jar, Proxy, Reply, wait_for, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{FirstSubmit, Gate, Project, When};

/// Kills an upgrade just before a request would have reached Flink.
fn killed_before(method: &'static str, path_end: &'static str) -> (Project, String) {
    let (mut project, old) = Project::running();
    let gate = Gate::before(&mut project, method, path_end, When::Never);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    project.set(json!({"cluster": {"url": project.cluster.url}}));
    (project, old)
}

#[test]
fn after_a_kill_before_the_stop_upgrade_continues_the_run() {
    let (project, _) = killed_before("POST", "/stop");
    project.expect("done", &["upgrade"]);
    assert_eq!(project.stored("runs").len(), 1);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn after_a_kill_before_the_stop_rollback_has_nothing_to_undo() {
    let (project, old) = killed_before("POST", "/stop");
    project.expect("unchanged", &["rollback"]);
    project.expect("unchanged", &["resume"]);
    project.assert_untouched(&old);
}

#[test]
fn after_a_kill_with_the_job_down_resume_follows_the_recorded_plan() {
    let (mut project, _) = killed_before("POST", "/run");
    project.jar("v2.jar", Jar::named("v3"));
    project.set(json!({"to": {"args": ["${UNSET}"]}}));
    project.expect("needs-attention", &["upgrade"]).said("may have left the job stopped");
    project.expect("done", &["resume"]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn after_a_kill_with_the_job_down_rollback_restarts_the_old_job() {
    let (project, _) = killed_before("POST", "/run");
    assert_eq!(project.expect("done", &["rollback"]).text("duplicates"), "none");
    project.prove_exactly_once(&["v1"]);
}

#[test]
fn resume_starts_no_job_if_someone_else_has_started_one() {
    let (project, _) = killed_before("POST", "/run");
    let savepoint = project.expect("needs-attention", &["status"]).text("savepoint");
    let by_hand = project.start_by_hand(json!({"savepointPath": savepoint}));
    project.expect("needs-attention", &["resume"]).said(&format!("job {by_hand} has been started"));
    assert_eq!(project.live_jobs(), [by_hand]);
    project.expect("done", &["upgrade"]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_plain_submit_that_arrives_during_the_rollback_is_cancelled() {
    let (mut project, _) = Project::running();
    project.set(json!({"prepare-graph": "off"}));
    let (release, released) = channel();
    let (held, cluster, name) =
        (Mutex::new(Some(released)), project.cluster.clone(), project.name.clone());
    let may_land = std::sync::Arc::new(AtomicBool::new(false));
    let proxy = Proxy::start(&project.cluster.url, {
        let (may_land, delayed) = (may_land.clone(), FirstSubmit::default());
        move |request| {
            if !request.is("POST", "/run") {
                return Reply::Forward;
            }
            if delayed.is(request) {
                return held.lock().unwrap().take().map_or(Reply::Reset, Reply::Delay);
            }
            // The rollback has found no job. Only now does the upgrade's submit reach Flink.
            if !may_land.swap(true, SeqCst) {
                release.send(()).unwrap();
                wait_until("the late job", || !cluster.jobs(&name, true).is_empty());
            }
            Reply::Forward
        }
    });
    project.connect_through(&proxy);
    let upgrade = project.spawn(&["upgrade"]);
    wait_until("the submit", || proxy.count("POST", "/run") > 0);
    drop(upgrade);

    let rollback = project.expect("done", &["rollback"]);
    rollback.said("Cancel job");
    assert_eq!(project.live_jobs(), [rollback.text("job_id")]);
    project.prove("v1");
}

#[test]
fn a_submit_that_arrives_after_the_rollback_is_refused_by_flink() {
    let (mut project, _) = Project::running();
    let gate = Gate::before(&mut project, "POST", "/run", When::Never);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    let journal = fs::read_to_string(&project.stored("runs")[0]).unwrap();
    let intent = journal.lines().find(|line| line.contains("will-submit")).unwrap();
    let unanswered = serde_json::from_str::<serde_json::Value>(intent).unwrap()["job"].clone();

    project.expect("done", &["rollback"]);
    let late = json!({"jobId": unanswered, "programArgsList": project.args(&[])});
    let jar = project.cluster.upload(&project.path("v2.jar"));
    assert!(
        project
            .cluster
            .post(&format!("/jars/{jar}/run"), late)
            .to_string()
            .contains("DuplicateJob")
    );
    project.prove_exactly_once(&["v1"]);
}

#[test]
fn lost_replies_cause_no_second_stop_or_job() {
    let (mut project, _) = Project::running();
    let proxy = Proxy::start(&project.cluster.url, |request| {
        let changes_the_job = request.is("POST", "/stop") || request.is("POST", "/run");
        if changes_the_job { Reply::Lose } else { Reply::Forward }
    });
    project.connect_through(&proxy);
    project.expect("done", &["upgrade"]);
    assert_eq!([proxy.count("POST", "/stop"), proxy.count("POST", "/run")], [1, 1]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_jar_that_the_cluster_has_lost_is_uploaded_again() {
    let (mut project, _) = Project::running();
    let jar = format!("{}.jar", project.name);
    fs::rename(project.path("v2.jar"), project.path(&jar)).unwrap();
    project.set(json!({"to": {"jar": jar}}));
    let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    let uploads = project.cluster.get("/jars");
    let ids = uploads["files"].as_array().unwrap().iter().map(|file| file["id"].as_str().unwrap());
    let own = ids.clone().find_map(|id| id.strip_suffix(&jar)).unwrap();
    let graphs = format!("{}graph-of", own.split_once('_').unwrap().1);
    ids.filter(|id| id.ends_with(&jar) || id.contains(&graphs))
        .for_each(|id| project.cluster.delete(&format!("/jars/{id}")));
    gate.open();
    upgrade.finish().expect("done");
    assert_eq!(gate.proxy.count("POST", "/upload"), 5, "the launcher, two jars, and two again");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_signal_during_the_cutover_lets_the_cutover_finish() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (mut project, _) = Project::running();
        let gate = Gate::before(&mut project, "POST", "/stop", When::Opened);
        project.script("wait", "[ -e go ] || sleep 600");
        project.set(json!({"hooks": {"after-start": [{"name": "wait", "run": ["./wait"]}]}}));
        let mut upgrade = project.spawn(&["upgrade"]);
        gate.await_request();
        upgrade.signal(signal);
        upgrade.await_line("finishing the cutover first");
        gate.open();
        let interrupted = upgrade.finish().expect("needs-attention");
        interrupted.said("from v2.jar").said("flinkup resume runbook.yaml");
        assert_eq!(project.live_jobs(), [interrupted.text("job_id")]);

        fs::write(project.path("go"), "").unwrap();
        assert_eq!(project.expect("done", &["resume"]).text("job_id"), interrupted.text("job_id"));
    }
}

#[test]
fn a_signal_in_preflight_changes_nothing() {
    let (mut project, old) = Project::running();
    let gate = Gate::before(&mut project, "POST", "/plan", When::Never);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    upgrade.signal(Signal::INT);
    upgrade.finish().expect("error").said("interrupted");
    project.assert_untouched(&old);
}

#[test]
fn closed_pipes_do_not_end_a_run() {
    let (project, _) = Project::running();
    let mut command = project.scripted(&["upgrade"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(wait_for("flinkup to end", || child.try_wait().unwrap()).code(), Some(0));
    child.wait().unwrap();
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_second_run_is_told_who_holds_the_lock() {
    let (mut project, _) = Project::running();
    let gate = Gate::before(&mut project, "POST", "/stop", When::Opened);
    let first = project.spawn(&["upgrade"]);
    gate.await_request();
    project.expect("refused", &["rollback"]).said("the lock is held by").said("(process ");
    project.expect("needs-attention", &["status"]).said("is under way");
    gate.open();
    first.finish().expect("done");
}
