//! Whether data flows through a job, judged from samples that are taken while it is watched.
//!
//! `Inconclusive` means "not yet". At the deadline, what the samples show to be wrong fails.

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
    pub point: Point,
    pub metrics: Metrics,
    /// The live job, where this one runs beside it.
    pub peer: Option<Point>,
    /// Missing where the broker is not asked.
    pub extents: Option<kafka::Result<Extents>>,
    /// Asked for only once a partition looks blocked.
    pub transactions: Option<kafka::Result<Vec<Transaction>>>,
}

/// What a run records of a sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Point {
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
    streams: &KafkaOperators,
    limits: &Limits,
    is_late: bool,
) -> Vec<Finding> {
    let reads_kafka = !streams.sources.is_empty();
    let wants_lag = reads_kafka || limits.max_lag.is_some();
    let findings = [
        wants_lag.then(|| lag::judge(samples, limits.max_lag, is_late)),
        progress::watermark(samples, limits, reads_kafka, is_late),
        limits.max_output_age.map(|limit| progress::output(samples, limit, reads_kafka)),
        visibility::judge(samples, streams),
    ];
    findings.into_iter().flatten().collect()
}

/// Records a second that the sources have emitted between these two.
pub fn rate(from: &Point, to: &Point) -> Option<f64> {
    let span = Some(span(from, to)).filter(|span| !span.is_zero())?;
    Some(to.read?.checked_sub(from.read?)? as f64 / span.as_secs_f64())
}

fn span(from: &Point, to: &Point) -> Duration {
    words::between(from.at, to.at)
}
