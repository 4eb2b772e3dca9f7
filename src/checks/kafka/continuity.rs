//! Whether each partition goes on from its savepoint offset.
//!
//! A source that has restored an offset reads on from it, unless retention has removed it. One with
//! no state may have jumped and caught up, so its count of records is set beside its offsets.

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
    streams: &KafkaOperators,
    saved: &Snapshot,
    now: &Snapshot,
    samples: &[Sample],
) -> Finding {
    let (restored, now) = (streams.restored(saved), offsets(now.positions()));
    let reader = |partition: &Partition| {
        let mut sources = streams.sources.iter().map(|source| &source.settings);
        sources.find(|source| source.subscribes_to(&partition.topic) == Some(true))
    };
    let mut saved = offsets(saved.positions());
    saved.retain(|key, offset| {
        *offset >= 0 && (restored.contains_key(key) || reader(key).is_some())
    });
    if saved.is_empty() {
        return CHECK.skipped("the savepoint has no offset for these sources");
    }
    let first = samples.iter().find_map(|sample| sample.extents.as_ref()?.as_ref().ok());
    for (partition, from) in &saved {
        let start = first.and_then(|extents| extents.get(partition)).map(|extent| extent.start);
        match (now.get(partition), start) {
            (Some(at), _) if (0..*from).contains(at) => {
                return CHECK.fail(format!("{partition} was saved at {from}, and is back at {at}"));
            }
            (None, _) => {
                return CHECK.warn(format!("{partition} is not in the new job's checkpoint"));
            }
            (_, Some(start)) if start > *from => {
                let message = format!("{partition} was saved at {from}, and now begins at {start}");
                return CHECK.warn(format!("{message}: the job may have skipped records"));
            }
            _ => {}
        }
    }
    let partitions = words::count(saved.len() as u64, "partition");
    let Some(fresh) = saved.keys().find(|key| !restored.contains_key(key)).and_then(reader) else {
        return CHECK.pass(format!("{partitions} restored, each at or past its savepoint offset"));
    };
    match samples.last() {
        Some(sample) => by_count(fresh.start, &saved, &now, &sample.metrics),
        None => CHECK.inconclusive("a source has no state, and Flink shows no metrics"),
    }
}

fn by_count(start: Start, saved: &Offsets, now: &Offsets, metrics: &Metrics) -> Finding {
    let Some(read) = metrics.consumed.map(|read| read as i64) else {
        return CHECK
            .inconclusive("a source has no state, and Flink shows no count of its records");
    };
    let passed = now.iter().map(|(partition, checkpointed)| {
        let at = metrics.position(&partition.topic, partition.number).flatten();
        let from = saved.get(partition).copied();
        // Where nothing has been read, the checkpoint shows where the source has settled.
        at.or(Some(*checkpointed).filter(|at| *at >= 0 && from.is_some()))
            .map_or(0, |at| at - from.unwrap_or(0))
    });
    let passed: i64 = passed.sum();
    let tally = format!(
        "a source with no state began at {} offsets, and has read {read} records in the {passed} \
         offsets past the savepoint",
        words::name_of(start)
    );
    let hint = "keep the source's uid, or start it from the offsets that `flinkup inspect` shows";
    match read - passed {
        0 => CHECK.pass(tally),
        1.. => CHECK.fail(format!("{tally}: it has read old ones again")).hint(hint),
        // Transaction markers take offsets too, and Flink reads the two figures one after the other.
        _ if start == Start::Committed => CHECK.warn(tally),
        _ => CHECK.fail(format!("{tally}: it has skipped some")).hint(hint),
    }
}
