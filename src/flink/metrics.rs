//! A job's metrics.
//!
//! The JobManager collects them in the background, when asked and at most once in
//! `ClusterFacts::metrics_interval`. A metric that is missing is unknown, and never zero.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::REPLY_TIMEOUT;
use super::{Client, Result, VertexGraph};
use crate::base::JobId;

/// Flink takes a request line of 4 KiB, and encoding can triple a name.
const NAMES_BYTES: usize = 1200;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// What the sources have emitted, and the sinks have received, since their tasks started.
    pub read: Option<u64>,
    pub written: Option<u64>,
    /// The sources' records a second, over the last minute.
    pub rate: Option<f64>,
    /// The lowest at any sink.
    pub watermark: Option<i64>,
    /// The busiest task's share of the time.
    pub busy: Option<f64>,
    /// Lag as the sources see it. A Kafka source has none until it has read a record.
    pub pending: Option<u64>,
    /// Kafka records that the sources have taken in.
    pub consumed: Option<u64>,
    pub failed_commits: Option<u64>,
    /// The last offset read, or -1, by topic as a metric spells it and partition.
    offsets: BTreeMap<(String, i32), i64>,
}

/// One metric, over all subtasks.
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

enum Meaning {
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
    /// The next offset that the job reads. The inner `None`: it has read nothing there yet.
    pub fn position(&self, topic: &str, partition: i32) -> Option<Option<i64>> {
        let last = self.offsets.get(&(topic.replace('.', "_"), partition))?;
        Some((*last >= 0).then_some(last + 1))
    }

    fn add(&mut self, meaning: Meaning, Aggregate { min, max, sum, .. }: &Aggregate) -> Option<()> {
        let total = |field: &mut Option<u64>| {
            *field.get_or_insert(0) += sum.as_f64()? as u64;
            Some(())
        };
        match meaning {
            Meaning::Read => total(&mut self.read)?,
            Meaning::Written => total(&mut self.written)?,
            Meaning::Pending => total(&mut self.pending)?,
            Meaning::Consumed => total(&mut self.consumed)?,
            Meaning::FailedCommits => total(&mut self.failed_commits)?,
            Meaning::Rate => self.rate = Some(sum.as_f64()? + self.rate.unwrap_or(0.0)),
            Meaning::Busy => self.busy = Some((max.as_f64()? / 1e3).max(self.busy.unwrap_or(0.0))),
            Meaning::Watermark => {
                self.watermark =
                    Some((min.as_f64()? as i64).min(self.watermark.unwrap_or(i64::MAX)));
            }
            Meaning::Offset(topic, partition) => {
                // Of two sources on one topic, the one that is behind.
                let last = max.as_f64()? as i64;
                let known = self.offsets.entry((topic, partition)).or_insert(last);
                *known = last.min(*known);
            }
        }
        Some(())
    }
}

impl Client {
    /// Has the JobManager collect them anew, if it is time to.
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
            let mut names = names.filter(|id| meaning(id, has_kafka).is_some()).peekable();
            while names.peek().is_some() {
                let mut wanted = String::new();
                while let Some(name) = names.next_if(|_| wanted.len() < NAMES_BYTES) {
                    wanted.extend([name, ","]);
                }
                let query = [("get", wanted.trim_end_matches(',')), ("agg", "min,max,sum")];
                let request = self.request_with(Method::GET, &path, &query).timeout(REPLY_TIMEOUT);
                for metric in self.send::<Vec<Aggregate>>(request).await? {
                    meaning(&metric.id, has_kafka).and_then(|it| metrics.add(it, &metric));
                }
            }
        }
        metrics.watermark.take_if(|watermark| *watermark == i64::MIN);
        Ok(metrics)
    }

    /// The largest share of its time, from 0 to 1, that any task waits for the next one.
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

    /// The highest load of any TaskManager's JVM, from 0 to 1. Other jobs may share them.
    pub async fn cpu_load(&self) -> Result<Option<f64>> {
        let query = [("get", "Status.JVM.CPU.Load"), ("agg", "max")];
        let request = self.request_with(Method::GET, &["taskmanagers", "metrics"], &query);
        let load: Vec<Aggregate> = self.send(request.timeout(REPLY_TIMEOUT)).await?;
        Ok(load.first().and_then(|load| load.max.as_f64()).filter(|load| *load >= 0.0))
    }
}

/// An id is the operator's name, with `_` for each space, colon, comma and dot, and the metric's.
fn meaning(id: &str, has_kafka: bool) -> Option<Meaning> {
    let Some((operator, name)) = id.split_once('.') else {
        return (id == "busyTimeMsPerSecond").then_some(Meaning::Busy);
    };
    let is_source = operator.starts_with("Source__");
    let is_sink = operator.ends_with("__Writer") || operator.starts_with("Sink_");
    Some(match name {
        "numRecordsOut" if is_source => Meaning::Read,
        "numRecordsOutPerSecond" if is_source => Meaning::Rate,
        "numRecordsIn" if is_source && has_kafka => Meaning::Consumed,
        "numRecordsIn" if is_sink => Meaning::Written,
        "currentInputWatermark" if is_sink => Meaning::Watermark,
        "pendingRecords" => Meaning::Pending,
        "failedCommittables" => Meaning::FailedCommits,
        _ => {
            let rest = name.strip_prefix("KafkaSourceReader.topic.")?;
            let (topic, partition) =
                rest.strip_suffix(".currentOffset")?.split_once(".partition.")?;
            Meaning::Offset(topic.to_owned(), partition.parse().ok()?)
        }
    })
}
