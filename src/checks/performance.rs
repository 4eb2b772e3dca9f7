//! Measures the performance of the old and the new job, and checks it against the runbook's limits.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::flow::{FlowPoint, rate};
use super::{Check, Finding};
use crate::base::words;
use crate::flink::Checkpoint;
use crate::runbook::{Limit, Limits, Measure, Unit};

/// The measurements that a run records for one job. A missing figure was not measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub figures: BTreeMap<Measure, f64>,
    pub points: Vec<FlowPoint>,
    pub checkpoints: Vec<MeasuredCheckpoint>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MeasuredCheckpoint {
    pub at: Timestamp,
    pub milliseconds: u64,
    pub bytes: u64,
}

/// The size of one operator's state. If the snapshots cannot be read, it is the size of a whole
/// operator chain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorSize {
    pub operator: String,
    pub before: Option<u64>,
    pub after: Option<u64>,
    pub states: BTreeSet<String>,
}

impl Measurement {
    /// `checkpoints` must be ordered oldest first.
    pub fn of<'a>(
        points: Vec<FlowPoint>,
        checkpoints: impl Iterator<Item = &'a Checkpoint>,
    ) -> Self {
        let measured = |it: &Checkpoint| {
            let at = Timestamp::from_millisecond(it.trigger_timestamp).ok()?;
            Some(MeasuredCheckpoint {
                at,
                milliseconds: it.end_to_end_duration,
                bytes: it.size.state(),
            })
        };
        let checkpoints: Vec<_> = checkpoints.filter_map(measured).collect();
        let counted = || points.iter().filter(|point| point.read.is_some());
        let last = |of: fn(&FlowPoint) -> Option<f64>| points.iter().rev().find_map(of);
        let latency = |point: &FlowPoint| {
            Some(
                words::between(Timestamp::from_millisecond(point.watermark?).ok()?, point.at)
                    .as_secs_f64(),
            )
        };
        let figures = [
            (
                Measure::Throughput,
                counted().next().zip(counted().next_back()).and_then(|(a, b)| rate(a, b)),
            ),
            (Measure::Latency, last(latency)),
            (Measure::Backlog, last(|point| point.lag.map(|lag| lag as f64))),
            (Measure::Busy, median(points.iter().filter_map(|point| point.busy))),
            (Measure::Cpu, median(points.iter().filter_map(|point| point.cpu))),
            (Measure::StateSize, checkpoints.last().map(|it| it.bytes as f64)),
            (
                Measure::CheckpointTime,
                median(checkpoints.iter().map(|it| it.milliseconds as f64 / 1e3)),
            ),
        ];
        let figures =
            figures.into_iter().filter_map(|(measure, figure)| Some((measure, figure?))).collect();
        Self { figures, points, checkpoints }
    }
}

fn median(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied()
}

pub fn judge(limits: &Limits, old: Option<&Measurement>, new: &Measurement) -> Vec<Finding> {
    let judge = |(measure, limit): (&Measure, &Limit)| {
        let figures = [old, Some(new)].map(|job| job?.figures.get(measure).copied());
        let is_minimum = *measure == Measure::Throughput;
        compare_with_limit(Check::Performance, figures, (*limit, is_minimum), measure.unit())
            .about(words::name_of(measure))
    };
    limits.performance.iter().map(judge).collect()
}

/// Checks `validate.state-sizes`. Flink does not record the size of a single state, so a limit on a
/// state's name applies to the total size of the operators that hold that state.
pub fn state_limits(limits: &Limits, operator_sizes: &[OperatorSize]) -> Vec<Finding> {
    let judge = |(name, bounds): (&String, &[Option<Limit>; 2])| {
        let named =
            || operator_sizes.iter().filter(|it| it.operator == *name || it.states.contains(name));
        let total = |of: fn(&OperatorSize) -> Option<u64>| {
            named().map(of).reduce(|a, b| Some(a? + b?))?.map(|it| it as f64)
        };
        let sizes = [total(|it| it.before), total(|it| it.after)];
        let each = bounds.iter().zip([true, false]);
        let each = each.filter_map(|(limit, is_minimum)| {
            Some(compare_with_limit(Check::StateLimit, sizes, ((*limit)?, is_minimum), Unit::Bytes))
        });
        let finding = match named().next() {
            Some(_) => each.max_by_key(|finding| (finding.failed(), finding.is_blocking()))?,
            None => Check::StateLimit.inconclusive(
                "flinkup could not read the size of any operator or state with this name",
            ),
        };
        Some(finding.about(name))
    };
    limits.state_sizes.iter().filter_map(judge).collect()
}

fn compare_with_limit(
    check: Check,
    [old, new]: [Option<f64>; 2],
    (limit, is_minimum): (Limit, bool),
    unit: Unit,
) -> Finding {
    let (bound, origin) = match (limit, old) {
        (Limit::Figure(figure), _) => (figure, String::new()),
        (Limit::Times(times), Some(old)) => {
            (times * old, format!(", which is {times} times the old job's {}", unit.show(old)))
        }
        (Limit::Times(_), None) => {
            return check.inconclusive(
                "the limit is relative to the old job, but the old job's value was not measured",
            );
        }
    };
    let Some(new) = new else { return check.inconclusive("the new job's value was not measured") };
    let side = if is_minimum { "least" } else { "most" };
    let message = format!(
        "the new job's value is {} (limit: at {side} {}{origin})",
        unit.show(new),
        unit.show(bound)
    );
    let is_within = if is_minimum { new >= bound } else { new <= bound };
    if is_within { check.pass(message) } else { check.fail(message) }
}
