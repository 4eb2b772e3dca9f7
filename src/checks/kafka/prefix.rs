//! Checks whether each exactly-once sink keeps its transactional prefix.
//!
//! When a sink starts, it aborts the open transactions that have its own prefix or the prefix in
//! its state. If the prefix changes and the job is then rolled back, the old build knows only the
//! old prefix. Nothing aborts the transactions that the new build left open.

use super::{KafkaOperator, KafkaOperators};
use crate::checks::state::StateEvidence;
use crate::checks::{Check, Finding};
use crate::graph::KafkaSink;

pub fn judge(evidence: StateEvidence, new: &KafkaOperators) -> Vec<Finding> {
    let old = evidence.old.map(KafkaOperators::of);
    let judge_sink = |sink: &KafkaOperator<KafkaSink>| {
        let (check, prefix) = (Check::TransactionalPrefix, sink.settings.transactional_prefix()?);
        let label = &sink.operator.label;
        let finding = match old_prefix(sink, evidence, old.as_ref()) {
            Ok(Some(old)) if old != prefix => check
                .fail(format!(
                    "`{label}` changes its transactional prefix from `{old}` to `{prefix}`"
                ))
                .hint(
                    "keep the old prefix. After a rollback, an open transaction with the new \
                     prefix would block read_committed consumers until it expires",
                ),
            Ok(Some(_)) => {
                check.pass(format!("`{label}` keeps `{prefix}` as its transactional prefix"))
            }
            Ok(None) => check.pass(format!(
                "`{label}` had no transactional prefix before, and now uses `{prefix}`"
            )),
            Err(cause) => {
                check.inconclusive(format!("the old transactional prefix is unknown: {cause}"))
            }
        };
        Some(finding.about(label))
    };
    new.sinks.iter().filter_map(judge_sink).collect()
}

/// The prefix that the sink had before. The saved state is more reliable than the graph of `from`,
/// with one exception: version 3 of the connector saves a prefix even if the sink is not
/// exactly-once and does not use it.
fn old_prefix<'a>(
    sink: &KafkaOperator<KafkaSink>,
    evidence: StateEvidence<'a>,
    old: Option<&'a KafkaOperators>,
) -> Result<Option<&'a str>, &'a str> {
    let old_sinks = || old.into_iter().flat_map(|old| &old.sinks);
    let shares_topic = |old: &&KafkaOperator<KafkaSink>| {
        old.settings.topics.iter().any(|topic| sink.settings.topics.contains(topic))
    };
    let old_settings = old_sinks().find(|old| old.operator.id == sink.operator.id);
    let old_settings = old_settings.or(old_sinks().find(shares_topic)).map(|old| &old.settings);
    let mut saved = evidence.snapshot.into_iter().flat_map(|snapshot| snapshot.kafka());
    let saved = saved.find(|(saved, _)| sink.restores(saved));
    match (saved.and_then(|(_, state)| state.prefixes.first()), old_settings) {
        (_, Some(old_settings)) if !old_settings.is_exactly_once() => Ok(None),
        (Some(prefix), _) => Ok(Some(prefix)),
        (None, Some(old_settings)) => Ok(old_settings.transactional_prefix()),
        (None, None) if old.is_some() => Ok(None),
        (None, None) => evidence.snapshot.and_then(|read| read.unread().map_or(Ok(None), Err)),
    }
}
