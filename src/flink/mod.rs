//! A client for Flink's REST API, versions 1.17 to 2.x. This module hides the differences between
//! Flink versions from the rest of flinkup.
//!
//! It returns what Flink reports, without judging it. Secrets are masked, and stack traces are
//! shortened to their root cause.

mod client;
mod cluster;
mod error;
mod graph;
mod jars;
mod jobs;
mod metrics;
mod settings;
mod snapshots;
mod trace;
mod transport;
mod version;

pub use client::Client;
pub use cluster::{CLAIM_MODES, ClusterFacts, Runtime, duration};
pub use error::Error;
pub use graph::{Vertex, VertexGraph, sink_name, without_numbers};
pub use jars::{JarId, LARGEST_JAR, Launch, Program, Restore, Submission};
pub use jobs::{DRY_START_NAME, Failure, JobDetails, JobState, JobSummary, Tasks};
pub use metrics::Metrics;
pub use settings::{Backend, Settings};
#[cfg(test)]
pub use snapshots::Restored;
pub use snapshots::{
    Checkpoint, Checkpoints, SavepointMode, SavepointRequest, SavepointStatus, StateSize,
    VertexSize,
};
pub use trace::{is_caused_by_missing_task, root_cause};
pub use transport::{ShortLivedTransport, Transport, TransportError, connect};
pub use version::Version;

pub type Result<T> = std::result::Result<T, Error>;
