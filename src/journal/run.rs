//! A run's state: the fold over its records.

use std::time::Duration;

use jiff::Timestamp;

use super::record::{Entry, Header};
use super::{
    Build, Cutover, Outcome, Overlap, Plan, Record, RecoveryTest, RunKind, StateSource, StopMethod,
};
use crate::base::{JobId, RunId, words};
use crate::checks::duplicates::{Replay, Written};
use crate::checks::input::InputReplay;
use crate::checks::kafka::KafkaPositions;
use crate::checks::performance::Measurement;
use crate::checks::{Check, Finding, Verdict};
use crate::diff::Report;
use crate::flink::SavepointRequest;
use crate::runbook::ClaimMode;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub sequence: u64,
    pub kind: RunKind,
    pub began: Timestamp,
    pub by: String,
    /// Missing if preflight refused.
    pub plan: Option<Plan>,
    pub first: Attempt,
    /// An upgrade's own rollback.
    pub back: Option<Attempt>,
    pub fork: SideBySideProgress,
    pub rehearsal: Option<RunId>,
    pub ending: Option<(Outcome, String)>,
}

/// What has become of a job that starts beside the live one.
#[derive(Clone, Debug, Default)]
pub struct SideBySideProgress {
    pub request: Option<SavepointRequest>,
    /// Set once its copy is written.
    pub saved: Option<(String, Timestamp)>,
    pub second_job: Option<JobId>,
    pub drill: Option<RecoveryTest>,
    pub diff: Option<Box<Report>>,
    pub is_cleared: bool,
    pub is_promoted: bool,
    pub overlap: Option<Overlap>,
}

/// How far a course has got.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub cutover: Cutover,
    pub stop: StopState,
    pub start: StartState,
    /// Whether it has started over, after a submit that may have been the one to land.
    pub was_overtaken: bool,
    pub request: Option<SavepointRequest>,
    /// What the outgoing job wrote, if a new JobManager brought it back after its end.
    pub revived: Option<Written>,
    /// The outgoing job's savepoint, or its last checkpoint.
    pub saved: Option<(String, Timestamp)>,
    pub down_at: Option<Timestamp>,
    pub stopped_at: Option<Timestamp>,
    pub launched_at: Option<Timestamp>,
    pub up_at: Option<Timestamp>,
    /// How long the incoming job was down after that, while it was watched.
    pub down_again: Duration,
    pub findings: Vec<Finding>,
    pub positions: Option<KafkaPositions>,
    /// The incoming job, and the live one if it ran beside that.
    pub measured: Option<(Measurement, Option<Measurement>)>,
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, Default)]
pub enum StopState {
    #[default]
    NotAsked,
    Saving(SavepointRequest),
    Cancelling,
    /// The savepoint is written, but the job may linger.
    Saved,
    Done,
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum StartState {
    #[default]
    NotAsked,
    /// The submit may or may not have been sent.
    Intended(JobId),
    Accepted(JobId),
    Rejected(JobId),
}

impl Run {
    pub(super) fn new(header: Header) -> Self {
        let Header { run: id, sequence, kind, at: began, by, .. } = header;
        let (plan, first, back, fork, rehearsal, ending) = Default::default();
        Self { id, sequence, kind, began, by, plan, first, back, fork, rehearsal, ending }
    }

    pub(super) fn apply(&mut self, Entry { at, record }: Entry) {
        let attempt = self.back.as_mut().unwrap_or(&mut self.first);
        match record {
            Record::Checked { findings } => findings.into_iter().for_each(|new| attempt.find(new)),
            Record::Planned { plan, cutover } => {
                (self.plan, attempt.cutover) = (Some(*plan), *cutover)
            }
            Record::WillSavepoint { request } => {
                (attempt.request, attempt.saved) = (Some(request.clone()), None);
                (attempt.stop, attempt.down_at) = (StopState::Saving(request), Some(at));
            }
            Record::WillCancel => {
                (attempt.stop, attempt.down_at) = (StopState::Cancelling, Some(at))
            }
            Record::WillSubmit { job } => {
                (attempt.start, attempt.launched_at) = (StartState::Intended(job), None)
            }
            Record::WillLaunch => attempt.launched_at = Some(at),
            Record::Saved { path } => {
                attempt.saved = Some((path, at));
                if matches!(attempt.stop, StopState::Saving(_)) {
                    attempt.stop = StopState::Saved;
                }
            }
            Record::StopFailed { cause } => {
                attempt.stop = StopState::Failed(cause);
                // Otherwise the start waits for the stop, and is now off.
                if attempt.cutover.beside.is_none() {
                    attempt.start = StartState::NotAsked;
                }
            }
            Record::Stopped => (attempt.stop, attempt.stopped_at) = (StopState::Done, Some(at)),
            Record::Revived { written } => attempt.revived = attempt.revived.max(Some(written)),
            Record::Submitted => attempt.answer(StartState::Accepted),
            Record::Rejected { .. } => attempt.answer(StartState::Rejected),
            Record::Overtaken { cutover } => {
                (attempt.cutover, attempt.stop, attempt.start) =
                    (*cutover, StopState::NotAsked, StartState::NotAsked);
                attempt.was_overtaken = true;
            }
            Record::CameUp { since } => attempt.up_at = Some(since),
            Record::WentDown { from, until } => attempt.down_again += words::between(from, until),
            Record::Positioned { positions } => attempt.positions = Some(positions),
            Record::Measured { job, peer, .. } => attempt.measured = Some((job, peer)),
            Record::Diagnosed { .. } | Record::Warned { .. } => {}
            Record::Rehearsed { run } => self.rehearsal = Some(run),
            Record::WillFork { request } => self.fork.request = Some(request),
            Record::Forked { savepoint, .. } => self.fork.saved = Some((savepoint, at)),
            Record::WillDrill { job } => self.fork.second_job = job,
            Record::Drilled { drill } => self.fork.drill = Some(drill),
            Record::Compared { report } => self.fork.diff = Some(report),
            Record::Cleared => self.fork.is_cleared = true,
            Record::Promoted { .. } => self.fork.is_promoted = true,
            Record::Overlapped { overlap } => self.fork.overlap = Some(overlap),
            Record::Replayed { replay } => attempt.replay = Some(replay),
            Record::TurnedBack { cutover } => {
                self.back = Some(Attempt { cutover: *cutover, ..Attempt::default() });
            }
            Record::Resumed { .. } => self.ending = None,
            Record::Ended { outcome, message } => self.ending = Some((outcome, message)),
        }
    }

    /// Format 1 is older than the launcher. Such a run was confirmed on the understanding that
    /// Flink runs `main()` directly, so it can still be finished where the launcher cannot run.
    pub(super) fn migrate_from_format_1(&mut self) {
        if let Some(plan) = &mut self.plan {
            let reason = "the run was planned by a flinkup that had no launcher";
            plan.accepted.insert(Check::Launcher.to_string(), reason.into());
        }
    }

    /// The leg that the run is on.
    pub fn attempt(&self) -> &Attempt {
        self.back.as_ref().unwrap_or(&self.first)
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> + Clone {
        [&self.first].into_iter().chain(&self.back)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.ending.as_ref().map(|(outcome, _)| *outcome)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.outcome(), None | Some(Outcome::NeedsAttention | Outcome::AwaitingPromotion))
    }

    pub fn is_rolling_back(&self) -> bool {
        self.kind == RunKind::Rollback || self.back.is_some()
    }

    /// Whether it is a rollback from a fresh savepoint of the job that it ends.
    pub fn keeps_progress(&self) -> bool {
        let origin = self.first.cutover.new.as_ref().map(|new| &new.origin);
        self.kind == RunKind::Rollback && origin == Some(&StateSource::Stop)
    }

    /// Whether it may have stopped or started a job.
    pub fn has_acted(&self) -> bool {
        let has_stopped = !matches!(self.first.stop, StopState::NotAsked | StopState::Failed(_));
        let has_submitted = self.first.start != StartState::NotAsked || self.first.was_overtaken;
        self.kind.changes_the_job() && (has_stopped || has_submitted)
    }

    /// Whether green may be running, with blue not yet stopped for it.
    pub fn is_side_by_side(&self) -> bool {
        let is_blue_alone = matches!(self.first.stop, StopState::NotAsked | StopState::Failed(_));
        self.has_acted() && self.first.cutover.beside.is_some() && is_blue_alone
    }

    /// A rehearsal's jobs, whether or not they have started.
    pub fn rehearsal_jobs(&self) -> impl Iterator<Item = &JobId> {
        let first = self.first.cutover.new.as_ref().filter(|_| self.kind == RunKind::Rehearsal);
        first.map(|new| &new.job).into_iter().chain(&self.fork.second_job)
    }

    /// Whether it may have taken the job to another cluster.
    pub fn has_moved(&self) -> bool {
        self.has_acted() && self.first.cutover.cluster_move.is_some()
    }

    /// Whether it may have left no job running at all.
    pub fn is_job_down(&self) -> bool {
        let attempt = self.attempt();
        self.has_acted()
            && !self.is_side_by_side()
            && attempt.job().is_none()
            && !matches!(attempt.stop, StopState::Failed(_))
    }

    /// The savepoint that matters: the one that the job starts from, or else the one that it took.
    pub fn savepoint(&self) -> Option<&str> {
        match &self.first.cutover.beside {
            Some(beside) => self.first.saved_path().or(beside.savepoint.as_deref()),
            None => self.first.origin().or(self.first.saved_path()),
        }
    }

    /// The last state of the job that a rollback stopped.
    pub fn abandoned_savepoint(&self) -> Option<&str> {
        self.attempt().saved_path().filter(|_| self.is_rolling_back() && !self.keeps_progress())
    }

    /// Whether this run ends or starts the job, or may have.
    pub fn involves(&self, job: &JobId) -> bool {
        self.attempts().any(|attempt| {
            [attempt.old_job(), attempt.job(), attempt.unsettled()].contains(&Some(job))
        })
    }

    /// From the request to stop until every task ran again, and any time without a running job
    /// during validation. The time of a new job that was unhealthy and was rolled back counts too.
    pub fn downtime_ms(&self) -> Option<u64> {
        let span = |from: &Attempt, to: &Attempt| {
            Some((words::between(from.down_at?, to.up_at?) + to.down_again).as_millis() as u64)
        };
        let first = &self.first;
        match &self.back {
            _ if first.cutover.beside.is_some() || first.is_transition() => {
                self.has_acted().then_some(0)
            }
            None => span(first, first),
            Some(back)
                if back.cutover.old.as_ref().is_some_and(|old| old.end != StopMethod::Cancel) =>
            {
                Some(span(first, first)? + span(back, back)?)
            }
            Some(back) => span(first, back),
        }
    }
}

impl Attempt {
    /// The job that it is known to have started.
    pub fn job(&self) -> Option<&JobId> {
        match &self.start {
            StartState::Accepted(job) => Some(job),
            _ => None,
        }
    }

    /// The id under which a submit with no answer may have landed, or may still.
    pub fn unsettled(&self) -> Option<&JobId> {
        match &self.start {
            StartState::Intended(job) => Some(job),
            StartState::NotAsked => {
                Some(&self.cutover.new.as_ref().filter(|new| new.is_contested)?.job)
            }
            StartState::Accepted(_) | StartState::Rejected(_) => None,
        }
    }

    pub fn is_transition(&self) -> bool {
        self.cutover.old.as_ref().is_some_and(|old| old.end == StopMethod::Transition)
    }

    pub fn is_contested(&self, job: &JobId) -> bool {
        self.cutover.new.as_ref().is_some_and(|new| new.is_contested && new.job == *job)
    }

    /// Whether its job has leave to delete the savepoint that it started from, or has taken it.
    pub fn claims(&self) -> bool {
        let may_claim =
            self.cutover.new.as_ref().is_some_and(|new| new.claim_mode == ClaimMode::Claim);
        let has_claimed = self.verdict(Check::ClaimMode).is_some_and(|it| it != Verdict::Pass);
        (may_claim || has_claimed) && self.job().is_some()
    }

    /// Whether flinkup has seen its job complete a checkpoint.
    pub fn has_checkpointed(&self) -> bool {
        self.verdict(Check::Checkpoint) == Some(Verdict::Pass)
            || self.measured.as_ref().is_some_and(|(own, _)| !own.checkpoints.is_empty())
    }

    pub fn input(&self) -> Option<&InputReplay> {
        self.cutover.new.as_ref()?.input.as_ref()
    }

    pub fn old_job(&self) -> Option<&JobId> {
        Some(&self.cutover.old.as_ref()?.job)
    }

    /// The live job beside which its own starts.
    pub fn parent(&self) -> Option<&JobId> {
        self.cutover.beside.as_ref()?.live.as_ref()
    }

    pub fn old_build(&self) -> Option<&Build> {
        self.cutover.old.as_ref()?.build.as_ref()
    }

    pub fn new_build(&self) -> Option<&Build> {
        Some(&self.cutover.new.as_ref()?.build)
    }

    pub fn saved_path(&self) -> Option<&str> {
        Some(&self.saved.as_ref()?.0)
    }

    /// The path that the incoming job restores from, once it is known.
    pub fn origin(&self) -> Option<&str> {
        match &self.cutover.new.as_ref()?.origin {
            StateSource::Stop | StateSource::LastCheckpoint => self.saved_path(),
            StateSource::Savepoint(path) => Some(path),
            StateSource::Copy => Some(&self.cutover.beside.as_ref()?.copy),
            StateSource::Empty => None,
        }
    }

    pub fn verdict(&self, check: Check) -> Option<Verdict> {
        Some(self.findings.iter().find(|finding| finding.id == check)?.verdict)
    }

    /// A check that runs again replaces its earlier finding.
    fn find(&mut self, new: Finding) {
        self.findings.retain(|old| (old.id, &old.subject) != (new.id, &new.subject));
        self.findings.push(new);
    }

    fn answer(&mut self, answer: fn(JobId) -> StartState) {
        if let StartState::Intended(job) = &self.start {
            self.start = answer(job.clone());
        }
    }
}
