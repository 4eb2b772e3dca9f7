//! A jar's job graph, seen without running the job, and the launcher that starts that job.
//!
//! Both are a small Java program, with its source in `probe/`. It runs the jar's `main()` inside
//! Flink, where that `main()` can neither end nor block the JVM. On a cluster, the JobManager is
//! asked to plan the probe, which answers in the only free text that a plan has: the job's name.

mod answer;
mod blueprint;
mod connector;
mod home;
mod jar;
mod questions;

pub use self::answer::{Answer, Metaspace, Outline, Refusal, Undelivered, is_pending, read};
#[cfg(test)]
pub use self::blueprint::Declared;
pub use self::blueprint::{Blueprint, Class, Exchange, Holds, MainRun, Operator, OptionFates};
pub use self::connector::{Connector, KafkaSink, KafkaSource, Start};
pub use self::home::{Home, cannot_run};
pub use self::jar::probe_jar;
pub use self::questions::{
    Question, Touch, comparing, idling, launching, measuring_metaspace, touching, verifying,
};
