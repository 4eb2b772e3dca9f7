//! Evidence about Kafka that several commands need.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::job_context::JobContext;
use crate::base::words;
use crate::checks::kafka::{KafkaPositions, offsets, retention};
use crate::checks::{Check, Finding};
use crate::flink::Checkpoints;
use crate::kafka::{Offsets, Policies, Topics};
use crate::savepoint::{self, ReadDepth};
use crate::storage::Storage;

pub struct Survey {
    /// Missing where the broker is not asked, or gives no answer.
    pub topics: Option<Topics>,
    pub policies: Policies,
    /// One about the broker, and then one for each topic that it does not show whole.
    pub findings: Vec<Finding>,
}

impl JobContext<'_> {
    pub async fn survey(&self, topics: &BTreeSet<String>) -> Survey {
        let unanswered = |finding| Survey {
            topics: None,
            policies: Policies::default(),
            findings: vec![finding],
        };
        let Some(broker) = self.broker() else {
            return unanswered(Check::KafkaBroker.skipped("the runbook has no `kafka`"));
        };
        let step = self.step("Ask the Kafka broker");
        let found = match async { broker?.topics(topics).await }.await {
            Ok(found) => found,
            Err(cause) => return unanswered(Check::KafkaBroker.inconclusive(cause)),
        };
        // Many clusters let only their operators see these.
        let policies = async { self.broker()?.ok()?.policies(topics).await.ok() }.await;
        step.done("");
        let partitions = words::count(found.extents.len() as u64, "partition");
        let check = Check::KafkaBroker;
        let mut findings = vec![check.pass(format!("it shows {partitions} of the job's topics"))];
        findings
            .extend(found.faults().map(|(topic, fault)| check.inconclusive(fault).about(topic)));
        Survey { topics: Some(found), policies: policies.unwrap_or_default(), findings }
    }

    /// How much longer the last upgrade can be undone.
    pub async fn rollback_point(&self) -> Vec<Finding> {
        let attempt = self.history.last_standing_upgrade().map(|run| &run.first);
        let Some((positions, (_, taken))) =
            attempt.and_then(|attempt| attempt.positions.as_ref().zip(attempt.saved.as_ref()))
        else {
            return Vec::new();
        };
        let survey =
            self.survey(&positions.offsets.iter().map(|at| at.topic.clone()).collect()).await;
        let own = survey.rollback_point(positions, *taken);
        [survey.findings, own].concat()
    }
}

impl Survey {
    pub fn rollback_point(&self, positions: &KafkaPositions, taken: Timestamp) -> Vec<Finding> {
        let age = words::between(taken, Timestamp::now());
        retention::rollback_point(positions, age, self.topics.as_ref(), &self.policies)
    }
}

/// Up to where a job has committed its output. `stop` is the savepoint that it ended with.
pub async fn committed(
    storage: &Storage,
    checkpoints: &Checkpoints,
    stop: Option<&str>,
) -> Option<Offsets> {
    let snapshot = match (stop, &checkpoints.latest) {
        (Some(path), _) => savepoint::read(storage, path, ReadDepth::Positions).await,
        (None, Some(latest)) => savepoint::read_latest(storage, latest.path()?).await,
        (None, None) => {
            savepoint::read(storage, checkpoints.restored.as_ref()?.path()?, ReadDepth::Positions)
                .await
        }
    };
    snapshot.ok().filter(|read| read.unread().is_none()).map(|read| offsets(read.positions()))
}
