//! TLS on Flink's own REST port, a gateway in front of it, proxies, and jars from URLs.

use std::fs;
use std::sync::Arc;

use lab::{
    Cluster, FLINK_1_17, FLINK_1_20, FLINK_2_3, Jar, Proxy, Reply, S3, certificates, wait_for,
    wait_until,
};
use serde_json::json;

use crate::harness::{Gate, Project, QUICK, Ran, When, flinkup};

const MODERN: (&str, &str) = ("security.ssl.algorithms", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256");

fn with_tls(version: &'static str, extra: &[(&str, &str)]) -> Project {
    let [keys, trust] =
        ["server.p12", "trust.p12"].map(|name| certificates().join(name).display().to_string());
    let settings = [
        QUICK,
        ("security.ssl.rest.enabled", "true"),
        ("security.ssl.rest.keystore", &keys),
        ("security.ssl.rest.keystore-password", "password"),
        ("security.ssl.rest.key-password", "password"),
        ("security.ssl.rest.truststore", &trust),
        ("security.ssl.rest.truststore-password", "password"),
    ];
    let mut project =
        Project::with(Arc::new(Cluster::start(version, &[&settings, extra].concat())));
    project.set(json!({"cluster": {"ca-file": certificates().join("ca.pem")}, "from": null}));
    project
}

/// Tries to deploy `v1.jar` until the cluster is up and the deploy succeeds.
fn deploy(project: &mut Project) {
    project.set(json!({"to": {"jar": "v1.jar"}}));
    wait_until("the first start", || {
        project.spawn(&["deploy", "--empty"]).finish().code == Some(0)
    });
    project.set(json!({"to": {"jar": "v2.jar"}}));
}

fn assert_whole_after_retiring(project: &Project) {
    project.expect("done", &["retire"]);
    let output = project.output();
    assert_eq!((output.builds(), output.lost(), output.duplicated()), (vec!["v1", "v2"], 0, 0));
    output.assert_drained_whole();
}

#[test]
fn an_upgrade_works_with_a_private_ca_an_https_proxy_and_a_jar_from_https() {
    // Flink serves every file in the folder of `web.log.path`.
    let mut project =
        with_tls(FLINK_1_20, &[MODERN, ("web.log.path", "/proc/self/cwd/config.yaml")]);
    deploy(&mut project);
    let url = project.cluster.url.clone();
    fs::rename(project.path("v2.jar"), project.cluster.folder().join("v2.jar")).unwrap();
    project
        .set(json!({"to": {"jar": format!("{url}/jobmanager/logs/typo.jar?signature=hunter2")}}));
    let missing = project.expect("error", &["plan"]);
    assert!(!missing.said("cannot download typo.jar").said("HTTP 404").stdout.contains("hunter2"));

    let proxy = Proxy::start(&url, |_| Reply::Forward);
    project.variables = vec![("HTTPS_PROXY", proxy.url.clone())];
    project.set(json!({"to": {"jar": format!("{url}/jobmanager/logs/v2.jar?signature=hunter2")}}));
    assert_eq!(project.expect("done", &["upgrade"]).text("message"), "upgraded to v2.jar");
    assert!(proxy.count("CONNECT", "") > 1);
    assert!(
        project
            .stored("runs")
            .iter()
            .all(|run| !fs::read_to_string(run).unwrap().contains("hunter2"))
    );
    assert_whole_after_retiring(&project);

    project.set(json!({"cluster": {"ca-file": certificates().join("trust.p12")}}));
    project.expect("error", &["status"]).said("holds no PEM certificate").said("keytool");
    project.set(json!({"cluster": {"ca-file": certificates().join("client.pem")}}));
    project.expect("error", &["status"]).said("UnknownIssuer").said("`cluster.ca-file`");
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn an_upgrade_works_with_a_client_certificate() {
    let mut project =
        with_tls(FLINK_2_3, &[MODERN, ("security.ssl.rest.authentication-enabled", "true")]);
    let [ca, cert, key] =
        ["ca.pem", "client.pem", "client.key"].map(|name| certificates().join(name));
    project.set(json!({"cluster": {"client-cert": cert, "client-key": key}}));
    deploy(&mut project);
    project.expect("done", &["upgrade"]);
    let mut jobs = flinkup(&project.path(""));
    jobs.args(["jobs", "-o", "json", "--url", &project.cluster.url, "--ca-file"]).arg(ca);
    Ran::of(&mut jobs).expect("error").said("`cluster.client-cert`");
    Ran::of(jobs.arg("--client-cert").arg(cert).arg("--client-key").arg(key)).expect("done");
    assert_whole_after_retiring(&project);

    project.set(json!({"cluster": {"client-key": null}}));
    project.expect("error", &["status"]).said("an unencrypted PEM key");
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn the_default_cipher_of_an_older_flink_is_named() {
    let project = with_tls(FLINK_1_17, &[]);
    let refused = wait_for("the port to open", || {
        Some(project.expect("error", &["status"])).filter(|ran| !ran.stderr.contains("refused"))
    });
    refused.said("`security.ssl.algorithms`");
}

#[test]
fn a_run_is_resumed_through_a_gateway_with_a_path_prefix_and_a_login() {
    let (mut project, _) = Project::running();
    let gate = Gate::before(&mut project, "POST", "/run", When::Never);
    // `me:p@ss w0rd`
    const LOGIN: &str = "bWU6cEBzcyB3MHJk";
    let gateway = Proxy::start(&gate.proxy.url, |request| {
        let is_known = [LOGIN, "x-tenant: shop", "x-api-key: typed-key"]
            .iter()
            .all(|part| request.head.contains(part));
        match request.path.strip_prefix("/team/flink/") {
            Some("jobmanager/environment") | None => Reply::Answer(
                500,
                json!({"errors": [request.head.replace("\r\n", " ")]}).to_string(),
            ),
            Some(_) if is_known => Reply::Garble("/team/flink/", "/"),
            Some(_) => Reply::Answer(401, "<html>Sign in".into()),
        }
    });
    project.variables = vec![("PASSWORD", "p@ss w0rd".into())];
    project.set(json!({"cluster": {"url": format!("{}/team/flink/", gateway.url)}}));
    project.expect("error", &["plan"]).said("authentication failed");
    project.set(json!({"cluster": {
        "basic-auth": {"user": "me", "password": "${secret:PASSWORD}"},
        "headers": {"X-Tenant": "shop", "X-Api-Key": "typed-key"},
    }}));
    let upgrade = project.spawn(&["upgrade"]);
    gate.await_request();
    drop(upgrade);
    let resumed = project.expect("done", &["resume"]);
    project.prove_exactly_once(&["v1", "v2"]);

    project.set(json!({"cluster": {"url": gateway.url}}));
    let echoed = project.expect("error", &["status"]);
    let mut all =
        format!("{}{}{}", resumed.stderr, echoed.said("x-tenant: shop").stdout, echoed.stderr);
    all.extend(project.stored("runs").iter().map(|run| fs::read_to_string(run).unwrap()));
    for secret in [LOGIN, "w0rd", "typed-key"] {
        assert!(!all.contains(secret), "{secret} in:\n{all}");
    }
}

#[test]
fn runs_work_with_a_jar_from_s3_and_through_an_http_proxy() {
    let (mut project, _) = Project::running();
    fs::create_dir_all(project.path("buckets/builds")).unwrap();
    fs::rename(project.path("v2.jar"), project.path("buckets/builds/orders 2.jar")).unwrap();
    let s3 = S3::start(&project.path("buckets"), true);
    project.set(json!({"to": {"jar": "s3://builds/orders 2.jar"}}));
    project.variables = vec![("AWS_ENDPOINT_URL", s3.url.clone())];
    project.expect("done", &["upgrade"]).said("Download orders 2.jar");

    let proxy = Proxy::start(&project.cluster.url, |_| Reply::Forward);
    project.variables = vec![("HTTP_PROXY", proxy.url.clone())];
    project.expect("done", &["rollback"]);
    assert_eq!(proxy.count("POST", "/run"), 1);
}

#[test]
fn a_plain_text_password_is_refused_and_never_shown() {
    let (mut project, old) = Project::running();
    let args = project.args(&["--db", "jdbc:postgresql://db/shop?password=hunter2"]);
    project.set(json!({"to": {"args": args, "config": {"s3.secret-key": "hunter3"}}}));
    let mut all = String::new();
    for (build, command) in
        [(Jar::named("v2"), "plan"), (Jar::named("v2").with("main-throws"), "upgrade")]
    {
        project.jar("v2.jar", build);
        let refusal = project.expect("refused", &[command]);
        refusal.found("plain-secret", "fail", "argument 2").found(
            "plain-secret",
            "fail",
            "s3.secret-key",
        );
        all += &format!("{}{}", refusal.stdout, refusal.stderr);
    }
    all.extend(project.stored("runs").iter().map(|run| fs::read_to_string(run).unwrap()));
    assert!(all.contains("password=***") && !all.contains("hunter"), "{all}");
    project.assert_untouched(&old);
}
