//! Checks whether data flows through a job, from samples that flinkup takes while it watches the
//! job.
//!
//! `Inconclusive` means that flinkup keeps waiting. At the deadline, a check fails if the samples
//! show a problem, and stays inconclusive if they show nothing.

pub mod lag;
mod progress;
#[cfg(test)]
mod tests;
pub mod visibility;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::kafka::KafkaOperators;
use super::{Check, Finding};
use crate::base::words;
use crate::flink::Metrics;
use crate::kafka::{self, Extents, Transaction};
use crate::runbook::Limits;

pub const CHECKS: [Check; 4] =
    [Check::Lag, Check::Watermark, Check::OutputFresh, Check::OutputVisible];

#[derive(Clone, Default)]
pub struct Sample {
    pub point: FlowPoint,
    pub metrics: Metrics,
    /// The same figures for the live job, if the two jobs run side by side.
    pub peer: Option<FlowPoint>,
    /// `None` if flinkup does not ask the broker.
    pub extents: Option<kafka::Result<Extents>>,
    /// The open transactions. flinkup requests them only once a partition looks blocked.
    pub transactions: Option<kafka::Result<Vec<Transaction>>>,
}

/// The part of a sample that a run records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlowPoint {
    pub at: Timestamp,
    pub read: Option<u64>,
    pub written: Option<u64>,
    pub watermark: Option<i64>,
    pub busy: Option<f64>,
    pub cpu: Option<f64>,
    pub lag: Option<u64>,
    pub lag_is_the_brokers: bool,
}

pub fn judge(
    samples: &[Sample],
    kafka_operators: &KafkaOperators,
    limits: &Limits,
    is_past_deadline: bool,
) -> Vec<Finding> {
    let reads_kafka = !kafka_operators.sources.is_empty();
    let wants_lag = reads_kafka || limits.max_lag.is_some();
    let findings = [
        wants_lag.then(|| lag::judge(samples, limits.max_lag, is_past_deadline)),
        progress::watermark(samples, limits, reads_kafka, is_past_deadline),
        limits.max_output_age.map(|limit| progress::output(samples, limit, reads_kafka)),
        visibility::judge(samples, kafka_operators),
    ];
    findings.into_iter().flatten().collect()
}

/// The number of records per second that the sources emitted between two points.
pub fn rate(from: &FlowPoint, to: &FlowPoint) -> Option<f64> {
    let span = Some(span(from, to)).filter(|span| !span.is_zero())?;
    Some(to.read?.checked_sub(from.read?)? as f64 / span.as_secs_f64())
}

fn span(from: &FlowPoint, to: &FlowPoint) -> Duration {
    words::between(from.at, to.at)
}
