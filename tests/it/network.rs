//! Requests and replies that are dropped, delayed, repeated or answered by something else.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use lab::{Proxy, Reply, Request, wait_until};
use regex::Regex;
use serde_json::json;

use crate::harness::{Gate, Project, When};

/// Calls `fault` with each request, and with the number of requests of that kind since the last
/// stop or start.
fn disturb(
    project: &mut Project,
    fault: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static,
) -> Proxy {
    let (ids, seen) = (Regex::new(r"[0-9a-f-]{20,}|\d+").unwrap(), Mutex::new(HashMap::new()));
    let proxy = Proxy::start(&project.cluster.url, move |request| {
        let mut seen = seen.lock().unwrap();
        let kind = format!("{} {}", request.method, ids.replace_all(&request.path, ""));
        let earlier = std::mem::replace(seen.entry(kind.clone()).or_insert(0), 0);
        if earlier == 0 && (request.is("POST", "/stop") || request.is("POST", "/run")) {
            seen.retain(|kind, _| kind.starts_with("POST"));
        }
        seen.insert(kind, earlier + 1);
        fault(request, earlier)
    });
    project.connect_through(&proxy);
    proxy
}

/// Runs an upgrade and a rollback. `fault` can disturb the first requests of each kind in each
/// phase.
fn survives(fault: impl Fn(&Request, usize) -> Reply + Clone + Send + Sync + 'static) {
    let mut project = Project::new();
    project.hurry();
    project.start_by_hand(json!({}));
    for (command, build) in [("upgrade", "v2"), ("rollback", "v1")] {
        let _proxy = disturb(&mut project, fault.clone());
        assert_eq!(project.live_jobs().len(), 1);
        let job = project.expect("done", &[command]).text("job_id");
        assert_eq!(project.live_jobs(), [job]);
        project.await_output_of(build);
        assert!(command == "rollback" || project.output().duplicated() == 0);
    }
    project.set(json!({"cluster": {"url": project.cluster.url}}));
    assert_eq!(project.prove("v1").builds(), ["v1", "v2", "v1"]);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn runs_survive_dropped_requests() {
    survives(|_, earlier| if earlier == 0 { Reply::Reset } else { Reply::Forward });
}

#[test]
fn runs_survive_dropped_replies() {
    survives(|_, earlier| if earlier == 0 { Reply::Lose } else { Reply::Forward });
}

#[test]
fn runs_survive_repeated_requests() {
    survives(|_, _| Reply::Repeat);
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn runs_survive_requests_that_are_delayed_until_the_next_one() {
    let held = Arc::new(Mutex::new(None::<Sender<()>>));
    survives(move |_, earlier| {
        let (release, released) = channel();
        // Dropping the sender of the previous request releases that request.
        *held.lock().unwrap() = Some(release);
        if earlier == 0 { Reply::Delay(released) } else { Reply::Forward }
    });
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn runs_survive_bursts_of_502_and_503() {
    survives(|_, earlier| match earlier {
        0 => Reply::Answer(502, "<html>Bad Gateway".into()),
        1 => Reply::Answer(503, r#"{"errors":["Service temporarily unavailable"]}"#.into()),
        _ => Reply::Forward,
    });
}

#[test]
fn a_404_from_a_standby_job_manager_causes_no_failure_and_no_second_stop() {
    let (mut project, _) = Project::running();
    let proxy = disturb(&mut project, |request, earlier| match earlier {
        0 if request.path.starts_with("/jobs/") && request.method == "GET"
            || request.is("POST", "/run") =>
        {
            Reply::Answer(404, r#"{"errors":["Not found"]}"#.into())
        }
        _ => Reply::Forward,
    });
    project.expect("done", &["upgrade"]);
    assert_eq!(proxy.count("POST", "/stop"), 1);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn credentials_that_expire_after_the_stop_are_reported_and_resume_continues() {
    let (mut project, _) = Project::running();
    let has_expired = Arc::new(AtomicBool::new(false));
    let proxy = Proxy::start(&project.cluster.url, {
        let has_expired = has_expired.clone();
        move |request| {
            let is_stale = request.head.contains("Bearer first-token");
            has_expired.fetch_or(request.is("POST", "/run"), SeqCst);
            match is_stale && has_expired.load(SeqCst) {
                true => Reply::Answer(401, "<html>first-token has expired".into()),
                false => Reply::Forward,
            }
        }
    });
    let headers = json!({"Authorization": "Bearer ${secret:TOKEN}"});
    project.set(json!({"cluster": {"url": proxy.url, "headers": headers}, "dry-start": "off"}));
    project.variables = vec![("TOKEN", "first-token".into())];
    let stranded = project.expect("needs-attention", &["upgrade"]);
    stranded
        .said("error: authentication failed")
        .said("renew the credentials")
        .said("The savepoint is");
    assert!(!stranded.stderr.contains("rolls back") && !stranded.stderr.contains("not running"));

    project.variables = vec![("TOKEN", "second-token\n".into())];
    project.follow_hints(stranded).expect("done");
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_stop_request_that_arrives_after_the_rollback_does_nothing() {
    let (mut project, old) = Project::running();
    let gate = Gate::before(&mut project, "POST", "/stop", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    project.expect("unchanged", &["rollback"]);
    gate.open();
    project.await_full_checkpoint(&old);
    project.assert_untouched(&old);
    project.expect("done", &["upgrade"]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_reply_past_the_limit_is_refused() {
    let mut project = Project::new();
    let proxy = Proxy::start(&project.cluster.url, |_| Reply::Answer(200, " ".repeat(33 << 20)));
    project.connect_through(&proxy);
    project.expect("error", &["status"]).said("larger than the limit of 32.0 MiB");
}

#[test]
fn an_upgrade_that_is_killed_in_preflight_leaves_no_upload_and_nothing_to_roll_back() {
    let (mut project, _) = Project::running();
    let new = project.expect("done", &["upgrade"]).text("job_id");
    let jar = format!("{}.jar", project.name);
    project.jar(&jar, lab::Jar::named("v3"));
    project.set(json!({"to": {"jar": jar}}));
    let gate = Gate::before(&mut project, "GET", "/environment", When::Never);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    let is_uploaded = || project.cluster.get("/jars").to_string().contains(&jar);
    wait_until("the upload", is_uploaded);

    assert_eq!(project.expect("unchanged", &["rollback"]).text("job_id"), new);
    assert!(!is_uploaded());
}
