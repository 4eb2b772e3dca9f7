//! Checks whether `read_committed` consumers can see what the sinks write.

use super::Sample;
use crate::base::words;
use crate::checks::kafka::KafkaOperators;
use crate::checks::{Check, Finding};
use crate::kafka::{Extent, Extents, Partition};

/// Returns the sinks' partitions whose last stable offset is still where it was at the first poll,
/// although the partition already had later records then.
pub fn blocked<'a>(
    kafka: &KafkaOperators,
    first: &Extents,
    now: &'a Extents,
) -> Vec<&'a Partition> {
    let is_blocked = |(partition, now): &(&Partition, &Extent)| {
        first
            .get(partition)
            .is_some_and(|first| now.stable < first.end && now.stable == first.stable)
    };
    outputs(kafka, now).filter(is_blocked).map(|(partition, _)| partition).collect()
}

pub fn judge(samples: &[Sample], kafka: &KafkaOperators) -> Option<Finding> {
    let check = Check::OutputVisible;
    if kafka.sinks.is_empty() {
        return None;
    }
    if !kafka.asks_broker {
        return Some(check.skipped(
            "flinkup cannot tell whether consumers see the output, because it did not reach the \
             Kafka broker before the stop",
        ));
    }
    let mut answers = samples.iter().filter_map(|sample| sample.extents.as_ref()?.as_ref().ok());
    let (first, last, now) = match (answers.next(), answers.next(), samples.last()) {
        (_, _, Some(Sample { extents: Some(Err(cause)), .. })) => {
            return Some(check.inconclusive(cause));
        }
        (Some(first), Some(_), Some(last @ Sample { extents: Some(Ok(now)), .. })) => {
            (first, last, now)
        }
        _ => {
            return Some(check.inconclusive(
                "flinkup needs two answers from the broker, and does not have them yet",
            ));
        }
    };
    if outputs(kafka, now).next().is_none() {
        let named = words::quoted(kafka.sinks.iter().flat_map(|sink| &sink.settings.topics));
        return Some(match named.is_empty() {
            true => check.skipped(
                "the sinks choose a topic for each record, so flinkup does not know which topics \
                 to check",
            ),
            false => check.warn(format!("the broker lists no partition of {named}")),
        });
    }
    if let Some(partition) = blocked(kafka, first, now).first() {
        return Some(check.inconclusive(describe_block(partition, now[*partition], last)));
    }
    // Skip a partition that had no leader or did not exist at the first poll, since there is no
    // earlier offset to compare with.
    let moved = |of: fn(&Extent) -> i64| -> i64 {
        outputs(kafka, now).filter_map(|(key, now)| Some(of(now) - of(first.get(key)?))).sum()
    };
    Some(match (moved(|extent| extent.stable), moved(|extent| extent.end)) {
        (0, 0) => check.pass("the sinks have written nothing, and no transaction is open"),
        (0, written) => check.inconclusive(format!(
            "the sinks' topics have grown by {written} offsets, but none of them is committed"
        )),
        (stable, _) => check.pass(format!(
            "read_committed consumers can see new output: the last stable offsets have moved by \
             {stable}"
        )),
    })
}

fn describe_block(partition: &Partition, extent: Extent, sample: &Sample) -> String {
    let message = format!(
        "read_committed consumers of {partition} are blocked at offset {} of {}",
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

/// Checks whether any commit has failed. The Kafka connector does not fail the job for a failed
/// commit. Only a metric shows the failure, and Flink 1.17 does not have that metric.
///
/// `repeated` is the number of transactions that the restore of the savepoint commits again. With
/// Kafka 4's transactions, each of those commits fails and does no harm.
pub fn commits(samples: &[Sample], repeated: u64) -> Option<Finding> {
    let failed = samples.iter().rev().find_map(|sample| sample.metrics.failed_commits)?;
    let message = format!(
        "{} failed (limit: {repeated}, because the restore repeats that many commits from the \
         savepoint)",
        words::count(failed, "commit")
    );
    Some(if failed <= repeated {
        Check::Commits.pass(message)
    } else {
        Check::Commits
            .warn(message)
            .hint("the job keeps running, but the records of the failed commits may be lost")
    })
}

fn outputs<'a>(
    kafka: &KafkaOperators,
    extents: &'a Extents,
) -> impl Iterator<Item = (&'a Partition, &'a Extent)> {
    let is_output = |topic| kafka.sinks.iter().any(|sink| sink.settings.topics.contains(topic));
    extents.iter().filter(move |(partition, _)| is_output(&partition.topic))
}
