//! `deploy`, `savepoint`, `retire`, `status` and `history`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Project, Ran, on_disk};

#[test]
fn a_job_is_deployed_saved_and_retired() {
    let project = Project::new();
    project.expect("needs-attention", &["status"]).said("no job named");
    let deploy = project.expect("done", &["deploy", "--empty"]);
    deploy.found("restored", "pass", "started empty, as asked");
    project.expect("unchanged", &["deploy", "--empty"]);

    let saved = project.expect("done", &["savepoint"]);
    assert!(on_disk(&saved.text("savepoint")).join("_metadata").exists());
    assert_eq!(saved.text("job_id"), deploy.text("job_id"));
    project.expect("refused", &["deploy", "--savepoint", &saved.text("savepoint")]).found(
        "job-absent",
        "fail",
        "",
    );
    let status = project.expect("done", &["status"]);
    assert_eq!(status.json["jobs"][0]["build"]["jar"], "v2.jar");
    assert_eq!(status.text("savepoint"), saved.text("savepoint"));

    project.prove_exactly_once(&["v2"]);
    project.expect("unchanged", &["retire"]);
    assert_eq!(project.expect("done", &["status"]).text("message"), "the job is retired");
    let history = project.expect("done", &["history"]);
    let runs = history.json["runs"].as_array().unwrap().iter();
    let runs: Vec<_> = runs.map(|run| json!([run["kind"], run["outcome"]])).collect();
    let expected = json!([
        ["deploy", "done"],
        ["savepoint", "done"],
        ["deploy", "refused"],
        ["retire", "done"]
    ]);
    assert_eq!(json!(runs), expected);
}

#[test]
fn a_deploy_from_a_missing_savepoint_is_refused() {
    let project = Project::new();
    let missing = project.path("savepoint-typo");
    let deploy = project.expect("refused", &["deploy", "--savepoint", missing.to_str().unwrap()]);
    deploy.found("savepoint-exists", "fail", "does not exist");
    assert!(project.cluster.jobs(&project.name, false).is_empty());
}

#[test]
fn many_runbooks_give_one_table_and_the_highest_exit_code() {
    let (project, job) = Project::running();
    let runbook = fs::read_to_string(project.path("runbook.yaml")).unwrap();
    fs::write(project.path("gone.yaml"), runbook.replace(&project.name, "gone")).unwrap();

    let plans = Ran::of(&mut project.command(&["plan", "gone.yaml", "--output", "json"]));
    let outcome = |line| serde_json::from_str::<Value>(line).unwrap()["outcome"].clone();
    assert_eq!(plans.stdout.lines().map(outcome).collect::<Vec<_>>(), ["done", "refused"]);
    assert_eq!(plans.code, Some(1));

    let statuses = Ran::of(&mut project.command(&["status", "gone.yaml", "missing.yaml"]));
    let cells: Vec<Vec<_>> =
        statuses.stdout.lines().map(|line| line.split_whitespace().take(4).collect()).collect();
    let expected = [
        ["RUNBOOK", "NAME", "OUTCOME", "JOB"],
        ["runbook.yaml", &project.name, "done", &job],
        ["gone.yaml", "gone", "needs-attention", "-"],
        ["missing.yaml", "-", "error", "-"],
    ];
    assert_eq!(cells, expected);
    assert_eq!(statuses.code, Some(4));
}
