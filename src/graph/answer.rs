//! The probe's answers, with their secrets masked.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::blueprint::{Blueprint, Chain, MainRun, graph_of};
use crate::base::Variables;
use crate::flink::{self, Graph};

/// The answer to a `Question`.
pub enum Answer {
    Graph(Box<Blueprint>),
    /// `main()` has built a graph, but the probe could not look into its operators.
    Outline(Outline),
    Refused(Refusal),
}

pub struct Outline {
    pub graph: Graph,
    pub main: MainRun,
    pub cause: String,
}

/// Each holds a root cause.
pub enum Refusal {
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

pub fn read<T: DeserializeOwned>(text: &str, variables: &Variables) -> Result<T, Refusal> {
    let cause = |trace: String| flink::root_cause(&variables.mask(&trace));
    match serde_json::from_str(text).unwrap_or_default() {
        Status { error: Some(trace), .. } => Err(Refusal::Failed(cause(trace))),
        Status { probe_error: Some(trace), .. } => Err(Refusal::Unprobed(cause(trace))),
        _ => serde_json::from_str(text).map_err(|error| {
            Refusal::Unprobed(variables.mask(&format!("its answer is garbled: {error}")))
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
        match read::<Blueprint>(text, variables) {
            Ok(mut blueprint) => {
                blueprint.tidy(mask);
                Self::Graph(blueprint.into())
            }
            Err(Refusal::Unprobed(cause))
                if let Ok(Partial { name, mut chains, mut main }) = serde_json::from_str(text) =>
            {
                chains.iter_mut().for_each(|chain| chain.description = mask(&chain.description));
                main.jobs.iter_mut().for_each(|job| *job = mask(job));
                Self::Outline(Outline { graph: graph_of(&name, &chains), main, cause })
            }
            Err(refusal) => Self::Refused(refusal),
        }
    }
}
