//! Whether `read_committed` consumers see what the sinks write.

use super::Sample;
use crate::base::words;
use crate::checks::kafka::KafkaOperators;
use crate::checks::{Check, Finding};
use crate::kafka::{Extent, Extents, Partition};

/// The sinks' partitions whose last stable offset is held where it was at the first look.
pub fn blocked<'a>(
    streams: &KafkaOperators,
    first: &Extents,
    now: &'a Extents,
) -> Vec<&'a Partition> {
    let is_held = |(partition, now): &(&Partition, &Extent)| {
        first
            .get(partition)
            .is_some_and(|first| now.stable < first.end && now.stable == first.stable)
    };
    outputs(streams, now).filter(is_held).map(|(partition, _)| partition).collect()
}

pub fn judge(samples: &[Sample], streams: &KafkaOperators) -> Option<Finding> {
    let check = Check::OutputVisible;
    if streams.sinks.is_empty() {
        return None;
    }
    if !streams.asks_broker {
        return Some(check.skipped("the broker was not asked, or gave no answer, before the stop"));
    }
    let mut answers = samples.iter().filter_map(|sample| sample.extents.as_ref()?.as_ref().ok());
    let (first, last, now) = match (answers.next(), answers.next(), samples.last()) {
        (_, _, Some(Sample { extents: Some(Err(cause)), .. })) => {
            return Some(check.inconclusive(cause));
        }
        (Some(first), Some(_), Some(last @ Sample { extents: Some(Ok(now)), .. })) => {
            (first, last, now)
        }
        _ => return Some(check.inconclusive("the broker has not been asked twice yet")),
    };
    if outputs(streams, now).next().is_none() {
        let named = words::quoted(streams.sinks.iter().flat_map(|sink| &sink.settings.topics));
        return Some(match named.is_empty() {
            true => check.skipped("the sinks choose a topic for each record"),
            false => check.warn(format!("the broker shows no partition of {named}")),
        });
    }
    if let Some(partition) = blocked(streams, first, now).first() {
        return Some(check.inconclusive(held(partition, now[*partition], last)));
    }
    // A partition that had no leader or did not exist at first shows nothing of this job.
    let moved = |of: fn(&Extent) -> i64| -> i64 {
        outputs(streams, now).filter_map(|(key, now)| Some(of(now) - of(first.get(key)?))).sum()
    };
    Some(match (moved(|extent| extent.stable), moved(|extent| extent.end)) {
        (0, 0) => check.pass("nothing has been written, and no transaction is open"),
        (0, written) => check.inconclusive(format!("none of {written} new offsets is committed")),
        (stable, _) => check.pass(format!("the last stable offsets have moved by {stable}")),
    })
}

fn held(partition: &Partition, extent: Extent, sample: &Sample) -> String {
    let message = format!(
        "read_committed consumers of {partition} are held at offset {} of {}",
        extent.stable, extent.end
    );
    let open = sample.transactions.iter().flatten().flatten();
    match open.filter(|open| open.partitions.contains(partition)).min_by_key(|open| open.began) {
        Some(open) => format!(
            "{message} by transaction `{}`, which began at {} and expires at {}",
            open.id,
            words::moment(open.began),
            words::moment(open.expires)
        ),
        None if let Some(Err(cause)) = &sample.transactions => {
            format!("{message} by a transaction whose expiry is unknown: {cause}")
        }
        None => format!("{message} by a transaction that the broker does not list"),
    }
}

/// The connector swallows such a failure, and only this metric shows it, which Flink 1.17 lacks.
/// Under Kafka 4's transactions, each `repeated` commit of the savepoint's own fails harmlessly.
pub fn commits(samples: &[Sample], repeated: u64) -> Option<Finding> {
    let failed = samples.iter().rev().find_map(|sample| sample.metrics.failed_commits)?;
    let tally = format!(
        "{} failed (limit: the {repeated} that the savepoint repeats)",
        words::count(failed, "commit")
    );
    Some(if failed <= repeated {
        Check::Commits.pass(tally)
    } else {
        Check::Commits.warn(tally).hint("the job runs on, and their records may be lost")
    })
}

fn outputs<'a>(
    streams: &KafkaOperators,
    extents: &'a Extents,
) -> impl Iterator<Item = (&'a Partition, &'a Extent)> {
    let is_output = |topic| streams.sinks.iter().any(|sink| sink.settings.topics.contains(topic));
    extents.iter().filter(move |(partition, _)| is_output(&partition.topic))
}
