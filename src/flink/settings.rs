//! A job's checkpoint settings. Flink's REST API and the probe report them in the same format.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{Client, Result};
use crate::base::JobId;
use crate::runbook::SavepointFormat;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Settings {
    /// This is `None` if checkpointing is off.
    #[serde(deserialize_with = "interval")]
    pub interval: Option<Duration>,
    #[serde(deserialize_with = "milliseconds")]
    pub timeout: Duration,
    #[serde(deserialize_with = "milliseconds")]
    pub min_pause: Duration,
    pub mode: String,
    pub unaligned_checkpoints: bool,
    pub state_backend: Backend,
    #[serde(default, rename = "state_changelog_enabled")]
    pub uses_changelog: bool,
    pub externalization: Externalization,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Externalization {
    pub enabled: bool,
    /// Only a running job reports this.
    #[serde(default)]
    pub delete_on_cancellation: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum Backend {
    #[default]
    Heap,
    RocksDb,
    ForSt,
    /// The class name of another backend's factory, or of a wrapper.
    Other(String),
}

/// Recognises the backend from an option's value or a class name.
impl From<String> for Backend {
    fn from(name: String) -> Self {
        let has = |part| name.to_lowercase().contains(part);
        if has("rocksdb") {
            Self::RocksDb
        } else if has("forst") {
            Self::ForSt
        } else if ["hashmap", "memory", "jobmanager", "filesystem", "fsstate"].into_iter().any(has)
        {
            Self::Heap
        } else {
            Self::Other(name)
        }
    }
}

impl Settings {
    /// Returns `wanted`, unless the job's state backend works only with the other format. ForSt
    /// writes only native savepoints. With the changelog backend, a native savepoint fails on older
    /// Flink versions, and breaks the next job's checkpoints on newer versions.
    pub fn savepoint_format(&self, wanted: SavepointFormat) -> SavepointFormat {
        match self.state_backend {
            Backend::ForSt => SavepointFormat::Native,
            _ if self.uses_changelog => SavepointFormat::Canonical,
            _ => wanted,
        }
    }
}

impl Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Heap => "hashmap",
            Self::RocksDb => "rocksdb",
            Self::ForSt => "forst",
            Self::Other(name) => name,
        })
    }
}

impl Client {
    pub async fn settings(&self, job: &JobId) -> Result<Option<Settings>> {
        self.find(&["jobs", &job.to_string(), "checkpoints", "config"]).await
    }
}

fn milliseconds<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Duration, D::Error> {
    u64::deserialize(input).map(Duration::from_millis)
}

/// If checkpointing is off, a job graph has the interval -1, and a running job reports `i64::MAX`.
fn interval<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<Duration>, D::Error> {
    let ms = i64::deserialize(input)?;
    Ok((1..i64::MAX).contains(&ms).then(|| Duration::from_millis(ms as u64)))
}
