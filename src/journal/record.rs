//! The lines of a journal.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cutover, Plan};
use crate::base::{JobId, RunId, words};
use crate::checks::Finding;
use crate::checks::duplicates::{Replay, Written};
use crate::checks::kafka::KafkaPositions;
use crate::checks::kafka::replay::Range;
use crate::checks::performance::{Measurement, OperatorSize};
use crate::diff::Report;
use crate::flink::SavepointRequest;
use crate::savepoint::OperatorId;

/// Goes up whenever an older flinkup would misread a journal.
pub const FORMAT: u32 = 2;

/// The first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub run: RunId,
    /// Orders a job's runs, whatever the clocks say.
    pub sequence: u64,
    pub kind: RunKind,
    pub at: Timestamp,
    pub by: String,
    pub flinkup: String,
}

/// Every later line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

/// The `Will` records are intents. Those up to `TurnedBack` are about the first leg, and those after
/// it about the way back.
#[derive(Clone, Debug, Serialize, Deserialize, strum::Display)]
#[serde(tag = "record", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Record {
    Checked {
        findings: Vec<Finding>,
    },
    Planned {
        plan: Box<Plan>,
        #[serde(rename = "course")]
        cutover: Box<Cutover>,
    },
    WillSavepoint {
        request: SavepointRequest,
    },
    WillCancel,
    WillSubmit {
        job: JobId,
    },
    Saved {
        path: String,
    },
    StopFailed {
        cause: String,
    },
    Stopped,
    /// A new JobManager has recovered the outgoing job after its end, from an earlier checkpoint.
    Revived {
        written: Written,
    },
    Submitted,
    Rejected {
        cause: String,
    },
    /// The earlier submit won the contested id. That job has to go, and the leg starts over.
    Overtaken {
        #[serde(rename = "course")]
        cutover: Box<Cutover>,
    },
    CameUp {
        since: Timestamp,
    },
    /// The incoming job was down again after it had come up.
    WentDown {
        from: Timestamp,
        until: Timestamp,
    },
    /// Where in Kafka the incoming job's savepoint stands.
    Positioned {
        #[serde(rename = "bookmark")]
        positions: KafkaPositions,
    },
    /// `peer` is the live job, where this one runs beside it.
    Measured {
        job: Measurement,
        peer: Option<Measurement>,
        #[serde(rename = "holdings")]
        operator_sizes: Vec<OperatorSize>,
    },
    /// The failures of a job that is given up, newest first.
    Diagnosed {
        failures: Vec<String>,
    },
    /// An upgrade's rehearsal is a run of its own.
    Rehearsed {
        run: RunId,
    },
    /// The order goes out next, to whatever starts the job.
    WillLaunch,
    WillFork {
        request: SavepointRequest,
    },
    Forked {
        savepoint: String,
        left_out: Vec<OperatorId>,
    },
    /// `job` is to take over from the rehearsal's first, unless a TaskManager is killed instead.
    WillDrill {
        job: Option<JobId>,
    },
    Drilled {
        drill: RecoveryTest,
    },
    Compared {
        report: Box<Report>,
    },
    /// Nothing of the rehearsal is left.
    Cleared,
    Promoted {
        by: String,
    },
    Overlapped {
        overlap: Overlap,
    },
    Replayed {
        replay: Replay,
    },
    TurnedBack {
        #[serde(rename = "course")]
        cutover: Box<Cutover>,
    },
    /// What flinkup has printed as a warning, outside any check.
    Warned {
        message: String,
    },
    Resumed {
        by: String,
    },
    Ended {
        outcome: Outcome,
        message: String,
    },
}

/// A failure that a rehearsal was made to have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecoveryTest {
    pub failure: String,
    /// Until every task ran again.
    pub recovery_ms: Option<u64>,
}

/// The input that both blue and green have worked on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlap {
    /// From the savepoint that green started from, until one of the two had ended.
    pub from: Timestamp,
    pub until: Timestamp,
    pub ranges: Vec<Range>,
    pub shares_output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunKind {
    Rehearsal,
    Upgrade,
    Rollback,
    Deploy,
    Savepoint,
    Retire,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    Unchanged,
    /// Blue and green both run.
    AwaitingPromotion,
    /// The answer is no, and the job runs as before.
    Refused,
    /// It could not start, and nothing changed.
    Error,
    RolledBack,
    /// The job is not known to be healthy. Such a run can be resumed.
    #[default]
    NeedsAttention,
}

impl RunKind {
    pub fn changes_the_job(self) -> bool {
        !matches!(self, Self::Savepoint | Self::Rehearsal)
    }
}

impl Display for RunKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&words::name_of(self))
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&words::name_of(self))
    }
}
