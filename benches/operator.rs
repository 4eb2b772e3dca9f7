//! Measures the pause of an upgrade under the real Kubernetes operator, with its default intervals,
//! and compares flinkup with a plain `kubectl apply`.
//!
//! Run it with `cargo bench --bench operator`. docs/benchmarks.md describes the method.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use lab::{FLINK_1_20, Jar, Kubernetes, Operator, Output, Registry, wait_for, wait_until};
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const NAMESPACE: &str = "bench";
const JAR: &str = "/opt/flink/usrlib/orders.jar";

/// Has the job run this image.
type Way = fn(&Bench, image: &str);

const WAYS: [(&str, Way); 2] =
    [("flinkup", Bench::with_flinkup), ("kubectl apply", Bench::with_kubectl)];

struct Bench {
    operator: Operator,
    kubernetes: Arc<Kubernetes>,
    registry: Arc<Registry>,
    folder: PathBuf,
}

fn main() {
    if !Operator::is_real() {
        return println!("Nothing is measured, because the stand-in's times would say nothing.");
    }
    let folder = tempfile::tempdir().unwrap();
    let (kubernetes, registry) = (Arc::new(Kubernetes::start()), Arc::new(Registry::start()));
    let operator = Operator::start((kubernetes.clone(), registry.clone()), NAMESPACE, &[]);
    let bench = Bench { operator, kubernetes, registry, folder: folder.path().into() };
    bench.kubernetes.write_kubeconfig(&bench.folder.join("kubeconfig"), "admin", NAMESPACE);
    bench.replace(Bench::with_kubectl, "first");

    let mut pauses = [const { Vec::new() }; 2];
    for round in 0..ROUNDS {
        for way in (0..WAYS.len()).map(|turn| (round + turn) % WAYS.len()) {
            let output = bench.replace(WAYS[way].1, &format!("{round}-{way}"));
            assert_eq!((output.duplicated(), output.lost()), (0, 0));
            pauses[way].extend(output.pauses_ms().last());
        }
    }
    pauses.iter_mut().for_each(|pauses: &mut Vec<u64>| pauses.sort_unstable());
    println!("| Way | Median pause | Range | flinkup's ratio to it |\n|---|---|---|---|");
    for ((way, _), own) in WAYS.iter().zip(&pauses) {
        let (median, least, most) = (own[ROUNDS / 2], own[0], own[ROUNDS - 1]);
        let ratio = pauses[0][ROUNDS / 2] as f64 / median as f64;
        println!("| {way} | {median} ms | {least} to {most} ms | {ratio:.2} |");
    }
}

impl Bench {
    /// Returns once the new build writes, and the Kubernetes operator has seen it run.
    fn replace(&self, way: Way, build: &str) -> Output {
        let jar = self.folder.join("orders.jar");
        Jar::named(build).write(FLINK_1_20, &jar);
        self.registry.push(build, FLINK_1_20, &[(JAR, &fs::read(jar).unwrap())]);
        way(self, &self.registry.image(build));
        let path = self.operator.path("FlinkDeployment", "orders");
        wait_until("the Kubernetes operator", || {
            let resource = self.kubernetes.get(&path).unwrap();
            Operator::has_deployed(&resource)
                && resource["status"]["jobStatus"]["state"] == "RUNNING"
        });
        let read = || Some(Output::read(&self.folder.join("out"))).filter(|it| it.is_led_by(build));
        wait_for("the new build's output", read)
    }

    fn with_flinkup(&self, image: &str) {
        let runbook = json!({
            "version": 1,
            "job": "orders",
            "cluster": {"kubernetes": {"resource": "flinkdeployment/orders"}},
            "to": {"image": image},
            "image-check": "off",
            "validate": {"observe": "0s"},
        });
        let mut flinkup = Command::new(env!("CARGO_BIN_EXE_flinkup"));
        flinkup.args(["upgrade", "--yes", &self.write("runbook.yaml", &runbook)]);
        let ran = flinkup.env("KUBECONFIG", self.folder.join("kubeconfig")).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    }

    fn with_kubectl(&self, image: &str) {
        let folder = |name| format!("file://{}", self.folder.join(name).display());
        let pod = json!({"resource": {"cpu": 1, "memory": "1024m"}});
        let spec = json!({
            "image": image, "flinkVersion": "v1_20", "serviceAccount": "flink",
            "jobManager": pod, "taskManager": pod,
            "flinkConfiguration": {"state.savepoints.dir": folder("savepoints"), "state.checkpoints.dir": folder("checkpoints")},
            "job": {"jarURI": format!("local://{JAR}"), "args": ["--out", folder("out")], "parallelism": 1, "upgradeMode": "savepoint"},
        });
        let manifest = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": {"name": "orders"}, "spec": spec});
        self.kubernetes.kubectl(NAMESPACE, &["apply", "-f", &self.write("orders.yaml", &manifest)]);
    }

    fn write(&self, name: &str, content: &Value) -> String {
        let path = self.folder.join(name);
        fs::write(&path, content.to_string()).unwrap();
        path.display().to_string()
    }
}
