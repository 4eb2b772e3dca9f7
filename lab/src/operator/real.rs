//! The real Flink Kubernetes Operator, as a JVM that watches one namespace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use tempfile::TempDir;
use zip::ZipArchive;

use super::Namespace;
use crate::distribution::{entries, home};
use crate::java::{self, Server};
use crate::{FLINK_1_20, Kubernetes};

const ARTIFACTS: [&str; 2] = [
    "org.apache.flink:flink-kubernetes-standalone:1.15.0",
    "org.apache.flink:flink-kubernetes-operator:1.15.0:shaded",
];
const LOGGING: &str = "rootLogger.level=INFO\nrootLogger.appenderRef.own.ref=own\n\
    appender.own.name=own\nappender.own.type=Console\nappender.own.layout.type=PatternLayout\n\
    appender.own.layout.pattern=%d{HH:mm:ss.SSS} %p %c{1} %m%n\n";

pub struct Real {
    class_path: Vec<PathBuf>,
    namespace: Arc<Namespace>,
    process: Mutex<Option<Server>>,
    folder: TempDir,
}

/// The folder with the Kubernetes operator's jars, unless they cannot be had.
pub fn jars() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let given = std::env::var_os("FLINKUP_LAB_OPERATOR").map(PathBuf::from);
        let folder = given.or_else(|| java::try_maven(&ARTIFACTS));
        let what = match &folder {
            Some(folder) => format!("the real Kubernetes operator in {}", folder.display()),
            None => "a stand-in for the Kubernetes operator, because Maven does not serve its \
                     jars and FLINKUP_LAB_OPERATOR is not set"
                .into(),
        };
        // The test harness would hide the output of `eprintln!`.
        let _ = writeln!(io::stderr(), "the lab uses {what}");
        folder
    });
    FOLDER.as_deref()
}

/// The custom resource definitions, as YAML: the files next to the jars, or else the drafts of them
/// inside the Kubernetes operator's jar.
pub fn definitions(folder: &Path) -> String {
    const ENDING: &str = ".flink.apache.org-v1.yml";
    // Only a draft has these lines, which the API server rejects.
    const SCALE: &str =
        "      scale:\n        specReplicasPath: \".spec.template.spec.taskManager.replicas\"\n";
    let mut all: Vec<_> = files(folder, ENDING).iter().map(fs::read_to_string).collect();
    if all.is_empty() {
        let mut jar =
            ZipArchive::new(File::open(&files(folder, "shaded.jar")[0]).unwrap()).unwrap();
        let names: Vec<_> =
            jar.file_names().filter(|it| it.ends_with(ENDING)).map(String::from).collect();
        all.extend(names.iter().map(|name| io::read_to_string(jar.by_name(name).unwrap())));
    }
    all.into_iter().map(|text| text.unwrap().replace(SCALE, "") + "\n---\n").collect()
}

fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    entries(folder).into_iter().filter(|it| it.to_string_lossy().ends_with(ending)).collect()
}

pub fn define_resources(jars: &Path, kubernetes: &Kubernetes) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, definitions(jars)).unwrap();
    kubernetes.kubectl("default", &["create", "-f", &file.path().to_string_lossy()]);
}

impl Real {
    pub fn start(jars: &Path, namespace: Arc<Namespace>, defaults: &[(&str, &str)]) -> Self {
        let folder = tempfile::Builder::new().prefix("flinkup-lab-").tempdir().unwrap();
        let artifacts = folder.path().display().to_string();
        let own = [
            ("kubernetes.operator.watched.namespaces", &*namespace.name),
            ("kubernetes.operator.health.probe.enabled", "false"),
            ("kubernetes.operator.user.artifacts.base.dir", &artifacts),
            ("kubernetes.operator.user.artifacts.allowed-schemes", "file"),
        ];
        let lines = own.iter().chain(defaults).map(|(key, value)| format!("{key}: {value}\n"));
        fs::write(folder.path().join("flink-conf.yaml"), lines.collect::<String>()).unwrap();
        fs::write(folder.path().join("log4j2.properties"), LOGGING).unwrap();

        // The jar for standalone mode replaces classes of the other, so it has to come first.
        let mut class_path = files(jars, ".jar");
        class_path.reverse();
        let is_logging = |jar: &PathBuf| jar.to_string_lossy().contains("/log4j-");
        class_path.extend(entries(&home(FLINK_1_20).join("lib")).into_iter().filter(is_logging));
        let real = Self { class_path, namespace, process: Mutex::default(), folder };
        real.pause(false);
        real
    }

    /// Ends the process, or starts another. One that was only suspended would go on to act on specs
    /// that have been replaced meanwhile.
    pub fn pause(&self, is_paused: bool) {
        let (class, folder) =
            ("org.apache.flink.kubernetes.operator.FlinkOperator", self.folder.path());
        *self.process.lock().unwrap() = (!is_paused).then(|| {
            Server::start(&self.class_path, folder, class, |java| {
                let hosts = self.namespace.node.hosts_file();
                let options = "-Dlog4j.configurationFile=log4j2.properties -Djdk.net.hosts.file";
                java.env("JAVA_TOOL_OPTIONS", format!("{options}={}", hosts.display()));
                java.env("FLINK_CONF_DIR", folder);
                java.env("KUBECONFIG", self.namespace.kubernetes.admin_kubeconfig());
                // Only inside a cluster does it call each JobManager by the name of its service.
                java.env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            })
        });
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if let (true, Ok(Some(process))) = (std::thread::panicking(), self.process.get_mut()) {
            let log = process.log();
            let is_news = |line: &&str| line.contains(">>> Event") || line.contains(" ERROR ");
            let lines: Vec<_> = log.lines().filter(is_news).collect();
            let end = lines[lines.len().saturating_sub(25)..].join("\n");
            eprintln!("the Kubernetes operator's last events:\n{end}");
        }
    }
}
