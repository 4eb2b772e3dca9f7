//! A real kube-apiserver and etcd on loopback, with no node.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tools::{conda, run};
use crate::{Daemon, free_ports, wait_until};

const KINDS: [&str; 3] = ["FlinkDeployment", "FlinkSessionJob", "FlinkBlueGreenDeployment"];
const TOKENS: &str = "admin-token,admin,1,system:masters\nflinkup-token,flinkup,2\n";

pub struct Kubernetes {
    server: String,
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
        own.launch("kube-apiserver", &format!(
            "--etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {server} \
             --cert-dir . --endpoint-reconciler-type none --token-auth-file tokens.csv --authorization-mode RBAC \
             --disable-admission-plugins ServiceAccount --service-account-issuer https://lab.invalid \
             --service-account-key-file {0} --service-account-signing-key-file {0} --service-cluster-ip-range 10.0.0.0/24",
            key.display()
        ));
        wait_until("the API server", || {
            std::net::TcpStream::connect(("127.0.0.1", server)).is_ok()
        });
        own.write_kubeconfig(&own.folder.path().join("admin"), "admin", "default");
        own.launch("kubectl", &format!("proxy --kubeconfig admin --port {proxy}"));
        wait_until("the API server", || {
            own.http.get(format!("{}/readyz", own.proxy)).call().is_ok_and(|it| it.status() == 200)
        });
        KINDS.into_iter().for_each(|kind| own.define(kind));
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

    /// The lab does not copy the Kubernetes operator's own schema. This schema checks only the
    /// upgrade mode.
    fn define(&self, kind: &str) {
        let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let job = open(
            json!({"upgradeMode": {"type": "string", "enum": ["savepoint", "last-state", "stateless"]}}),
        );
        let plural = kind.to_lowercase() + "s";
        let version = json!({
            "name": "v1beta1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": open(json!({"spec": open(json!({"job": job}))}))},
        });
        let spec = json!({"group": "flink.apache.org", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let metadata = json!({"name": format!("{plural}.flink.apache.org")});
        self.create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            json!({"metadata": metadata, "spec": spec}),
        );
        wait_until(kind, || {
            self.get(&format!("/apis/flink.apache.org/v1beta1/{plural}")).is_some()
        });
    }

    /// `user` is `admin`, or `flinkup`, who may do only what a role allows.
    pub fn write_kubeconfig(&self, path: &Path, user: &str, namespace: &str) {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.server, "certificate-authority": self.folder.path().join("apiserver.crt")}}],
            "users": [{"name": user, "user": {"token": format!("{user}-token")}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": namespace}}],
        });
        fs::write(path, config.to_string()).unwrap();
    }

    /// Runs `kubectl` as the administrator.
    pub fn kubectl(&self, namespace: &str, args: &[&str]) {
        let mut kubectl = Command::new(self.programs.join("kubectl"));
        kubectl.current_dir(self.folder.path()).env("HOME", self.folder.path());
        run(kubectl.args(["--kubeconfig", "admin", "-n", namespace]).args(args));
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        let mut reply = self.http.get(format!("{}{path}", self.proxy)).call().unwrap();
        reply.status().is_success().then(|| reply.body_mut().read_json().unwrap())
    }

    pub fn create(&self, path: &str, object: Value) {
        succeed(self.http.post(format!("{}{path}", self.proxy)).send_json(object));
    }

    pub fn patch(&self, path: &str, patch: &Value) {
        let request = self.http.patch(format!("{}{path}", self.proxy));
        succeed(request.content_type("application/merge-patch+json").send(patch.to_string()));
    }

    pub fn delete(&self, path: &str) {
        succeed(self.http.delete(format!("{}{path}", self.proxy)).call());
    }

    /// Makes the API server's proxy for the service `name` forward to this port. The endpoints are
    /// written directly to etcd, because the API rejects a loopback address in them.
    pub fn expose(&self, namespace: &str, name: &str, port: u16) {
        let (root, metadata) = (
            format!("/api/v1/namespaces/{namespace}"),
            json!({"name": name, "namespace": namespace}),
        );
        if self.get(&format!("{root}/services/{name}")).is_none() {
            let service = json!({"ports": [{"name": "rest", "port": 8081}]});
            self.create(
                &format!("{root}/services"),
                json!({"metadata": metadata, "spec": service}),
            );
            let pod = json!({"containers": [{"name": "flink", "image": "flink"}]});
            self.create(&format!("{root}/pods"), json!({"metadata": metadata, "spec": pod}));
            let status = json!({"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]});
            self.patch(&format!("{root}/pods/{name}/status"), &json!({"status": status}));
        }
        let address = json!({"ip": "127.0.0.1", "targetRef": {"kind": "Pod", "name": name, "namespace": namespace}});
        let subset = json!({"addresses": [address], "ports": [{"name": "rest", "port": port}]});
        let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": [subset]});
        let key = format!("/registry/services/endpoints/{namespace}/{name}");
        run(Command::new(self.programs.join("etcdctl")).args([
            "--endpoints",
            &self.store,
            "put",
            &key,
            &endpoints.to_string(),
        ]));
    }
}

#[track_caller]
fn succeed(reply: Result<ureq::http::Response<ureq::Body>, ureq::Error>) {
    let mut reply = reply.unwrap();
    assert!(reply.status().is_success(), "{}", reply.body_mut().read_to_string().unwrap());
}
