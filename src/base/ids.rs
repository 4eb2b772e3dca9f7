//! The ids of jobs, savepoint requests and runs.
//!
//! flinkup chooses each id before it sends a request, so that it can ask for the result later even
//! if the reply is lost.

use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A Flink job's id: always 32 hexadecimal digits, so it is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct JobId(String);

impl JobId {
    pub fn random() -> Self {
        Self(random_hex::<16>())
    }

    /// Derives the id from a seed. Processes that use the same seed get the same id, so Flink
    /// accepts only one of their jobs.
    pub fn derived(seed: &str) -> Self {
        Self(digest(seed))
    }

    /// The id to try next, once Flink no longer accepts a job with this id.
    pub fn next(&self) -> Self {
        Self::derived(&self.0)
    }

    /// The start of the id, for progress lines.
    pub fn short(&self) -> &str {
        &self.0[..8]
    }

    /// The prefix that Flink gives to the folder name of each of this job's savepoints.
    pub fn savepoint_prefix(&self) -> String {
        format!("savepoint-{}-", &self.0[..6])
    }
}

impl TryFrom<String> for JobId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_id = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self(text.to_lowercase())).ok_or("a job id has 32 hexadecimal digits")
    }
}

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.to_owned().try_into()
    }
}

/// Names one request for a savepoint or a checkpoint. Flink treats a repeat as the same request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerId(String);

impl TriggerId {
    /// Every process that tries to stop this job gets the same id for the same attempt, so Flink
    /// stops the job only once.
    pub fn for_stop(job: &JobId, attempt: u32) -> Self {
        Self(digest(&format!("stop {job} {attempt}")))
    }

    pub fn random() -> Self {
        Self(random_hex::<16>())
    }
}

/// Names a run, its journal and its savepoint subdirectory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunId(String);

impl RunId {
    const TIME: &str = "%Y%m%d-%H%M%S";

    pub fn new(now: Timestamp) -> Self {
        Self(format!("{}-{}", now.strftime(Self::TIME), random_hex::<3>()))
    }

    /// Reads the time from the run id at the start of `text`.
    pub fn time_in(text: &str) -> Option<Timestamp> {
        let time = jiff::civil::DateTime::strptime(Self::TIME, text.get(..15)?).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(time).ok()
    }
}

macro_rules! display_as_text {
    ($($id:ty),*) => {$(
        impl Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

display_as_text!(JobId, TriggerId, RunId);

fn digest(seed: &str) -> String {
    hex::encode(&Sha256::digest(seed)[..16])
}

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system has random bytes");
    hex::encode(bytes)
}
