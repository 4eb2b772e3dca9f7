//! Whether the sources will read what the build says, from where the state says.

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
            let states = snapshot.kafka().filter(|(saved, _)| source.inherits(saved) == is_own);
            let topics = states.flat_map(|(_, state)| &state.offsets).map(|saved| &saved.topic);
            topics.filter(|topic| settings.subscribes_to(topic) == Some(is_subscribed)).collect()
        };
        let (dropped, forgotten) =
            (topics(true, false), &topics(false, true) - &topics(true, true));
        let finding = if !dropped.is_empty() {
            let dropped = words::some_of(dropped);
            check
                .warn(format!("`{label}` no longer names {dropped}, but its state will read on"))
                .hint("to stop reading a topic, give the source a new uid and drop its state")
        } else if !forgotten.is_empty() {
            let (topics, start) = (words::some_of(forgotten), words::name_of(settings.start));
            check
                .warn(format!("`{label}` has no state for {topics}, and starts at {start} offsets"))
                .hint("`offsets-continue` fails if that skips or repeats a record")
        } else {
            return None;
        };
        Some(finding.about(label))
    });
    check.unless(found.collect(), "each saved topic is still its source's")
}

/// The source has not read these, so it has saved only how to choose an offset.
pub fn placeholders(snapshot: &Snapshot) -> Finding {
    let idle = snapshot.positions().filter_map(|position| {
        Some(format!("{} ({})", partition(position), position.placeholder()?))
    });
    match words::some_of(idle) {
        idle if !idle.is_empty() => Check::OffsetsKnown.warn(format!(
            "saved with a placeholder in place of an offset: {idle}. What arrives there before the \
             restore can be skipped, and zero lag will not show that"
        )),
        _ if let Some(cause) = snapshot.unread() => Check::OffsetsKnown.inconclusive(cause),
        _ => {
            let partitions = words::count(snapshot.positions().count() as u64, "partition");
            Check::OffsetsKnown.pass(format!("{partitions} saved, each with an offset"))
        }
    }
}
