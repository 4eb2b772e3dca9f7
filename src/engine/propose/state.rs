//! Getting at state in preflight: the running job's, or a savepoint that is to be restored.

use super::preflight::Preflight;
use super::reading::Reading;
use super::restore::check_files;
use crate::base::{Result, TriggerId, words};
use crate::checks::before::flink_version::{self, Writer};
use crate::checks::before::{savepoint as savepoint_checks, state_backend};
use crate::checks::kafka::{self, KafkaOperators};
use crate::checks::state::{self, StateAssignment, StateEvidence, StateMapping};
use crate::checks::{Check, Finding, Verdict};
use crate::engine::cluster::ObservedJob;
use crate::engine::inspect::latest_state;
use crate::flink::{SavepointMode, SavepointRequest};
use crate::graph::FileAction;
use crate::savepoint::{self, ReadDepth, SavepointPresence, Snapshot};
use crate::storage::Location;

/// A snapshot, or why this machine cannot read it.
pub type Read = Result<Snapshot, String>;

impl Preflight<'_> {
    /// Has an empty file written in the savepoint directory, read where the new job will run, and
    /// removed. Returns whether this machine could see it too.
    pub async fn try_directory(&mut self) -> bool {
        let (Some(dir), Some(own)) = (self.savepoint_dir(), self.own_directory()) else {
            return false;
        };
        let (here, marker) = (&self.here.cluster, format!("{own}.probe"));
        let written = here.touch(&marker, FileAction::Write).await;
        let (mut read, mut is_in_sight) = (None, false);
        if written == Ok(Ok(())) {
            read = Some(self.there.cluster.touch(&marker, FileAction::Read).await);
            is_in_sight = self.site.context.storage.stat(&Location::parse(&marker)).await.is_ok();
            // A store that lets nothing be deleted still takes savepoints.
            let _ = here.touch(&marker, FileAction::Delete).await;
        }
        self.add(savepoint_checks::access(dir, &written, read.as_ref()));
        is_in_sight
    }

    /// From the job's latest checkpoint. With none, from a savepoint, if one could be read here.
    pub async fn running_state(&mut self, old: &ObservedJob, may_save: bool) -> Result<Read> {
        let step = self.site.step("Read the job's state");
        let read = match latest_state(&self.site.context.storage, old).await {
            Some(read) => read,
            None if may_save => {
                step.waiting("the job has no checkpoint, so it takes a savepoint and runs on");
                self.saved_state(old).await?
            }
            None => Err("the job has no checkpoint that this machine can read".to_owned()),
        };
        step.done(match &read {
            Ok(snapshot) => format!("{}, {}", snapshot.title(), words::size(snapshot.bytes)),
            Err(_) => "out of reach".to_owned(),
        });
        Ok(read)
    }

    async fn saved_state(&mut self, old: &ObservedJob) -> Result<Read> {
        let request = SavepointRequest {
            job: old.job.id.clone(),
            trigger: TriggerId::random(),
            // Apart from the run's own subdirectory, where only the stop's savepoint may lie.
            directory: format!("{}-preflight", self.own_directory().unwrap_or_default()),
            format: self.plan.savepoints.format,
            mode: SavepointMode::KeepRunning,
        };
        match self.here.cluster.save(&request, self.savepoint_timeout(old)).await? {
            Ok(path) => {
                self.site.warn(format!("the job had no checkpoint to read, so it took {path}"));
                Ok(self.read_snapshot(&path, ReadDepth::States).await)
            }
            Err(cause) => {
                let message = format!("the job cannot take a savepoint: {cause}");
                self.add(Check::JobHealthy.fail(message).about("savepoint"));
                Ok(Err("the job has no checkpoint, and its savepoint did not complete".to_owned()))
            }
        }
    }

    /// Whether the savepoint is there and whole, for this machine and for the cluster that will restore it.
    pub async fn sight(&mut self, path: &str, is_claimed: bool) -> SavepointPresence {
        let job_manager_tmp_dir = self.there.facts.job_manager_tmp_dir.as_deref();
        let presence = savepoint::look(&self.site.context.storage, path, job_manager_tmp_dir).await;
        let read =
            self.there.cluster.touch(&savepoint::metadata_file(path), FileAction::Read).await;
        let exists = savepoint_checks::exists(path, &presence, &read, is_claimed);
        let is_there = exists.verdict == Verdict::Pass;
        self.add(exists);
        if is_there {
            let storage = &*self.site.context.storage;
            let storage =
                Some(storage).filter(|_| matches!(presence, SavepointPresence::Present { .. }));
            self.add(check_files(storage, Some(&self.there.cluster), path, false).await);
        }
        presence
    }

    /// Asks nothing more of a store that has already proved to be out of reach.
    pub async fn read_sighted(
        &self,
        path: &str,
        presence: &SavepointPresence,
        depth: ReadDepth,
    ) -> Read {
        match presence {
            SavepointPresence::OutOfSight(why) => {
                Err(format!("this machine cannot read {path}: {why}"))
            }
            _ => self.read_snapshot(path, depth).await,
        }
    }

    async fn read_snapshot(&self, path: &str, depth: ReadDepth) -> Read {
        let read = savepoint::read(&self.site.context.storage, path, depth).await;
        read.map_err(|problem| format!("this machine {}", problem.message))
    }
}

pub fn evidence(read: &Read) -> StateEvidence<'_> {
    StateEvidence { snapshot: read.as_ref().map_err(String::as_str), ..StateEvidence::none("") }
}

/// Judges a build with `checks`, if the probe could look into it.
pub fn hand_over(
    evidence: StateEvidence,
    reading: &Reading,
    (drops, side): (&[String], &'static str),
    checks: impl FnOnce(&StateAssignment) -> Vec<Finding>,
) -> (Vec<Finding>, StateMapping) {
    match &reading.job_graph {
        Ok(job_graph) => {
            let assignment = StateAssignment::new(evidence, job_graph, drops, side);
            (checks(&assignment), assignment.state_mapping())
        }
        Err(cause) => (state::unprobed(cause, drops), StateMapping::default()),
    }
}

/// Every check of a build against a savepoint that someone has named.
pub fn against_savepoint(assignment: &StateAssignment) -> Vec<Finding> {
    let streams = kafka::assignment(assignment.evidence, &KafkaOperators::of(assignment.new));
    let Ok(snapshot) = assignment.evidence.snapshot else {
        return [state::all(assignment, false), streams].concat();
    };
    let (writer, new) = (Writer::Of(snapshot), assignment.new);
    let mut findings =
        state::all(assignment, flink_version::crosses_major(writer, &new.flink_version));
    findings.push(flink_version::judge(writer, &new.flink_version));
    findings.push(state_backend::judge_snapshot(snapshot, &new.settings.state_backend));
    findings.extend(state::in_flight::judge(assignment, None));
    [findings, streams].concat()
}
