//! State backends that cannot do all that the default one can.

use lab::{FLINK_2_3, Output};
use serde_json::{Value, json};

use crate::harness::{CHANGELOG, Project, QUICK, RETAINED, Ran, on_disk, on_each_version};

const CLUSTER: &[(&str, &str)] = &[QUICK, CHANGELOG[0], CHANGELOG[1]];

on_each_version!(super::CLUSTER;
    a_job_with_a_changelog_upgrades_and_rolls_back;
    a_job_with_a_changelog_upgrades_from_a_checkpoint_but_not_a_native_savepoint,
);

/// Starts `v1` with these options, and gives them to both builds.
fn start_with(project: &mut Project, config: Value) -> String {
    project.set_args(&["--checkpoint-ms", "200", "--state-bytes", "500000"]);
    project.set(json!({"from": {"config": config}, "to": {"config": config}}));
    let job = project.start_by_hand(json!({"flinkConfiguration": config}));
    project.await_full_checkpoint(&job);
    job
}

/// Upgrades the job and rolls it back. Returns the result of the upgrade.
fn upgrade_and_roll_back(project: &Project) -> Ran {
    let upgrade = project.expect("done", &["upgrade"]);
    project.await_checkpoints(&upgrade.text("job_id"), 3);
    project.expect("done", &["rollback"]).found("snapshot-files", "pass", "each exists");
    assert!(on_disk(&upgrade.text("savepoint")).join("_metadata").exists());
    upgrade
}

/// Flink can hang when it drains a job with a changelog, so this turns the changelog off first.
fn prove_without_changelog(project: &mut Project, build: &str) -> Output {
    let config = json!({"state.backend.changelog.enabled": "false"});
    project.set(json!({"to": {"jar": format!("{build}.jar"), "config": config}}));
    project.expect("done", &["upgrade"]);
    project.prove(build)
}

fn a_job_with_a_changelog_upgrades_and_rolls_back(mut project: Project) {
    start_with(&mut project, json!({"state.backend.changelog.enabled": "true"}));
    upgrade_and_roll_back(&project).found("changelog", "pass", "LEGACY").said("claim mode LEGACY");
    assert_eq!(prove_without_changelog(&mut project, "v1").builds(), ["v1", "v2", "v1"]);
}

fn a_job_with_a_changelog_upgrades_from_a_checkpoint_but_not_a_native_savepoint(
    mut project: Project,
) {
    let config = json!({
        "state.backend.changelog.enabled": "true",
        "state.backend.type": "rocksdb",
        "state.backend.incremental": "true",
        RETAINED.0: RETAINED.1,
    });
    start_with(&mut project, config);
    let upgrade = project.expect("done", &["upgrade", "--from-checkpoint"]);
    upgrade.found("snapshot-files", "pass", "each exists");

    project.set(json!({"savepoints": {"format": "native"}, "to": {"jar": "v1.jar"}}));
    project.expect("refused", &["upgrade"]).found("state-backend", "fail", "the changelog backend");

    let turn = |format: &str, is_on: &str| {
        let config = json!({"state.backend.changelog.enabled": is_on});
        json!({"savepoints": {"format": format}, "to": {"config": config}})
    };
    project.set(turn("canonical", "false"));
    project.expect("done", &["upgrade"]);
    project.set(turn("native", "true"));
    project.expect("refused", &["upgrade"]).found("changelog", "fail", "after a native savepoint");
    project.set(turn("canonical", "true"));
    project.expect("done", &["upgrade"]).found("changelog", "pass", "LEGACY");
    prove_without_changelog(&mut project, "v2");
}

#[test]
fn a_job_on_forst_gets_native_savepoints() {
    let mut project = Project::on(FLINK_2_3, &[QUICK]);
    let job = start_with(&mut project, json!({"state.backend.type": "forst"}));
    project.set(json!({"savepoints": {"format": "canonical"}}));
    project.expect("refused", &["upgrade"]).found(
        "state-backend",
        "fail",
        "cannot take a canonical",
    );
    project.set(json!({"savepoints": {"format": null}, "to": {"config": {"state.backend.type": "hashmap"}}}));
    project.expect("refused", &["upgrade"]).found(
        "state-backend",
        "fail",
        "cannot move to hashmap",
    );
    project.assert_untouched(&job);

    project.set(json!({"to": {"config": {"state.backend.type": "forst"}}}));
    project.expect("done", &["savepoint"]);
    upgrade_and_roll_back(&project).said("a native savepoint");
    assert_eq!(project.prove("v1").builds(), ["v1", "v2", "v1"]);
}

#[test]
fn a_move_to_forst_is_refused() {
    let mut project = Project::on(FLINK_2_3, &[QUICK]);
    let job = start_with(&mut project, json!({}));
    project.set(json!({"to": {"config": {"state.backend.type": "forst"}}}));
    project.expect("refused", &["upgrade"]).found("state-backend", "fail", "ForSt cannot restore");
    project.assert_untouched(&job);

    // With the check accepted, Flink itself refuses the restore.
    project.set(json!({"accept": {"state-backend": "Flink is to refuse it"}}));
    project.expect("rolled-back", &["upgrade"]).said("Not support restoring yet");
}
