//! Runs the container of a Flink pod as a JVM, from the files of its image.

use std::fs;
use std::net::IpAddr;

use serde_json::Value;
use tempfile::TempDir;

use super::node::Network;
use crate::cluster::{APPLICATION, JOB_MANAGER, TASK_MANAGER, TASK_MANAGER_MEMORY};
use crate::java::Server;

const HOME: &str = "/opt/flink";
/// Flink reads the file that this option names from a fixed path, where a process cannot have it.
const POD_TEMPLATE: &str = "kubernetes.pod-template-file.taskmanager";

pub struct Container {
    /// The image's name and its digest.
    pub image_id: String,
    process: Server,
    _root: TempDir,
}

impl Container {
    /// Returns `None` if the registry lacks the image.
    pub fn start(network: &Network, pod: &Value, ip: IpAddr) -> Option<Self> {
        let (container, root) =
            (&pod["spec"]["containers"][0], TempDir::new_in(&network.folder).unwrap());
        let image = container["image"].as_str().unwrap();
        let digest = network.registry.unpack(image, root.path())?;
        let home = root.path().join(HOME.trim_start_matches('/'));
        let local = |text: &Value| text.as_str().unwrap().replace(HOME, &home.to_string_lossy());

        let (cluster, conf) =
            (pod["metadata"]["labels"]["app"].as_str().unwrap(), home.join("conf"));
        let files =
            network.kubernetes.get(&network.path(&format!("configmaps/flink-config-{cluster}")))?;
        fs::create_dir_all(&conf).unwrap();
        for (name, text) in files["data"].as_object().unwrap() {
            let text = local(text).replace(POD_TEMPLATE, "lab.unused");
            fs::write(conf.join(name), text).unwrap();
        }

        // A JobManager calls its own blob server at `localhost`.
        let (hosts_file, shared) =
            (root.path().join("hosts"), fs::read_to_string(network.hosts_file()));
        fs::write(&hosts_file, format!("{ip} localhost\n{}", shared.unwrap())).unwrap();

        let words: Vec<_> = container["args"].as_array().unwrap().iter().map(local).collect();
        let (class, args) = entry_point(&words);
        let hosts: &[_] = match pod["metadata"]["labels"]["component"] == "jobmanager" {
            true => &["jobmanager.bind-host", "rest.bind-address", "rest.address"],
            false => &["taskmanager.host", "taskmanager.bind-host"],
        };
        let variables = container["env"].as_array().into_iter().flatten().filter_map(|it| {
            // Flink asks for the pod's address, and for a name of its node.
            let field = it["valueFrom"].get("fieldRef").map(|_| ip.to_string());
            let value = it.get("value").map(local).or(field);
            Some((it["name"].as_str()?, value?))
        });
        let process = Server::start(&[home.join("lib/*")], &home, class, |java| {
            let hosts_file = format!("-Djdk.net.hosts.file={}", hosts_file.display());
            java.envs(variables).env("JAVA_TOOL_OPTIONS", hosts_file);
            java.env("FLINK_CONF_DIR", &conf).env("FLINK_HOME", &home);
            java.env("FLINK_LIB_DIR", home.join("lib")).env("FLINK_OPT_DIR", home.join("opt"));
            java.env("KUBECONFIG", network.kubernetes.admin_kubeconfig());
            // The entry points of a JobManager in native mode lack this flag.
            if !class.contains(".kubernetes.entrypoint.") {
                java.arg("--configDir").arg(&conf);
            }
            java.args(hosts.iter().map(|key| format!("-D{key}={ip}"))).args(args)
        });
        let repository = image.split('@').next()?.rsplit_once(':')?.0;
        Some(Self { image_id: format!("{repository}@{digest}"), process, _root: root })
    }

    pub fn has_ended(&mut self) -> bool {
        let has_ended = self.process.has_ended();
        if has_ended {
            let log = self.process.log();
            let cause = log.lines().rfind(|line| !line.starts_with('\t'));
            eprintln!("a container has ended: {}", cause.unwrap_or_default());
        }
        has_ended
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.process.end_with_its_children();
    }
}

/// The class that the image's scripts would run for these arguments, and the arguments of that
/// class. The scripts are left out, because they start several JVMs only to compute memory sizes.
fn entry_point(words: &[String]) -> (&'static str, Vec<String>) {
    let rest = words[1..].to_vec();
    match &*words[0] {
        "standalone-job" => (APPLICATION, rest),
        "jobmanager" => (JOB_MANAGER, rest),
        "taskmanager" => {
            let memory = TASK_MANAGER_MEMORY.iter().map(|(key, value)| format!("-D{key}={value}"));
            (TASK_MANAGER, memory.chain(rest).collect())
        }
        // In native mode, the last word is a line for the shell.
        _ => match &shlex::split(words.last().unwrap()).unwrap()[..] {
            [script, args @ ..] if script == "kubernetes-taskmanager.sh" => (
                "org.apache.flink.kubernetes.taskmanager.KubernetesTaskExecutorRunner",
                args.to_vec(),
            ),
            [_, mode, ..] if mode == "kubernetes-application" => (
                "org.apache.flink.kubernetes.entrypoint.KubernetesApplicationClusterEntrypoint",
                Vec::new(),
            ),
            _ => panic!("the lab cannot run a container with the arguments {words:?}"),
        },
    }
}
