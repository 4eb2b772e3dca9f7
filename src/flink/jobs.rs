//! Jobs: their list, state, shape and failures.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use std::time::Duration;

use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::REPLY_TIMEOUT;
use super::graph::Plan;
use super::{Client, Error, Result, Vertex, VertexGraph, trace};
use crate::base::{JobId, words};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum JobState {
    Initializing,
    Created,
    Running,
    Failing,
    Failed,
    Cancelling,
    Canceled,
    Finished,
    Restarting,
    Suspended,
    Reconciling,
    /// One that a later Flink adds. It counts as alive, which is the safe side.
    #[serde(other)]
    Unknown,
}

impl JobState {
    /// SUSPENDED is not an end: the next leader recovers the job.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Canceled | Self::Failed)
    }
}

impl Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&words::name_of(self))
    }
}

/// A line of the cluster's job list. Unlike the job's own page, that list is never cached.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct JobSummary {
    #[serde(rename = "jid")]
    pub id: JobId,
    pub name: String,
    pub state: JobState,
    pub tasks: Tasks,
    /// Milliseconds on the JobManager's clock, as are the other two.
    pub start_time: i64,
    pub duration: i64,
    pub last_modification: i64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Tasks {
    pub total: u32,
    pub running: u32,
    pub finished: u32,
}

impl Tasks {
    /// Those that run, or have finished their bounded input.
    pub fn up(self) -> u32 {
        self.running + self.finished
    }
}

impl JobSummary {
    pub fn is_live(&self) -> bool {
        !self.state.has_ended()
    }

    pub fn is_up(&self) -> bool {
        self.state == JobState::Running
            && self.tasks.total > 0
            && self.tasks.up() == self.tasks.total
    }

    /// A JobManager that finishes another's clean-up lists the job with no tasks, and knows nothing
    /// of what it did or what came after it. Up to Flink 2.2 it does not know the name either,
    /// which is all that tells it from a job that failed before it had a task.
    pub fn may_be_second_hand(&self) -> bool {
        let was_refused = self.state == JobState::Failed && self.name != "unknown";
        !self.is_live() && self.tasks.total == 0 && !was_refused
    }

    /// Whether the cluster would list any job that was submitted after `job` had ended.
    pub fn is_witness(&self, job: &JobId) -> bool {
        self.id == *job && !self.may_be_second_hand()
    }

    /// The JobManager's clock at the time of this reply, if the job is live. Ours may be skewed.
    pub fn now(&self) -> i64 {
        self.start_time.saturating_add(self.duration)
    }

    /// How long before this reply a time on the JobManager's clock lay.
    pub fn since(&self, time: i64) -> Duration {
        Duration::from_millis(self.now().saturating_sub(time).try_into().unwrap_or(0))
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobDetails {
    pub graph: VertexGraph,
    /// What its operators get unless they set their own.
    pub parallelism: u32,
}

/// One failure, and so one restart, of a job.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Milliseconds on the JobManager's clock.
    pub time: i64,
    pub cause: String,
    pub blames_the_cluster: bool,
}

impl Client {
    /// Newest first.
    pub async fn jobs(&self) -> Result<Vec<JobSummary>> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<JobSummary>,
        }
        let mut jobs = match self.get(&["jobs", "overview"]).await {
            Err(Error::Absent { .. }) => Vec::new(),
            reply => reply.map(|Overview { jobs }| jobs)?,
        };
        jobs.sort_by_key(|job| std::cmp::Reverse(job.start_time));
        Ok(jobs)
    }

    /// Never cached. `None` if the cluster does not know the job.
    pub async fn job_state(&self, job: &JobId) -> Result<Option<JobState>> {
        #[derive(Deserialize)]
        struct Status {
            status: JobState,
        }
        let reply: Option<Status> = self.find(&["jobs", &job.to_string(), "status"]).await?;
        Ok(reply.map(|reply| reply.status))
    }

    pub async fn job_details(&self, job: &JobId) -> Result<JobDetails> {
        #[derive(Deserialize)]
        struct Details {
            vertices: Vec<Vertex>,
            plan: Option<Plan>,
        }
        let details: Details = self.get(&["jobs", &job.to_string()]).await?;
        let config: Value = self.get(&["jobs", &job.to_string(), "config"]).await?;
        let mut graph = self.graph(details.plan.unwrap_or_default());
        let mut described: HashMap<_, _> =
            graph.vertices.drain(..).map(|vertex| (vertex.id, vertex.operators)).collect();
        graph.vertices.extend(details.vertices.into_iter().map(|vertex| Vertex {
            name: self.mask(&vertex.name),
            operators: described.remove(&vertex.id).unwrap_or_default(),
            ..vertex
        }));

        let widest = graph.vertices.iter().map(|vertex| vertex.parallelism).max().unwrap_or(1);
        let stated = config["execution-config"]["job-parallelism"].as_u64();
        let parallelism = stated.and_then(|stated| stated.try_into().ok()).unwrap_or(widest);
        Ok(JobDetails { graph, parallelism })
    }

    /// Newest first. Flink keeps the last 16.
    pub async fn failures(&self, job: &JobId) -> Result<Vec<Failure>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Exceptions {
            exception_history: History,
        }
        #[derive(Deserialize)]
        struct History {
            entries: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            timestamp: i64,
            stacktrace: String,
        }
        let reply: Exceptions = self.get(&["jobs", &job.to_string(), "exceptions"]).await?;
        let failure = |entry: Entry| Failure {
            time: entry.timestamp,
            cause: self.root_cause(&entry.stacktrace),
            blames_the_cluster: trace::blames_the_cluster(&entry.stacktrace),
        };
        Ok(reply.exception_history.entries.into_iter().map(failure).collect())
    }

    /// Why a FAILED job failed. Under the adaptive scheduler its exception history can be empty.
    pub async fn cause_of_end(&self, job: &JobId) -> Result<Option<String>> {
        let reply: Value = self.get(&["jobs", &job.to_string(), "execution-result"]).await?;
        let trace = reply["job-execution-result"]["failure-cause"]["stack-trace"].as_str();
        Ok(trace.map(|trace| self.root_cause(trace)))
    }

    /// Its accumulators that are whole numbers. They can be as old as `ClusterFacts::staleness`.
    pub async fn counters(&self, job: &JobId) -> Result<BTreeMap<String, u64>> {
        let reply: Value = self.get(&["jobs", &job.to_string(), "accumulators"]).await?;
        let counter = |entry: &Value| {
            Some((self.mask(entry["name"].as_str()?), entry["value"].as_str()?.parse().ok()?))
        };
        Ok(reply["user-task-accumulators"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(counter)
            .collect())
    }

    pub async fn cancel(&self, job: &JobId) -> Result<()> {
        let request = self.request(Method::PATCH, &["jobs", &job.to_string()]);
        self.send::<IgnoredAny>(request.timeout(REPLY_TIMEOUT)).await.map(drop)
    }
}
