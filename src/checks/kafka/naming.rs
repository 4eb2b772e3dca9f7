//! A Kafka sink can change from INCREMENTING transaction names to POOLING ones, but never back: the
//! connector then refuses its own state at every start.

use super::{KafkaOperator, KafkaOperators};
use crate::checks::state::StateEvidence;
use crate::checks::{Check, Finding};
use crate::graph::KafkaSink;

/// Has a finding only for a sink whose strategy changes.
pub fn judge(evidence: StateEvidence, new: &KafkaOperators) -> Vec<Finding> {
    let old = evidence.old.map(KafkaOperators::of).unwrap_or_default();
    let judge_sink = |sink: &KafkaOperator<KafkaSink>| {
        let mut saved = evidence.snapshot.into_iter().flat_map(|snapshot| snapshot.kafka());
        let saved = saved.find(|(saved, state)| sink.inherits(saved) && !state.prefixes.is_empty());
        let built = old.sinks.iter().find(|old| old.operator.id == sink.operator.id);
        let was_pooling = (saved.map(|(_, state)| state.pools_transactions))
            .or(built.map(|old| old.settings.pools_transactions()))?;
        let (check, label) = (Check::TransactionNaming, &sink.operator.label);
        let finding = match (was_pooling, sink.settings.pools_transactions()) {
            (true, false) => check
                .fail(format!(
                    "`{label}` goes from POOLING to INCREMENTING transaction names, and the \
                     connector refuses to restore that"
                ))
                .hint("keep POOLING, or roll back to a savepoint from before it was turned on"),
            (false, true) => check.warn(format!(
                "`{label}` goes from INCREMENTING to POOLING transaction names. After that, \
                 `rollback --keep-progress` cannot go back"
            )),
            _ => return None,
        };
        Some(finding.about(label))
    };
    new.sinks.iter().filter(|sink| sink.settings.is_exactly_once()).filter_map(judge_sink).collect()
}
