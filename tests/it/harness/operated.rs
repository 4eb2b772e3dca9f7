//! A project whose job is a resource on a real API server, with its images in a real registry.
//!
//! `FLINKUP_LAB_FLINK` chooses another Flink than 1.20, and `FLINKUP_LAB_HA` turns Kubernetes high
//! availability on.

use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{env, fs};

use lab::{Cluster, FLINK_1_20, Jar, Kubernetes, Operator, Registry, wait_until};
use serde_json::{Value, json};

use super::pool::Pool;
use super::{FRESH, Project, QUICK, Settings, merge};

pub const DEPLOYMENT: &str = "FlinkDeployment";
pub const SESSION_JOB: &str = "FlinkSessionJob";
pub const BLUE_GREEN: &str = "FlinkBlueGreenDeployment";
/// Where each image has the job's jar.
pub const JAR: &str = "/opt/flink/job/orders.jar";

pub struct Operated {
    pub operator: Operator,
    pub kubernetes: Arc<Kubernetes>,
    pub registry: Arc<Registry>,
    /// The spec that the resource was created with.
    pub first_spec: Value,
    kind: &'static str,
    project: Project,
}

impl Operated {
    /// Says so if a test cannot run for want of FlinkBlueGreenDeployment.
    pub fn has_blue_green() -> bool {
        let is_there = Operator::is_recent();
        if !is_there {
            say_skipped("this Kubernetes operator has no FlinkBlueGreenDeployment");
        }
        is_there
    }

    pub fn running(kind: &'static str) -> Self {
        Self::new(kind, &[]).start(json!({}))
    }

    /// The runbook changes the image, or the jar's URI, from `v1` to `v2`, and checks no image.
    /// flinkup has only the role that the docs give, in the namespace that its kubeconfig context
    /// names. `defaults` is the Kubernetes operator's own configuration. No job runs yet.
    pub fn new(kind: &'static str, defaults: &[(&str, &str)]) -> Self {
        Self::with_session(kind, defaults, &[QUICK])
    }

    /// Like `new`, with these settings for the session cluster that a FlinkSessionJob runs on.
    pub fn with_session(kind: &'static str, defaults: &[(&str, &str)], session: Settings) -> Self {
        static SERVER: Pool<(), Kubernetes> = Pool::new();
        static REGISTRY: Pool<(), Registry> = Pool::new();
        let flink = env::var("FLINKUP_LAB_FLINK").map_or(FLINK_1_20, |version| version.leak());
        let mut project = match kind {
            SESSION_JOB => Project::on(flink, session),
            _ => Project::with(Arc::new(Cluster::vacant(flink, &[]))),
        };
        let (kubernetes, name) = (SERVER.share((), Kubernetes::start), project.name.clone());
        let registry = REGISTRY.share((), Registry::start);
        let defaults = [&Operator::QUICK, defaults].concat();
        let operator = Operator::start((kubernetes.clone(), registry.clone()), &name, &defaults);

        let role = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rbac.yaml");
        kubernetes.kubectl(&name, &["create", "-f", role]);
        let binding = ["create", "rolebinding", "flinkup", "--role=flinkup", "--user=flinkup"];
        kubernetes.kubectl(&name, &binding);
        kubernetes.write_kubeconfig(&project.path("kubeconfig"), "flinkup", &name);
        fs::write(project.path("config.json"), registry.docker_config().to_string()).unwrap();
        for (variable, file) in [("KUBECONFIG", "kubeconfig"), ("DOCKER_CONFIG", "")] {
            project.variables.push((variable, project.path(file).display().to_string()));
        }
        project.set(json!({
            "cluster": {"url": null, "kubernetes": {"resource": format!("{kind}/orders")}},
            "savepoints": null,
            "from": null,
            "to": {"jar": null, "args": null},
            "image-check": "off",
        }));

        let first_spec = Value::Null;
        let mut own = Self { operator, kubernetes, registry, first_spec, kind, project };
        own.publish("v1", "");
        own.release("v2", "");
        own
    }

    /// Creates the resource with `v1` and this patch on its spec, and waits for the job's output.
    pub fn start(self, patch: Value) -> Self {
        let own = self.create(patch);
        own.await_output_of("v1");
        own
    }

    /// Like `start`, for a job that may not be the sample job.
    pub fn create(mut self, patch: Value) -> Self {
        let folder = |name| format!("file://{}", self.path(name).display());
        let mut spec = self.cluster_spec();
        if self.kind == SESSION_JOB {
            self.operator.adopt_session(spec, &self.cluster);
            spec = json!({"deploymentName": "session", "job": {"jarURI": folder("v1.jar")}});
        } else {
            spec["job"]["jarURI"] = format!("local://{JAR}").into();
        }
        let own = json!({
            "flinkConfiguration": {"state.savepoints.dir": folder("savepoints"), "state.checkpoints.dir": folder("checkpoints")},
            "job": {"args": self.args(&[]), "parallelism": 2, "upgradeMode": "savepoint"},
        });
        merge(&mut spec, own);
        if self.kind != SESSION_JOB && env::var_os("FLINKUP_LAB_HA").is_some() {
            merge(&mut spec, self.high_availability());
        }
        if self.kind == BLUE_GREEN {
            spec = json!({"template": {"spec": spec}});
        }
        merge(&mut spec, patch);
        self.operator.create(self.kind, "orders", spec.clone());
        self.first_spec = spec;
        self.await_settled();
        self
    }

    fn cluster_spec(&self) -> Value {
        let resource = json!({"resource": {"cpu": 1, "memory": "1024m"}});
        json!({
            "image": self.image("v1"),
            "flinkVersion": flink_version(self.cluster.version),
            "serviceAccount": "flink",
            "jobManager": resource,
            "taskManager": resource,
            "flinkConfiguration": {
                "taskmanager.numberOfTaskSlots": "4",
                "cluster.registration.error-delay": "200",
                "cluster.registration.refused-registration-delay": "200",
                QUICK.0: QUICK.1,
                FRESH.0: FRESH.1,
            },
        })
    }

    /// The patch on a spec that turns high availability on.
    pub fn high_availability(&self) -> Value {
        json!({"flinkConfiguration": {
            "high-availability.type": "kubernetes",
            "high-availability.storageDir": format!("file://{}", self.path("recovery").display()),
        }})
    }

    /// The name of this build's image.
    pub fn image(&self, build: &str) -> String {
        self.registry.image(&format!("{}-{build}", self.name))
    }

    /// Pushes an image with these files, and returns its digest.
    pub fn push(&self, build: &str, flink: &str, files: &[(&str, &[u8])]) -> String {
        self.registry.push(&format!("{}-{build}", self.name), flink, files)
    }

    /// Builds the sample job with these traits, as a jar and as an image. Returns the digest.
    pub fn publish(&self, build: &str, traits: &str) -> String {
        let file = format!("{build}.jar");
        self.jar(&file, Jar::named(build).with(traits));
        self.push(build, self.cluster.version, &[(JAR, &fs::read(self.path(&file)).unwrap())])
    }

    /// Publishes a build, and names it in the runbook's `to`.
    pub fn release(&mut self, build: &str, traits: &str) {
        self.publish(build, traits);
        let to = match self.kind {
            SESSION_JOB => json!({"jar-uri": format!("file://{}.jar", self.path(build).display())}),
            _ => json!({"image": self.image(build)}),
        };
        self.set(json!({"to": to}));
    }

    pub fn resource(&self) -> Value {
        self.kubernetes.get(&self.operator.path(self.kind, "orders")).unwrap()
    }

    pub fn job(&self) -> String {
        self.resource()["status"]["jobStatus"]["jobId"].as_str().unwrap().into()
    }

    pub fn patch(&self, patch: Value) {
        self.kubernetes.patch(&self.operator.path(self.kind, "orders"), &patch);
    }

    pub fn kubectl(&self, args: &[&str]) -> String {
        self.kubernetes.kubectl(&self.name, args)
    }

    /// Waits until the Kubernetes operator has deployed the spec, and reports that the job runs.
    pub fn await_settled(&self) {
        wait_until("the Kubernetes operator", || {
            let resource = self.resource();
            resource["status"]["jobStatus"]["state"] == "RUNNING"
                && (self.kind == BLUE_GREEN || Operator::has_deployed(&resource))
        });
    }
}

pub fn say_skipped(reason: &str) {
    // The test harness would hide the output of `eprintln!`.
    let _ = writeln!(io::stderr(), "skipped: {reason}");
}

/// A version as a spec names it: `v1_20` for 1.20.5.
pub fn flink_version(version: &str) -> String {
    format!("v{}", version.rsplit_once('.').unwrap().0.replace('.', "_"))
}

impl Deref for Operated {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Operated {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}
