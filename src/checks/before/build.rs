//! What running a build's `main()` has shown, and the findings that follow from that.

use super::{graph, main_method};
use crate::checks::{Check, Finding};
use crate::flink::VertexGraph;
use crate::graph::{JobGraph, MainRun, Metaspace};

pub struct BuildEvidence {
    pub name: String,
    pub launcher: LauncherEvidence,
    pub reading: BuildReading,
}

/// Whether a JobManager can run flinkup's launcher, and has room for a build's classes.
#[derive(Default)]
pub struct LauncherEvidence {
    pub metaspace: Option<Metaspace>,
    /// The reason why the launcher cannot run.
    pub failure: Option<String>,
}

pub enum BuildReading {
    /// The cluster takes no uploads, and this machine lacks the jar or the build's Flink. With a
    /// text, it has both from an image, and the text says why that was not enough.
    Unreadable(Option<String>),
    /// `main()` was not run, because that could do harm which the runbook does not accept.
    NotRun,
    Failed(String),
    Built(Box<BuiltGraph>),
}

pub struct BuiltGraph {
    pub vertices: VertexGraph,
    /// This is missing if `main()` ran without the probe.
    pub main: Option<MainRun>,
    /// The graph with all of its operators, or the reason why the probe could not look into it.
    pub job_graph: Result<JobGraph, String>,
}

impl LauncherEvidence {
    pub fn judge(&self) -> Option<Finding> {
        let failure = self.failure.as_deref().map(main_method::launcher_unavailable);
        failure.or(self.metaspace.map(main_method::metaspace))
    }
}

impl BuildEvidence {
    pub fn not_run(name: String) -> Self {
        Self { name, launcher: LauncherEvidence::default(), reading: BuildReading::NotRun }
    }

    pub fn built(&self) -> Option<&BuiltGraph> {
        if let BuildReading::Built(built) = &self.reading { Some(built) } else { None }
    }

    pub fn job_graph(&self) -> Option<&JobGraph> {
        self.built()?.job_graph.as_ref().ok()
    }

    /// Takes a failure of `main()` to say nothing about the build.
    pub fn doubt_failure(&mut self) {
        if let BuildReading::Failed(cause) = &mut self.reading {
            self.reading = BuildReading::Unreadable(Some(std::mem::take(cause)));
        }
    }

    /// `check` is the id under which the graph is reported.
    pub fn judge(&self, check: Check) -> Vec<Finding> {
        let (name, mut findings) = (&self.name, Vec::from_iter(self.launcher.judge()));
        match &self.reading {
            BuildReading::Unreadable(None) => findings.push(
                check.inconclusive(format!("{name} cannot be read on this machine")).hint(
                    "when you first start a build, set its `jar` in the runbook, and set its \
                     `flink-home` to the folder of its Flink distribution",
                ),
            ),
            BuildReading::Unreadable(Some(cause)) => findings.push(
                check.inconclusive(format!("{name} cannot be read on this machine: {cause}")).hint(
                    "give flinkup's process what `main()` needs, such as Java, Python or the \
                     variables that the pod gets from a Secret",
                ),
            ),
            BuildReading::NotRun => {}
            BuildReading::Failed(cause) => findings.push(graph::builds(check, name, Err(cause))),
            BuildReading::Built(built) => {
                findings.push(graph::builds(check, name, Ok(&built.vertices)));
                let main = built.main.as_ref();
                findings.extend(main.and_then(|main| main_method::single_job(name, main)));
            }
        }
        findings
    }
}
