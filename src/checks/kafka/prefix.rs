//! Whether each exactly-once sink keeps its transactional prefix.
//!
//! A sink that starts aborts what is open under its own prefix and under the one in its state. So
//! after a rollback across a change, nothing aborts what the new build has left open.

use super::{KafkaOperator, KafkaOperators};
use crate::checks::state::StateEvidence;
use crate::checks::{Check, Finding};
use crate::graph::KafkaSink;

pub fn judge(evidence: StateEvidence, new: &KafkaOperators) -> Vec<Finding> {
    let old = evidence.old.map(KafkaOperators::of);
    let judge_sink = |sink: &KafkaOperator<KafkaSink>| {
        let (check, prefix) = (Check::TransactionalPrefix, sink.settings.transactional_prefix()?);
        let label = &sink.operator.label;
        let finding = match before(sink, evidence, old.as_ref()) {
            Ok(Some(old)) if old != prefix => {
                check.fail(format!("`{label}` changes its prefix from `{old}` to `{prefix}`")).hint(
                    "keep the prefix: after a rollback, a transaction under the new one would \
                     block read_committed consumers until it expires",
                )
            }
            Ok(Some(_)) => check.pass(format!("`{label}` keeps `{prefix}`")),
            Ok(None) => check.pass(format!("`{label}` had none, and gets `{prefix}`")),
            Err(cause) => check.inconclusive(format!("the old prefix is unknown: {cause}")),
        };
        Some(finding.about(label))
    };
    new.sinks.iter().filter_map(judge_sink).collect()
}

/// The state knows better than `from`, but connector 3 saves a prefix that it does not use.
fn before<'a>(
    sink: &KafkaOperator<KafkaSink>,
    evidence: StateEvidence<'a>,
    old: Option<&'a KafkaOperators>,
) -> Result<Option<&'a str>, &'a str> {
    let old_sinks = || old.into_iter().flat_map(|old| &old.sinks);
    let shares_topic = |old: &&KafkaOperator<KafkaSink>| {
        old.settings.topics.iter().any(|topic| sink.settings.topics.contains(topic))
    };
    let built = old_sinks().find(|old| old.operator.id == sink.operator.id);
    let built = built.or(old_sinks().find(shares_topic)).map(|old| &old.settings);
    let mut saved = evidence.snapshot.into_iter().flat_map(|snapshot| snapshot.kafka());
    let saved = saved.find(|(saved, _)| sink.inherits(saved));
    match (saved.and_then(|(_, state)| state.prefixes.first()), built) {
        (_, Some(built)) if !built.is_exactly_once() => Ok(None),
        (Some(prefix), _) => Ok(Some(prefix)),
        (None, Some(built)) => Ok(built.transactional_prefix()),
        (None, None) if old.is_some() => Ok(None),
        (None, None) => evidence.snapshot.and_then(|read| read.unread().map_or(Ok(None), Err)),
    }
}
