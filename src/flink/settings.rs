//! How a job checkpoints. A running job and the probe give it in the same words.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{Client, Result};
use crate::base::JobId;
use crate::runbook::SavepointFormat;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Settings {
    /// `None` where checkpointing is off.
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
    /// Only a running job shows it.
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
    /// A factory's class, or a wrapper's.
    Other(String),
}

/// From an option's value or a class's name.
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
    /// The format that is asked for, unless this job's backend can write only the other one. With a
    /// changelog, a native savepoint fails on older Flinks and breaks the next job's checkpoints on newer.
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

/// A graph says "never" with -1, and a running job with the largest number.
fn interval<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<Duration>, D::Error> {
    let ms = i64::deserialize(input)?;
    Ok((1..i64::MAX).contains(&ms).then(|| Duration::from_millis(ms as u64)))
}
