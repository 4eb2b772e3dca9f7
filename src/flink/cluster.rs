//! Requests about the cluster as a whole: its version, its slots and its configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{Client, Error, Result, Version};

/// The options that shape a job's graph. The rest are about the cluster's own machines.
const JOB_OPTIONS: [&str; 4] = ["pipeline.", "execution.checkpointing.", "state.", "table."];

/// The options that set the claim mode. The newer one comes first, since it takes precedence.
pub const CLAIM_MODES: [&str; 2] =
    ["execution.state-recovery.claim-mode", "execution.savepoint-restore-mode"];

const METRICS_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct ClusterFacts {
    pub version: Version,
    pub free_slots: u32,
    /// YARN and native Kubernetes start TaskManagers when a job needs them.
    pub grows_on_demand: bool,
    /// The adaptive scheduler runs a job on fewer slots than it asks for.
    pub is_adaptive: bool,
    /// With high availability, a new JobManager recovers the jobs of the one before it.
    pub is_highly_available: bool,
    pub savepoint_dir: Option<String>,
    /// How old a reply about a job's checkpoints or failures can be.
    pub cache_time: Duration,
    /// How old a metric can be.
    pub metrics_interval: Duration,
    /// A folder on the JobManager's disk, which gets a new random name whenever the JobManager
    /// starts. A machine that can see the folder shares that disk.
    pub job_manager_tmp_dir: Option<PathBuf>,
    /// The options of the cluster's configuration that apply to every job.
    pub job_defaults: BTreeMap<String, String>,
    /// Those of `CLAIM_MODES` that the cluster's configuration sets.
    pub claim_modes: BTreeMap<String, String>,
}

/// What a job runs on. It is read from the JobManager, and the TaskManagers are assumed to match.
#[derive(Clone, Debug, Default)]
pub struct Runtime {
    pub flink: Version,
    pub java: Option<String>,
    pub time_zone: Option<String>,
}

impl ClusterFacts {
    /// What flinkup assumes of a cluster that it cannot ask. The cache times are Flink's defaults.
    pub fn usual() -> Self {
        Self {
            cache_time: Duration::from_secs(3),
            metrics_interval: METRICS_INTERVAL,
            is_highly_available: true,
            ..Self::default()
        }
    }
}

impl Client {
    pub async fn cluster(&self) -> Result<ClusterFacts> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct ClusterOverviewReply {
            flink_version: Version,
            slots_available: u32,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct DashboardReply {
            refresh_interval: u64,
        }
        let overview: ClusterOverviewReply = match self.get(&["overview"]).await {
            Err(Error::Absent { .. }) => return Ok(ClusterFacts::usual()),
            reply => reply?,
        };
        let dashboard: DashboardReply = self.get(&["config"]).await?;
        let options = self.options().await?;
        let option = |key: &str| options.get(key).map(String::as_str);

        let target = option("execution.target").unwrap_or_default();
        // From 1.19 on, checkpoint statistics have a cache of their own.
        let duration = |key| option(key).and_then(duration);
        let statistics = duration("rest.cache.checkpoint-statistics.timeout");
        Ok(ClusterFacts {
            version: overview.flink_version,
            free_slots: overview.slots_available,
            grows_on_demand: target.starts_with("yarn")
                || target.starts_with("kubernetes")
                || option("kubernetes.internal.jobmanager.entrypoint.class").is_some(),
            is_adaptive: option("jobmanager.scheduler")
                .is_some_and(|name| name.eq_ignore_ascii_case("adaptive"))
                || option("scheduler-mode")
                    .is_some_and(|mode| mode.eq_ignore_ascii_case("reactive")),
            // Flink still reads the older names.
            is_highly_available: ["high-availability.type", "high-availability", "recovery.mode"]
                .into_iter()
                .filter_map(option)
                .any(|mode| !mode.eq_ignore_ascii_case("none")),
            // The first is the name from 1.20 on.
            savepoint_dir: option("execution.checkpointing.savepoint-dir")
                .or(option("state.savepoints.dir"))
                .map(str::to_owned),
            cache_time: Duration::from_millis(dashboard.refresh_interval)
                .max(statistics.unwrap_or_default()),
            metrics_interval: duration("metrics.fetcher.update-interval")
                .unwrap_or(METRICS_INTERVAL),
            job_manager_tmp_dir: option("web.tmpdir")
                .filter(|dir| dir.contains("flink-web-"))
                .map(Into::into),
            claim_modes: (CLAIM_MODES.into_iter())
                .filter_map(|key| Some((key.to_owned(), option(key)?.to_owned())))
                .collect(),
            job_defaults: (options.clone().into_iter())
                .filter(|(key, _)| JOB_OPTIONS.iter().any(|prefix| key.starts_with(prefix)))
                .filter(|(key, _)| !matches!(&**key, "pipeline.jars" | "pipeline.classpaths"))
                .collect(),
        })
    }

    /// The cluster's own configuration. Flink hides the values that look like secrets.
    pub async fn options(&self) -> Result<BTreeMap<String, String>> {
        #[derive(Deserialize)]
        struct OptionReply {
            key: String,
            value: String,
        }
        let entries: Vec<OptionReply> = self.get(&["jobmanager", "config"]).await?;
        Ok(entries.into_iter().map(|entry| (entry.key, entry.value)).collect())
    }

    pub async fn runtime(&self) -> Result<Runtime> {
        let dashboard: Value = self.get(&["config"]).await?;
        // A gateway may well hide this page, which lists the JVM's options.
        let environment: Value = self.get(&["jobmanager", "environment"]).await.unwrap_or_default();
        // As in "OpenJDK 64-Bit Server VM - Eclipse Adoptium - 17/17.0.9+9".
        let jvm = environment["jvm"]["version"].as_str();
        Ok(Runtime {
            flink: dashboard["flink-version"].as_str().unwrap_or_default().into(),
            java: jvm.and_then(|jvm| Some(jvm.rsplit_once(" - ")?.1.split('/').next()?.to_owned())),
            time_zone: dashboard["timezone-name"].as_str().map(Into::into),
        })
    }
}

/// Flink takes a bare number for milliseconds.
pub fn duration(text: &str) -> Option<Duration> {
    text.parse().ok().map(Duration::from_millis).or(humantime::parse_duration(text).ok())
}
