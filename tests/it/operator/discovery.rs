//! `jobs` and `init` in a namespace, and flinkup inside a pod.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::operated::{Operated, SESSION_JOB};
use crate::harness::{Ran, flinkup};

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn init_writes_a_runbook_from_a_resource_that_jobs_lists() {
    let project = Operated::running(SESSION_JOB);
    project.operator.create(
        SESSION_JOB,
        "parked",
        json!({"deploymentName": "session", "job": {"state": "suspended"}}),
    );
    let run = |args: &[&str]| {
        Ran::of(flinkup(&project.path("")).envs(project.variables.clone()).args(args))
    };
    let listing = run(&["jobs", "--namespace", &project.name]).stdout;
    let row: Vec<_> = listing.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((row[0], row[1]), (&*project.job(), "RUNNING"));
    assert!(
        row.contains(&"flinksessionjob/orders")
            && listing.contains("flinksessionjob/parked has no job")
    );
    run(&["jobs", "--namespace", "default"]).said("cannot list resource");
    run(&["jobs", "--context", "other"]).said("cannot use the kubeconfig");
    run(&["init", "--context", "lab", "--job", "order"]).said("flinksessionjob/orders");

    let runbook = run(&["init", "--context", "lab", "--job", "orders"]).stdout;
    assert!(runbook.contains("uid `count`"), "{runbook}");
    fs::write(project.path("runbook.yaml"), &runbook).unwrap();
    project.expect("unchanged", &["plan"]);
    fs::write(project.path("runbook.yaml"), runbook.replace("v1.jar", "v2.jar")).unwrap();
    project.expect("done", &["plan"]).found("state-mapping", "pass", "");
}

#[test]
#[ignore = "needs Kubernetes and a registry"]
fn inside_a_pod_the_service_account_is_used() {
    let project = Operated::running(SESSION_JOB);
    project.kubectl(&["create", "serviceaccount", "upgrader"]);
    let account = format!("--serviceaccount={}:upgrader", project.name);
    project.kubectl(&["create", "rolebinding", "upgrader", "--role=flinkup", &account]);
    let folder = project.path("run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("token"), project.kubectl(&["create", "token", "upgrader"]).trim())
        .unwrap();
    fs::write(folder.join("namespace"), &project.name).unwrap();
    fs::copy(project.kubernetes.certificate(), folder.join("ca.crt")).unwrap();

    // The path of these files is fixed, so the process gets a mount of its own there.
    let own = project.scripted(&["upgrade"]);
    let mut pod = Command::new("unshare");
    pod.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount --bind run /var/run && exec "$@""#,
        "sh",
    ]);
    pod.arg(own.get_program()).args(own.get_args()).current_dir(project.path("")).env_clear();
    pod.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    pod.env_remove("KUBECONFIG").env("HOME", project.path(""));
    let port = project.kubernetes.server.rsplit(':').next().unwrap();
    pod.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
    Ran::of(&mut pod).expect("done");
    project.await_settled();
    project.prove_exactly_once(&["v1", "v2"]);
}
