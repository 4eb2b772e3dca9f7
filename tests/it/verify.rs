//! `verify` on a session cluster, where a script of the user's replaces the job.

use serde_json::json;

use crate::harness::Project;

impl Project {
    /// Stops the job with a savepoint as a script would, and returns the savepoint's path.
    fn stop_by_hand(&self, job: &str) -> String {
        let request = json!({"targetDirectory": self.path("savepoints")});
        let trigger = self.cluster.post(&format!("/jobs/{job}/stop"), request);
        self.cluster.await_savepoint(job, trigger["request-id"].as_str().unwrap())
    }

    fn restore_by_hand(&self, jar: &str, savepoint: &str) -> String {
        let request = json!({
            "programArgsList": self.args(&[]), "parallelism": 2,
            "savepointPath": savepoint, "allowNonRestoredState": true,
        });
        self.cluster.submit(&self.path(jar), request)
    }
}

#[test]
fn a_job_that_a_script_has_started_is_validated_recorded_and_rolled_back() {
    let (mut project, old) = Project::running();
    let savepoint = project.stop_by_hand(&old);
    project.expect("needs-attention", &["verify", "--timeout", "0s"]).said("no job named");
    let mut verify = project.spawn(&["verify"]);
    verify.await_line("Wait for the change");
    let new = project.restore_by_hand("v2.jar", &savepoint);
    let verified = verify.finish().expect("done");
    assert_eq!((verified.text("job_id"), verified.text("savepoint")), (new, savepoint.clone()));
    verified.found("rollback-ready", "warn", "v1.jar").found("state-mapping", "pass", "");
    project.expect("unchanged", &["upgrade"]);
    assert!(project.expect("done", &["report"]).stdout.contains(&savepoint));

    // The jar has been kept, and the second verification is no change to undo.
    std::fs::remove_file(project.path("v1.jar")).unwrap();
    project.expect("done", &["verify"]);
    let back = project.expect("done", &["rollback"]);
    back.found("restored", "pass", &savepoint);
    project.await_checkpoints(&back.text("job_id"), 1);

    // With `allowNonRestoredState`, Flink itself says nothing of the state that it drops.
    project.v2_with("uid-changed");
    let last = project.stop_by_hand(&back.text("job_id"));
    project.restore_by_hand("v2.jar", &last);
    let failed = project.expect("needs-attention", &["verify"]);
    failed.found("state-mapping", "fail", "").found("rollback-ready", "pass", "v1.jar");
    project.set(json!({"from": null}));
    project.follow_hints(failed).found("restored", "pass", &last);
    project.prove("v1");
}
