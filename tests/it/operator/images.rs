//! A runbook that names only an image gets the checks of its state from that image.

use std::fs;

use lab::{Registry, S3, pyflink};
use serde_json::json;

use crate::harness::STREAMS;
use crate::harness::operated::{DEPLOYMENT, JAR, Operated, SESSION_JOB};

fn checking_images(kind: &'static str) -> Operated {
    let mut project = Operated::new(kind, &[]);
    project.set(json!({"image-check": null}));
    project
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn a_faulty_image_is_refused_and_an_overwritten_tag_does_not_spoil_the_rollback() {
    let project = checking_images(DEPLOYMENT);
    let running = project.publish("v1", "needs-region");
    let container =
        json!({"name": "flink-main-container", "env": [{"name": "REGION", "value": "north"}]});
    let mut project = project.start(json!({"podTemplate": {"spec": {"containers": [container]}}}));
    let (job, missing) = (project.job(), project.image("missing"));

    project.set(json!({"to": {"image": missing}}));
    project.expect("refused", &["upgrade"]).found("image", "fail", "does not have the image");
    project.push("missing", project.cluster.version, &[("/opt/flink/job/other.jar", b"")]);
    project.expect("refused", &["upgrade"]).found("image", "fail", &format!("{JAR} in"));
    project.release("v2", "needs-region uid-changed");
    project.expect("refused", &["upgrade"]).found("state-mapping", "fail", "count");
    assert_eq!(project.job(), job);

    let new = project.publish("v2", "needs-region");
    project.publish("v1", "main-throws");
    let upgraded = project.expect("done", &["upgrade"]);
    upgraded.found("image", "pass", &new).found("image", "warn", &format!("runs {running}"));
    upgraded.found("old-graph", "pass", "").found("dry-start", "pass", "");
    assert!(project.has_stored(&running) && !project.has_stored(Registry::PASSWORD));

    project.await_settled();
    let rolled_back = project.expect("done", &["rollback"]);
    rolled_back.found("image", "warn", &running).found("old-graph", "skipped", "old image");
    assert_eq!(project.resource()["spec"]["image"], format!("{}@{running}", project.image("v1")));
    project.await_settled();
    project.prove_by_output("v1");
}

/// CI has no time for these tests.
mod exhaustive {
    use super::*;

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn the_registry_is_reached_with_a_helper_or_a_pull_secret_and_the_cache_keeps_to_its_limit() {
        let secrets =
            json!({"podTemplate": {"spec": {"imagePullSecrets": [{"name": "registry"}]}}});
        let mut project = checking_images(DEPLOYMENT).start(secrets);
        project.set(json!({"dry-start": "off"}));
        fs::write(project.path("config.json"), "{}").unwrap();
        project.expect("done", &["plan"]).found("image", "inconclusive", "asks for a login");

        let login = json!({"Username": Registry::USER, "Secret": Registry::PASSWORD});
        project.script("docker-credential-lab", &format!("cat >/dev/null; echo '{login}'"));
        fs::write(project.path("config.json"), json!({"credsStore": "lab"}).to_string()).unwrap();
        let path = format!("{}:{}", project.path("").display(), std::env::var("PATH").unwrap());
        project.variables.push(("PATH", path));
        project.expect("done", &["plan"]).found("state-mapping", "pass", "");
        let layers = |project: &Operated| {
            fs::read_dir(project.path("cache/flinkup/layers")).unwrap().count()
        };
        assert_eq!(layers(&project), 3, "the two images share the layer with Flink");

        fs::remove_file(project.path("config.json")).unwrap();
        let content =
            format!("--from-literal=.dockerconfigjson={}", project.registry.docker_config());
        project.kubectl(&["create", "secret", "generic", "registry", &content]);
        project.kubectl(&[
            "create",
            "role",
            "secret",
            "--verb=get",
            "--resource=secrets",
            "--resource-name=registry",
        ]);
        project.kubectl(&["create", "rolebinding", "secret", "--role=secret", "--user=flinkup"]);
        project.variables.push(("FLINKUP_IMAGE_CACHE", "10MB".into()));
        project.release("v2", "main-throws");
        project.expect("refused", &["plan"]).found("new-graph", "fail", "no price list");
        assert!(layers(&project) < 2);

        // The pod would get this variable, so the failure on this machine proves nothing.
        project.variables.pop();
        project.release("v2", "needs-region");
        let region = json!({"name": "REGION", "valueFrom": {"secretKeyRef": {"name": "shop", "key": "region"}}});
        let container = json!({"name": "flink-main-container", "env": [region]});
        project.set(
            json!({"to": {"patch": {"spec": {"podTemplate": {"spec": {"containers": [container]}}}}}}),
        );
        project.expect("done", &["plan"]).found("new-graph", "inconclusive", "REGION is not set");
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_jar_is_fetched_from_its_uri_and_rehearsed_on_the_flink_of_the_sessions_image() {
        let mut project = checking_images(SESSION_JOB).start(json!({}));
        let job = project.job();
        project.set(json!({"rehearsal": {"sinks": "tap", "run-for": "1s"}}));
        // Each build signs its output in that column.
        let rehearsed = project.expect("refused", &["rehearse"]);
        rehearsed.said("Start a private cluster").found("output-diff", "fail", "are in `column_2`");
        rehearsed.found("dry-start", "pass", "").found("recovery", "pass", "");
        project.set(json!({"rehearsal": null}));
        assert_eq!(project.live_jobs(), [job]);

        fs::create_dir_all(project.path("buckets/jars")).unwrap();
        let s3 = S3::start(&project.path("buckets"), false);
        project.publish("v3", "uid-changed");
        s3.put("jars/v3.jar", &fs::read(project.path("v3.jar")).unwrap());
        project.variables.push(("AWS_ENDPOINT_URL", s3.url.clone()));
        project.set(json!({"dry-start": "off"}));
        for folder in ["s3://jars".to_owned(), format!("{}/jars", s3.url)] {
            project.set(json!({"to": {"jar-uri": format!("{folder}/v3.jar")}}));
            project.expect("refused", &["plan"]).found("state-mapping", "fail", "count");
            project.set(json!({"to": {"jar-uri": format!("{folder}/v4.jar")}}));
            project.expect("refused", &["plan"]).found("image", "fail", "v4.jar does not exist");
        }
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_sql_script_in_the_image_is_checked() {
        const SCRIPT: &str = "/opt/flink/usrlib/scripts/totals.sql";
        let mut project = checking_images(DEPLOYMENT);
        let publish = |project: &Operated, build, totals: &str| {
            let script = format!(
                "CREATE TABLE orders (shop INT, amount INT) WITH ('connector' = 'datagen', \
                 'rows-per-second' = '20', 'fields.shop.min' = '1', 'fields.shop.max' = '5');\n\
                 CREATE TABLE totals (shop INT, total BIGINT) WITH ('connector' = 'blackhole');\n\
                 INSERT INTO totals SELECT shop, {totals} FROM orders GROUP BY shop"
            );
            let jar = fs::read(project.path("v1.jar")).unwrap();
            project.push(
                build,
                project.cluster.version,
                &[(JAR, &jar), (SCRIPT, script.as_bytes())],
            );
        };
        publish(&project, "v1", "COUNT(*)");
        project.set(json!({"name": "orders", "job": null, "job-pattern": ".*"}));
        let project = project.create(json!({
            "flinkConfiguration": {"execution.checkpointing.interval": "300ms"},
            "job": {"entryClass": "sample.SqlRunner", "args": [SCRIPT]},
        }));
        project.operator.cluster("orders").await_checkpoint(&project.job());

        publish(&project, "v2", "COUNT(*) + MAX(amount)");
        let refused = project.expect("refused", &["plan"]);
        assert!(
            refused.keys("fail").iter().all(|key| key.starts_with("state-")),
            "{}",
            refused.stderr
        );
        publish(&project, "v2", "COUNT(*)");
        project.expect("done", &["upgrade"]).found("state-mapping", "pass", "");
        assert_eq!(project.resource()["spec"]["job"]["args"], json!([SCRIPT]));
    }

    #[test]
    #[ignore = "needs Kubernetes and a registry"]
    fn a_pyflink_program_in_the_image_is_checked() {
        const PROGRAM: &str = "/opt/flink/usrlib/job.py";
        let mut project = checking_images(DEPLOYMENT);
        let (flink, python) = (project.cluster.version, pyflink(project.cluster.version));
        let publish = |project: &Operated, build, uid: &str| {
            let program = STREAMS
                .replace(r#"uid("total")"#, "uid(UID)")
                .replace("FACTOR = 1", "from ids import UID\nFACTOR = 1");
            let module = format!("UID = '{uid}'");
            project.push(
                build,
                flink,
                &[(PROGRAM, program.as_bytes()), ("/opt/flink/usrlib/ids.py", module.as_bytes())],
            );
        };
        publish(&project, "v1", "total");
        fs::create_dir(project.path("in")).unwrap();
        fs::write(project.path("in/1"), "north,1\n").unwrap();
        project.variables.push(("PYFLINK_CLIENT_EXECUTABLE", python.display().to_string()));
        let args = json!([
            "-pyclientexec",
            python,
            "-pyexec",
            python,
            "-py",
            PROGRAM,
            "--name",
            project.name,
            "--input",
            project.path("in"),
            "--output",
            project.path("out"),
        ]);
        let project = project.create(json!({"job": {
            "jarURI": format!("local:///opt/flink/opt/flink-python-{flink}.jar"),
            "entryClass": "org.apache.flink.client.python.PythonDriver",
            "args": args,
            "parallelism": 1,
        }}));
        project.operator.cluster("orders").await_checkpoint(&project.job());

        publish(&project, "v2", "renamed");
        project.expect("refused", &["plan"]).found("state-mapping", "fail", "");
        publish(&project, "v2", "total");
        project.expect("done", &["upgrade"]).found("state-mapping", "pass", "");
    }
}
