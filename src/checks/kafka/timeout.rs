//! Whether a transaction outlives the upgrade. One that expires before its commit loses its
//! records, and the job only logs that.

use std::time::Duration;

use super::KafkaOperators;
use crate::base::words::duration;
use crate::checks::{Check, Finding};

/// For a start that fails, and the rollback after it.
const MARGIN: Duration = Duration::from_secs(300);

/// `open_for` is a checkpoint interval and the downtime. `longest` is the broker's limit.
pub fn judge(new: &KafkaOperators, open_for: Duration, longest: Option<Duration>) -> Vec<Finding> {
    let (check, needed) = (Check::TransactionTimeout, open_for + MARGIN);
    let sinks = new.sinks.iter().filter(|sink| sink.settings.is_exactly_once());
    let findings = sinks.map(|sink| {
        let Some(timeout) = sink.settings.timeout() else {
            return check.inconclusive("the sink shows no timeout").about(&sink.operator.label);
        };
        let message = format!("transactions expire after {}", duration(timeout));
        let finding = match longest {
            Some(longest) if timeout > longest => check
                .fail(format!("{message}, and the broker allows {}", duration(longest)))
                .hint("lower `transaction.timeout.ms`, or the sink restarts for ever"),
            _ if timeout < needed => check
                .warn(format!(
                    "{message} (needed: {}, for a checkpoint, the downtime and a rollback)",
                    duration(needed)
                ))
                .hint("raise `transaction.timeout.ms`: an expired transaction loses its records"),
            _ => check.pass(format!("{message} (needed: {})", duration(needed))),
        };
        finding.about(&sink.operator.label)
    });
    findings.collect()
}
