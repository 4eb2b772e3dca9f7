//! A real kube-apiserver and etcd on loopback.

mod container;
mod node;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use self::node::Node;
use crate::tools::{conda, run};
use crate::{Daemon, Operator, free_ports, wait_until};

const TOKENS: &str = "admin-token,admin,1,system:masters\nflinkup-token,flinkup,2\n";

pub struct Kubernetes {
    pub server: String,
    store: String,
    /// The URL of `kubectl proxy`, through which the lab acts as the administrator without TLS.
    proxy: String,
    programs: PathBuf,
    http: ureq::Agent,
    _processes: Vec<Daemon>,
    folder: TempDir,
}

impl Kubernetes {
    pub fn start() -> Self {
        let packages = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
        let programs = conda("kubernetes-1.34", &packages);
        let [store, peer, server, proxy] = free_ports();
        let mut own = Self {
            server: format!("https://127.0.0.1:{server}"),
            store: format!("http://127.0.0.1:{store}"),
            proxy: format!("http://127.0.0.1:{proxy}"),
            programs,
            http: ureq::Agent::config_builder()
                .http_status_as_error(false)
                .proxy(None)
                .build()
                .into(),
            _processes: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
        };
        let (store, key) = (own.store.clone(), crate::certificates().join("client.key"));
        fs::write(own.folder.path().join("tokens.csv"), TOKENS).unwrap();
        own.launch("etcd", &format!("--listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls http://127.0.0.1:{peer}"));
        // With the feature WatchList, Flink's watch of its pods needs a newer etcd.
        own.launch("kube-apiserver", &format!(
            "--etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {server} \
             --cert-dir . --endpoint-reconciler-type none --token-auth-file tokens.csv --authorization-mode RBAC \
             --disable-admission-plugins ServiceAccount --service-account-issuer https://lab.invalid \
             --service-account-key-file {0} --service-account-signing-key-file {0} --service-cluster-ip-range 10.0.0.0/24 \
             --feature-gates WatchList=false",
            key.display()
        ));
        wait_until("the API server", || {
            std::net::TcpStream::connect(("127.0.0.1", server)).is_ok()
        });
        own.write_kubeconfig(&own.admin_kubeconfig(), "admin", "default");
        own.launch("kubectl", &format!("proxy --kubeconfig admin --port {proxy}"));
        wait_until("the API server", || {
            own.http.get(format!("{}/readyz", own.proxy)).call().is_ok_and(|it| it.status() == 200)
        });
        Operator::define_resources(&own);
        // The Kubernetes operator creates Deployments, and leaves it to Kubernetes to delete what a
        // resource owns.
        if Operator::is_real() {
            own.launch(
                "kube-controller-manager",
                "--kubeconfig admin --secure-port 0 --leader-elect=false \
                 --controllers deployment,replicaset,garbagecollector",
            );
        }
        own
    }

    fn launch(&mut self, program: &str, line: &str) {
        let args: Vec<_> = line.split(' ').map(Into::into).collect();
        self._processes.push(Daemon::start(
            &self.programs.join(program),
            &args,
            self.folder.path(),
        ));
    }

    pub(crate) fn admin_kubeconfig(&self) -> PathBuf {
        self.folder.path().join("admin")
    }

    /// The certificate that the API server has made for itself.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("apiserver.crt")
    }

    /// `user` is `admin`, or `flinkup`, who may do only what a role allows.
    pub fn write_kubeconfig(&self, path: &Path, user: &str, namespace: &str) {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.server, "certificate-authority": self.certificate()}}],
            "users": [{"name": user, "user": {"token": format!("{user}-token")}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": namespace}}],
        });
        fs::write(path, config.to_string()).unwrap();
    }

    /// Runs `kubectl` as the administrator, and returns what it has printed.
    pub fn kubectl(&self, namespace: &str, args: &[&str]) -> String {
        let mut kubectl = Command::new(self.programs.join("kubectl"));
        kubectl.current_dir(self.folder.path()).env("HOME", self.folder.path());
        run(kubectl.args(["--kubeconfig", "admin", "-n", namespace]).args(args))
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        let mut reply = self.http.get(format!("{}{path}", self.proxy)).call().unwrap();
        reply.status().is_success().then(|| reply.body_mut().read_json().unwrap())
    }

    pub fn create(&self, path: &str, object: Value) {
        succeed(self.http.post(format!("{}{path}", self.proxy)).send_json(object));
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).unwrap()["items"].take()).unwrap()
    }

    pub fn patch(&self, path: &str, patch: &Value) {
        succeed(self.send_patch(path, patch));
    }

    /// Does nothing if the object has been deleted meanwhile.
    pub(crate) fn patch_status(&self, path: &str, status: &Value) {
        match self.send_patch(&format!("{path}/status"), &json!({"status": status})) {
            Ok(reply) if reply.status() == 404 => {}
            reply => succeed(reply),
        }
    }

    fn send_patch(&self, path: &str, patch: &Value) -> Reply {
        let request = self.http.patch(format!("{}{path}", self.proxy));
        request.content_type("application/merge-patch+json").send(patch.to_string())
    }

    pub fn delete(&self, path: &str) {
        succeed(self.http.delete(format!("{}{path}", self.proxy)).call());
    }

    /// Sets where the API server's proxy for a service forwards to. The endpoints are written
    /// directly to etcd, because the API rejects a loopback address in them.
    fn set_endpoints(&self, namespace: &str, service: &str, subsets: Value) {
        let metadata = json!({"name": service, "namespace": namespace});
        let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets});
        let key = format!("/registry/services/endpoints/{namespace}/{service}");
        let mut etcdctl = Command::new(self.programs.join("etcdctl"));
        run(etcdctl.args(["--endpoints", &self.store, "put", &key, &endpoints.to_string()]));
    }
}

type Reply = Result<ureq::http::Response<ureq::Body>, ureq::Error>;

#[track_caller]
fn succeed(reply: Reply) {
    let mut reply = reply.unwrap();
    assert!(reply.status().is_success(), "{}", reply.body_mut().read_to_string().unwrap());
}
