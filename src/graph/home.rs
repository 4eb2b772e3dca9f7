//! Runs the probe on this machine, with a local Flink distribution.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::jar::{node_jar, probe_jar};
use super::{
    Answer, ChangedArguments, DryStart, DryStartRequest, GraphRequest, ProbeFailure, read,
};
use crate::base::{Problem, Result, Variables, words};
use crate::flink::{Program, Version};
use crate::image::Unpacked;

/// The packages that Flink's own scripts open on Java 17. Java 8 ignores these options.
const OPENS: &str = "java.lang java.lang.reflect java.io java.net java.nio sun.nio.ch sun.net.util \
                     java.text java.time java.util java.util.concurrent \
                     java.util.concurrent.atomic java.util.concurrent.locks";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct FlinkHome {
    pub folder: PathBuf,
    pub version: Version,
    /// The image that the folder has been unpacked from. It is removed when flinkup ends.
    #[serde(skip)]
    pub image: Option<Rc<Unpacked>>,
}

impl FlinkHome {
    pub fn open(folder: PathBuf) -> Result<Self> {
        let lib = folder.join("lib");
        let mut entries = fs::read_dir(&lib).map_err(Problem::io("read", &lib))?.flatten();
        let version = entries.find_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Some(name.strip_prefix("flink-dist")?.strip_suffix(".jar")?.split_once('-')?.1.into())
        });
        let version = version.ok_or_else(|| {
            Problem::new(format!("{} has no flink-dist jar", lib.display())).hint(
                "set `flink-home` to the path of the folder that holds an unpacked Flink \
                 distribution",
            )
        })?;
        Ok(Self { folder, version, image: None })
    }

    /// Where messages say that this Flink comes from.
    pub fn origin(&self) -> &'static str {
        if self.image.is_some() { "the Flink in its image" } else { "the Flink in `flink-home`" }
    }

    /// Flink's jar for Python, unless that is on the class path already.
    pub fn python_jar(&self) -> Option<PathBuf> {
        let in_folder = |name| {
            let mut entries = fs::read_dir(self.folder.join(name)).ok()?.flatten();
            entries.find(|it| it.file_name().to_string_lossy().starts_with("flink-python"))
        };
        in_folder("opt").filter(|_| in_folder("lib").is_none()).map(|entry| entry.path())
    }

    /// The command that starts a JVM of a private cluster. The caller adds the class to run as the
    /// next argument.
    pub fn node(&self, scratch: &Path, variables: &Variables) -> Result<Command> {
        let mut java = self.java(node_jar, scratch, variables)?;
        java.arg("flinkup.Node");
        Ok(java)
    }

    /// The command that starts a JVM with this Flink and `jar` on its class path. The JVM keeps its
    /// temporary files in `scratch`.
    fn java(&self, jar: fn() -> Vec<u8>, scratch: &Path, variables: &Variables) -> Result<Command> {
        let java = variables.get("JAVA_HOME").filter(|home| !home.is_empty());
        let java = java.map_or("java".into(), |home| Path::new(home).join("bin/java"));
        let probe = scratch.join("probe.jar");
        if !probe.exists() {
            fs::write(&probe, jar()).map_err(Problem::io("write", &probe))?;
        }
        let libraries = self.image.iter().flat_map(|image| image.libraries.clone());
        let class_path = [probe, self.folder.join("lib/*")].into_iter().chain(libraries);
        let class_path = std::env::join_paths(class_path).map_err(|_| {
            Problem::new("the path of `flink-home` contains `:`, which Java does not allow")
        })?;
        let mut command = Command::new(java);
        command
            .args(["-XX:+IgnoreUnrecognizedVMOptions", "-Xshare:auto"])
            .args(OPENS.split(' ').map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")))
            // Flink unpacks its table planner into the temporary directory, and a JVM that is
            // halted does not remove those files.
            .arg(format!("-Djava.io.tmpdir={}", scratch.display()))
            .arg("-cp")
            .arg(class_path)
            .envs(self.image.iter().flat_map(|image| &image.variables))
            .env("FLINK_PLUGINS_DIR", self.folder.join("plugins"))
            .kill_on_drop(true);
        Ok(command)
    }

    /// `defaults` are the cluster's options. Without them, the probe reads the distribution's
    /// `conf` folder.
    pub async fn describe(
        &self,
        jar: &Path,
        question: &GraphRequest<'_>,
        defaults: Option<&BTreeMap<String, String>>,
        variables: &Variables,
    ) -> Result<Answer> {
        let mut input = question.about(&jar.to_string_lossy());
        input["defaults"] = json!(defaults);
        let answer = self.ask(input, defaults.is_none(), question.program, variables).await?;
        Ok(answer.map_or_else(Answer::Refused, |text| Answer::parse(&text, variables)))
    }

    /// Asks this Flink which of the arguments and options it would change when it passes them to
    /// YARN.
    pub async fn changed_arguments(
        &self,
        program: &Program,
        variables: &Variables,
    ) -> Result<ChangedArguments> {
        let input = json!({"transport": {"args": program.args, "config": program.config}});
        let answer = self.ask(input, true, program, variables).await?;
        answer.and_then(|text| read(&text, variables)).map_err(|failure| {
            Problem::new("cannot test the arguments with the Flink in `flink-home`")
                .detail(failure.into_cause())
        })
    }

    /// Runs a dry start in a JVM on this machine. The inner error says why it could not run.
    pub async fn dry_start(
        &self,
        jar: &Path,
        request: &DryStartRequest<'_>,
        variables: &Variables,
    ) -> Result<Result<DryStart, String>> {
        let input = request.about(&jar.to_string_lossy());
        let answer = self.ask(input, false, request.program, variables).await?;
        Ok(answer.and_then(|text| read(&text, variables)).map_err(ProbeFailure::into_cause))
    }

    async fn ask(
        &self,
        mut input: Value,
        reads_conf: bool,
        program: &Program,
        variables: &Variables,
    ) -> Result<Result<String, ProbeFailure>> {
        let scratch = tempfile::tempdir().map_err(cannot_run)?;
        let answer = scratch.path().join("answer.json");
        let conf = Some(self.folder.join("conf")).filter(|conf| reads_conf && conf.is_dir());
        input["conf"] = json!(conf.map(|conf| conf.display().to_string()));
        input["answer"] = json!(answer.display().to_string());
        let mut child = (self.java(probe_jar, scratch.path(), variables)?)
            .args(["-XX:TieredStopAtLevel=1", "flinkup.Probe"])
            .envs(program.locale())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_run)?;
        // The input goes to stdin, because any user of this machine could read a command-line
        // argument. A write error is ignored: if Java has already ended, its own output explains
        // more than "broken pipe".
        let mut stdin = child.stdin.take().expect("stdin is piped");
        let run = async move {
            let _ = stdin.write_all(input.to_string().as_bytes()).await;
            drop(stdin);
            child.wait_with_output().await
        };
        let Ok(output) = tokio::time::timeout(program.reply_timeout(), run).await else {
            let limit = words::duration(program.reply_timeout());
            return Ok(Err(ProbeFailure::ProbeBroken(format!(
                "Java did not finish within {limit}"
            ))));
        };
        let output = output.map_err(cannot_run)?;
        Ok(fs::read_to_string(answer).map_err(|_| {
            let stderr_text = variables.mask(&String::from_utf8_lossy(&output.stderr));
            let trace =
                stderr_text.split_once("Exception in thread \"main\" ").map(|(_, rest)| rest);
            let cause = crate::flink::root_cause(trace.unwrap_or(&stderr_text));
            ProbeFailure::ProbeBroken(format!("Java ended with {}: {cause}", output.status))
        }))
    }
}

pub fn cannot_run(error: std::io::Error) -> Problem {
    Problem::new(format!("cannot run Java: {error}"))
        .hint("flinkup runs Flink on this machine, so put `java` on PATH or set JAVA_HOME")
}
