//! A jar's job graph, seen without running the job.
//!
//! The probe is a small Java program, with its source in `probe/`. It runs the jar's `main()` up to
//! `execute()` inside Flink, and describes the graph. On a cluster, the JobManager is asked to plan
//! the probe, which answers in the only free text that a plan has: the job's name.

mod blueprint;
mod connector;
mod home;

use std::collections::BTreeSet;
use std::io::{Cursor, Write};

use serde_json::{Value, json};

#[cfg(test)]
pub use self::blueprint::Declared;
pub use self::blueprint::{Blueprint, Class, Holds, Operator};
pub use self::connector::{Connector, KafkaSink, KafkaSource, Start};
pub use self::home::{Home, cannot_run};
use crate::base::Variables;
use crate::flink::{self, Program};

macro_rules! classes {
    ($($name:literal),*) => {[$({
        let class: &[u8] = include_bytes!(concat!("probe/flinkup/", $name, ".class"));
        (concat!("flinkup/", $name, ".class"), class)
    }),*]};
}

pub struct Question<'a> {
    pub program: &'a Program,
    /// Classes that saved state names, to learn what this jar makes of them.
    pub classes: &'a BTreeSet<String>,
}

pub enum Answer {
    Graph(Box<Blueprint>),
    /// The root cause of what `main()` threw.
    Threw(String),
    /// Why the probe itself failed, which says nothing about the jar.
    Unprobed(String),
}

/// What the probe can do to a file, with the cluster's own plugins and credentials.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Touch {
    Write,
    Read,
    Delete,
}

/// The same bytes every time.
pub fn probe_jar() -> Vec<u8> {
    let manifest: &[u8] = b"Manifest-Version: 1.0\nMain-Class: flinkup.Probe\n";
    let classes = classes![
        "Connectors",
        "Diff",
        "Graphs",
        "Libraries",
        "Lines",
        "Node",
        "Operators",
        "Probe",
        "Rules",
        "Splits",
        "Types",
        "Verdicts"
    ];
    let write = || {
        let mut jar = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in [("META-INF/MANIFEST.MF", manifest)].into_iter().chain(classes) {
            jar.start_file(name, zip::write::SimpleFileOptions::DEFAULT)?;
            jar.write_all(bytes)?;
        }
        jar.finish()
    };
    write().expect("memory takes any write").into_inner()
}

impl Question<'_> {
    /// `jar` is an upload's name, or a path on this machine.
    fn about(&self, jar: &str) -> Value {
        let Program { entry_class, args, config, parallelism } = self.program;
        json!({
            "jar": jar,
            "entry_class": entry_class,
            "args": args,
            "config": config,
            "parallelism": parallelism,
            "classes": self.classes,
        })
    }

    /// The probe's own launch, for a jar that lies on the same JobManager.
    pub fn on_cluster(&self, upload: &flink::JarId) -> Program {
        asking(&self.about(&upload.to_string()))
    }
}

impl Answer {
    pub fn parse(text: &str, variables: &Variables) -> Self {
        if let Err(cause) = outcome(text, variables) {
            return Self::Threw(cause);
        }
        match serde_json::from_str::<Blueprint>(text) {
            Ok(mut blueprint) => {
                blueprint.tidy(|text| variables.mask(text));
                Self::Graph(blueprint.into())
            }
            Err(error) => {
                Self::Unprobed(variables.mask(&format!("its answer is garbled: {error}")))
            }
        }
    }
}

/// The probe's launch that touches this file.
pub fn touching(file: &str, action: Touch) -> Program {
    asking(&json!({"marker": file, "action": action}))
}

/// The probe's launch as a job that does nothing, under this name.
pub fn idling(name: &str) -> Program {
    asking(&json!({"name": name}))
}

/// The launch of the batch job that compares two outputs, which lies in the probe's jar.
pub fn comparing(task: &Value, parallelism: u32) -> Program {
    // A file that cannot be read will not get better, whatever the cluster's own strategy is.
    let config =
        [("restart-strategy.type", "fixed-delay"), ("restart-strategy.fixed-delay.attempts", "1")];
    let config = config.map(|(key, value)| (key.into(), value.into())).into();
    Program { entry_class: Some("flinkup.Diff".into()), config, parallelism, ..asking(task) }
}

/// Whether the thing that the probe was asked to do failed, and why.
pub fn outcome(answer: &str, variables: &Variables) -> Result<(), String> {
    #[derive(serde::Deserialize)]
    struct Failure {
        error: String,
    }
    match serde_json::from_str(answer) {
        Ok(Failure { error }) => Err(flink::root_cause(&variables.mask(&error))),
        Err(_) => Ok(()),
    }
}

fn asking(question: &Value) -> Program {
    Program { args: vec![question.to_string()], parallelism: 1, ..Program::default() }
}
