//! Checks whether the sources will read the topics that the build names, from the saved offsets.

use std::collections::BTreeSet;

use super::{KafkaOperators, partition};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::Snapshot;

pub fn judge(snapshot: &Snapshot, new: &KafkaOperators) -> Vec<Finding> {
    let check = Check::SourceTopics;
    let found = new.sources.iter().filter_map(|source| {
        let (label, settings) = (&source.operator.label, &source.settings);
        let topics = |is_own: bool, is_subscribed: bool| -> BTreeSet<_> {
            let states = snapshot.kafka().filter(|(saved, _)| source.restores(saved) == is_own);
            let topics = states.flat_map(|(_, state)| &state.offsets).map(|saved| &saved.topic);
            topics.filter(|topic| settings.subscribes_to(topic) == Some(is_subscribed)).collect()
        };
        let (dropped, without_state) =
            (topics(true, false), &topics(false, true) - &topics(true, true));
        let finding = if !dropped.is_empty() {
            let dropped = words::some_of(dropped);
            check
                .warn(format!(
                    "`{label}` no longer names {dropped}, but will keep reading the partitions \
                     that are in its state"
                ))
                .hint("to stop reading a topic, give the source a new uid and drop its state")
        } else if !without_state.is_empty() {
            let (topics, start) = (words::some_of(without_state), words::name_of(settings.start));
            check
                .warn(format!(
                    "`{label}` has no saved offsets for {topics}, so it starts from the {start} \
                     offsets"
                ))
                .hint(
                    "the check `offsets-continue` will fail after the start if the source skips \
                     or repeats a record",
                )
        } else {
            return None;
        };
        Some(finding.about(label))
    });
    check.unless(
        found.collect(),
        "each topic in the state is still read by the source that saved its offsets",
    )
}

/// Warns about partitions that the source has not read from yet. For those, it has saved no offset,
/// but only a placeholder that says how to choose one.
pub fn placeholders(snapshot: &Snapshot) -> Finding {
    let idle = snapshot.positions().filter_map(|position| {
        Some(format!("{} ({})", partition(position), position.placeholder()?))
    });
    match words::some_of(idle) {
        idle if !idle.is_empty() => Check::OffsetsKnown.warn(format!(
            "these partitions were saved with a placeholder instead of an offset: {idle}. Records \
             that arrive there before the restore can be skipped, even if the lag then shows zero"
        )),
        _ if let Some(cause) = snapshot.unread() => Check::OffsetsKnown.inconclusive(cause),
        _ => {
            let partitions = words::count(snapshot.positions().count() as u64, "partition");
            Check::OffsetsKnown
                .pass(format!("the state has {partitions}, and each was saved with an offset"))
        }
    }
}
