//! Checks whether the sources keep up with their input.

use super::{FlowPoint, Sample, rate, span};
use crate::base::words;
use crate::checks::kafka::KafkaOperators;
use crate::checks::{Check, Finding, Verdict};
use crate::flink::Metrics;
use crate::graph::Start;
use crate::kafka::{Extents, Offsets, Partition};

/// If there is no `max-lag`, a job has caught up when it can read its backlog in this many seconds.
const CAUGHT_UP_SECONDS: f64 = 2.0;
/// If the lag metric is missing from this many samples, waiting longer will not help.
const MAX_SAMPLES_WITHOUT_LAG: usize = 3;
/// The placeholder that a source saves instead of an offset, to start at the earliest one.
const EARLIEST: i64 = -2;

/// Returns, for each partition that the job reads, the job's position and the offset up to which it
/// can read. Returns `None` if any position is unknown. `first` is the broker's first answer after
/// the job started.
pub fn backlog(
    kafka: &KafkaOperators,
    restored: &Offsets,
    metrics: &Metrics,
    (first, now): (&Extents, &Extents),
) -> Option<Vec<(Partition, i64, i64)>> {
    let mut backlog = Vec::new();
    for (partition, extent) in now {
        let mut sources = kafka.sources.iter().map(|source| &source.settings);
        let saved = restored.get(partition).copied();
        let source = sources.clone().find(|own| own.subscribes_to(&partition.topic) == Some(true));
        let Some(source) = source.or(saved.and(sources.next())) else { continue };
        let end = if source.reads_committed { extent.stable } else { extent.end };
        let position = match (metrics.position(&partition.topic, partition.number), saved) {
            (Some(Some(position)), _) => position,
            _ if extent.start == end || saved == Some(end) => end,
            (None, _) => return None,
            (_, Some(saved @ 0..)) => saved,
            (_, Some(EARLIEST)) => extent.start,
            (_, None) if source.start == Start::Earliest => extent.start,
            _ => first.get(partition).map_or(extent.start, |extent| extent.end),
        };
        backlog.push((partition.clone(), position, end));
    }
    Some(backlog).filter(|backlog| !backlog.is_empty())
}

pub fn judge(samples: &[Sample], limit: Option<u64>, is_past_deadline: bool) -> Finding {
    let check = Check::Lag;
    let points = points_with_lag(samples);
    let (Some((first, _)), Some((lag, last))) = (points.first(), points.last()) else {
        return unknown_lag(samples, limit);
    };
    let source = if last.lag_is_the_brokers { "the broker" } else { "Flink's metrics" };
    let mut message =
        format!("the job is {} behind, according to {source}", words::count(*lag, "record"));
    message.extend(limit.map(|limit| format!(" (limit: {limit})")));
    if has_caught_up(samples, limit) {
        return check.pass(message);
    }
    let [.., (before, previous), _] = points[..] else { return check.inconclusive(message) };
    let over = words::duration(span(points[0].1, last));
    // Flink's metrics can be one full update interval older than the broker's answer.
    let is_noise = limit.is_none() && last.read >= previous.read.map(|read| read + lag);
    if *lag < before && (lag < first || is_noise) {
        check.pass(format!(
            "{message}, and the lag is falling: it was {} within the last {over}",
            before.max(*first)
        ))
    } else {
        let verdict = if is_past_deadline { Verdict::Fail } else { Verdict::Inconclusive };
        check.finds(
            verdict,
            format!("{message}, and the lag is not falling: {over} ago it was {first}"),
        )
    }
}

/// Whether the lag is within `limit`. Without a limit, the job must be able to read its backlog in
/// `CAUGHT_UP_SECONDS`.
pub fn has_caught_up(samples: &[Sample], limit: Option<u64>) -> bool {
    match (&points_with_lag(samples)[..], limit) {
        ([.., (0, _)], _) => true,
        ([.., (lag, _)], Some(limit)) => *lag <= limit,
        ([.., (_, before), (lag, now)], None) => {
            rate(before, now).is_some_and(|rate| *lag as f64 <= rate * CAUGHT_UP_SECONDS)
        }
        _ => false,
    }
}

/// Returns the samples that have a lag. The broker and Flink's metrics measure lag differently, so
/// this keeps only the samples that were measured in the same way as the latest one.
fn points_with_lag(samples: &[Sample]) -> Vec<(u64, &FlowPoint)> {
    let points = samples.iter().filter_map(|sample| Some((sample.point.lag?, &sample.point)));
    let is_from_broker = points.clone().next_back().map(|(_, point)| point.lag_is_the_brokers);
    points.filter(|(_, point)| Some(point.lag_is_the_brokers) == is_from_broker).collect()
}

fn unknown_lag(samples: &[Sample], limit: Option<u64>) -> Finding {
    let finding = match samples.last().and_then(|sample| sample.extents.as_ref()) {
        Some(Err(cause)) => return Check::Lag.inconclusive(format!("the lag is unknown: {cause}")),
        Some(Ok(_)) => Check::Lag
            .inconclusive("the lag is unknown: Flink does not report the offsets of the sources"),
        None => Check::Lag
            .inconclusive(
                "the lag is unknown: Flink has no lag metric until a source reads a record",
            )
            .hint(
                "add a `kafka` section to the runbook, so that flinkup can ask the broker whether \
                 the topic is idle or the job is stuck",
            ),
    };
    if limit.is_none() && samples.len() >= MAX_SAMPLES_WITHOUT_LAG {
        finding.into_warning()
    } else {
        finding
    }
}
