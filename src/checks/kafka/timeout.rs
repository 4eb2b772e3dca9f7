//! Checks whether the sinks' transaction timeout is long enough for the upgrade.
//!
//! If a transaction expires before it is committed, its records are lost, and the job only writes a
//! log message about that.

use std::time::Duration;

use super::KafkaOperators;
use crate::base::words::duration;
use crate::checks::{Check, Finding};

/// Extra time for a failed start and the rollback that follows it.
const MARGIN: Duration = Duration::from_secs(300);

/// `open_for` is one checkpoint interval plus the downtime. `longest` is the longest timeout that
/// the broker allows.
pub fn judge(new: &KafkaOperators, open_for: Duration, longest: Option<Duration>) -> Vec<Finding> {
    let (check, needed) = (Check::TransactionTimeout, open_for + MARGIN);
    let sinks = new.sinks.iter().filter(|sink| sink.settings.is_exactly_once());
    let findings = sinks.map(|sink| {
        let Some(timeout) = sink.settings.timeout() else {
            return check
                .inconclusive("flinkup cannot read the sink's transaction timeout")
                .about(&sink.operator.label);
        };
        let message = format!("the sink's transactions expire after {}", duration(timeout));
        let finding = match longest {
            Some(longest) if timeout > longest => check
                .fail(format!("{message}, but the broker allows {} at most", duration(longest)))
                .hint("lower `transaction.timeout.ms`, or the job will keep restarting"),
            _ if timeout < needed => check
                .warn(format!(
                    "{message} (needed: {}, to cover a checkpoint interval, the downtime and a \
                     rollback)",
                    duration(needed)
                ))
                .hint(
                    "raise `transaction.timeout.ms`, because the records of an expired transaction \
                     are lost",
                ),
            _ => check.pass(format!("{message} (needed: {})", duration(needed))),
        };
        finding.about(&sink.operator.label)
    });
    findings.collect()
}
