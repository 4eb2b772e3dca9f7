//! A jar's job graph, seen without running the job, and the launcher that starts that job.
//!
//! Both are a small Java program, with its source in `probe/`. It runs the jar's `main()` inside
//! Flink, where that `main()` can neither end nor block the JVM. On a cluster, the JobManager is
//! asked to plan the probe, which answers in the only free text that a plan has: the job's name.

mod answer;
mod connector;
mod home;
mod jar;
mod job_graph;
mod questions;

pub use self::answer::{
    Answer, Metaspace, PartialGraph, ProbeFailure, Undelivered, is_pending, read,
};
pub use self::connector::{Connector, KafkaSink, KafkaSource, Start};
pub use self::home::{FlinkHome, cannot_run};
pub use self::jar::probe_jar;
#[cfg(test)]
pub use self::job_graph::Declared;
pub use self::job_graph::{
    Class, EffectiveOptions, Exchange, HoldsState, JobGraph, MainRun, Operator,
};
pub use self::questions::{
    FileAction, GraphRequest, comparing, idling, launching, measuring_metaspace, touching,
    verifying,
};
