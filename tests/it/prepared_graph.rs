//! The job graph is built before the stop, and the submit runs no `main()`.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use lab::{Proxy, Reply};
use serde_json::json;

use crate::harness::{Gate, Project, QUICK, When, on_each_version};

const CLUSTER: &[(&str, &str)] = &[QUICK];

on_each_version!(super::CLUSTER;
    the_checked_graphs_of_both_builds_are_submitted;
    a_graph_that_cannot_be_used_gives_way_to_main,
);

/// Both builds note each run of their `main()`, and `v1` runs.
fn counting(mut project: Project) -> Project {
    project.v1_with("counts-main");
    project.v2_with("counts-main");
    project.hurry();
    project.start_by_hand(json!({}));
    assert_eq!(runs_of_main(&project), [1, 0]);
    project
}

/// How often `main()` of `v1` and of `v2` has run since the last call.
fn runs_of_main(project: &Project) -> [usize; 2] {
    ["main-of-v1", "main-of-v2"].map(|prefix| {
        let files = fs::read_dir(project.path("switches")).unwrap().flatten();
        let own = files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
        own.map(|file| fs::remove_file(file.path()).unwrap()).count()
    })
}

/// The files on the JobManager that belong to the graph of this job.
fn files_of_graph(project: &Project, job: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(project.cluster.folder()).max_depth(3).into_iter().flatten();
    let name = format!("graph-of-{job}");
    all.map(|it| it.into_path()).filter(|it| it.to_string_lossy().contains(&name)).collect()
}

/// The id that the unfinished run has chosen for its new job.
fn planned_job(project: &Project) -> String {
    let journal = fs::read_to_string(project.stored("runs").pop().unwrap()).unwrap();
    let intent = journal.lines().find(|line| line.contains("will-submit")).unwrap();
    serde_json::from_str::<serde_json::Value>(intent).unwrap()["job"].as_str().unwrap().into()
}

fn the_checked_graphs_of_both_builds_are_submitted(project: Project) {
    let mut project = counting(project);
    let requests = Arc::new(Mutex::new(Vec::new()));
    let proxy = Proxy::start(&project.cluster.url, {
        let requests = requests.clone();
        move |request| {
            let path = request.path.split('/').filter(|part| part.len() < 16);
            requests.lock().unwrap().push(Vec::from_iter(path).join("/"));
            Reply::Forward
        }
    });
    project.connect_through(&proxy);
    let upgrade = project.expect("done", &["upgrade"]);
    assert_eq!((runs_of_main(&project), &upgrade.json["warnings"]), ([1, 1], &json!([])));
    assert_eq!(files_of_graph(&project, &upgrade.text("job_id")), [] as [PathBuf; 0]);

    // These are all of the requests while the job is down.
    let mut requests = requests.lock().unwrap().clone();
    requests.dedup();
    let pause = requests.iter().skip_while(|it| *it != "/jobs/stop").take(5);
    let expected =
        ["/jobs/stop", "/jobs/savepoints", "/jobs/status", "/jobs/overview", "/jars/run"];
    assert_eq!(Vec::from_iter(pause), expected);

    // The rollback of a failed upgrade does not run `main()` again either.
    project.jar("v1.jar", lab::Jar::named("v1").with("counts-main uid-changed"));
    project.set(json!({"to": {"jar": "v1.jar"}, "accept": {"state-mapping": "Flink refuses it"}}));
    project.expect("rolled-back", &["upgrade"]).found("submitted", "fail", "Cannot map");
    assert_eq!(runs_of_main(&project), [1, 1]);
    project.prove_exactly_once(&["v1", "v2"]);
}

fn a_graph_that_cannot_be_used_gives_way_to_main(project: Project) {
    let mut project = counting(project);
    let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    let files = files_of_graph(&project, &planned_job(&project));
    assert_eq!(files.len(), 2, "the graph, and the same with the keys of its BLOBs");
    files.iter().for_each(|file| fs::write(file, "damaged").unwrap());
    gate.open();
    upgrade.finish().expect("done").said("the prepared job graph cannot be used");
    assert_eq!(runs_of_main(&project), [1, 2]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn jars_that_the_blob_store_has_lost_are_uploaded_again() {
    let mut project = counting(Project::new());
    let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    let name = format!("job_{}", planned_job(&project));
    let mut folders = walkdir::WalkDir::new(project.cluster.folder()).into_iter().flatten();
    let blobs = folders.find(|it| it.file_name() == &*name).expect("BLOBs before the submit");
    fs::remove_dir_all(blobs.path()).unwrap();
    gate.open();
    upgrade.finish().expect("done");
    assert_eq!(runs_of_main(&project), [1, 1]);
    project.prove_exactly_once(&["v1", "v2"]);
}

#[test]
fn a_graph_starts_neither_by_itself_nor_once_a_rollback_has_begun() {
    let mut project = counting(Project::new());
    let gate = Gate::before(&mut project, "POST", "/run", When::Never);
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    let (job, savepoint) =
        (planned_job(&project), project.expect("needs-attention", &["status"]).text("savepoint"));
    let mut files = files_of_graph(&project, &job);
    files.retain(|file| !file.to_string_lossy().ends_with("-uploaded.jar"));
    let graph = files[0].file_name().unwrap().to_str().unwrap();
    assert_eq!(project.live_jobs(), [""; 0]);

    // The upgrade's submit arrives just before that of the rollback.
    let gate = Gate::before(&mut project, "POST", "/run", When::Opened);
    let rollback = project.spawn(&["rollback"]);
    gate.await_request();
    let run = graph.split_once("_flinkup-").unwrap().1.split_once("graph-of").unwrap().0;
    let uploads = project.cluster.get("/jars")["files"].take();
    let ids = uploads.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap());
    let launcher = ids.clone().find(|id| id.ends_with(&format!("{run}probe.jar"))).unwrap();
    let late = json!({
        "entryClass": "flinkup.Launcher",
        "programArgsList": [json!({"prepared": graph}).to_string()],
        "jobId": job,
        "savepointPath": savepoint,
    });
    let reply = project.cluster.post(&format!("/jars/{launcher}/run"), late).to_string();
    assert!(reply.contains(&format!("{graph} does not exist")), "{reply}");
    gate.open();
    assert_eq!(rollback.finish().expect("done").text("job_id"), job);
    project.prove_exactly_once(&["v1"]);
}

#[test]
fn main_runs_again_where_a_prepared_graph_would_mean_something_else() {
    let mut project = counting(Project::new());
    let reason = |project: &Project| {
        project.expect("done", &["plan"]).json["plan"]["plain_submit_reason"].to_string()
    };
    assert_eq!(reason(&project), "null");
    for (traits, cause) in [("listens", "a listener"), ("keeps-path", "the savepoint's path")] {
        project.v2_with(traits);
        assert!(reason(&project).contains(cause), "{traits}");
    }
    project.v2_with("counts-main");
    project.set(json!({"prepare-graph": "off"}));
    assert!(reason(&project).contains("`prepare-graph: off`"));

    let args = project.args(&["--from", "${run:savepoint}"]);
    project.set(json!({"prepare-graph": null, "to": {"args": args}}));
    let upgrade = project.expect("done", &["upgrade"]);
    upgrade.said("`main()` runs while the job is down, because the build uses");
    let output = project.prove_exactly_once(&["v1", "v2"]);
    assert_eq!(output.args_of("v2")[0][1], upgrade.text("savepoint"));
}

#[test]
fn the_graph_is_built_again_after_a_hook_and_still_before_the_stop() {
    let mut project = counting(Project::new());
    let job = project.live_jobs().remove(0);
    project.script("hook", "touch switches/fail-main");
    project.set(json!({"hooks": {"before-stop": [{"name": "hook", "run": ["./hook"]}]}}));
    project.expect("refused", &["upgrade"]).found("new-graph", "fail", "the catalog");
    project.assert_untouched(&job);
    assert_eq!(runs_of_main(&project), [1, 2]);

    project.switch("fail-main", false);
    project.script("hook", "true");
    project.expect("done", &["upgrade"]);
    assert_eq!(runs_of_main(&project), [1, 2]);
}
