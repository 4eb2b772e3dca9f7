//! A run's state: the fold over its records.

use std::time::Duration;

use jiff::Timestamp;

use super::record::{Entry, Header};
use super::{Build, Course, Drill, End, Kind, Origin, Outcome, Overlap, Plan, Record};
use crate::base::{JobId, RunId, words};
use crate::checks::duplicates::{Replay, Written};
use crate::checks::input::InputReplay;
use crate::checks::kafka::Bookmark;
use crate::checks::performance::Measurement;
use crate::checks::{Check, Finding, Verdict};
use crate::diff::Report;
use crate::flink::SavepointRequest;
use crate::runbook::ClaimMode;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub sequence: u64,
    pub kind: Kind,
    pub began: Timestamp,
    pub by: String,
    /// Missing if preflight refused.
    pub plan: Option<Plan>,
    pub first: Leg,
    /// An upgrade's own rollback.
    pub back: Option<Leg>,
    pub fork: Fork,
    pub rehearsal: Option<RunId>,
    pub ending: Option<(Outcome, String)>,
}

/// What has become of a job that starts beside the live one.
#[derive(Clone, Debug, Default)]
pub struct Fork {
    pub request: Option<SavepointRequest>,
    /// Set once its copy is written.
    pub saved: Option<(String, Timestamp)>,
    pub second_job: Option<JobId>,
    pub drill: Option<Drill>,
    pub diff: Option<Box<Report>>,
    pub is_cleared: bool,
    pub is_promoted: bool,
    pub overlap: Option<Overlap>,
}

/// How far a course has got.
#[derive(Clone, Debug, Default)]
pub struct Leg {
    pub course: Course,
    pub stop: Stop,
    pub start: Start,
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
    pub bookmark: Option<Bookmark>,
    /// The incoming job, and the live one if it ran beside that.
    pub measured: Option<(Measurement, Option<Measurement>)>,
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, Default)]
pub enum Stop {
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
pub enum Start {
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
        let leg = self.back.as_mut().unwrap_or(&mut self.first);
        match record {
            Record::Checked { findings } => findings.into_iter().for_each(|new| leg.find(new)),
            Record::Planned { plan, course } => (self.plan, leg.course) = (Some(*plan), *course),
            Record::WillSavepoint { request } => {
                (leg.request, leg.saved) = (Some(request.clone()), None);
                (leg.stop, leg.down_at) = (Stop::Saving(request), Some(at));
            }
            Record::WillCancel => (leg.stop, leg.down_at) = (Stop::Cancelling, Some(at)),
            Record::WillSubmit { job } => {
                (leg.start, leg.launched_at) = (Start::Intended(job), None)
            }
            Record::WillLaunch => leg.launched_at = Some(at),
            Record::Saved { path } => {
                leg.saved = Some((path, at));
                if matches!(leg.stop, Stop::Saving(_)) {
                    leg.stop = Stop::Saved;
                }
            }
            Record::StopFailed { cause } => {
                leg.stop = Stop::Failed(cause);
                // Otherwise the start waits for the stop, and is now off.
                if leg.course.beside.is_none() {
                    leg.start = Start::NotAsked;
                }
            }
            Record::Stopped => (leg.stop, leg.stopped_at) = (Stop::Done, Some(at)),
            Record::Revived { written } => leg.revived = leg.revived.max(Some(written)),
            Record::Submitted => leg.answer(Start::Accepted),
            Record::Rejected { .. } => leg.answer(Start::Rejected),
            Record::Overtaken { course } => {
                (leg.course, leg.stop, leg.start) = (*course, Stop::NotAsked, Start::NotAsked);
                leg.was_overtaken = true;
            }
            Record::CameUp { since } => leg.up_at = Some(since),
            Record::WentDown { from, until } => leg.down_again += words::between(from, until),
            Record::Positioned { bookmark } => leg.bookmark = Some(bookmark),
            Record::Measured { job, peer, .. } => leg.measured = Some((job, peer)),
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
            Record::Replayed { replay } => leg.replay = Some(replay),
            Record::TurnedBack { course } => {
                self.back = Some(Leg { course: *course, ..Leg::default() });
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
    pub fn leg(&self) -> &Leg {
        self.back.as_ref().unwrap_or(&self.first)
    }

    pub fn legs(&self) -> impl Iterator<Item = &Leg> + Clone {
        [&self.first].into_iter().chain(&self.back)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.ending.as_ref().map(|(outcome, _)| *outcome)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.outcome(), None | Some(Outcome::NeedsAttention | Outcome::AwaitingPromotion))
    }

    pub fn is_going_back(&self) -> bool {
        self.kind == Kind::Rollback || self.back.is_some()
    }

    /// Whether it is a rollback from a fresh savepoint of the job that it ends.
    pub fn keeps_progress(&self) -> bool {
        let origin = self.first.course.new.as_ref().map(|new| &new.origin);
        self.kind == Kind::Rollback && origin == Some(&Origin::Stop)
    }

    /// Whether it may have stopped or started a job.
    pub fn has_acted(&self) -> bool {
        let has_stopped = !matches!(self.first.stop, Stop::NotAsked | Stop::Failed(_));
        let has_submitted = self.first.start != Start::NotAsked || self.first.was_overtaken;
        self.kind.changes_the_job() && (has_stopped || has_submitted)
    }

    /// Whether green may be running, with blue not yet stopped for it.
    pub fn has_candidate(&self) -> bool {
        let is_blue_alone = matches!(self.first.stop, Stop::NotAsked | Stop::Failed(_));
        self.has_acted() && self.first.course.beside.is_some() && is_blue_alone
    }

    /// A rehearsal's jobs, whether or not they have started.
    pub fn rehearsal_jobs(&self) -> impl Iterator<Item = &JobId> {
        let first = self.first.course.new.as_ref().filter(|_| self.kind == Kind::Rehearsal);
        first.map(|new| &new.job).into_iter().chain(&self.fork.second_job)
    }

    /// Whether it may have taken the job to another cluster.
    pub fn has_crossed(&self) -> bool {
        self.has_acted() && self.first.course.crossing.is_some()
    }

    /// Whether it may have left no job running at all.
    pub fn is_in_mid_air(&self) -> bool {
        let leg = self.leg();
        self.has_acted()
            && !self.has_candidate()
            && leg.job().is_none()
            && !matches!(leg.stop, Stop::Failed(_))
    }

    /// The savepoint that matters: the one that the job starts from, or else the one that it took.
    pub fn savepoint(&self) -> Option<&str> {
        match &self.first.course.beside {
            Some(beside) => self.first.saved_path().or(beside.savepoint.as_deref()),
            None => self.first.origin().or(self.first.saved_path()),
        }
    }

    /// The last state of the job that a rollback stopped.
    pub fn abandoned_savepoint(&self) -> Option<&str> {
        self.leg().saved_path().filter(|_| self.is_going_back() && !self.keeps_progress())
    }

    /// Whether this run ends or starts the job, or may have.
    pub fn involves(&self, job: &JobId) -> bool {
        self.legs().any(|leg| [leg.old_job(), leg.job(), leg.unsettled()].contains(&Some(job)))
    }

    /// From the request to stop until every task ran again, and any time without a running job
    /// during validation. The time of a new job that was unhealthy and was rolled back counts too.
    pub fn downtime_ms(&self) -> Option<u64> {
        let span = |from: &Leg, to: &Leg| {
            Some((words::between(from.down_at?, to.up_at?) + to.down_again).as_millis() as u64)
        };
        let first = &self.first;
        match &self.back {
            _ if first.course.beside.is_some() || first.is_transition() => {
                self.has_acted().then_some(0)
            }
            None => span(first, first),
            Some(back) if back.course.old.as_ref().is_some_and(|old| old.end != End::Cancel) => {
                Some(span(first, first)? + span(back, back)?)
            }
            Some(back) => span(first, back),
        }
    }
}

impl Leg {
    /// The job that it is known to have started.
    pub fn job(&self) -> Option<&JobId> {
        match &self.start {
            Start::Accepted(job) => Some(job),
            _ => None,
        }
    }

    /// The id under which a submit with no answer may have landed, or may still.
    pub fn unsettled(&self) -> Option<&JobId> {
        match &self.start {
            Start::Intended(job) => Some(job),
            Start::NotAsked => Some(&self.course.new.as_ref().filter(|new| new.is_contested)?.job),
            Start::Accepted(_) | Start::Rejected(_) => None,
        }
    }

    pub fn is_transition(&self) -> bool {
        self.course.old.as_ref().is_some_and(|old| old.end == End::Transition)
    }

    pub fn is_contested(&self, job: &JobId) -> bool {
        self.course.new.as_ref().is_some_and(|new| new.is_contested && new.job == *job)
    }

    /// Whether its job has leave to delete the savepoint that it started from, or has taken it.
    pub fn claims(&self) -> bool {
        let may_claim =
            self.course.new.as_ref().is_some_and(|new| new.claim_mode == ClaimMode::Claim);
        let has_claimed = self.verdict(Check::ClaimMode).is_some_and(|it| it != Verdict::Pass);
        (may_claim || has_claimed) && self.job().is_some()
    }

    /// Whether flinkup has seen its job complete a checkpoint.
    pub fn has_checkpointed(&self) -> bool {
        self.verdict(Check::Checkpoint) == Some(Verdict::Pass)
            || self.measured.as_ref().is_some_and(|(own, _)| !own.checkpoints.is_empty())
    }

    pub fn input(&self) -> Option<&InputReplay> {
        self.course.new.as_ref()?.input.as_ref()
    }

    pub fn old_job(&self) -> Option<&JobId> {
        Some(&self.course.old.as_ref()?.job)
    }

    /// The live job beside which its own starts.
    pub fn parent(&self) -> Option<&JobId> {
        self.course.beside.as_ref()?.live.as_ref()
    }

    pub fn old_build(&self) -> Option<&Build> {
        self.course.old.as_ref()?.build.as_ref()
    }

    pub fn new_build(&self) -> Option<&Build> {
        Some(&self.course.new.as_ref()?.build)
    }

    pub fn saved_path(&self) -> Option<&str> {
        Some(&self.saved.as_ref()?.0)
    }

    /// The path that the incoming job restores from, once it is known.
    pub fn origin(&self) -> Option<&str> {
        match &self.course.new.as_ref()?.origin {
            Origin::Stop | Origin::LastCheckpoint => self.saved_path(),
            Origin::Savepoint(path) => Some(path),
            Origin::Copy => Some(&self.course.beside.as_ref()?.copy),
            Origin::Empty => None,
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

    fn answer(&mut self, answer: fn(JobId) -> Start) {
        if let Start::Intended(job) = &self.start {
            self.start = answer(job.clone());
        }
    }
}
