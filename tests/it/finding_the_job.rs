//! flinkup finds the job that the runbook names, and touches no other job.

use serde_json::json;

use crate::harness::{Project, Ran, flinkup};

/// Starts a job that writes elsewhere.
fn neighbour(project: &Project, name: &str) -> String {
    let out = project.path("elsewhere");
    let args = project.args(&["--name", name, "--out", out.to_str().unwrap()]);
    project.submit_by_hand(json!({"programArgsList": args, "parallelism": 1}))
}

#[test]
fn only_the_running_exact_match_is_upgraded() {
    let project = Project::new();
    project.cluster.cancel(&neighbour(&project, &project.name));
    let old = project.start_by_hand(json!({}));
    let similar = neighbour(&project, &format!("{}-v2", project.name));

    project.expect("done", &["upgrade"]);
    assert_eq!(project.cluster.state(&old), "FINISHED");
    assert_eq!(project.cluster.state(&similar), "RUNNING");
}

#[test]
fn two_running_matches_need_a_job_id() {
    let (project, old) = Project::running();
    let twin = neighbour(&project, &project.name);
    let refusal = project.expect("refused", &["upgrade"]);
    refusal.found("job-found", "fail", &old).found("job-found", "fail", &twin).said("--job-id");
    assert_eq!(project.cluster.jobs(&project.name, false).len(), 2);

    project.expect("done", &["upgrade", "--job-id", &old]);
    project.expect("done", &["rollback"]);
    assert_eq!(project.cluster.state(&twin), "RUNNING");
    project.cluster.cancel(&twin);
    project.prove("v1");
}

#[test]
fn a_pattern_matches_a_job_name_that_contains_a_version() {
    let mut project = Project::new();
    let [old, new] = ["2.3.0", "2.4.0"].map(|version| format!("{}-{version}", project.name));
    project.set(json!({
        "job": null,
        "job-pattern": format!("{}-[0-9.]+", project.name),
        "name": project.name,
        "from": {"args": project.args(&["--name", &old])},
        "to": {"args": project.args(&["--name", &new])},
    }));
    project.start_by_hand(json!({}));
    let longer = neighbour(&project, &format!("{old}-shadow"));

    project.expect("done", &["upgrade"]).found("job-name", "pass", &new);
    project.cluster.cancel(&longer);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_job_that_the_new_build_renames_is_still_found() {
    let (mut project, _) = Project::running();
    let renamed = format!("{}-renamed", project.name);
    project.set(json!({"to": {"args": project.args(&["--name", &renamed])}}));
    project.expect("done", &["upgrade"]).found("job-name", "warn", &renamed);
    project.expect("done", &["rollback"]);
    project.prove("v1");
}

#[test]
fn special_characters_in_a_job_name_are_treated_as_plain_text() {
    let mut project = Project::new();
    let name = format!("{} ../$(x) \u{1b}[2J\"ü", project.name);
    project.set(json!({"job": name}));
    project.set_args(&["--name", &name]);
    let job = project.start_by_hand(json!({}));

    let jobs = Ran::of(flinkup(&project.path("")).args(["jobs", "--url", &project.cluster.url]));
    let line = jobs.stdout.lines().find(|line| line.starts_with(&job)).unwrap();
    assert!(line.contains("RUNNING") && line.ends_with(r#"../$(x) \u{1b}[2J"ü"#), "{line}");
    assert_eq!(project.expect("done", &["upgrade"]).text("name"), name);
    assert_eq!(std::fs::read_dir(project.path(".flinkup")).unwrap().count(), 1);
}
