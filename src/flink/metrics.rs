//! Reads a job's metrics.
//!
//! The JobManager collects metrics in the background after a request for them, at most once per
//! `ClusterFacts::metrics_interval`. A missing metric counts as unknown, and never as zero.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::REPLY_TIMEOUT;
use super::{Client, Result, VertexGraph};
use crate::base::JobId;

/// The limit for the metric names in one request. Flink accepts a request line of 4 KiB, and URL
/// encoding can make a name three times as long.
const NAMES_BYTES: usize = 1200;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// How many records the sources have emitted (`read`) and the sinks have received (`written`)
    /// since their tasks started.
    pub read: Option<u64>,
    pub written: Option<u64>,
    /// How many records per second the sources have emitted over the last minute.
    pub rate: Option<f64>,
    /// The lowest watermark at any sink.
    pub watermark: Option<i64>,
    /// The share of its time that the busiest task is busy.
    pub busy: Option<f64>,
    /// The lag that the sources report. A Kafka source reports no lag until it has read a record.
    pub pending: Option<u64>,
    /// How many Kafka records the sources have consumed.
    pub consumed: Option<u64>,
    pub failed_commits: Option<u64>,
    /// The last offset that was read, or -1, by topic and partition. The topic is written as in a
    /// metric's name, with `_` for each dot.
    offsets: BTreeMap<(String, i32), i64>,
}

/// One metric, aggregated over all subtasks.
#[derive(Deserialize)]
struct Aggregate {
    id: String,
    #[serde(default)]
    min: serde_json::Value,
    #[serde(default)]
    max: serde_json::Value,
    #[serde(default)]
    sum: serde_json::Value,
}

enum MetricKind {
    Read,
    Rate,
    Written,
    Watermark,
    Busy,
    Pending,
    Consumed,
    FailedCommits,
    Offset(String, i32),
}

impl Metrics {
    /// The next offset that the job will read. Returns `None` if there is no metric for the
    /// partition, and `Some(None)` if the job has read nothing from it yet.
    pub fn position(&self, topic: &str, partition: i32) -> Option<Option<i64>> {
        let last = self.offsets.get(&(topic.replace('.', "_"), partition))?;
        Some((*last >= 0).then_some(last + 1))
    }

    fn add(&mut self, kind: MetricKind, Aggregate { min, max, sum, .. }: &Aggregate) -> Option<()> {
        let total = |field: &mut Option<u64>| {
            *field.get_or_insert(0) += sum.as_f64()? as u64;
            Some(())
        };
        match kind {
            MetricKind::Read => total(&mut self.read)?,
            MetricKind::Written => total(&mut self.written)?,
            MetricKind::Pending => total(&mut self.pending)?,
            MetricKind::Consumed => total(&mut self.consumed)?,
            MetricKind::FailedCommits => total(&mut self.failed_commits)?,
            MetricKind::Rate => self.rate = Some(sum.as_f64()? + self.rate.unwrap_or(0.0)),
            MetricKind::Busy => {
                self.busy = Some((max.as_f64()? / 1e3).max(self.busy.unwrap_or(0.0)));
            }
            MetricKind::Watermark => {
                self.watermark =
                    Some((min.as_f64()? as i64).min(self.watermark.unwrap_or(i64::MAX)));
            }
            MetricKind::Offset(topic, partition) => {
                // If two sources read the same partition, the lower offset is kept.
                let last = max.as_f64()? as i64;
                let known = self.offsets.entry((topic, partition)).or_insert(last);
                *known = last.min(*known);
            }
        }
        Some(())
    }
}

impl Client {
    /// Makes the JobManager collect the metrics again, if its update interval has passed.
    pub async fn refresh_metrics(&self) -> Result<()> {
        self.get::<IgnoredAny>(&["jobmanager", "metrics"]).await.map(drop)
    }

    pub async fn metrics(&self, job: &JobId, graph: &VertexGraph) -> Result<Metrics> {
        let mut metrics = Metrics::default();
        for vertex in &graph.vertices {
            let path = ["jobs", &job.to_string(), "vertices", &vertex.id, "subtasks", "metrics"];
            let listed: Vec<Aggregate> = self.get(&path).await?;
            let has_kafka = listed.iter().any(|metric| metric.id.contains(".KafkaSourceReader."));
            let names = listed.iter().map(|metric| &*metric.id);
            let mut names = names.filter(|id| metric_kind(id, has_kafka).is_some()).peekable();
            while names.peek().is_some() {
                let mut wanted = String::new();
                while let Some(name) = names.next_if(|_| wanted.len() < NAMES_BYTES) {
                    wanted.extend([name, ","]);
                }
                let query = [("get", wanted.trim_end_matches(',')), ("agg", "min,max,sum")];
                let request = self.request_with(Method::GET, &path, &query).timeout(REPLY_TIMEOUT);
                for metric in self.send::<Vec<Aggregate>>(request).await? {
                    metric_kind(&metric.id, has_kafka).and_then(|it| metrics.add(it, &metric));
                }
            }
        }
        metrics.watermark.take_if(|watermark| *watermark == i64::MIN);
        Ok(metrics)
    }

    /// The largest share of its time, from 0 to 1, that any task is back-pressured.
    pub async fn backpressure(&self, job: &JobId, graph: &VertexGraph) -> Result<Option<f64>> {
        let (query, mut highest) =
            ([("get", "backPressuredTimeMsPerSecond"), ("agg", "max")], None);
        for vertex in &graph.vertices {
            let path = ["jobs", &job.to_string(), "vertices", &vertex.id, "subtasks", "metrics"];
            let request = self.request_with(Method::GET, &path, &query).timeout(REPLY_TIMEOUT);
            for metric in self.send::<Vec<Aggregate>>(request).await? {
                highest = metric.max.as_f64().into_iter().chain(highest).reduce(f64::max);
            }
        }
        Ok(highest.map(|milliseconds| milliseconds / 1e3))
    }

    /// The highest CPU load of any TaskManager's JVM, from 0 to 1. It includes the load of other
    /// jobs on the same TaskManager.
    pub async fn cpu_load(&self) -> Result<Option<f64>> {
        let query = [("get", "Status.JVM.CPU.Load"), ("agg", "max")];
        let request = self.request_with(Method::GET, &["taskmanagers", "metrics"], &query);
        let load: Vec<Aggregate> = self.send(request.timeout(REPLY_TIMEOUT)).await?;
        Ok(load.first().and_then(|load| load.max.as_f64()).filter(|load| *load >= 0.0))
    }
}

/// A metric's id is the operator's name, a dot and the metric's name. In the operator's name, Flink
/// replaces each space, colon, comma and dot with `_`.
fn metric_kind(id: &str, has_kafka: bool) -> Option<MetricKind> {
    let Some((operator, name)) = id.split_once('.') else {
        return (id == "busyTimeMsPerSecond").then_some(MetricKind::Busy);
    };
    let is_source = operator.starts_with("Source__");
    let is_sink = operator.ends_with("__Writer") || operator.starts_with("Sink_");
    Some(match name {
        "numRecordsOut" if is_source => MetricKind::Read,
        "numRecordsOutPerSecond" if is_source => MetricKind::Rate,
        "numRecordsIn" if is_source && has_kafka => MetricKind::Consumed,
        "numRecordsIn" if is_sink => MetricKind::Written,
        "currentInputWatermark" if is_sink => MetricKind::Watermark,
        "pendingRecords" => MetricKind::Pending,
        "failedCommittables" => MetricKind::FailedCommits,
        _ => {
            let rest = name.strip_prefix("KafkaSourceReader.topic.")?;
            let (topic, partition) =
                rest.strip_suffix(".currentOffset")?.split_once(".partition.")?;
            MetricKind::Offset(topic.to_owned(), partition.parse().ok()?)
        }
    })
}
