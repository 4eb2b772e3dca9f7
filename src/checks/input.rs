//! Checks whether a job's sources can read again the input that arrived after a savepoint.
//!
//! A rollback without `--keep-progress` has to read that input again. If a source acknowledges its
//! input at each checkpoint, the external system can delete the input. The restored job then
//! continues from a later position, and reports no error.

use serde::{Deserialize, Serialize};

use super::duplicates::Written;
use super::{Check, Finding};
use crate::base::words;
use crate::graph::{JobGraph, Operator};

/// Whether a source can read its input again. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Replayability {
    Possible,
    Unproven,
    Impossible,
}

/// The worst case among a build's sources.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputReplay {
    pub verdict: Replayability,
    pub reason: String,
}

/// Sources that keep their complete position in Flink's state, and delete nothing when they read.
const REPLAYABLE: [&str; 12] = [
    "org.apache.flink.api.connector.source.lib.NumberSequenceSource",
    "org.apache.flink.connector.datagen.",
    "org.apache.flink.connector.file.src.FileSource",
    "org.apache.flink.connector.kafka.",
    "org.apache.flink.connector.kinesis.",
    "org.apache.flink.streaming.api.functions.source.FromElementsFunction",
    "org.apache.flink.streaming.api.functions.source.StatefulSequenceSource",
    "org.apache.flink.streaming.api.functions.source.datagen.",
    "org.apache.flink.streaming.connectors.kafka.",
    "org.apache.flink.streaming.connectors.kinesis.",
    "org.apache.iceberg.flink.source.",
    "org.apache.paimon.flink.source.",
];

/// Sources that cannot read their input again: a part of the class name, and the reason.
const NOT_REPLAYABLE: [(&str, &str); 7] = [
    (".cdc.connectors.postgres.", MOVES_SLOT),
    ("debezium.connector.postgresql.", MOVES_SLOT),
    (".rabbitmq.", ACKNOWLEDGES),
    (".gcp.pubsub.", ACKNOWLEDGES),
    ("com.google.pubsub.flink.", ACKNOWLEDGES),
    (".activemq.", ACKNOWLEDGES),
    (".SocketTextStreamFunction", "reads from a socket, which cannot send the same data again"),
];
const MOVES_SLOT: &str = "advances its Postgres replication slot with each checkpoint";
const ACKNOWLEDGES: &str =
    "acknowledges its messages with each checkpoint, and the queue then deletes them";

impl InputReplay {
    pub fn of(build: Option<&JobGraph>) -> Self {
        let Some(build) = build else {
            let reason = "flinkup does not know which sources the job has".to_owned();
            return Self { verdict: Replayability::Unproven, reason };
        };
        let all: Vec<_> =
            build.sources().map(|source| (source.label(), classify(source))).collect();
        let verdict =
            all.iter().map(|(_, (verdict, _))| *verdict).max().unwrap_or(Replayability::Possible);
        let worst = all.iter().filter(|(_, (own, _))| *own == verdict);
        let reason = match verdict {
            Replayability::Possible => {
                "every source can read its input again, as long as the input is retained".to_owned()
            }
            _ => worst
                .map(|(label, (_, why))| format!("`{label}` {why}"))
                .collect::<Vec<_>>()
                .join(", and "),
        };
        Self { verdict, reason }
    }

    pub fn is_impossible(&self) -> bool {
        self.verdict == Replayability::Impossible
    }

    /// Judges, before an upgrade, whether a later rollback could read the input again.
    pub fn before_upgrade(&self) -> Finding {
        let (check, reason) = (Check::InputReplay, &self.reason);
        let finding = match self.verdict {
            Replayability::Possible => return check.pass(reason),
            Replayability::Unproven => check.warn(format!(
                "flinkup cannot confirm that a rollback could read the input again: {reason}"
            )),
            Replayability::Impossible => check.warn(format!(
                "once the new job has completed a checkpoint, a rollback to the savepoint would \
                 lose input, so flinkup will not roll back automatically: {reason}"
            )),
        };
        finding.hint("`flinkup rollback --keep-progress` does not need to read any input again")
    }

    /// Judges a rollback without `--keep-progress`. `written` is what has been written since the
    /// savepoint that the rollback restores.
    pub fn before_rollback(&self, written: Written) -> Finding {
        let (check, reason) = (Check::InputReplay, &self.reason);
        let keep_progress = "with `--keep-progress`, the old build continues from the running \
                             job's state, and reads no input again";
        let certainty = match (self.verdict, written) {
            (Replayability::Possible, _) => return check.pass(reason),
            (_, Written::Nothing) => {
                return check.pass("no task has run since the savepoint, so no input can be lost");
            }
            (Replayability::Unproven, _) => {
                let message =
                    format!("flinkup cannot confirm that the input can be read again: {reason}");
                return check.warn(message).hint(keep_progress);
            }
            (Replayability::Impossible, Written::Uncommitted) => {
                return check
                    .warn(format!("{reason}. No checkpoint has completed since the savepoint"));
            }
            (Replayability::Impossible, Written::Unknown) => "may never",
            (Replayability::Impossible, Written::Committed(_)) => "will never",
        };
        check
            .fail(format!(
                "the input that was read since the savepoint {certainty} reach the old job: \
                 {reason}"
            ))
            .hint(keep_progress)
            .hint(
                "to roll back and lose that input, add `input-replay` to the runbook's `accept` \
                 section",
            )
    }
}

fn classify(source: &Operator) -> (Replayability, String) {
    let class = source.connector.debezium_class.as_ref().unwrap_or(&source.class);
    if let Some((_, why)) = NOT_REPLAYABLE.iter().find(|(part, _)| class.contains(part)) {
        return (Replayability::Impossible, (*why).to_owned());
    }
    if source.connector.kafka_source.is_some() || REPLAYABLE.iter().any(|it| class.starts_with(it))
    {
        return (Replayability::Possible, String::new());
    }
    let why = match class.contains(".cdc.") || class.contains("debezium.") {
        true => {
            "reads a database's change log, and the database may have deleted the older entries"
                .to_owned()
        }
        false => format!(
            "is a {}, which is a type of source that flinkup does not know",
            words::quoted(class.rsplit('.').next())
        ),
    };
    (Replayability::Unproven, why)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict::{Fail, Pass, Warn};
    use crate::checks::samples::operator;

    fn reading(classes: &[&str]) -> InputReplay {
        let source = |class: &&str| Operator { class: (*class).into(), ..operator("in") };
        let operators = classes.iter().map(source).collect();
        InputReplay::of(Some(&JobGraph { operators, ..JobGraph::default() }))
    }

    #[test]
    fn the_worst_source_decides() {
        let kafka = "org.apache.flink.connector.kafka.source.KafkaSource";
        let mysql = "org.apache.flink.cdc.connectors.mysql.source.MySqlSource";
        let rabbit = "org.apache.flink.streaming.connectors.rabbitmq.RMQSource";
        assert_eq!(reading(&[kafka]).verdict, Replayability::Possible);
        assert_eq!(reading(&[kafka, mysql]).verdict, Replayability::Unproven);
        assert_eq!(reading(&["com.shop.Poller"]).verdict, Replayability::Unproven);
        assert_eq!(reading(&[mysql, rabbit]).verdict, Replayability::Impossible);
        assert_eq!(InputReplay::of(None).verdict, Replayability::Unproven);
    }

    #[test]
    fn a_queue_has_lost_nothing_until_a_checkpoint_may_have_completed() {
        let queue = reading(&["org.apache.flink.streaming.connectors.rabbitmq.RMQSource"]);
        let cases =
            [Written::Nothing, Written::Uncommitted, Written::Unknown, Written::Committed(1)];
        assert_eq!(cases.map(|it| queue.before_rollback(it).verdict), [Pass, Warn, Fail, Fail]);
    }
}
