//! Preflight's questions about Kafka: to the state and the graphs, and then to the broker.

use std::time::Duration;

use super::preflight::Preflight;
use crate::checks::Check;
use crate::checks::kafka::{KafkaOperators, retention, timeout};
use crate::engine::kafka::Survey;
use crate::graph::JobGraph;
use crate::runbook::SinkKind;
use crate::savepoint::Snapshot;

impl Preflight<'_> {
    /// A Kafka sink shows its own guarantee, so `sinks` need not declare it.
    pub fn learn_sinks(&mut self, job_graph: &JobGraph) {
        for operator in &job_graph.operators {
            let Some(sink) = &operator.connector.kafka_sink else { continue };
            let kind =
                if sink.is_exactly_once() { SinkKind::Transactional } else { SinkKind::AppendOnly };
            self.plan.sinks.entry(operator.sink_name().to_owned()).or_insert(kind);
        }
    }

    /// `saved` is what the build will restore, or why that cannot be read. It is missing for a job
    /// that starts empty. Returns what the broker said too, if the build uses Kafka at all.
    pub async fn ask_broker(
        &mut self,
        saved: Option<Result<&Snapshot, &str>>,
        new: &JobGraph,
        downtime: Duration,
    ) -> (KafkaOperators, Option<Survey>) {
        let mut streams = KafkaOperators::of(new);
        if streams.is_empty() {
            return (streams, None);
        }
        let restored = saved.map(|saved| saved.map(|snapshot| streams.restored(snapshot)));
        let topics = streams.topics(&restored.clone().and_then(Result::ok).unwrap_or_default());
        let survey = self.site.survey(&topics).await;
        streams.asks_broker = survey.topics.is_some();
        let is_input =
            |topic| streams.sources.iter().any(|it| it.settings.subscribes_to(topic) == Some(true));
        let retention = survey.policies.retention.iter().filter(|(topic, _)| is_input(topic));
        streams.retention_seconds =
            retention.map(|(topic, time)| (topic.clone(), time.map(|it| it.as_secs()))).collect();
        self.add_all(survey.findings.clone());
        let restored = restored.filter(|_| !streams.sources.is_empty());
        let check = Check::OffsetsRetained;
        self.add_all(match (restored, &survey.topics) {
            (None, _) => Vec::new(),
            (_, None) => {
                let message = "to check this, flinkup needs to connect to the broker";
                vec![check.finds(survey.findings[0].verdict, message)]
            }
            (Some(Err(cause)), _) => vec![check.inconclusive(cause)],
            (Some(Ok(restored)), _) if restored.is_empty() => {
                vec![check.skipped("no offset is restored")]
            }
            (Some(Ok(restored)), Some(topics)) => retention::retained(&restored, topics),
        });
        let open_for = new.settings.interval.unwrap_or_default() + downtime;
        self.add_all(timeout::judge(&streams, open_for, survey.policies.longest_transaction));
        (streams, Some(survey))
    }
}
