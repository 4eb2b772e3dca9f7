//! Hadoop's own ResourceManager and NodeManager, and a Flink distribution that is set up for them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::distribution::{entries, home};
use crate::java::{self, QUICK_JVM, Server, opens};
use crate::{Daemon, tools, wait_for};

const SETTINGS: &str = "jobmanager.memory.process.size: 1g
taskmanager.memory.process.size: 1g
taskmanager.numberOfTaskSlots: 4
jobmanager.bind-host: 127.0.0.1
rest.bind-address: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
web.refresh-interval: 200
yarn.heartbeat.container-request-interval: 200
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 2147483647
";

/// Dropping it ends its containers too.
pub struct Yarn {
    /// The ResourceManager's.
    pub url: String,
    jars: PathBuf,
    _server: Server,
    _containers: Daemon,
    folder: TempDir,
}

impl Yarn {
    pub fn start() -> Self {
        let jars = java::maven(&["org.apache.hadoop:hadoop-client-minicluster:3.4.1"], true);
        let (folder, class_path) = (
            tempfile::tempdir().unwrap(),
            [java::compile("yarn", Some(&jars), None), jars.join("*")],
        );
        let _containers = Daemon::reaping(folder.path());
        let mut server = Server::start(&class_path, folder.path(), "yarn.Main", |java| {
            java.arg(client_path(&jars).replace(':', ",")).env("JAVA_HOME", java_home())
        });
        let url = wait_for("YARN", || {
            server.assert_alive();
            Some(
                fs::read_to_string(folder.path().join("ready"))
                    .ok()?
                    .strip_suffix('\n')?
                    .to_owned(),
            )
        });
        Self { url, jars, _server: server, _containers, folder }
    }

    /// With only the jars that the sample job needs, since each start ships them all.
    pub fn flink_home(&self, version: &str) -> PathBuf {
        let (whole, own) = (home(version), self.folder.path().join(version));
        if own.exists() {
            return own;
        }
        for name in ["bin", "conf", "lib", "log", "plugins"] {
            fs::create_dir_all(own.join(name)).unwrap();
        }
        for script in entries(&whole.join("bin")) {
            fs::copy(&script, own.join("bin").join(script.file_name().unwrap())).unwrap();
        }
        for jar in entries(&whole.join("lib")) {
            let name = jar.file_name().unwrap().to_str().unwrap();
            if ["flink-dist", "flink-connector-files", "log4j"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                symlink(&jar, own.join("lib").join(name)).unwrap();
            }
        }
        fs::copy(whole.join("conf/log4j.properties"), own.join("conf/log4j.properties")).unwrap();
        let (jvm, folder) = (opens().collect::<Vec<_>>().join(" "), self.folder.path().display());
        let settings = format!(
            "{SETTINGS}env.java.opts.all: {jvm} {QUICK_JVM}\nyarn.staging-directory: file://{folder}/staging\n\
             state.checkpoints.dir: file://{folder}/checkpoints\n"
        );
        fs::write(own.join("conf/config.yaml"), settings).unwrap();
        own
    }

    /// With which Flink's client finds this YARN.
    pub fn variables(&self) -> [(&'static str, String); 2] {
        let folder = self.folder.path().display().to_string();
        [
            ("HADOOP_CLASSPATH", format!("{folder}:{}", client_path(&self.jars))),
            ("HADOOP_CONF_DIR", folder),
        ]
    }

    pub fn start_session(&self, version: &str, name: &str) {
        let mut script = Command::new(self.flink_home(version).join("bin/yarn-session.sh"));
        script.args(["-d", "-nm", name, "-Dyarn.application-attempts=2"]).envs(self.variables());
        tools::run(
            script.arg(format!("-Dyarn.properties-file.location={}", self.folder.path().display())),
        );
    }

    /// Those of this name, in any state.
    pub fn applications(&self, name: &str) -> Vec<Value> {
        let request =
            ureq::get(format!("{}/ws/v1/cluster/apps", self.url)).config().proxy(None).build();
        let reply: Value = request
            .header("accept", "application/json")
            .call()
            .unwrap()
            .body_mut()
            .read_json()
            .unwrap();
        reply["apps"]["app"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["name"] == name)
            .cloned()
            .collect()
    }

    /// Kills the JobManager of the application's first attempt, so that YARN makes a second.
    pub fn kill_master(&self, application: &str) {
        let container = application.replace("application", "container");
        let script = r#"kill -9 "-$(find "$1" -name "$2_01_000001.pid" -exec cat {} +)""#;
        tools::run(
            Command::new("sh").args(["-c", script, "sh"]).arg(self.folder.path()).arg(container),
        );
    }
}

fn client_path(jars: &std::path::Path) -> String {
    let is_client_s = |jar: &PathBuf| {
        !["minicluster", "slf4j"].iter().any(|it| jar.to_str().unwrap().contains(it))
    };
    let all: Vec<_> = entries(jars).into_iter().filter(is_client_s).collect();
    std::env::join_paths(all).unwrap().into_string().unwrap()
}

/// A container's script has no other way to find Java.
fn java_home() -> String {
    let said = Command::new("java")
        .args(["-XshowSettings:properties", "-version"])
        .output()
        .unwrap()
        .stderr;
    let said = String::from_utf8(said).unwrap();
    said.lines().find_map(|line| line.trim().strip_prefix("java.home = ")).unwrap().to_owned()
}
