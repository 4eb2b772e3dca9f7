//! The probe's answers, with their secrets masked.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::job_graph::{Chain, JobGraph, MainRun, graph_of};
use crate::base::Variables;
use crate::flink::{self, VertexGraph};

/// The answer to a `GraphRequest`.
pub enum Answer {
    Graph(Box<JobGraph>),
    /// `main()` has built a graph, but the probe could not look into its operators.
    Outline(PartialGraph),
    Refused(ProbeFailure),
}

pub struct PartialGraph {
    pub graph: VertexGraph,
    pub main: MainRun,
    pub cause: String,
}

/// Each holds a root cause.
pub enum ProbeFailure {
    /// What the probe was asked to do has failed: `main()` has thrown, or a file cannot be read.
    Failed(String),
    /// The probe itself has failed, which says nothing about the jar or the file.
    Unprobed(String),
}

/// In bytes. A JVM with no limit gives no such answer.
#[derive(Clone, Copy, Deserialize)]
pub struct Metaspace {
    pub used: u64,
    pub limit: u64,
}

/// What would be changed on its way to a YARN application.
#[derive(Default, Deserialize)]
pub struct Undelivered {
    /// Positions in the list, from 0.
    pub args: Vec<usize>,
    pub config: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    pending: bool,
    error: Option<String>,
    probe_error: Option<String>,
}

/// Whether the probe is still at work, so that the question has to be repeated.
pub fn is_pending(text: &str) -> bool {
    serde_json::from_str(text).is_ok_and(|status: Status| status.pending)
}

pub fn read<T: DeserializeOwned>(text: &str, variables: &Variables) -> Result<T, ProbeFailure> {
    let cause = |trace: String| flink::root_cause(&variables.mask(&trace));
    match serde_json::from_str(text).unwrap_or_default() {
        Status { error: Some(trace), .. } => Err(ProbeFailure::Failed(cause(trace))),
        Status { probe_error: Some(trace), .. } => Err(ProbeFailure::Unprobed(cause(trace))),
        _ => serde_json::from_str(text).map_err(|error| {
            ProbeFailure::Unprobed(variables.mask(&format!("its answer is garbled: {error}")))
        }),
    }
}

impl Answer {
    pub fn parse(text: &str, variables: &Variables) -> Self {
        #[derive(Deserialize)]
        struct Partial {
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
            Err(ProbeFailure::Unprobed(cause))
                if let Ok(Partial { name, mut chains, mut main }) = serde_json::from_str(text) =>
            {
                chains.iter_mut().for_each(|chain| chain.description = mask(&chain.description));
                main.jobs.iter_mut().for_each(|job| *job = mask(job));
                Self::Outline(PartialGraph { graph: graph_of(&name, &chains), main, cause })
            }
            Err(refusal) => Self::Refused(refusal),
        }
    }
}
