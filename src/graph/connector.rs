//! Where an operator reads or writes, as far as the probe can see into it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Connector {
    pub is_sink: bool,
    pub kafka_source: Option<KafkaSource>,
    pub kafka_sink: Option<KafkaSink>,
    /// A file sink's.
    pub folder: Option<String>,
    /// The Debezium connector that a CDC source function runs.
    pub debezium_class: Option<String>,
    /// `None` for a source function, which can emit them from its own code.
    pub emits_watermarks: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KafkaSource {
    /// Empty where it goes by a pattern, or by a subscriber of its own.
    pub topics: Vec<String>,
    pub pattern: Option<String>,
    pub group: Option<String>,
    pub reads_committed: bool,
    pub start: Start,
}

/// Where a source begins in a partition for which it has no state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    Earliest,
    Latest,
    Committed,
    Timestamp,
    Given,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KafkaSink {
    /// Empty where it chooses one for each record.
    pub topics: Vec<String>,
    pub guarantee: String,
    pub prefix: Option<String>,
    /// `INCREMENTING` or `POOLING`. Connector 3 has only the first, and no name for it.
    pub naming: Option<String>,
    /// As the job's properties spell it.
    pub timeout_ms: Option<String>,
}

impl KafkaSource {
    /// `None` if it cannot be told.
    pub fn subscribes_to(&self, topic: &str) -> Option<bool> {
        match &self.pattern {
            Some(pattern) => {
                Some(regex::Regex::new(&format!("^(?:{pattern})$")).ok()?.is_match(topic))
            }
            None => (!self.topics.is_empty()).then(|| self.topics.iter().any(|own| own == topic)),
        }
    }
}

impl KafkaSink {
    pub fn is_exactly_once(&self) -> bool {
        self.guarantee == "exactly-once"
    }

    /// Only an exactly-once sink uses its prefix.
    pub fn transactional_prefix(&self) -> Option<&str> {
        self.prefix.as_deref().filter(|_| self.is_exactly_once())
    }

    pub fn pools_transactions(&self) -> bool {
        self.naming.as_deref() == Some("POOLING")
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_ms.as_ref()?.trim().parse().ok().map(Duration::from_millis)
    }
}
