//! Parses the probe's answers, and masks the secrets in them.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::job_graph::{Chain, JobGraph, MainRun, graph_of};
use crate::base::Variables;
use crate::flink::{self, VertexGraph};

/// The answer to a `GraphRequest`.
pub enum Answer {
    Graph(Box<JobGraph>),
    /// `main()` has built a graph, but the probe could not inspect its operators.
    Outline(PartialGraph),
    Refused(ProbeFailure),
}

pub struct PartialGraph {
    pub graph: VertexGraph,
    pub main: MainRun,
    pub cause: String,
}

/// Each variant contains the root cause.
pub enum ProbeFailure {
    /// What the probe was asked to do has failed: `main()` has thrown, or a file cannot be read.
    Failed(String),
    /// The probe itself has failed, which says nothing about the jar or the file.
    ProbeBroken(String),
}

impl ProbeFailure {
    pub fn into_cause(self) -> String {
        let (Self::Failed(cause) | Self::ProbeBroken(cause)) = self;
        cause
    }
}

/// The JVM's metaspace, in bytes. A JVM with no metaspace limit does not report this.
#[derive(Clone, Copy, Deserialize)]
pub struct Metaspace {
    pub used: u64,
    pub limit: u64,
}

/// The arguments and options that Flink would change when it passes them to a YARN application.
#[derive(Default, Deserialize)]
pub struct ChangedArguments {
    /// The positions of the arguments in their list, counted from 0.
    pub args: Vec<usize>,
    pub config: Vec<String>,
}

#[derive(Deserialize)]
pub struct LatestCheckpoint {
    /// A name such as `chk-7`. It is missing if the job has no complete checkpoint.
    pub folder: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProbeStatus {
    pending: bool,
    error: Option<String>,
    probe_error: Option<String>,
}

/// Whether the probe is still working, so that the request has to be repeated.
pub fn is_pending(text: &str) -> bool {
    serde_json::from_str(text).is_ok_and(|status: ProbeStatus| status.pending)
}

pub fn read<T: DeserializeOwned>(text: &str, variables: &Variables) -> Result<T, ProbeFailure> {
    let cause = |trace: String| flink::root_cause(&variables.mask(&trace));
    match serde_json::from_str(text).unwrap_or_default() {
        ProbeStatus { error: Some(trace), .. } => Err(ProbeFailure::Failed(cause(trace))),
        ProbeStatus { probe_error: Some(trace), .. } => {
            Err(ProbeFailure::ProbeBroken(cause(trace)))
        }
        _ => serde_json::from_str(text).map_err(|error| {
            ProbeFailure::ProbeBroken(
                variables
                    .mask(&format!("the answer of flinkup's helper jar cannot be parsed: {error}")),
            )
        }),
    }
}

impl Answer {
    pub fn main(&self) -> Option<&MainRun> {
        match self {
            Self::Graph(graph) => Some(&graph.main),
            Self::Outline(outline) => Some(&outline.main),
            Self::Refused(_) => None,
        }
    }

    pub fn parse(text: &str, variables: &Variables) -> Self {
        #[derive(Deserialize)]
        struct ChainsOnly {
            name: String,
            chains: Vec<Chain>,
            main: MainRun,
        }
        let mask = |text: &str| variables.mask(text);
        match read::<JobGraph>(text, variables) {
            Ok(mut job_graph) => {
                job_graph.tidy(mask);
                Self::Graph(job_graph.into())
            }
            Err(ProbeFailure::ProbeBroken(cause))
                if let Ok(ChainsOnly { name, mut chains, mut main }) =
                    serde_json::from_str(text) =>
            {
                chains.iter_mut().for_each(|chain| chain.description = mask(&chain.description));
                main.mask(mask);
                Self::Outline(PartialGraph { graph: graph_of(&name, &chains), main, cause })
            }
            Err(refusal) => Self::Refused(refusal),
        }
    }
}
