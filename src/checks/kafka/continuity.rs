//! Checks whether the new job continues to read each partition from its savepoint offset.
//!
//! A source that has restored an offset continues from it, unless retention has deleted that
//! offset. A source with no state may have started somewhere else and then caught up. For such a
//! source, the number of records that it has read is compared with how far its offsets have moved.

use super::{KafkaOperators, offsets};
use crate::base::words;
use crate::checks::flow::Sample;
use crate::checks::{Check, Finding};
use crate::flink::Metrics;
use crate::graph::Start;
use crate::kafka::{Offsets, Partition};
use crate::savepoint::Snapshot;

const CHECK: Check = Check::OffsetsContinue;

/// `now` is the new job's own checkpoint.
pub fn judge(
    kafka: &KafkaOperators,
    saved: &Snapshot,
    now: &Snapshot,
    samples: &[Sample],
) -> Finding {
    let (restored, now) = (kafka.restored(saved), offsets(now.positions()));
    let source_of = |partition: &Partition| {
        let mut sources = kafka.sources.iter().map(|source| &source.settings);
        sources.find(|source| source.subscribes_to(&partition.topic) == Some(true))
    };
    let mut saved = offsets(saved.positions());
    saved.retain(|key, offset| {
        *offset >= 0 && (restored.contains_key(key) || source_of(key).is_some())
    });
    if saved.is_empty() {
        return CHECK.skipped("the savepoint has no offset for these sources");
    }
    // A partition that has gone back fails the check, so no warning about another may hide it.
    let has_gone_back = |(partition, from): (&Partition, &i64)| {
        Some((
            partition.clone(),
            *from,
            now.get(partition).copied().filter(|at| (0..*from).contains(at))?,
        ))
    };
    if let Some((partition, from, at)) = saved.iter().find_map(has_gone_back) {
        return CHECK.fail(format!(
            "{partition} was saved at offset {from}, but the new job is at the earlier offset {at}"
        ));
    }
    let first = samples.iter().find_map(|sample| sample.extents.as_ref()?.as_ref().ok());
    for (partition, from) in &saved {
        let start = first.and_then(|extents| extents.get(partition)).map(|extent| extent.start);
        match (now.get(partition), start) {
            (None, _) => {
                return CHECK.warn(format!("{partition} is not in the new job's checkpoint"));
            }
            (_, Some(start)) if start > *from => {
                let message = format!(
                    "{partition} was saved at offset {from}, but the broker's oldest offset is now \
                     {start}"
                );
                return CHECK.warn(format!("{message}: the job may have skipped records"));
            }
            _ => {}
        }
    }
    let partitions = words::count(saved.len() as u64, "partition");
    let Some(source_without_state) =
        saved.keys().find(|key| !restored.contains_key(key)).and_then(source_of)
    else {
        return CHECK.pass(format!(
            "the job has restored {partitions}, and each is at or past its savepoint offset"
        ));
    };
    match samples.last() {
        Some(sample) => {
            judge_by_record_count(source_without_state.start, &saved, &now, &sample.metrics)
        }
        None => CHECK.inconclusive(
            "a source started with no state, and Flink reports no metrics that show where it began",
        ),
    }
}

fn judge_by_record_count(
    start: Start,
    saved: &Offsets,
    now: &Offsets,
    metrics: &Metrics,
) -> Finding {
    let Some(read) = metrics.consumed.map(|read| read as i64) else {
        return CHECK.inconclusive(
            "a source started with no state, and Flink does not report how many records it has \
             read",
        );
    };
    let passed = now.iter().map(|(partition, checkpointed)| {
        let at = metrics.position(&partition.topic, partition.number).flatten();
        let from = saved.get(partition).copied();
        // If nothing has been read from a partition, the checkpoint shows the source's position.
        at.or(Some(*checkpointed).filter(|at| *at >= 0 && from.is_some()))
            .map_or(0, |at| at - from.unwrap_or(0))
    });
    let passed: i64 = passed.sum();
    let message = format!(
        "a source with no state started from the {} offsets. It has read {read} records, and is \
         {passed} offsets past the savepoint",
        words::name_of(start)
    );
    let hint = "keep the source's uid, or start it from the offsets that `flinkup inspect` shows";
    match read - passed {
        0 => CHECK.pass(message),
        1.. => CHECK.fail(format!("{message}, so it has read old records again")).hint(hint),
        // Transaction markers also use offsets, and Flink does not read the two metrics at the same
        // moment, so a difference does not prove that records were skipped.
        _ if start == Start::Committed => CHECK.warn(message),
        _ => CHECK.fail(format!("{message}, so it has skipped some records")).hint(hint),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::samples;
    use crate::graph::{JobGraph, KafkaSource, Start};
    use crate::savepoint::Position;

    fn snapshot(offsets: &[(i32, i64)]) -> Snapshot {
        let position = |&(partition, offset)| Position { topic: "in".into(), partition, offset };
        let mut source = samples::saved_operator("source");
        source.kafka.get_or_insert_default().offsets = offsets.iter().map(position).collect();
        samples::checkpoint(vec![source])
    }

    #[test]
    fn a_missing_partition_does_not_hide_one_that_has_gone_back() {
        let mut source = samples::operator("source");
        source.connector.kafka_source = Some(KafkaSource {
            topics: vec!["in".into()],
            pattern: None,
            group: None,
            reads_committed: false,
            start: Start::Earliest,
        });
        let kafka =
            KafkaOperators::of(&JobGraph { operators: vec![source], ..JobGraph::default() });
        let found = judge(&kafka, &snapshot(&[(0, 50), (1, 50)]), &snapshot(&[(1, 10)]), &[]);
        assert!(found.failed(), "{}", found.message);
    }
}
