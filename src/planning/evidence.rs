//! What preflight has found out about the jobs, the builds and the state. It is all plain data.

use std::time::Duration;

use super::estimate::EarlierPause;
use crate::base::Result;
use crate::checks::Finding;
use crate::checks::before::build::BuildEvidence;
use crate::checks::before::job_healthy;
use crate::checks::before::savepoint::ProbeResult;
use crate::checks::before::snapshot_files::FileLists;
use crate::checks::kafka::broker::BrokerEvidence;
use crate::checks::state::id_mapping::IdMapping;
use crate::checks::state::{DryStarts, StateEvidence};
use crate::flink::Program;
use crate::flink::{Checkpoints, Failure, JobDetails, JobSummary, Settings};
use crate::savepoint::{SavepointPresence, Snapshot};
use crate::target::LaunchEvidence;

/// What the cluster shows of one job.
pub struct ObservedJob {
    pub job: JobSummary,
    pub details: JobDetails,
    pub checkpoints: Checkpoints,
    pub settings: Option<Settings>,
    pub failures: Vec<Failure>,
}

impl ObservedJob {
    pub fn uses_changelog(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.uses_changelog)
    }

    pub fn has_unaligned_checkpoints(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.unaligned_checkpoints)
    }

    pub fn health(&self) -> Finding {
        job_healthy::judge(&self.job, &self.failures, &self.checkpoints)
    }

    /// How long to wait for one more checkpoint, if the job is likely to complete one. Whoever
    /// upgrades from a checkpoint may be in a hurry, so this is less than Flink's own timeout.
    pub fn time_for_a_checkpoint(&self) -> Option<Duration> {
        const LEAST: Duration = Duration::from_secs(5);
        let Checkpoints { latest, history, in_progress_since, .. } = &self.checkpoints;
        let slowest = latest.iter().chain(history).map(|it| it.end_to_end_duration).max()?;
        let time = LEAST + 3 * Duration::from_millis(slowest);
        let is_stuck = in_progress_since.is_some_and(|since| self.job.since(since) > time);
        let is_steady = job_healthy::is_steady(&self.job, &self.failures, &self.checkpoints);
        (is_steady && !is_stuck).then_some(time)
    }
}

/// What every command needs to know before it starts a job.
pub struct Evidence {
    pub state: SnapshotEvidence,
    pub new: BuildEvidence,
    pub old: Option<BuildEvidence>,
    /// If one of these findings fails, the new build has not been read.
    pub before_planning: Vec<Finding>,
    /// The new build has been read with this mapping applied.
    pub id_mapping: Option<IdMapping>,
    /// This is missing if the new build does not use Kafka.
    pub broker: Option<BrokerEvidence>,
    /// The runbook has a `kafka` section.
    pub names_broker: bool,
    /// This is missing if the cluster takes uploads.
    pub launch: Option<(LaunchEvidence, Program)>,
    /// How the old build was called, which shows the arguments that have already got through.
    pub old_program: Option<Program>,
    pub missing_programs: Vec<String>,
    /// The largest share of its time that any task of the old job is backpressured.
    pub backpressure: Option<f64>,
    pub earlier_pauses: Vec<EarlierPause>,
}

/// The state that the new job will restore, or a checkpoint that stands in for it.
pub struct SnapshotEvidence {
    /// The snapshot, or the reason why this machine cannot read it.
    pub snapshot: Result<Snapshot, String>,
    /// For a given savepoint: its path, and whether this machine and the cluster can see it.
    pub given: Option<(String, SavepointPresence, ProbeResult)>,
    /// Whether the old cluster could write to the savepoint directory, and the new one read there.
    pub directory: Option<(ProbeResult, Option<ProbeResult>)>,
    pub files: Option<FileLists>,
    /// Why a job that has no checkpoint could not take a savepoint either.
    pub failed_savepoint: Option<String>,
    /// This is missing for a command that never makes a dry start.
    pub dry_starts: Option<DryStarts>,
}

impl SnapshotEvidence {
    pub fn none(reason: &str) -> Self {
        Self {
            snapshot: Err(reason.into()),
            given: None,
            directory: None,
            files: None,
            failed_savepoint: None,
            dry_starts: None,
        }
    }

    pub fn for_checks(&self) -> StateEvidence<'_> {
        StateEvidence {
            snapshot: self.snapshot.as_ref().map_err(String::as_str),
            dry_starts: self.dry_starts.as_ref(),
            ..StateEvidence::none("")
        }
    }
}
