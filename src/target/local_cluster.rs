//! A cluster on this machine's loopback, for one rehearsal. Its processes end with this one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;

use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Child;

use crate::base::{Problem, Result, Variables};
use crate::flink::root_cause;
use crate::graph::{FlinkHome, cannot_run};
use crate::runbook::Address;

const JOB_MANAGER: &str = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint";
const TASK_MANAGER: &str = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner";

/// Flink's scripts would normally work out these sizes. The distribution's own `conf` is not read,
/// because it may name production's ZooKeeper.
const DEFAULTS: [(&str, &str); 14] = [
    ("taskmanager.cpu.cores", "2"),
    ("taskmanager.memory.task.heap.size", "1g"),
    ("taskmanager.memory.task.off-heap.size", "0"),
    ("taskmanager.memory.framework.heap.size", "128m"),
    ("taskmanager.memory.framework.off-heap.size", "128m"),
    ("taskmanager.memory.managed.size", "512m"),
    ("taskmanager.memory.network.min", "128m"),
    ("taskmanager.memory.network.max", "128m"),
    ("taskmanager.memory.jvm-metaspace.size", "256m"),
    ("taskmanager.memory.jvm-overhead.min", "192m"),
    ("taskmanager.memory.jvm-overhead.max", "192m"),
    // These are short, so that the time to recover is not mostly the time to notice the failure.
    ("heartbeat.interval", "500"),
    ("metrics.fetcher.update-interval", "1000"),
    ("web.refresh-interval", "500"),
];
const HOSTS: [&str; 6] = [
    "jobmanager.rpc.address",
    "jobmanager.bind-host",
    "rest.address",
    "rest.bind-address",
    "taskmanager.host",
    "taskmanager.bind-host",
];

pub struct LocalCluster {
    pub address: Address,
    home: FlinkHome,
    options: BTreeMap<String, String>,
    variables: Rc<Variables>,
    /// The JobManager, and then the TaskManager.
    processes: RefCell<Vec<Child>>,
    folder: TempDir,
}

impl LocalCluster {
    pub const FOLDER_PREFIX: &str = "flinkup-cluster-";

    /// Starts the JobManager, and does not wait for it.
    pub async fn start(
        home: FlinkHome,
        given: BTreeMap<String, String>,
        variables: &Rc<Variables>,
    ) -> Result<Self> {
        let prepare = || {
            let folder = tempfile::Builder::new().prefix(Self::FOLDER_PREFIX).tempdir()?;
            let name =
                if home.version.line() < Some((1, 19)) { "flink-conf.yaml" } else { "config.yaml" };
            fs::write(folder.path().join(name), "high-availability.type: NONE\n")?;
            let [rest, rpc] =
                [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
            Ok((folder, rest.local_addr()?.port(), rpc.local_addr()?.port()))
        };
        let (folder, rest, rpc) = prepare().map_err(Problem::io("write", &std::env::temp_dir()))?;
        let mut options = BTreeMap::from(DEFAULTS.map(|(key, value)| (key.into(), value.into())));
        options.extend(given);
        options.extend(HOSTS.map(|key| (key.into(), "127.0.0.1".into())));
        options.extend(
            [("rest.port", rest), ("jobmanager.rpc.port", rpc)]
                .map(|(key, port)| (key.into(), port.to_string())),
        );
        let address = format!("http://127.0.0.1:{rest}").as_str().into();
        let cluster = Self {
            address,
            home,
            options,
            variables: variables.clone(),
            processes: RefCell::default(),
            folder,
        };
        cluster.launch(JOB_MANAGER, 1).await.map(|()| cluster)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Starts a TaskManager, and first kills the one that is running, if there is one.
    pub async fn replace_task_manager(&self, slots: u32) -> Result<()> {
        self.processes.borrow_mut().truncate(1);
        self.launch(TASK_MANAGER, slots).await
    }

    /// Fails with the cause if one of the processes has ended.
    pub fn check(&self) -> Result<()> {
        let mut processes = self.processes.borrow_mut();
        for (process, class) in processes.iter_mut().zip([JOB_MANAGER, TASK_MANAGER]) {
            if let Some(status) = process.try_wait().map_err(cannot_run)? {
                let log = fs::read(self.folder().join(class)).unwrap_or_default();
                let cause = root_cause(&self.variables.mask(&String::from_utf8_lossy(&log)));
                return Err(Problem::new(format!("the private cluster has ended with {status}"))
                    .detail(cause));
            }
        }
        Ok(())
    }

    async fn launch(&self, class: &str, slots: u32) -> Result<()> {
        let log = File::create(self.folder().join(class)).map_err(cannot_run)?;
        let mut java = self.home.node(self.folder(), &self.variables)?;
        java.arg(class).current_dir(self.folder());
        // It gets its own process group, so that Ctrl-C does not kill it before the clean-up.
        java.stdin(Stdio::piped())
            .stdout(log.try_clone().map_err(cannot_run)?)
            .stderr(log)
            .process_group(0);
        let mut process = java.spawn().map_err(cannot_run)?;
        let mut args = vec![
            "--configDir".into(),
            ".".into(),
            format!("-Dtaskmanager.numberOfTaskSlots={slots}"),
        ];
        args.extend(
            self.options.iter().flat_map(|(key, value)| ["-D".into(), format!("{key}={value}")]),
        );
        let (stdin, line) =
            (process.stdin.as_mut().expect("stdin is piped"), serde_json::json!(args));
        stdin.write_all(format!("{line}\n").as_bytes()).await.map_err(cannot_run)?;
        self.processes.borrow_mut().push(process);
        Ok(())
    }
}
