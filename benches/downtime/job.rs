//! One running job, and the ways to replace it with its next build.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use lab::{Cluster, Jar, Output, S3, wait_for, wait_until};
use serde_json::{Value, json};

/// What kind of job it is.
#[derive(Clone)]
pub struct Shape {
    pub traits: &'static str,
    pub jar_megabytes: usize,
    pub state_megabytes: usize,
    pub args: Vec<String>,
    pub config: Value,
    /// The folder of the checkpoints and the savepoints, if that is on S3.
    pub bucket: Option<Bucket>,
}

#[derive(Clone)]
pub struct Bucket {
    pub url: String,
    pub endpoint: String,
    /// Where the server keeps the objects.
    pub folder: PathBuf,
}

#[derive(Clone)]
pub enum Way {
    /// With these keys in the runbook, and these flags.
    Flinkup(Value, &'static [&'static str]),
    RestScript,
    /// The same script with a checkpoint and a cancel in the place of the savepoint.
    RestScriptFromCheckpoint,
    Cli,
}

pub struct Job<'a> {
    cluster: &'a Cluster,
    shape: Shape,
    folder: tempfile::TempDir,
    builds: Cell<usize>,
}

/// One upgrade.
pub struct Upgrade {
    /// From the old build's last record to the new build's first.
    pub pause_ms: u64,
    /// flinkup's own JSON output.
    pub summary: Value,
}

impl Shape {
    pub fn small() -> Self {
        let (traits, jar_megabytes, state_megabytes, args, bucket) = Default::default();
        Self { traits, jar_megabytes, state_megabytes, args, config: json!({}), bucket }
    }

    /// The state has entries of 1 KB. The checkpoints are incremental, as they usually are.
    pub fn rocksdb(state_megabytes: usize) -> Self {
        let config = json!({
            "state.backend.type": "rocksdb",
            "state.backend.incremental": "true",
            "state.backend.rocksdb.memory.managed": "false",
        });
        Self { state_megabytes, config, ..Self::small() }
    }
}

impl Way {
    pub fn flinkup() -> Self {
        Self::Flinkup(json!({}), &[])
    }

    pub fn with_format(format: &str) -> Self {
        Self::Flinkup(json!({"savepoints": {"format": format}}), &[])
    }
}

impl<'a> Job<'a> {
    pub fn start(cluster: &'a Cluster, mut shape: Shape) -> Self {
        let folder = tempfile::tempdir_in(cluster.folder()).unwrap();
        let root = shape.bucket.as_ref().map(|bucket| bucket.url.clone());
        let root = root.unwrap_or_else(|| format!("file://{}", folder.path().display()));
        shape.config["state.checkpoints.dir"] = json!(format!("{root}/checkpoints"));
        let job = Self { cluster, shape, folder, builds: Cell::new(0) };
        cluster.submit(&job.jar("first", 0), job.run_request());
        wait_until("all of the state", || job.output().records() > job.shape.state_megabytes);
        job
    }

    /// Replaces the job, and checks that the output is still exact.
    pub fn upgrade(&self, way: &Way) -> Upgrade {
        let build = format!("build-{}", self.builds.replace(self.builds.get() + 1));
        let jar = self.jar(&build, self.shape.jar_megabytes);
        let mut summary = Value::Null;
        match way {
            Way::Flinkup(keys, flags) => {
                let printed = succeed(self.flinkup("upgrade", &jar, keys).args(*flags));
                summary = serde_json::from_str(&printed).unwrap();
            }
            Way::RestScript => self.with_rest(&jar, Self::stop),
            Way::RestScriptFromCheckpoint => self.with_rest(&jar, Self::checkpoint_and_cancel),
            Way::Cli => self.with_cli(&jar),
        }
        let output = self.await_output_of(&build);
        assert_eq!((output.lost(), output.duplicated()), (0, 0));
        assert!(output.miscounting_builds().is_empty());
        // The job has completed a checkpoint of its own, so it needs no savepoint any more.
        let root = self.shape.bucket.as_ref().map_or(self.folder.path(), |it| &it.folder);
        let _ = fs::remove_dir_all(root.join("savepoints"));
        fs::remove_file(jar).unwrap();
        Upgrade { pause_ms: *output.pauses_ms().last().unwrap(), summary }
    }

    /// The estimate in the plan of this upgrade.
    pub fn estimate(&self, keys: &Value) -> Value {
        let jar = self.jar("planned", self.shape.jar_megabytes);
        let plan: Value =
            serde_json::from_str(&succeed(&mut self.flinkup("plan", &jar, keys))).unwrap();
        plan["plan"]["estimate"].clone()
    }

    /// Waits until Flink no longer shows the checkpoints that wrote all of the state. Those of a
    /// job that has run for a while show little about its storage.
    pub fn await_steady_checkpoints(&self) {
        let path = format!("/jobs/{}/checkpoints", self.id());
        let completed = || self.cluster.get(&path)["counts"]["completed"].as_u64().unwrap();
        let wanted = completed() + 11;
        wait_until("later checkpoints", || completed() >= wanted);
    }

    pub fn flinkup(&self, verb: &str, jar: &Path, keys: &Value) -> Command {
        let build = |jar| json!({"jar": jar, "args": self.args(), "config": self.shape.config});
        let mut runbook = json!({
            "version": 1,
            "job": "orders",
            "cluster": {"url": self.cluster.url},
            "savepoints": {"dir": self.savepoints()},
            "from": build(Path::new("first.jar")),
            "to": build(jar),
            "validate": {"observe": "0s"},
        });
        add_keys(&mut runbook, keys);
        let path = self.folder.path().join("runbook.yaml");
        fs::write(&path, runbook.to_string()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_flinkup"));
        command.args([verb, "--yes", "--output", "json"]).arg(path);
        if let Some(bucket) = &self.shape.bucket {
            command.env("AWS_ACCESS_KEY_ID", S3::KEY_ID).env("AWS_SECRET_ACCESS_KEY", S3::SECRET);
            command.env("AWS_ENDPOINT_URL", &bucket.endpoint);
        }
        command
    }

    /// The smallest script that works: it uploads and plans the jar, ends the job, and runs the
    /// jar. It polls every 10 ms, checks nothing and records nothing.
    fn with_rest(&self, jar: &Path, end: fn(&Self, &str) -> String) {
        let (jar, mut request) = (self.cluster.upload(jar), self.run_request());
        self.cluster.post(&format!("/jars/{jar}/plan"), request.clone());
        request["savepointPath"] = end(self, &self.id()).into();
        request["restoreMode"] = "NO_CLAIM".into();
        self.cluster.post(&format!("/jars/{jar}/run"), request);
    }

    fn stop(&self, job: &str) -> String {
        let request = json!({"targetDirectory": self.savepoints()});
        let stop = self.cluster.post(&format!("/jobs/{job}/stop"), request);
        let result = format!("/jobs/{job}/savepoints/{}", stop["request-id"].as_str().unwrap());
        let reply = self.poll(&result, |reply| reply["status"]["id"] == "COMPLETED");
        reply["operation"]["location"].as_str().unwrap().to_owned()
    }

    /// It takes the triggered checkpoint to be the last, which a careful script could not do.
    fn checkpoint_and_cancel(&self, job: &str) -> String {
        let trigger = self.cluster.post(&format!("/jobs/{job}/checkpoints"), json!({}));
        let result = format!("/jobs/{job}/checkpoints/{}", trigger["request-id"].as_str().unwrap());
        let reply = self.poll(&result, |reply| reply["status"]["id"] == "COMPLETED");
        self.cluster.request_cancel(job);
        self.poll(&format!("/jobs/{job}/status"), |reply| reply["status"] == "CANCELED");
        let folder = self.shape.config["state.checkpoints.dir"].as_str().unwrap();
        format!("{folder}/{job}/chk-{}", reply["operation"]["checkpointId"])
    }

    fn poll(&self, path: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        loop {
            let reply = self.cluster.get(path);
            if is_ready(&reply) {
                return reply;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn with_cli(&self, jar: &Path) {
        let said =
            succeed(self.cluster.client().args(["stop", &self.id(), "-p", &self.savepoints()]));
        let savepoint = said.split_once("Path: ").unwrap().1.trim();
        let options = self.shape.config.as_object().unwrap().iter();
        let options = options.map(|(key, value)| format!("-D{key}={}", value.as_str().unwrap()));
        let mut run = self.cluster.client();
        run.arg("run").args(options).args(["-d", "-p", "1", "-s", savepoint]);
        succeed(run.arg(jar).args(self.args()));
    }

    pub fn jar(&self, build: &str, megabytes: usize) -> PathBuf {
        let path = self.folder.path().join(format!("{build}.jar"));
        let jar = Jar::named(build).with(self.shape.traits).with_megabytes(megabytes);
        jar.write(self.cluster.version, &path);
        // Without this, the first way that syncs a file would wait for others to reach the disk.
        rustix::fs::sync();
        path
    }

    pub fn output(&self) -> Output {
        Output::read(&self.folder.path().join("out"))
    }

    pub fn await_output_of(&self, build: &str) -> Output {
        wait_for("the new build's output", || Some(self.output()).filter(|it| it.is_led_by(build)))
    }

    fn id(&self) -> String {
        self.cluster.jobs("orders", true).remove(0)
    }

    fn run_request(&self) -> Value {
        let config = &self.shape.config;
        json!({"programArgsList": self.args(), "parallelism": 1, "flinkConfiguration": config})
    }

    fn args(&self) -> Vec<String> {
        let mut args = vec!["--out".into(), self.folder.path().join("out").display().to_string()];
        if self.shape.state_megabytes > 0 {
            args.extend(["--rows-mb".into(), self.shape.state_megabytes.to_string()]);
        }
        [args, self.shape.args.clone()].concat()
    }

    fn savepoints(&self) -> String {
        let checkpoints = self.shape.config["state.checkpoints.dir"].as_str().unwrap();
        format!("{}savepoints", checkpoints.strip_suffix("checkpoints").unwrap())
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.cluster.jobs("orders", true).iter().for_each(|job| self.cluster.cancel(job));
    }
}

fn add_keys(target: &mut Value, keys: &Value) {
    match keys.as_object() {
        Some(keys) => keys.iter().for_each(|(key, value)| add_keys(&mut target[key], value)),
        None => *target = keys.clone(),
    }
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
