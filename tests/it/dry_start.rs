//! Where and when the dry start runs, what it may touch, and what can be done about its findings.
//! `changes` has the table of what it finds.

use std::fs;

use lab::{Cluster, FLINK_1_20, FLINK_2_3, Proxy, Reply, flink_home, wait_for, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Change, Project, QUICK, on_each_version};

const NAME: &str = "flinkup dry start";

on_each_version!(&[crate::harness::QUICK]; ; only_computing_operators_are_opened);

fn only_computing_operators_are_opened(project: Project) {
    let mut project = Change::start(project, "graph/writes-in-operators").project;
    let log = project.path("old.opened");
    let opened = || {
        let mut names = Vec::from_iter(fs::read_to_string(&log).unwrap().lines().map(String::from));
        fs::remove_file(&log).unwrap();
        names.sort();
        names
    };
    assert_eq!(opened(), ["committer", "function", "source", "writer"]);
    for home in [None, Some(flink_home(project.cluster.version))] {
        project.set(json!({"flink-home": home}));
        let words = "`committer/total`, whose operators were not opened";
        project.expect("done", &["plan"]).found("state-unchecked", "skipped", words);
        assert_eq!(opened(), ["function"]);
    }
}

#[test]
fn a_result_is_used_again_until_the_build_changes() {
    let (mut project, job) = Project::running();
    let proxy = Proxy::start(&project.cluster.url, |_| Reply::Forward);
    let elsewhere = project.path("elsewhere");
    let args = project.args(&["--out", elsewhere.to_str().unwrap()]);
    project.set(json!({"cluster": {"url": proxy.url}, "to": {"args": args}}));
    let plan = |project: &Project, verdict, words, jobs| {
        project.expect("done", &["plan"]).found("dry-start", verdict, words);
        assert_eq!(proxy.count("POST", "/run"), jobs);
    };
    plan(&project, "pass", "found 3 states", 1);
    plan(&project, "pass", "found 3 states", 1);
    project.v2_with("audit");
    plan(&project, "pass", "found 5 states", 2);
    project.v2_with("state-type-changed");
    project.set(json!({"dry-start": "off"}));
    plan(&project, "skipped", "`dry-start: off`", 2);
    assert!(!elsewhere.exists() && !project.path(".flinkup").exists());
    project.assert_untouched(&job);
}

#[test]
fn a_renamed_state_is_refused_until_the_runbook_drops_it() {
    let mut project = Project::new();
    let job = project.submit_by_hand(json!({}));
    project.await_full_checkpoint(&job);
    project.v2_with("state-renamed");
    project.expect("refused", &["upgrade"]).said("add `count/count` to `to.drop-state`");
    project.assert_untouched(&job);
    let folder = project.path("by-hand");
    let savepoint = project.cluster.savepoint(&job, folder.to_str().unwrap(), "CANONICAL");
    let refusal = project.expect("refused", &["plan", "--savepoint", &savepoint]);
    assert_eq!(refusal.keys("fail"), ["state-lost/count"]);

    project.set(json!({"to": {"drop-state": ["count/count", "count/ballast", "count/gone"]}}));
    let refusal = project.expect("refused", &["plan"]);
    assert_eq!(refusal.keys("fail"), ["drop-state/count/ballast"]);
    refusal.found("drop-state", "warn", "`count/gone` no longer applies");
    project.set(json!({"to": {"drop-state": ["count/count"]}}));
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.found("drop-state", "pass", "`count/count`").found("state-names", "pass", "");

    project.await_output_of("v2");
    project.await_checkpoints(&upgrade.text("job_id"), 1);
    let keep = ["rollback", "--keep-progress"];
    project.expect("refused", &keep).said("add `count/total` to `--drop-state`");
    let rollback = project.expect("done", &[&keep[..], &["--drop-state"]].concat());

    // With no old build to compare with, a new state of the same type is the sign of a rename.
    project.cluster.cancel(&rollback.text("job_id"));
    project.set(json!({"to": {"drop-state": null}}));
    let refusal = project.expect("refused", &["deploy", "--savepoint", &savepoint]);
    assert_eq!(refusal.keys("fail"), ["state-lost/count"]);
}

#[test]
fn a_changed_window_can_be_accepted() {
    let mut project = Change::start(Project::new(), "graph/window-resized").project;
    project.expect("refused", &["plan"]).said("add `state-meaning/totals` to the runbook's");
    project.set(json!({"accept": {"state-meaning/totals": "the open windows may be short"}}));
    project.expect("done", &["upgrade"]).found("state-meaning", "warn", "windows of 1 min");
}

#[test]
fn a_state_that_the_job_or_flink_adds_draws_no_warning_after_the_start() {
    for (change, switch) in [("state/added", "on"), ("graph/pattern-unchanged", "off")] {
        let mut project = Change::start(Project::new(), change).project;
        project.set(json!({"dry-start": switch}));
        project.expect("done", &["upgrade"]).found("state-names", "pass", "");
    }
}

#[test]
fn an_error_that_the_old_build_has_too_is_inconclusive() {
    let project = Change::start(Project::new(), "state/needs-a-file").project;
    fs::write(project.path("old.missing"), "").unwrap();
    let words = "The old build does not open there either. The cause is: FileNotFoundException";
    project.expect("done", &["plan"]).found("dry-start", "inconclusive", words);
    project.expect("refused", &["plan", "--strict"]);
}

#[test]
#[ignore = "slow, so it runs with the other slow tests"]
fn the_dry_start_needs_one_slot_and_never_stays_or_ends_a_process() {
    let cluster = Cluster::start(FLINK_1_20, &[QUICK, ("taskmanager.numberOfTaskSlots", "2")]);
    let Change { mut project, job, .. } =
        Change::start(Project::with(cluster.into()), "state/renamed");
    let cluster = project.cluster.clone();
    let change_to = |project: &mut Project, change: &str| {
        project.set(json!({"to": {"args": [change, project.name, project.path("new")]}}));
    };
    // The old build's dry start has to wait for the slot of the new build's.
    project.expect("refused", &["plan"]).found("state-lost", "fail", "`total`");
    change_to(&mut project, "state/open-exits");
    project.expect("refused", &["plan"]).found("dry-start", "fail", "exits with status 3");

    change_to(&mut project, "state/open-hangs");
    project.set(json!({"main-timeout": "4s"}));
    project.expect("done", &["plan"]).found("dry-start", "inconclusive", "has not returned");
    for (signal, end) in [(Signal::INT, "CANCELED"), (Signal::KILL, "FINISHED")] {
        wait_until("a free slot", || cluster.get("/overview")["slots-available"] == 1);
        let plan = project.spawn(&["plan"]);
        let dry_start = wait_for("the dry start", || cluster.jobs(NAME, true).pop());
        plan.signal(signal);
        plan.finish();
        wait_until("the dry start to end", || cluster.state(&dry_start) == end);
    }
    let stored = fs::read_dir(cluster.folder().join("checkpoints")).unwrap().flatten();
    assert_eq!(Vec::from_iter(stored.map(|entry| entry.file_name())), [&*job]);
    assert!(!cluster.has_crashed());
    project.assert_untouched(&job);

    let _other = Change::start(Project::with(cluster.clone()), "state/unchanged");
    change_to(&mut project, "state/value-to-list");
    project.set(json!({"main-timeout": null}));
    project.expect("done", &["plan"]).found("dry-start", "inconclusive", "has no free slot");
    project.set(json!({"flink-home": flink_home(FLINK_1_20)}));
    project.expect("refused", &["plan"]).found("state-schema", "fail", "becomes a list state");
}

#[test]
#[ignore = "slow, so it runs with the other slow tests"]
fn explicit_list_types_move_from_flink_1_to_flink_2_with_no_false_alarm() {
    let Change { mut project, job, .. } = Change::start(Project::new(), "late/given-list-type");
    let folder = project.path("by-hand");
    let savepoint = project.cluster.savepoint(&job, folder.to_str().unwrap(), "CANONICAL");
    let jar = &lab::changed_jars(FLINK_2_3)[0];
    project.set(json!({"flink-home": flink_home(FLINK_2_3), "from": null}));
    for (change, verdict) in [("state", "pass"), ("late", "inconclusive")] {
        let args = json!([format!("{change}/given-list-type"), project.name, "unused"]);
        project.set(json!({"to": {"jar": jar, "args": args}}));
        let plan = project.expect("done", &["plan", "--savepoint", &savepoint]);
        plan.found("state-schema", verdict, "");
    }
}

#[test]
fn a_finding_about_sql_names_the_statement_the_clause_and_the_column() {
    let mut project = Project::new();
    let report = json!({"entry-class": "sample.Report"});
    project.set(json!({"from": report, "to": report, "sinks": null}));
    project.start_by_hand(json!({"entryClass": "sample.Report"}));
    for (key, check, words) in [
        (
            "amount",
            "state-meaning",
            "in `INSERT INTO totals`, GROUP BY changes from `shop` to `amount`",
        ),
        ("shop UNION ALL SELECT 1, 1", "state-mapping", "`GROUP BY shop` in `INSERT INTO totals`"),
    ] {
        let (column, rest) = key.split_once(' ').unwrap_or((key, ""));
        project.set(json!({"to": {"args": project.args(&["--key", column, "--rest", rest])}}));
        let refusal = project.expect("refused", &["plan"]);
        let hints = refusal.found(check, "fail", words).json["hints"].to_string();
        assert!(!hints.contains("uid") && !hints.contains("PLAN"), "{hints}");
    }
}

#[test]
fn a_job_that_never_checkpoints_shows_no_change_of_the_checkpoint_mode() {
    let project = Project::new();
    project.v1_with("no-checkpoints");
    project.v2_with("no-checkpoints");
    project.submit_by_hand(json!({}));
    assert_eq!(project.expect("done", &["plan"]).json["plan"]["changes"], json!([]));
}
