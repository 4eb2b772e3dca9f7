//! Checks changes of a Kafka sink's transaction naming strategy.
//!
//! A sink can change from INCREMENTING to POOLING, but never back. After a change back, the
//! connector rejects its own state at every start.

use super::{KafkaOperator, KafkaOperators};
use crate::checks::state::StateEvidence;
use crate::checks::{Check, Finding};
use crate::graph::KafkaSink;

/// Returns a finding only for a sink whose strategy changes.
pub fn judge(evidence: StateEvidence, new: &KafkaOperators) -> Vec<Finding> {
    let old = evidence.old.map(KafkaOperators::of).unwrap_or_default();
    let judge_sink = |sink: &KafkaOperator<KafkaSink>| {
        let mut saved = evidence.snapshot.into_iter().flat_map(|snapshot| snapshot.kafka());
        let saved = saved.find(|(saved, state)| sink.restores(saved) && !state.prefixes.is_empty());
        let old_sink = old.sinks.iter().find(|old| old.operator.id == sink.operator.id);
        let was_pooling = (saved.map(|(_, state)| state.pools_transactions))
            .or(old_sink.map(|old| old.settings.pools_transactions()))?;
        let (check, label) = (Check::TransactionNaming, &sink.operator.label);
        let finding = match (was_pooling, sink.settings.pools_transactions()) {
            (true, false) => check
                .fail(format!(
                    "`{label}` goes from POOLING to INCREMENTING transaction names, but the \
                     connector cannot restore its state after that change"
                ))
                .hint(
                    "keep POOLING, or roll back to a savepoint that was taken before POOLING was \
                     turned on",
                ),
            (false, true) => check.warn(format!(
                "`{label}` goes from INCREMENTING to POOLING transaction names. After that change, \
                 `rollback --keep-progress` cannot go back to the old build"
            )),
            _ => return None,
        };
        Some(finding.about(label))
    };
    new.sinks.iter().filter(|sink| sink.settings.is_exactly_once()).filter_map(judge_sink).collect()
}
