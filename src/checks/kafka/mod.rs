//! Whether a job's Kafka sources and sinks come through a restore.

pub mod continuity;
mod naming;
pub mod prefix;
pub mod replay;
pub mod retention;
pub mod timeout;
pub mod topics;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Finding;
use super::state::{OperatorMapping, StateEvidence};
use crate::graph::{JobGraph, KafkaSink, KafkaSource, Operator};
use crate::kafka::{Offsets, Partition};
use crate::savepoint::{Position, SavedOperator, Snapshot};

/// A build's Kafka sources and sinks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KafkaOperators {
    pub sources: Vec<KafkaOperator<KafkaSource>>,
    pub sinks: Vec<KafkaOperator<KafkaSink>>,
    /// The broker answered before the stop, so validation counts on it.
    pub asks_broker: bool,
    /// By input topic. `None` where it removes no record by age.
    pub retention_seconds: BTreeMap<String, Option<u64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KafkaOperator<T> {
    pub operator: OperatorMapping,
    pub settings: T,
}

/// Where in Kafka a savepoint stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KafkaPositions {
    pub offsets: Vec<Position>,
    /// How many transactions a restore commits. The broker has to remember their ids.
    pub pending: u64,
}

impl KafkaOperators {
    pub fn of(job_graph: &JobGraph) -> Self {
        fn wired<T: Clone>(
            all: &[Operator],
            part: fn(&Operator) -> &Option<T>,
        ) -> Vec<KafkaOperator<T>> {
            let wire = |op| {
                Some(KafkaOperator {
                    settings: part(op).clone()?,
                    operator: OperatorMapping::from(op),
                })
            };
            all.iter().filter_map(wire).collect()
        }
        Self {
            sources: wired(&job_graph.operators, |operator| &operator.connector.kafka_source),
            sinks: wired(&job_graph.operators, |operator| &operator.connector.kafka_sink),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.sinks.is_empty()
    }

    /// With those of restored partitions, which are read whatever the build subscribes to.
    pub fn topics(&self, restored: &Offsets) -> BTreeSet<String> {
        let read = self.sources.iter().flat_map(|source| &source.settings.topics);
        let written = self.sinks.iter().flat_map(|sink| &sink.settings.topics);
        read.chain(written).chain(restored.keys().map(|saved| &saved.topic)).cloned().collect()
    }

    /// The offsets that its sources get from this snapshot.
    pub fn restored(&self, snapshot: &Snapshot) -> Offsets {
        let is_inherited = |saved| self.sources.iter().any(|source| source.inherits(saved));
        let inherited = snapshot.kafka().filter(|(saved, _)| is_inherited(saved));
        offsets(inherited.flat_map(|(_, state)| &state.offsets))
    }
}

impl<T> KafkaOperator<T> {
    fn inherits(&self, saved: &SavedOperator) -> bool {
        self.operator.id == saved.id || self.operator.uid_hash == Some(saved.id)
    }
}

impl From<&Snapshot> for KafkaPositions {
    fn from(snapshot: &Snapshot) -> Self {
        let pending = snapshot.kafka().map(|(_, state)| state.pending.len() as u64).sum();
        Self { offsets: snapshot.positions().cloned().collect(), pending }
    }
}

/// Of two sources on one partition, the one that is behind.
pub fn offsets<'a>(positions: impl IntoIterator<Item = &'a Position>) -> Offsets {
    let mut offsets = Offsets::new();
    for position in positions {
        let known = offsets.entry(partition(position)).or_insert(position.offset);
        *known = position.offset.min(*known);
    }
    offsets
}

fn partition(position: &Position) -> Partition {
    Partition { topic: position.topic.clone(), number: position.partition }
}

/// All that the state and the two graphs decide, with no broker.
pub fn assignment(evidence: StateEvidence, new: &KafkaOperators) -> Vec<Finding> {
    let mut findings = prefix::judge(evidence, new);
    findings.extend(naming::judge(evidence, new));
    if let (Ok(snapshot), false) = (evidence.snapshot, new.sources.is_empty()) {
        findings.extend(topics::judge(snapshot, new));
        findings.push(topics::placeholders(snapshot));
    }
    findings
}

/// What a restart loop means where it has this cause.
pub fn explained(finding: Finding) -> Finding {
    let signs = ["InvalidPidMappingException", "Failed to commit KafkaCommittable"];
    if !finding.is_blocking() || !signs.iter().any(|sign| finding.message.contains(sign)) {
        return finding;
    }
    finding.hint(
        "the broker has forgotten the savepoint's transactional ids, which it keeps for \
         `transactional.id.expiration.ms`: give the sink a new uid and drop its state, or use a \
         later savepoint",
    )
}
