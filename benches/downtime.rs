//! Measures the pause of an upgrade in the job's own output, and compares flinkup with two other
//! ways to upgrade. It also measures flinkup's memory with a large jar.
//!
//! Run it with `cargo bench`. docs/benchmarks.md describes the method.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use lab::{Cluster, FLINK_1_20, Jar, Output, wait_for};
use serde_json::{Value, json};
use wait4::Wait4;

const ROUNDS: usize = 9;

/// Replaces the running job with this jar.
type Way = fn(&Bench, old: &str, jar: &Path);

const WAYS: [(&str, Way); 3] = [
    ("flinkup", Bench::with_flinkup),
    ("REST script", Bench::with_rest),
    ("flink CLI", Bench::with_cli),
];

struct Bench {
    cluster: Rc<Cluster>,
    folder: PathBuf,
}

fn main() {
    let cluster = Rc::new(Cluster::for_benchmarks(FLINK_1_20));
    // Memory is measured first, because a child process starts with its parent's peak memory, and
    // the REST script holds jars in memory.
    memory(&Bench::start(&cluster, "memory"));
    blue_green(&Bench::start(&cluster, "blue-green"));
    println!("| Jar | Way | Median pause | Range | flinkup's ratio to it |\n|---|---|---|---|---|");
    for (label, megabytes) in [("40 KB", 0), ("100 MB", 100)] {
        let pauses = Bench::start(&cluster, label).pauses(megabytes);
        let ours = pauses[0][ROUNDS / 2] as f64;
        for ((way, _), pauses) in WAYS.iter().zip(pauses) {
            let (median, range) = (pauses[ROUNDS / 2], (pauses[0], pauses[ROUNDS - 1]));
            let ratio = ours / median as f64;
            println!(
                "| {label} | {way} | {median} ms | {} to {} ms | {ratio:.2} |",
                range.0, range.1
            );
        }
    }
}

/// Measures the longest gap in the output, with and without an upgrade.
fn blue_green(bench: &Bench) {
    let (out, jar) = (bench.folder.join("out"), bench.jar("green", 0));
    let steady = wait_for("output", || Some(Output::read(&out)).filter(|it| it.records() > 5000));
    let keys = json!({"strategy": "blue-green", "blue-green": {"duplicates": "accept"}});
    succeed(&mut bench.flinkup(&jar, keys));
    let output = wait_for("green", || Some(Output::read(&out)).filter(|it| it.is_led_by("green")));
    assert_eq!(output.lost(), 0);
    println!(
        "Blue/green: the longest silence is {} ms, and {} ms before it. None lost, {} written twice\n",
        output.longest_silence_ms(steady.records()),
        steady.longest_silence_ms(0),
        output.duplicated()
    );
}

fn memory(bench: &Bench) {
    let jar = bench.jar("large", 500);
    let mut upgrade = bench.flinkup(&jar, json!({}));
    let ended =
        upgrade.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
    assert!(ended.status.success());
    let megabytes = ended.rusage.maxrss as f64 / 1e6;
    println!("Peak memory of an upgrade to a 500 MB jar: {megabytes:.1} MB\n");
}

impl Bench {
    fn start(cluster: &Rc<Cluster>, name: &str) -> Self {
        let bench =
            Self { cluster: cluster.clone(), folder: cluster.folder().join(name.replace(' ', "")) };
        fs::create_dir(&bench.folder).unwrap();
        let request = json!({"programArgsList": bench.args(), "parallelism": 1});
        cluster.await_checkpoint(&cluster.submit(&bench.jar("first", 0), request));
        bench
    }

    /// Returns the sorted pauses of each way to upgrade. The ways take turns on one job, in an
    /// order that rotates. The first round only warms up the JVMs.
    fn pauses(&self, megabytes: usize) -> [Vec<u64>; 3] {
        let mut pauses = [const { Vec::new() }; 3];
        for round in 0..=ROUNDS {
            for way in (0..WAYS.len()).map(|turn| (round + turn) % WAYS.len()) {
                let build = format!("{round}-{way}");
                let jar = self.jar(&build, megabytes);
                WAYS[way].1(self, &self.job(), &jar);
                let output = wait_for("the new build's output", || {
                    Some(Output::read(&self.folder.join("out"))).filter(|out| out.is_led_by(&build))
                });
                assert_eq!(output.duplicated(), 0);
                pauses[way].extend(output.pauses_ms().last().filter(|_| round > 0));
                fs::remove_file(jar).unwrap();
            }
        }
        pauses.iter_mut().for_each(|pauses| pauses.sort_unstable());
        pauses
    }

    fn with_flinkup(&self, _old: &str, jar: &Path) {
        succeed(&mut self.flinkup(jar, json!({})));
    }

    fn flinkup(&self, jar: &Path, mut runbook: Value) -> Command {
        let Value::Object(usual) = json!({
            "version": 1,
            "job": "orders",
            "cluster": {"url": self.cluster.url},
            "savepoints": {"dir": self.savepoints()},
            "from": {"jar": "first.jar", "args": self.args()},
            "to": {"jar": jar, "args": self.args()},
            "validate": {"observe": "0s"},
        }) else {
            unreachable!()
        };
        runbook.as_object_mut().unwrap().extend(usual);
        let path = self.folder.join("runbook.yaml");
        fs::write(&path, runbook.to_string()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_flinkup"));
        command.args(["upgrade", "--yes"]).arg(path);
        command
    }

    /// The smallest script that works: it uploads and plans the jar, stops the job, polls every 10
    /// ms, and runs the jar. It checks nothing and records nothing.
    fn with_rest(&self, old: &str, jar: &Path) {
        let cluster = &self.cluster;
        let jar = cluster.upload(jar);
        let mut request = json!({"programArgsList": self.args(), "parallelism": 1});
        cluster.post(&format!("/jars/{jar}/plan"), request.clone());
        let stop = cluster
            .post(&format!("/jobs/{old}/stop"), json!({"targetDirectory": self.savepoints()}));
        let result = format!("/jobs/{old}/savepoints/{}", stop["request-id"].as_str().unwrap());
        request["savepointPath"] = loop {
            let reply = cluster.get(&result);
            if reply["status"]["id"] == "COMPLETED" {
                break reply["operation"]["location"].clone();
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        assert!(request["savepointPath"].is_string());
        cluster.post(&format!("/jars/{jar}/run"), request);
    }

    fn with_cli(&self, old: &str, jar: &Path) {
        let said = succeed(self.cluster.client().args(["stop", old, "-p"]).arg(self.savepoints()));
        let savepoint = said.split_once("Path: ").unwrap().1.trim();
        let mut run = self.cluster.client();
        succeed(run.args(["run", "-d", "-p", "1", "-s", savepoint]).arg(jar).args(self.args()));
    }

    fn jar(&self, build: &str, megabytes: usize) -> PathBuf {
        let path = self.folder.join(format!("{build}.jar"));
        Jar::named(build).with_megabytes(megabytes).write(self.cluster.version, &path);
        // Without this, the first way that syncs a file would wait for this jar to reach the disk.
        fs::File::open(&path).and_then(|file| file.sync_all()).unwrap();
        path
    }

    fn job(&self) -> String {
        self.cluster.jobs("orders", true).remove(0)
    }

    fn args(&self) -> [String; 2] {
        ["--out".to_owned(), self.folder.join("out").display().to_string()]
    }

    fn savepoints(&self) -> PathBuf {
        self.folder.join("savepoints")
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.cluster.jobs("orders", true).iter().for_each(|job| self.cluster.cancel(job));
    }
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
