//! A standalone session cluster: one JobManager and one TaskManager, on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::distribution::home;
use crate::java::{self, Server, opens};
use crate::{Kafka, S3, free_ports, tools, wait_for, wait_until};

const SETTINGS: &[(&str, &str)] = &[
    ("jobmanager.rpc.address", "127.0.0.1"),
    ("jobmanager.bind-host", "127.0.0.1"),
    ("rest.address", "127.0.0.1"),
    ("rest.bind-address", "127.0.0.1"),
    ("taskmanager.host", "127.0.0.1"),
    ("taskmanager.bind-host", "127.0.0.1"),
    ("taskmanager.numberOfTaskSlots", "24"),
    // The TaskManager starts at the same time as the JobManager, so it should retry soon.
    ("cluster.registration.error-delay", "200"),
    ("cluster.registration.refused-registration-delay", "200"),
    ("restart-strategy.type", "fixed-delay"),
    ("restart-strategy.fixed-delay.attempts", "2147483647"),
];

/// Flink's start scripts would compute these, but they need four more JVM starts to do so.
pub(crate) const TASK_MANAGER_MEMORY: &[(&str, &str)] = &[
    ("taskmanager.cpu.cores", "2"),
    ("taskmanager.memory.task.heap.size", "768m"),
    ("taskmanager.memory.task.off-heap.size", "0"),
    ("taskmanager.memory.framework.heap.size", "128m"),
    ("taskmanager.memory.framework.off-heap.size", "128m"),
    ("taskmanager.memory.managed.size", "128m"),
    ("taskmanager.memory.network.min", "128m"),
    ("taskmanager.memory.network.max", "128m"),
    ("taskmanager.memory.jvm-metaspace.size", "256m"),
    ("taskmanager.memory.jvm-overhead.min", "192m"),
    ("taskmanager.memory.jvm-overhead.max", "192m"),
];

pub(crate) const JOB_MANAGER: &str =
    "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint";
pub(crate) const APPLICATION: &str =
    "org.apache.flink.container.entrypoint.StandaloneApplicationClusterEntryPoint";
pub(crate) const TASK_MANAGER: &str = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner";

/// A running cluster. Dropping it ends its processes and removes its files.
pub struct Cluster {
    pub version: &'static str,
    pub url: String,
    http: ureq::Agent,
    /// The JobManager, then the TaskManager.
    processes: Mutex<Vec<Server>>,
    zookeeper: Option<Server>,
    is_optimised: bool,
    job_manager_options: Option<String>,
    folder: TempDir,
}

impl Cluster {
    /// A setting that puts the Kafka connector on the cluster's own class path.
    pub const WITH_KAFKA: (&str, &str) = ("lab.connector", "kafka");

    /// A setting that puts Hadoop's classes on the cluster's own class path, as Iceberg needs them.
    pub const WITH_HADOOP: (&str, &str) = ("lab.library", "hadoop");
    /// A setting that puts a library that ends the JVM on the cluster's own class path.
    pub const WITH_TOOLBOX: (&str, &str) = ("lab.library", "toolbox");
    /// A setting whose value the JobManager's JVM gets as its options.
    pub const JVM_OPTIONS: &str = "lab.jobmanager.jvm";

    /// Starts a cluster with `settings` on top of the lab's, and waits for its slots.
    pub fn start(version: &'static str, settings: &[(&str, &str)]) -> Self {
        Self::start_with(version, settings, false)
    }

    /// Starts a cluster with Java's optimising compiler, as in production. The tests turn that
    /// compiler off to start sooner, but then Flink needs several times as long to hash a large
    /// jar.
    pub fn for_benchmarks(version: &'static str, settings: &[(&str, &str)]) -> Self {
        Self::start_with(version, settings, true)
    }

    fn start_with(version: &'static str, settings: &[(&str, &str)], is_optimised: bool) -> Self {
        let mut cluster = Self::vacant(version, settings);
        cluster.is_optimised = is_optimised;
        cluster.processes =
            Mutex::new([JOB_MANAGER, TASK_MANAGER].map(|class| cluster.launch(class, &[])).into());
        // The lab's HTTP client has no TLS, so the caller has to wait for a cluster that uses TLS.
        if cluster.url.starts_with("http:") {
            cluster.await_slots();
        }
        cluster
    }

    /// A client for a cluster that the lab's node runs.
    pub(crate) fn at(url: String) -> Self {
        let http = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(120)));
        Self {
            version: "",
            url,
            http: http.build().into(),
            processes: Mutex::default(),
            zookeeper: None,
            is_optimised: false,
            job_manager_options: None,
            folder: tempfile::Builder::new().prefix("flinkup-lab-").tempdir().unwrap(),
        }
    }

    /// Prepares an address and a configuration, for a cluster that something else starts.
    pub fn vacant(version: &'static str, settings: &[(&str, &str)]) -> Self {
        tools::require();
        let plugin = settings.iter().any(|(key, _)| key.starts_with("s3.")).then(S3::plugin);
        let connector = settings.contains(&Self::WITH_KAFKA).then(|| Kafka::connector(version));
        let hadoop = ["org.apache.flink:flink-shaded-hadoop-2-uber:2.8.3-10.0"];
        let library = connector
            .or(settings.contains(&Self::WITH_TOOLBOX).then(|| java::jar_of("toolbox")))
            .or(settings.contains(&Self::WITH_HADOOP).then(|| java::maven(&hadoop, false)));
        let jvm_options = settings.iter().find(|(key, _)| *key == Self::JVM_OPTIONS);
        let [rest, rpc, quorum] = free_ports().map(|port| port.to_string());
        let has_tls = settings.contains(&("security.ssl.rest.enabled", "true"));
        let mut cluster =
            Self::at(format!("{}://127.0.0.1:{rest}", if has_tls { "https" } else { "http" }));
        cluster.version = version;
        cluster.job_manager_options = jvm_options.map(|(_, options)| options.to_string());
        let address = format!("127.0.0.1:{quorum}");
        let ports = [
            ("rest.port", &*rest),
            ("jobmanager.rpc.port", &rpc),
            ("high-availability.zookeeper.quorum", &address),
        ];
        if settings.contains(&("high-availability.type", "zookeeper")) {
            cluster.zookeeper = Some(cluster.start_zookeeper(&quorum));
        }
        cluster.configure(&[SETTINGS, TASK_MANAGER_MEMORY, &ports, settings].concat());
        if let Some(plugin) = plugin {
            fs::create_dir(cluster.folder().join("plugins")).unwrap();
            std::os::unix::fs::symlink(plugin, cluster.folder().join("plugins/s3")).unwrap();
        }
        if let Some(library) = library {
            std::os::unix::fs::symlink(library, cluster.folder().join("lib")).unwrap();
        }
        cluster
    }

    fn start_zookeeper(&self, port: &str) -> Server {
        let config = format!(
            "tickTime=200\ndataDir=zookeeper\nclientPort={port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\n"
        );
        fs::write(self.folder().join("zoo.cfg"), config).unwrap();
        let class = "org.apache.flink.runtime.zookeeper.FlinkZooKeeperQuorumPeer";
        let libraries = [home(self.version).join("lib/*")];
        let mut server = Server::start(&libraries, self.folder(), class, |java| {
            java.args(["--zkConfigFile", "./zoo.cfg", "--peerId", "1"])
        });
        server.await_port(port.parse().unwrap());
        server
    }

    pub fn await_slots(&self) {
        self.await_overview("slots", |overview| overview["slots-total"].as_u64() > Some(0));
    }

    pub fn has_crashed(&self) -> bool {
        self.processes.lock().unwrap().iter_mut().any(Server::has_ended)
    }

    /// Kills the JobManager and starts another on its port. It does not wait for the new one.
    pub fn replace_job_manager(&self) {
        let mut processes = self.processes.lock().unwrap();
        processes.remove(0);
        processes.insert(0, self.launch(JOB_MANAGER, &[]));
    }

    /// Kills the TaskManager, and starts another once Flink has noticed.
    pub fn replace_task_manager(&self) {
        self.kill_task_manager();
        self.await_overview("the loss", |overview| overview["taskmanagers"] == 0);
        self.add_task_manager();
    }

    /// Kills the TaskManager that was started last. Flink notices only at a later heartbeat.
    pub fn kill_task_manager(&self) {
        self.processes.lock().unwrap().pop();
    }

    pub fn add_task_manager(&self) {
        self.processes.lock().unwrap().push(self.launch(TASK_MANAGER, &[]));
        self.await_slots();
    }

    /// What `jcmd` prints for this command about the JobManager's JVM.
    pub fn diagnose(&self, command: &str) -> String {
        let id = self.processes.lock().unwrap()[0].id().to_string();
        let output = Command::new("jcmd").args([&id, command]).output().unwrap();
        assert!(output.status.success(), "jcmd {command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn configure(&self, settings: &[(&str, &str)]) {
        let folder = self.folder.path().display().to_string();
        let checkpoints = format!("file://{folder}/checkpoints");
        let recovery = format!("file://{folder}/recovery");
        let folders = [
            ("state.checkpoints.dir", checkpoints.as_str()),
            ("high-availability.storageDir", &recovery),
            ("io.tmp.dirs", &folder),
            ("web.tmpdir", &folder),
            ("user.artifacts.base-dir", &folder),
        ];
        let all: BTreeMap<_, _> = folders.iter().chain(settings).copied().collect();
        let lines: String = all.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
        let name = if self.version < "1.19" { "flink-conf.yaml" } else { "config.yaml" };
        fs::write(self.folder.path().join(name), lines).unwrap();
    }

    fn launch(&self, class: &str, args: &[String]) -> Server {
        let (libraries, folder) = (home(self.version).join("lib/*"), self.folder.path());
        // Flink looks for `plugins` in its working folder.
        Server::start(&[libraries, folder.join("lib/*")], folder, class, |java| {
            // This variable overrides the options on the command line.
            java.envs(self.is_optimised.then_some(("_JAVA_OPTIONS", "-XX:TieredStopAtLevel=4")));
            let options = self.job_manager_options.as_ref().filter(|_| class == JOB_MANAGER);
            java.envs(options.map(|options| ("JAVA_TOOL_OPTIONS", options)));
            java.arg("--configDir").arg(folder).args(args)
        })
    }

    fn await_overview(&self, what: &str, ready: impl Fn(&Value) -> bool) {
        wait_until(what, || {
            self.processes.lock().unwrap().iter_mut().for_each(Server::assert_alive);
            let reply = self.http.get(format!("{}/overview", self.url)).call();
            reply.and_then(|mut reply| reply.body_mut().read_json()).is_ok_and(|body| ready(&body))
        });
    }

    /// A folder that is removed with the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Flink's own command-line client, pointed at this cluster.
    pub fn client(&self) -> Command {
        let mut command = Command::new(home(self.version).join("bin/flink"));
        command.envs(self.script_variables());
        command
    }

    /// The environment variables that make Flink's own scripts use this cluster's configuration,
    /// and keep their files in its folder.
    pub fn script_variables(&self) -> Vec<(&'static str, String)> {
        let folders = ["FLINK_CONF_DIR", "FLINK_LOG_DIR", "FLINK_PID_DIR"];
        let mut all = Vec::from(folders.map(|name| (name, self.folder().display().to_string())));
        all.push(("FLINK_ENV_JAVA_OPTS", opens().collect::<Vec<_>>().join(" ")));
        all
    }

    /// Returns `None` if the cluster does not answer.
    pub fn try_get(&self, path: &str) -> Option<Value> {
        self.http.get(format!("{}{path}", self.url)).call().ok()?.body_mut().read_json().ok()
    }

    pub fn get(&self, path: &str) -> Value {
        body(self.http.get(format!("{}{path}", self.url)).call())
    }

    pub fn post(&self, path: &str, request: Value) -> Value {
        body(self.http.post(format!("{}{path}", self.url)).send_json(request))
    }

    pub fn delete(&self, path: &str) {
        body(self.http.delete(format!("{}{path}", self.url)).call());
    }

    /// Uploads a jar and returns its id.
    pub fn upload(&self, jar: &Path) -> String {
        let head = "--cut\r\nContent-Disposition: form-data; name=\"jarfile\"; \
                    filename=\"by-hand.jar\"\r\n\r\n";
        let form = [head.as_bytes(), &fs::read(jar).unwrap(), b"\r\n--cut--\r\n"].concat();
        let request = self.http.post(format!("{}/jars/upload", self.url));
        let reply = body(request.content_type("multipart/form-data; boundary=cut").send(form));
        reply["filename"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    }

    /// Starts a job without flinkup, and returns its id.
    pub fn submit(&self, jar: &Path, request: Value) -> String {
        let reply = self.post(&format!("/jars/{}/run", self.upload(jar)), request);
        reply["jobid"].as_str().unwrap_or_else(|| panic!("not started: {reply}")).to_owned()
    }

    pub fn request_cancel(&self, job: &str) {
        body(self.http.patch(format!("{}/jobs/{job}", self.url)).send_json(json!({})));
    }

    /// Cancels a job and waits until it has ended. The cluster may exit together with the job.
    pub fn cancel(&self, job: &str) {
        self.request_cancel(job);
        wait_until("the job to end", || {
            let reply = self.try_get(&format!("/jobs/{job}/status")).unwrap_or_default();
            reply["status"].as_str().is_none_or(has_ended)
        });
    }

    /// Makes the adaptive scheduler run every vertex at this parallelism. It needs Flink 1.18.
    pub fn rescale(&self, job: &str, parallelism: u32) {
        let path = format!("/jobs/{job}/resource-requirements");
        let mut requirements = self.get(&path);
        for vertex in requirements.as_object_mut().unwrap().values_mut() {
            vertex["parallelism"] = json!({"lowerBound": 1, "upperBound": parallelism});
        }
        body(self.http.put(format!("{}{path}", self.url)).send_json(requirements));
    }

    pub fn state(&self, job: &str) -> String {
        let reply = self.get(&format!("/jobs/{job}/status"));
        reply["status"].as_str().unwrap_or("UNKNOWN").to_owned()
    }

    /// The ids of the jobs whose name starts with `prefix`: all of them, or those not ended.
    pub fn jobs(&self, prefix: &str, live_only: bool) -> Vec<String> {
        let overview = self.try_get("/jobs/overview").unwrap_or(json!({"jobs": []}));
        let text = |job: &Value, key| job[key].as_str().unwrap().to_owned();
        (overview["jobs"].as_array().unwrap().iter())
            .filter(|job| text(job, "name").starts_with(prefix))
            .filter(|job| !(live_only && has_ended(&text(job, "state"))))
            .map(|job| text(job, "jid"))
            .collect()
    }

    /// Waits until Flink shows every task of the job running or finished.
    pub fn await_running(&self, job: &str) {
        wait_for("the job's tasks to run", || {
            let details = self.get(&format!("/jobs/{job}"));
            let vertices = details["vertices"].as_array()?;
            let up =
                |vertex: &Value| vertex["status"] == "RUNNING" || vertex["status"] == "FINISHED";
            (details["state"] == "RUNNING" && vertices.iter().all(up)).then_some(())
        });
    }

    /// Takes a savepoint in the format `CANONICAL` or `NATIVE`, and returns its path.
    pub fn savepoint(&self, job: &str, directory: &str, format: &str) -> String {
        let request = json!({"target-directory": directory, "formatType": format});
        let trigger = self.post(&format!("/jobs/{job}/savepoints"), request);
        self.await_savepoint(job, trigger["request-id"].as_str().unwrap())
    }

    /// Waits for the savepoint that was asked for with this trigger id, and returns its path.
    pub fn await_savepoint(&self, job: &str, trigger: &str) -> String {
        let result = format!("/jobs/{job}/savepoints/{trigger}");
        let result = wait_for("a savepoint", || {
            self.get(&result).get("operation").filter(|o| o.is_object()).cloned()
        });
        result["location"].as_str().unwrap_or_else(|| panic!("no savepoint: {result}")).to_owned()
    }

    /// Waits until Flink shows a completed checkpoint of the job.
    pub fn await_checkpoint(&self, job: &str) {
        wait_until("a checkpoint", || {
            self.get(&format!("/jobs/{job}/checkpoints"))["latest"]["completed"].is_object()
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let processes = self.processes.get_mut().unwrap_or_else(PoisonError::into_inner);
        // Only a TaskManager has workers, and the JobManager comes first.
        processes.iter_mut().skip(1).for_each(Server::end_with_its_children);
    }
}

fn has_ended(state: &str) -> bool {
    matches!(state, "FINISHED" | "CANCELED" | "FAILED" | "UNKNOWN")
}

fn body(reply: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Value {
    reply.unwrap().body_mut().read_json().unwrap()
}
