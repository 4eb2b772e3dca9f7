//! The job that has an old and a new build for each of many changes.

use std::fs;

use lab::{wait_for, wait_until};
use serde_json::json;

use super::Project;

/// A project in which the old build has read the first half of its input.
pub struct Change {
    pub project: Project,
    name: String,
    pub job: String,
}

impl Change {
    pub fn start(mut project: Project, name: &str) -> Self {
        let [old, new] = lab::changed_jars(project.cluster.version);
        let [out, pause] = ["old", "paused"].map(|file| project.path(file));
        let args = json!([name, project.name, out, pause]);
        let [from, to] = [&old, &new].map(|jar| json!({"jar": jar, "args": args}));
        project.set(json!({"from": from, "to": to, "sinks": null}));
        let job = project.cluster.submit(&old, json!({"programArgsList": args, "parallelism": 1}));
        let completed = || {
            let get = |part: &str| project.cluster.get(&format!("/jobs/{job}/{part}"));
            assert_ne!(
                project.cluster.state(&job),
                "FAILED",
                "{name}: {}",
                get("execution-result")
            );
            get("checkpoints")["counts"]["completed"].as_u64().unwrap_or_default()
        };
        let before =
            wait_for("the source to pause", || Some(completed()).filter(|_| pause.exists()));
        // The count can be a few checkpoints old, because Flink caches its replies.
        wait_until("a checkpoint after the pause", || completed() > before + 2);
        Self { project, name: name.into(), job }
    }

    /// Runs the new build to the end of its input, without flinkup. Returns its output, unless it
    /// fails.
    fn run_new(&self, out: &str, savepoint: Option<&str>) -> Option<Vec<String>> {
        let (cluster, args) =
            (&self.project.cluster, json!([self.name, self.project.name, self.project.path(out)]));
        let jar = cluster.upload(&lab::changed_jars(cluster.version)[1]);
        let request =
            json!({"programArgsList": args, "parallelism": 1, "savepointPath": savepoint});
        let reply = cluster.post(&format!("/jars/{jar}/run"), request);
        cluster.delete(&format!("/jars/{jar}"));
        let job = reply["jobid"].as_str()?;
        let has_ended = |state: &String| state == "FINISHED" || state == "FAILED";
        let state = wait_for("the job to end", || Some(cluster.state(job)).filter(has_ended));
        (state == "FINISHED").then(|| self.lines(out))
    }

    fn lines(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.project.path(file)).unwrap_or_default();
        text.lines().map(Into::into).collect()
    }

    /// Whether the restored new build goes on as if it had read the whole input itself.
    pub fn is_harmless_on_bare_flink(&self) -> bool {
        let (cluster, folder) = (&self.project.cluster, self.project.path("by-hand"));
        let savepoint = cluster.savepoint(&self.job, folder.to_str().unwrap(), "CANONICAL");
        cluster.cancel(&self.job);
        let Some(restored) = self.run_new("restored", Some(&savepoint)) else { return false };
        let mut expected = self.run_new("expected", None).expect("the new build runs by itself");
        assert!(!expected.is_empty(), "{} writes nothing", self.name);
        let is_complete = self.lines("old").len() + restored.len() == expected.len();
        let take = |line| expected.iter().position(|it| it == line).map(|at| expected.remove(at));
        is_complete && restored.iter().map(take).all(|found| found.is_some())
    }
}
