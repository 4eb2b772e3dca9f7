//! Walks a recorded course.
//!
//! Each step starts from the journal's state and does only what is left, so a live run and a
//! resumed one are the same code.

mod account;
mod clear;
mod commands;
mod declare;
mod drill;
mod fence;
mod fork;
mod green;
mod launch;
mod measure;
mod rehearsal;
mod replay;
mod revival;
mod save;
mod start;
mod steadiness;
mod stop;
mod transition;
mod validate;
mod watch;

use std::rc::Rc;
use std::time::Duration;

pub use self::clear::clear_leftovers;
use self::declare::Acts;
use super::cluster::Cluster;
use super::job_context::JobContext;
use super::propose::way_back;
use super::{Event, Summary, outage};
use crate::base::{Problem, Result};
use crate::checks::Finding;
use crate::flink;
use crate::journal::{Journal, Outcome, Plan, Purpose, Record, Run, RunKind, StopState};
use crate::runbook::{Address, Hook, OnFailure};
use crate::target::LocalCluster;

pub struct Executor<'a> {
    site: &'a JobContext<'a>,
    journal: Journal,
    plan: Plan,
    /// The two of a move.
    clusters: Vec<Rc<Cluster>>,
    /// The run as another process left it. Whatever that intended, it may also have done.
    inherited: Option<Rc<Run>>,
    wish: ResumeAction,
    private: Option<&'a LocalCluster>,
}

/// What is wanted of a run that is taken up again.
#[derive(Clone, Copy, PartialEq)]
pub enum ResumeAction {
    Continue,
    Promote,
    Abandon,
}

/// Why a leg ends before its end.
enum Halt {
    /// The answer is no, and the job runs as before.
    Refused(Problem),
    /// The job that was started is bad.
    Failed(Problem),
    /// The job is not known to be healthy, and nothing more should be done unasked.
    Unsure(Problem),
    /// As `Unsure`, and `resume` would come to the same.
    Stuck(Problem),
    /// Green is ready, and a person is to promote it.
    Waiting,
    /// flinkup itself cannot go on. What that means depends on how far it got.
    Broken(Problem),
}

type Walk<T = ()> = std::result::Result<T, Halt>;

impl<'a> Executor<'a> {
    pub fn new(site: &'a JobContext<'a>, journal: Journal) -> Result<Self> {
        let run = journal.run();
        let plan = run.plan.clone().expect("only a planned run is walked");
        let cluster_moves =
            run.attempts().filter_map(|attempt| attempt.cutover.cluster_move.as_ref());
        let addresses =
            cluster_moves.flat_map(|cluster_move| [&cluster_move.from, &cluster_move.to]);
        let clusters = addresses.map(|address| site.cluster(address)).collect::<Result<_>>()?;
        Ok(Self {
            site,
            journal,
            plan,
            clusters,
            inherited: None,
            wish: ResumeAction::Continue,
            private: None,
        })
    }

    pub fn resuming(
        site: &'a JobContext<'a>,
        journal: Journal,
        wish: ResumeAction,
    ) -> Result<Self> {
        let walker = Self { inherited: Some(journal.run()), wish, ..Self::new(site, journal)? };
        walker.note(Record::Resumed { by: site.context.by.clone() });
        if wish == ResumeAction::Promote {
            walker.note(Record::Promoted { by: site.context.by.clone() });
        }
        Ok(walker)
    }

    pub fn on(self, private: Option<&'a LocalCluster>) -> Self {
        Self { private, ..self }
    }

    pub async fn walk(self) -> Summary {
        let result = tokio::select! {
            biased;
            reason = self.interruption() => Err(Halt::Broken(reason)),
            result = self.there_or_back() => result,
            never = self.journal.trail() => match never {},
        };
        if self.run().kind == RunKind::Rehearsal {
            clear::clear(self.site, &self.journal).await;
        }
        self.conclude(result).await
    }

    async fn there_or_back(&self) -> Walk {
        let mut result = match self.wish {
            ResumeAction::Abandon if self.run().back.is_none() => {
                Err(Halt::Failed(Problem::new("green is not wanted")))
            }
            _ => self.travel().await,
        };
        if let Err(Halt::Failed(failure)) = &result
            && self.may_turn_back()
        {
            match self.run().is_side_by_side() {
                true => self.give_green_up().await?,
                false if self.await_abort().await? => {}
                false => self.turn_back(failure).await?,
            }
            result = self.travel().await;
            // The operator can abort the way back as well, and then the old job has never stopped.
            if matches!(result, Err(Halt::Failed(_))) && self.await_abort().await? {
                result = Ok(());
            }
        }
        if result.is_ok() {
            self.record_overlap().await;
        }
        if self.run().is_rolling_back() && self.run().has_acted() {
            self.notify(Hook::OnRollback).await;
        } else if result.is_ok() {
            self.notify(Hook::OnSuccess).await;
        }
        result
    }

    async fn travel(&self) -> Walk {
        let run = self.run();
        match run.attempt().cutover.beside.as_ref().map(|beside| &beside.purpose) {
            None => self.replace().await,
            Some(Purpose::Green { switchover, .. }) => Box::pin(self.blue_green(switchover)).await,
            Some(Purpose::Rehearsal { diff, private }) => {
                Box::pin(self.rehearse(diff.as_deref(), private.as_ref())).await
            }
        }
    }

    /// The order of a run.
    async fn replace(&self) -> Walk {
        self.prepare().await?;
        self.before_stop().await?;
        loop {
            self.declare(Acts::Both).await?;
            // The job is down from here until it is started, so nothing else happens in between.
            self.stop(true).await?;
            self.refuse_lost_input().await?;
            if self.start().await? == start::Progress::Started {
                break;
            }
        }
        let validated = self.validate().await;
        // Output is written again whether or not the job is healthy.
        if validated.is_ok() || self.run().is_rolling_back() {
            self.judge_replay().await;
        }
        validated?;
        self.await_handover().await
    }

    fn may_turn_back(&self) -> bool {
        let run = self.run();
        run.kind == RunKind::Upgrade
            && run.back.is_none()
            && (self.plan.on_failure == OnFailure::Rollback || self.wish == ResumeAction::Abandon)
            && (run.first.old_build().is_some() || run.is_side_by_side())
            && !run.first.claims()
    }

    async fn turn_back(&self, failure: &Problem) -> Walk {
        self.site.warn(format!("{}, so flinkup rolls back", failure.message));
        let stuck = |mut problem: Problem| {
            problem.details.splice(0..0, failure.details.clone());
            problem.message = format!("{}, and {}", failure.message, problem.message);
            Halt::Unsure(problem)
        };
        let draft = outage::despite_silence(self.site.context, async || {
            self.fence().await?;
            way_back::after_failure(self.site, &self.run()).await
        });
        let draft =
            draft.await.map_err(|problem| stuck(problem.under("the rollback could not start")))?;
        let failures: Vec<_> = draft.findings.iter().filter(|finding| finding.failed()).collect();
        let (Some(route), []) = (draft.route, &failures[..]) else {
            return Err(stuck(Finding::problem("the rollback is refused", failures)));
        };
        self.note(Record::TurnedBack { cutover: route.cutover.into() });
        self.record_findings(draft.findings);
        Ok(())
    }

    /// Resolves at the first interrupt that finds a job running, or at the second.
    async fn interruption(&self) -> Problem {
        let interrupt = self.site.context.interrupt;
        let reason = interrupt.raised().await;
        if self.run().is_job_down() {
            self.site.warn(match interrupt.is_ousted() {
                true => format!("{}: finishing the cut-over first", reason.message),
                false => {
                    "finishing the cut-over first. Interrupt again to leave it as it is".into()
                }
            });
        }
        let landed = async {
            while self.run().is_job_down() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::select! {
            biased;
            () = landed => reason,
            () = interrupt.insisted() => reason,
        }
    }

    fn run(&self) -> Rc<Run> {
        self.journal.run()
    }

    /// The outgoing job's cluster.
    fn source(&self) -> &Cluster {
        self.cluster(
            self.run()
                .attempt()
                .cutover
                .cluster_move
                .as_ref()
                .map(|cluster_move| &cluster_move.from),
        )
    }

    /// The incoming job's cluster.
    fn destination(&self) -> &Cluster {
        self.cluster(
            self.run().attempt().cutover.cluster_move.as_ref().map(|cluster_move| &cluster_move.to),
        )
    }

    fn cluster(&self, address: Option<&Address>) -> &Cluster {
        self.clusters.iter().find(|at| Some(&at.address) == address).unwrap_or(&self.site.here)
    }

    /// An outcome has happened whether or not the disk takes it.
    fn note(&self, record: Record) {
        self.site.context.warnings.record(&self.journal);
        if let Err(problem) = self.journal.write(record) {
            self.site.warn(problem.message);
        }
    }

    fn record_findings(&self, findings: Vec<Finding>) {
        if !findings.is_empty() {
            self.site.context.observer.event(Event::Findings(&findings));
            self.note(Record::Checked { findings });
        }
    }
}

/// Before a rollback: finds out what became of an unfinished run's stop, and sends none itself. A
/// run that has left the job alone is closed, so that nobody resumes it later.
pub async fn settle(site: &JobContext<'_>) -> Result<()> {
    let Some(run) = site.history.unfinished() else { return Ok(()) };
    let walker = Executor::new(site, site.store.reopen(&run.id).await?)?;
    if matches!(run.attempt().stop, StopState::Saving(_) | StopState::Saved | StopState::Cancelling)
        && let Err(Halt::Unsure(problem) | Halt::Broken(problem)) = walker.stop(false).await
        && !matches!(walker.run().attempt().stop, StopState::Failed(_))
    {
        return Err(problem);
    }
    // `other-cluster` speaks for a cluster that gives no answer.
    if site.silence.is_none() {
        walker.fence().await?;
    }
    if run.kind == RunKind::Upgrade && !walker.run().has_acted() {
        let message = "given up for a rollback before it had stopped the job".to_owned();
        walker.journal.write(Record::Ended { outcome: Outcome::Refused, message })?;
    }
    walker.journal.sync().await
}

/// What a wait is waiting for, unless it is an error that waiting will not end.
fn patiently(error: flink::Error) -> Walk<String> {
    if error.is_final() { Err(Halt::Unsure(error.into())) } else { Ok(error.to_string()) }
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Broken(problem)
    }
}

impl From<flink::Error> for Halt {
    fn from(error: flink::Error) -> Self {
        Self::Broken(error.into())
    }
}
