//! Continues, on a real cluster, runs that a released version of flinkup has left unfinished.
//!
//! flinkup only appends to a journal, so the first lines of a fixture are what a kill leaves. Each
//! case first repeats on the cluster the actions that those lines record.

use std::fs;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use lab::{Proxy, wait_until};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Project, without_the_launcher};

/// The records that flinkup writes just before or just after an action.
const STEPS: [&str; 9] = [
    "planned",
    "will-savepoint",
    "will-cancel",
    "will-submit",
    "saved",
    "stopped",
    "submitted",
    "came-up",
    "turned-back",
];

/// The journals of one job, as one list of lines. A line with no `record` begins a run.
struct Fixture(Vec<Value>);

impl Fixture {
    fn open(name: &str) -> Self {
        Self::ended_ago(name, SignedDuration::from_hours(1))
    }

    /// Moves every time in the journals, so that no test depends on the day on which it runs.
    fn ended_ago(name: &str, age: SignedDuration) -> Self {
        let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
        let mut files: Vec<_> =
            fs::read_dir(folder.join("runs")).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        let mut lines: Vec<Value> =
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
        let end = time(&lines.last().unwrap()["at"]).unwrap();
        let shift = Timestamp::now().duration_since(end) - age;
        for field in lines.iter_mut().flat_map(|line| line.as_object_mut().unwrap().values_mut()) {
            if let Some(recorded) = time(field) {
                *field = json!(recorded + shift);
            }
        }
        Self(lines)
    }

    /// The positions of the records with these names.
    fn positions(&self, names: &[&str]) -> Vec<usize> {
        let is_named = |&at: &usize| names.iter().any(|name| self.0[at]["record"] == *name);
        (0..self.0.len()).filter(is_named).collect()
    }

    fn replace(&mut self, recorded: &Value, actual: &str) {
        let text = json!(self.0).to_string().replace(recorded.as_str().unwrap(), actual);
        self.0 = serde_json::from_str(&text).unwrap();
    }

    /// Gives the journals this project's folder, job name and jars, and job ids that no other test
    /// has. Returns the id of the job that ran before them.
    fn adapt_to(&mut self, project: &Project, url: &str) -> String {
        let planned = self.0[self.positions(&["planned"])[0]].clone();
        let (plan, course) = (&planned["plan"], &planned["course"]);
        self.replace(&json!("/jobs"), project.path("").to_str().unwrap().trim_end_matches('/'));
        self.replace(&plan["cluster"]["url"], url);
        self.replace(&plan["selector"]["name"], &project.name);

        let kept = project.runs_folder().with_file_name("jars");
        fs::create_dir_all(&kept).unwrap();
        for (side, file) in [("old", "v1.jar"), ("new", "v2.jar")] {
            let sha256 = hex::encode(Sha256::digest(fs::read(project.path(file)).unwrap()));
            fs::copy(project.path(file), kept.join(format!("{sha256}.jar"))).unwrap();
            self.replace(&course[side]["build"]["jar"]["sha256"], &sha256);
        }
        let new_id = || format!("{:032x}", fastrand::u128(..));
        for at in self.positions(&["will-submit"]) {
            self.replace(&self.0[at]["job"].clone(), &new_id());
        }
        let first = new_id();
        self.replace(&course["old"]["job"], &first);
        first
    }

    /// If the record at this position reports an action, performs that action on the cluster.
    fn act(&mut self, project: &Project, at: usize) {
        let cluster = &project.cluster;
        let latest = |field: &str| {
            self.0[..at].iter().rev().find_map(|line| line.get(field)).cloned().unwrap_or_default()
        };
        let course = latest("course");
        let old = course["old"]["job"].as_str().unwrap_or_default();
        match self.0[at]["record"].as_str() {
            Some("saved") => {
                let request = latest("request");
                let (trigger, directory) = (&request["trigger"], &request["directory"]);
                let stop = json!({"triggerId": trigger, "targetDirectory": directory});
                cluster.post(&format!("/jobs/{old}/stop"), stop);
                let path = cluster.await_savepoint(old, trigger.as_str().unwrap());
                self.replace(&self.0[at]["path"].clone(), &path);
            }
            Some("stopped") if course["old"]["end"] == "cancel" => cluster.cancel(old),
            Some("stopped") => wait_until("the job's end", || cluster.state(old) == "FINISHED"),
            Some("submitted") => {
                let (new, build) = (&course["new"], &course["new"]["build"]);
                let savepoint = new["origin"].get("savepoint").cloned();
                let request = json!({
                    "jobId": new["job"],
                    "programArgsList": build["options"]["args"],
                    "parallelism": build["parallelism"],
                    "savepointPath": savepoint.unwrap_or_else(|| latest("path")),
                });
                let job = cluster.submit(build["jar"]["path"].as_str().unwrap().as_ref(), request);
                cluster.await_running(&job);
            }
            _ => {}
        }
    }

    /// Puts the store and the cluster in the state that a kill after the record at `last` leaves.
    /// If the next record reports an action, the request for that action has already been sent.
    fn kill_after(mut self, last: usize, project: &mut Project, url: &str) {
        project.hurry();
        project.set(json!({"cluster": {"url": url}}));
        let first = self.adapt_to(project, url);
        project.start_by_hand(json!({"jobId": first}));
        (0..=last + 1).for_each(|at| self.act(project, at));

        fs::create_dir(project.runs_folder()).unwrap();
        for run in self.0[..=last].chunk_by(|_, next| next.get("record").is_some()) {
            let file = format!("{}.jsonl", run[0]["run"].as_str().unwrap());
            let text: String = run.iter().map(|line| format!("{line}\n")).collect();
            fs::write(project.runs_folder().join(file), text).unwrap();
        }
        // Only the copies of the jars in flinkup's store are left.
        ["v1.jar", "v2.jar"].iter().for_each(|jar| fs::remove_file(project.path(jar)).unwrap());
    }
}

/// `check` gets each project, and the kind of its unfinished run.
fn at_each_step(name: &str, check: impl Fn(&Project, &str)) {
    // This project keeps the shared cluster running between the cases.
    let idle = Project::new();
    let steps = Fixture::open(name).positions(&STEPS);
    assert!(steps.len() > 10, "{steps:?}");
    for last in steps {
        let (fixture, mut project) = (Fixture::open(name), Project::new());
        let kind = fixture.0[..last].iter().rev().find_map(|line| line["kind"].as_str());
        let kind = kind.unwrap().to_owned();
        println!("the {kind} is killed after {}", fixture.0[last]["record"]);
        fixture.kill_after(last, &mut project, &idle.cluster.url);
        check(&project, &kind);
    }
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn an_upgrade_and_a_rollback_of_format_1_are_resumed_from_each_step() {
    at_each_step("format-1/session", |project, kind| {
        project.expect("done", &["resume"]);
        match kind {
            "upgrade" => project.prove_exactly_once(&["v1", "v2"]),
            _ => project.prove("v1"),
        };
    });
}

#[test]
#[ignore = "slow, so CI runs it apart from `cargo test`"]
fn a_failing_upgrade_of_format_1_is_rolled_back_from_each_step() {
    at_each_step("format-1/rolled-back", |project, _| {
        project.expect("rolled-back", &["resume"]).found("command", "fail", "");
        project.prove("v1");
    });
}

#[test]
fn a_run_of_format_1_is_finished_where_the_launcher_cannot_run() {
    for (name, outcome, build) in
        [("format-1/session", "done", "v2"), ("format-1/rolled-back", "rolled-back", "v1")]
    {
        let (fixture, mut project) = (Fixture::open(name), Project::new());
        let proxy = Proxy::start(&project.cluster.url, without_the_launcher);
        let job_is_down = fixture.positions(&["saved"])[0];
        fixture.kill_after(job_is_down, &mut project, &proxy.url);
        project.expect(outcome, &["resume"]).found("launcher", "warn", "NoSuchMethodError");
        project.prove(build);
    }
}

#[test]
fn a_run_that_is_resumed_days_later_rolls_back_unless_its_new_job_has_run_since() {
    for (last_step, outcome, reason, build) in [
        ("saved", "rolled-back", "the new job has run for less than a day", "v1"),
        ("came-up", "needs-attention", "the savepoint is over a day old", "v2"),
    ] {
        let fixture = Fixture::ended_ago("format-1/rolled-back", SignedDuration::from_hours(72));
        let mut project = Project::new();
        let (last, url) = (fixture.positions(&[last_step])[0], project.cluster.url.clone());
        fixture.kill_after(last, &mut project, &url);
        project.expect(outcome, &["resume"]).said(reason);
        project.prove(build);
    }
}
