//! What the probe's jar can be asked to do, each as the call of one of its `main()` methods.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::base::TriggerId;
use crate::flink::{JarId, Program};

/// A request to describe a build's job.
pub struct GraphRequest<'a> {
    pub program: &'a Program,
    /// The path that `main()` finds in its options, if the job is to restore a snapshot.
    pub savepoint: Option<&'a str>,
    /// Classes that saved state names, to learn what this jar makes of them.
    pub classes: &'a BTreeSet<String>,
}

/// What the probe can do to a file, with the cluster's own plugins and credentials.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileAction {
    Write,
    Read,
    Delete,
}

impl GraphRequest<'_> {
    /// `jar` is an upload's name, or a path on this machine.
    pub(super) fn about(&self, jar: &str) -> Value {
        let mut question = calling(jar, self.program);
        question["savepoint"] = json!(self.savepoint);
        question["classes"] = json!(self.classes);
        question
    }

    /// For a jar that lies on the same JobManager. `cluster_keys` are the options that this sets.
    pub fn on_cluster(&self, upload: &JarId, cluster_keys: &[String]) -> Program {
        let mut question = self.about(&upload.to_string());
        question["cluster_keys"] = json!(cluster_keys);
        Program { timeout: self.program.timeout, ..asking(question) }
    }
}

/// Starts the job of an upload that lies on the same JobManager. The build's options travel inside
/// the argument, since they can name classes that only the build's own jar has.
pub fn launching(upload: &JarId, program: &Program, cluster_keys: &[String]) -> Program {
    let mut request = calling(&upload.to_string(), program);
    request["cluster_keys"] = json!(cluster_keys);
    let entry_class = Some("flinkup.Launcher".into());
    Program { entry_class, timeout: program.timeout, ..with_argument(&request) }
}

pub fn touching(file: &str, action: FileAction) -> Program {
    asking(json!({"marker": file, "action": action}))
}

/// Checks the files that this `_metadata` names. With `is_latest`, it is a running job's
/// checkpoint, and the one that has replaced it is checked instead.
pub fn verifying(metadata: &str, is_latest: bool) -> Program {
    asking(json!({"snapshot": metadata, "is_latest": is_latest}))
}

pub fn measuring_metaspace() -> Program {
    asking(json!({"metaspace": true}))
}

/// A job that does nothing, under this name.
pub fn idling(name: &str) -> Program {
    with_argument(&json!({"name": name}))
}

/// The batch job that compares two outputs.
pub fn comparing(task: &Value, parallelism: u32) -> Program {
    // A file that cannot be read will not get better, whatever the cluster's own strategy is.
    let config =
        [("restart-strategy.type", "fixed-delay"), ("restart-strategy.fixed-delay.attempts", "1")];
    let config = config.map(|(key, value)| (key.into(), value.into())).into();
    Program { entry_class: Some("flinkup.Diff".into()), config, parallelism, ..with_argument(task) }
}

fn calling(jar: &str, program: &Program) -> Value {
    json!({
        "jar": jar,
        "entry_class": program.entry_class,
        "args": program.args,
        "config": program.config,
        "parallelism": program.parallelism,
        "timeout_ms": program.timeout.as_millis() as u64,
    })
}

/// The probe knows a repeat of a question by its id, and goes on with the work that it has begun.
fn asking(mut question: Value) -> Program {
    question["id"] = json!(TriggerId::random());
    with_argument(&question)
}

fn with_argument(argument: &Value) -> Program {
    Program { args: vec![argument.to_string()], parallelism: 1, ..Program::default() }
}
