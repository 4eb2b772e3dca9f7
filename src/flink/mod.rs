//! Flink's REST API, 1.17 to 2.x. Differences between versions end here.
//!
//! Everything returned is plain evidence, with secrets masked and stack traces cut to their cause.

mod client;
mod cluster;
mod error;
mod graph;
mod jars;
mod jobs;
mod snapshots;
mod trace;

pub use client::Client;
pub use cluster::ClusterFacts;
pub use error::Error;
pub use graph::{Graph, Vertex};
pub use jars::{JarId, Launch, Restore, Submission};
pub use jobs::{Failure, JobDetails, JobState, JobSummary, Tasks};
pub use snapshots::{
    CheckpointSettings, Checkpoints, Operation, SavepointMode, SavepointRequest, StateSize,
};
#[cfg(test)]
pub use snapshots::{Restored, VertexSize};

pub type Result<T> = std::result::Result<T, Error>;
