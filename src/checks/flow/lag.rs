//! Whether the sources keep up.

use super::{Point, Sample, rate, span};
use crate::base::words;
use crate::checks::kafka::KafkaOperators;
use crate::checks::{Check, Finding, Verdict};
use crate::flink::Metrics;
use crate::graph::Start;
use crate::kafka::{Extents, Offsets, Partition};

/// With no limit, a job that is this many seconds of its own work behind has caught up.
const CAUGHT_UP: f64 = 2.0;
/// A metric that is missing from this many samples will not come by waiting.
const TRIES: usize = 3;
const EARLIEST: i64 = -2;

/// For each partition that the job reads: its position, and the end that it can read to. `None` if
/// one is unknown. `first` is what the broker said first after the start.
pub fn backlog(
    streams: &KafkaOperators,
    restored: &Offsets,
    metrics: &Metrics,
    (first, now): (&Extents, &Extents),
) -> Option<Vec<(Partition, i64, i64)>> {
    let mut backlog = Vec::new();
    for (partition, extent) in now {
        let mut sources = streams.sources.iter().map(|source| &source.settings);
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

pub fn judge(samples: &[Sample], limit: Option<u64>, is_late: bool) -> Finding {
    let check = Check::Lag;
    let points = known(samples);
    let (Some((first, _)), Some((lag, last))) = (points.first(), points.last()) else {
        return unknown(samples, limit);
    };
    let by = if last.lag_is_the_brokers { "the broker" } else { "Flink's metrics" };
    let mut message = format!("{} behind, by {by}", words::count(*lag, "record"));
    message.extend(limit.map(|limit| format!(" (limit: {limit})")));
    if has_caught_up(samples, limit) {
        return check.pass(message);
    }
    let [.., (before, previous), _] = points[..] else { return check.inconclusive(message) };
    let over = words::duration(span(points[0].1, last));
    // A metric can be a whole period older than the broker's answer.
    let is_noise = limit.is_none() && last.read >= previous.read.map(|read| read + lag);
    if *lag < before && (lag < first || is_noise) {
        check.pass(format!("{message}, and falling: it was {} within {over}", before.max(*first)))
    } else {
        let verdict = if is_late { Verdict::Fail } else { Verdict::Inconclusive };
        check.finds(verdict, format!("{message}, and not falling: it was {first}, {over} before"))
    }
}

/// Under the limit, or with none, a moment's work behind.
pub fn has_caught_up(samples: &[Sample], limit: Option<u64>) -> bool {
    match (&known(samples)[..], limit) {
        ([.., (0, _)], _) => true,
        ([.., (lag, _)], Some(limit)) => *lag <= limit,
        ([.., (_, before), (lag, now)], None) => {
            rate(before, now).is_some_and(|rate| *lag as f64 <= rate * CAUGHT_UP)
        }
        _ => false,
    }
}

/// The two ways of measuring differ, so only the samples of the latest way are compared.
fn known(samples: &[Sample]) -> Vec<(u64, &Point)> {
    let points = samples.iter().filter_map(|sample| Some((sample.point.lag?, &sample.point)));
    let way = points.clone().next_back().map(|(_, point)| point.lag_is_the_brokers);
    points.filter(|(_, point)| Some(point.lag_is_the_brokers) == way).collect()
}

fn unknown(samples: &[Sample], limit: Option<u64>) -> Finding {
    let finding = match samples.last().and_then(|sample| sample.extents.as_ref()) {
        Some(Err(cause)) => return Check::Lag.inconclusive(format!("it is unknown: {cause}")),
        Some(Ok(_)) => Check::Lag.inconclusive("it is unknown: Flink shows no source's offsets"),
        None => Check::Lag
            .inconclusive("it is unknown: Flink has no lag metric until a source reads a record")
            .hint("with `kafka` in the runbook, the broker tells an idle topic from a stuck job"),
    };
    if limit.is_none() && samples.len() >= TRIES { finding.as_warning() } else { finding }
}
