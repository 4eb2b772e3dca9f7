//! A stand-in for the kubelet, which runs the pods of one namespace as processes.
//!
//! Each pod gets a loopback address of its own, so every Flink cluster can use the default ports.
//! A hosts file takes the place of the cluster's DNS.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::container::Container;
use crate::repeating::Repeating;
use crate::{Kubernetes, Registry};

const REST_PORT: u16 = 8081;
/// The kubelet restarts a container at once the first time, and waits for 10 s the second time.
const BACK_OFF: Duration = Duration::from_secs(2);

pub struct Node {
    _thread: Repeating,
    network: Arc<Network>,
}

pub(super) struct Network {
    pub kubernetes: Arc<Kubernetes>,
    pub registry: Arc<Registry>,
    pub namespace: String,
    /// The second and third byte of every address.
    subnet: [u8; 2],
    last_host: AtomicU8,
    /// The REST address of each Flink cluster, by the cluster's name.
    job_managers: Mutex<BTreeMap<String, SocketAddr>>,
    pub folder: TempDir,
}

/// What the node knows about one pod.
struct Pod {
    object: Value,
    address: SocketAddr,
    container: Option<Container>,
    /// Why there is no container, in the kubelet's words, and since when.
    waiting: Option<(Value, Instant)>,
    restarts: u32,
    is_ready: bool,
}

impl Node {
    pub fn start(kubernetes: Arc<Kubernetes>, registry: Arc<Registry>, namespace: &str) -> Self {
        let network = Arc::new(Network {
            kubernetes,
            registry,
            namespace: namespace.into(),
            subnet: [fastrand::u8(1..), fastrand::u8(..)],
            last_host: AtomicU8::new(0),
            job_managers: Mutex::default(),
            folder: tempfile::Builder::new().prefix("flinkup-lab-").tempdir().unwrap(),
        });
        let (own, mut pods) = (network.clone(), BTreeMap::new());
        let thread = Repeating::every(Duration::from_millis(200), move || own.run(&mut pods));
        Self { _thread: thread, network }
    }

    /// Gives a Flink cluster its address, before any JVM can remember that it has none. With
    /// `existing`, the cluster runs there already, and its pod gets no process.
    pub fn add_cluster(&self, name: &str, existing: Option<SocketAddr>) {
        let (network, namespace) = (&self.network, &self.network.namespace);
        let mut all = network.job_managers.lock().unwrap();
        all.insert(name.into(), existing.unwrap_or_else(|| network.next_address()));
        let line = |(name, address): (&String, &SocketAddr)| {
            format!("{} {name}.{namespace} {name}-rest.{namespace}\n", address.ip())
        };
        let own = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let lines: String = all.iter().map(line).collect();
        fs::write(self.hosts_file(), format!("{lines}127.0.0.1 localhost {own}")).unwrap();
    }

    pub fn url(&self, cluster: &str) -> String {
        format!("http://{}", self.network.job_managers.lock().unwrap()[cluster])
    }

    pub fn hosts_file(&self) -> PathBuf {
        self.network.hosts_file()
    }
}

impl Network {
    pub fn hosts_file(&self) -> PathBuf {
        self.folder.path().join("hosts")
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    fn next_address(&self) -> SocketAddr {
        let host = self.last_host.fetch_add(1, Ordering::Relaxed) + 1;
        (Ipv4Addr::new(127, self.subnet[0], self.subnet[1], host), REST_PORT).into()
    }

    /// `pods` has the pods' names as its keys.
    fn run(&self, pods: &mut BTreeMap<String, Pod>) {
        let listed = self.kubernetes.list(&self.path("pods"));
        pods.retain(|_, pod| {
            let uid = &pod.object["metadata"]["uid"];
            let stays = listed.iter().any(|it| it["metadata"]["uid"] == *uid);
            if !stays {
                self.route(pod, false);
            }
            stays
        });
        for object in listed {
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            let pod = pods.entry(name.clone()).or_insert_with(|| self.admit(object.clone()));
            let is_ready = self.keep_running(pod);
            let status = pod.status(is_ready);
            if status != pod.object["status"] {
                self.kubernetes.patch_status(&self.path(&format!("pods/{name}")), &status);
                pod.object["status"] = status;
            }
            self.route(pod, is_ready);
        }
    }

    fn admit(&self, object: Value) -> Pod {
        let address = match job_manager_of(&object) {
            Some(cluster) => self.job_managers.lock().unwrap()[cluster],
            None => self.next_address(),
        };
        Pod { object, address, container: None, waiting: None, restarts: 0, is_ready: false }
    }

    /// Returns whether the pod is ready.
    fn keep_running(&self, pod: &mut Pod) -> bool {
        let wait = |reason, message: &str| {
            Some((json!({"reason": reason, "message": message}), Instant::now()))
        };
        if pod.address.ip() == Ipv4Addr::LOCALHOST {
            return true;
        }
        if pod.container.take_if(|container| container.has_ended()).is_some() {
            pod.restarts += 1;
            if pod.restarts > 1 {
                pod.waiting = wait("CrashLoopBackOff", "back-off restarting failed container");
            }
        }
        let may_start = pod.waiting.as_ref().is_none_or(|(_, since)| since.elapsed() > BACK_OFF);
        if pod.container.is_none() && may_start {
            pod.container = Container::start(self, &pod.object, pod.address.ip());
            pod.waiting = match pod.container {
                Some(_) => None,
                None => wait("ErrImagePull", "failed to pull the image: not found"),
            };
        }
        let has_port =
            || job_manager_of(&pod.object).is_none() || TcpStream::connect(pod.address).is_ok();
        pod.container.is_some() && (pod.is_ready || has_port())
    }

    /// Adds a JobManager to its REST service while it is ready.
    fn route(&self, pod: &mut Pod, is_ready: bool) {
        let has_changed = std::mem::replace(&mut pod.is_ready, is_ready) != is_ready;
        let Some(cluster) = job_manager_of(&pod.object).filter(|_| has_changed) else { return };
        let name = &pod.object["metadata"]["name"];
        let target = json!({"kind": "Pod", "name": name, "namespace": self.namespace});
        let subset = json!({
            "addresses": [{"ip": pod.address.ip(), "targetRef": target}],
            "ports": [{"name": "rest", "port": pod.address.port()}],
        });
        let subsets = json!(Vec::from_iter(is_ready.then_some(subset)));
        self.kubernetes.set_endpoints(&self.namespace, &format!("{cluster}-rest"), subsets);
    }
}

impl Pod {
    fn status(&self, is_ready: bool) -> Value {
        let (wanted, ip) = (&self.object["spec"]["containers"][0], self.address.ip());
        let state = match &self.waiting {
            Some((waiting, _)) => json!({"waiting": waiting}),
            None => json!({"running": {"startedAt": self.object["metadata"]["creationTimestamp"]}}),
        };
        let container = json!({
            "name": wanted["name"], "image": wanted["image"], "ready": is_ready, "state": state,
            "imageID": self.container.as_ref().map_or("", |it| &it.image_id),
            "restartCount": self.restarts,
        });
        let has_run = self.waiting.is_none() || self.restarts > 0;
        json!({
            "phase": if has_run { "Running" } else { "Pending" },
            "podIP": ip, "podIPs": [{"ip": ip}], "containerStatuses": [container],
            "conditions": [
                {"type": "PodScheduled", "status": "True"},
                {"type": "Ready", "status": if is_ready { "True" } else { "False" }},
            ],
        })
    }
}

/// The name of the Flink cluster, if this is the pod of a JobManager.
fn job_manager_of(pod: &Value) -> Option<&str> {
    let labels = &pod["metadata"]["labels"];
    labels["app"].as_str().filter(|_| labels["component"] == "jobmanager")
}
