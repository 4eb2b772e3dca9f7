//! Builds that are PyFlink programs, on PyFlink from pip.

use std::fs;

use lab::{FLINK_1_20, FLINK_2_3, pyflink, write_wheel};
use serde_json::json;

use crate::harness::{FRESH, Project, QUICK, Ran, STREAMS, Totals, flinkup};

const TABLES: &str = include_str!("../../lab/python/tables.py");
const WEIGHTS: &str = include_str!("../../lab/python/weights.py");

fn keyed_state_survives_and_a_rollback_gets_the_old_code(version: &'static str) {
    let mut project = Totals::with_python(Project::on(version, &[QUICK]));
    let job = project.expect("done", &["deploy", "--empty"]).text("job_id");
    assert_eq!(project.feed(), [1]);
    project.await_checkpoints(&job, 1);
    project.expect("unchanged", &["upgrade"]);
    let init = ["init", "--url", &project.cluster.url, "--job", &project.name];
    assert!(Ran::of(flinkup(&project.path("")).args(init)).stdout.contains("\n  python: new.py\n"));

    // The JobManager has an interpreter, but the one for the TaskManagers is missing.
    let own = pyflink(version);
    let config = json!({"python.executable": "/missing/python", "python.client.executable": own});
    project.set(json!({"to": {"config": config}}));
    project.expect("refused", &["upgrade"]).found("python", "fail", "/missing/python");
    project.set(
        json!({"to": {"config": {"python.executable": own, "python.client.executable": null}}}),
    );
    fs::write(project.path("job.py"), STREAMS.replace("FACTOR = 1", "FACTOR = ten")).unwrap();
    project.expect("refused", &["upgrade"]).found("new-graph", "fail", "line 17: NameError");
    project.assert_untouched(&job);

    fs::write(project.path("job.py"), STREAMS.replace("FACTOR = 1", "FACTOR = 10")).unwrap();
    project.expect("done", &["upgrade"]).was_prepared().found("python", "pass", "").found(
        "state-mapping",
        "pass",
        "",
    );
    assert_eq!(project.feed_until(11), [1, 11]);
    project.expect("done", &["rollback"]);
    assert_eq!(project.feed_until_written(4), [1, 2, 3, 11]);
}

fn a_table_job_gets_its_files_and_its_requirements(version: &'static str) {
    let mut project = Totals::with_python(Project::on(version, &[QUICK]));
    for folder in ["modules", "wheels"] {
        fs::create_dir(project.path(folder)).unwrap();
    }
    write_wheel(&project.path("wheels"), "units", "ONE = 1");
    fs::write(project.path("job.py"), TABLES).unwrap();
    fs::write(project.path("modules/weights.py"), WEIGHTS).unwrap();
    fs::write(project.path("requirements.txt"), "--no-index\nunits==2\n").unwrap();
    let config = json!({
        "pipeline.name": project.name,
        "execution.checkpointing.interval": "300ms",
        "python": {"files": ["modules"], "requirements": "requirements.txt#wheels"},
    });
    project.set(json!({"to": {"args": ["${file:v1.sql}"], "config": config}}));
    project.expect("refused", &["deploy", "--empty"]).found("python", "fail", "units==2");
    fs::write(project.path("requirements.txt"), "--no-index\nunits==1\n").unwrap();
    project.expect("done", &["deploy", "--empty"]);
    assert_eq!(project.feed(), [1]);

    let weights = WEIGHTS.replace("FACTOR = 1", "FACTOR = 10");
    fs::write(project.path("modules/weights.py"), weights).unwrap();
    project.expect("done", &["upgrade"]).was_prepared().found("state-meaning", "pass", "");
    assert_eq!(project.feed_until(11), [1, 11]);
    project.expect("done", &["rollback"]);
    assert_eq!(project.feed_until_written(4), [1, 2, 3, 11]);
}

#[test]
#[ignore = "installs PyFlink"]
fn a_data_stream_job_on_flink_1_20() {
    keyed_state_survives_and_a_rollback_gets_the_old_code(FLINK_1_20);
}

#[test]
#[ignore = "installs PyFlink"]
fn a_table_job_on_flink_2_3() {
    a_table_job_gets_its_files_and_its_requirements(FLINK_2_3);
}

mod exhaustive {
    use lab::Cluster;

    use super::*;

    #[test]
    #[ignore = "exhaustive, and too slow for CI"]
    fn a_rehearsal_shows_the_change_and_green_takes_over() {
        let mut project = Totals::with_python(Project::on(FLINK_1_20, &[QUICK, FRESH]));
        let blue = project.expect("done", &["deploy", "--empty"]).text("job_id");
        assert_eq!(project.feed(), [1]);
        let folder = project.path("earlier").display().to_string();
        let savepoint = project.cluster.savepoint(&blue, &folder, "CANONICAL");
        assert_eq!(project.feed(), [1, 2]);
        fs::write(project.path("job.py"), STREAMS.replace("FACTOR = 1", "FACTOR = 10")).unwrap();
        project.set(json!({"rehearsal": {"sinks": "tap", "run-for": "2s"}}));
        let rehearsal = project.expect("refused", &["rehearse", "--savepoint", &savepoint]);
        assert_eq!(rehearsal.changed("totals"), ["after.total"]);
        assert_eq!(project.written("totals"), [1, 2]);

        project.set(json!({
            "rehearsal": null,
            "strategy": "blue-green",
            "blue-green": {"duplicates": "accept"},
            "accept": {"caught-up": "files have no lag"},
        }));
        project.expect("done", &["upgrade"]);
        assert_eq!(project.feed_until(12), [1, 2, 12]);
    }

    #[test]
    #[ignore = "exhaustive, and too slow for CI"]
    fn a_run_of_a_program_leaves_no_classes_behind() {
        for version in [FLINK_1_20, FLINK_2_3] {
            let clears_soft_references = (Cluster::JVM_OPTIONS, "-XX:SoftRefLRUPolicyMSPerMB=0");
            let cluster = Cluster::start(version, &[QUICK, clears_soft_references]);
            let project = Totals::with_python(Project::with(cluster.into()));
            project.expect("done", &["deploy", "--empty"]);
            project.expect("done", &["plan", "--force"]);
            lab::wait_until("the classes to be unloaded", || {
                !project.cluster.diagnose("GC.class_histogram").contains(" flinkup.GuardedLoader")
            });
        }
    }

    #[test]
    #[ignore = "exhaustive, and too slow for CI"]
    fn an_archive_and_flinks_own_jar_can_be_part_of_the_build() {
        let mut project = Totals::with_python(Project::new());
        write_wheel(&project.path(""), "factor", "7");
        fs::rename(project.path("factor-1-py3-none-any.whl"), project.path("data.zip")).unwrap();
        let program = STREAMS.replace("+ FACTOR *", "+ int(open('in/factor.py').read()) *");
        fs::write(project.path("job.py"), program).unwrap();
        let jar = lab::flink_home(FLINK_1_20).join(format!("opt/flink-python-{FLINK_1_20}.jar"));
        // The name of the archive's folder is also that of a folder next to the runbook.
        let config = json!({"python.archives": "data.zip#in"});
        project.set(json!({"to": {"libraries": [jar], "config": config}}));
        project.expect("done", &["deploy", "--empty"]).found("python", "pass", "");
        assert_eq!(project.feed_until(7), [7]);
    }

    #[test]
    #[ignore = "exhaustive, and too slow for CI"]
    fn a_program_that_hangs_is_ended() {
        let mut project = Totals::with_python(Project::new());
        let file = project.path("pid");
        let program = format!(
            "import os, time\nopen({file:?}, 'w').write(str(os.getpid()))\ntime.sleep(600)"
        );
        fs::write(project.path("job.py"), program).unwrap();
        project.set(json!({"main-timeout": "5s"}));
        project.expect("refused", &["deploy", "--empty"]).found(
            "new-graph",
            "fail",
            "has not reached",
        );
        let process = format!("/proc/{}", fs::read_to_string(file).unwrap());
        lab::wait_until("Python to end", || !fs::exists(&process).unwrap());
    }

    #[test]
    #[ignore = "exhaustive, and too slow for CI"]
    fn a_data_stream_job_on_flink_2_3() {
        keyed_state_survives_and_a_rollback_gets_the_old_code(FLINK_2_3);
    }

    #[test]
    #[ignore = "exhaustive, and too slow for CI"]
    fn a_table_job_on_flink_1_20() {
        a_table_job_gets_its_files_and_its_requirements(FLINK_1_20);
    }
}
