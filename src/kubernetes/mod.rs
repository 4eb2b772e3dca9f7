//! Access to the Kubernetes API server, and to the resources of the Flink Kubernetes Operator.

#[cfg_attr(not(feature = "kubernetes"), path = "unbuilt.rs")]
mod api;
pub mod difference;
pub mod options;
pub mod pods;
mod quota;
mod resource;
pub mod spec;

pub use api::Api;
pub use quota::{Quota, needs};
pub use resource::{BlueGreenDeployments, ErrorKind, Resource};
