//! Having something else start the incoming job: a launch command, YARN or the operator.
//!
//! None of them admits an id only once. So an order is on record before it goes out, and is given
//! again only where it is known to have come to nothing.

use std::time::Duration;

use jiff::Timestamp;

use super::declare::GRACE;
use super::{Executor, Halt, Walk, patiently};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::{Check, Verdict};
use crate::engine::poller::{CALM, Poller};
use crate::flink::{Error, Restore};
use crate::journal::{Attempt, NewJob, Record, Run};
use crate::runbook::{RunValues, Template};
use crate::target::{LaunchRequest, LaunchStatus, Starter};

const START_TIMEOUT: Duration = Duration::from_secs(300);

impl Executor<'_> {
    pub(super) async fn order<'r>(
        &self,
        run: &'r Run,
        new: &'r NewJob,
        job: &'r JobId,
        drops_state: bool,
    ) -> Result<LaunchRequest<'r>> {
        let (build, context, claim_mode) = (&new.build, self.site.context, new.claim_mode);
        let jar = match build.resource {
            Some(_) => None,
            None => self.site.keep(build).await?.map(|file| file.display().to_string()),
        };
        let values = RunValues::new(&run.id, job, run.attempt().origin());
        let values = RunValues { jar: jar.as_deref(), claim_mode, colour: build.colour, ..values };
        let fill = |word: &Template| word.fill(&context.variables, values);
        Ok(LaunchRequest {
            run: &run.id,
            job,
            program: context.program(build, values)?,
            restore: run.attempt().origin().map(|path| Restore { path, claim_mode, drops_state }),
            home: self.site.home(build),
            launch: build.options.launch.iter().map(fill).collect::<Result<_>>()?,
            resource: build.resource.as_deref().zip(build.options.spec.as_ref()),
            jar,
        })
    }

    pub(super) async fn have_started(
        &self,
        starter: &dyn Starter,
        run: &Run,
        new: &NewJob,
        job: &JobId,
        drops_state: bool,
    ) -> Walk {
        let (order, step) = (
            self.order(run, new, job, drops_state).await?,
            self.site.step(format!("Start {}", new.build.name())),
        );
        let (timeout, mut is_own) = (self.start_timeout(run.attempt()), false);
        let poller = Poller::new(timeout, CALM);
        let started = loop {
            let is_ordered = self.run().attempt().launched_at.is_some();
            let waiting_for = match starter.arrival(job).await {
                Ok(LaunchStatus::There { job: own, from }) => {
                    self.adopt(job, &own, from);
                    break Ok(own);
                }
                Ok(LaunchStatus::Other(own)) if is_ordered && !run.involves(&own) => {
                    self.adopt(job, &own, None);
                    break Ok(own);
                }
                Ok(LaunchStatus::Other(other)) => {
                    let problem = Problem::new(format!(
                        "the cluster runs job {other}, which this run cannot show to be its own"
                    ));
                    return Err(Halt::Stuck(
                        problem.detail("a launch command has to hand the job its id"),
                    ));
                }
                Ok(LaunchStatus::Overridden(how)) => return Err(Halt::Stuck(Problem::new(how))),
                Ok(LaunchStatus::Failed(cause) | LaunchStatus::Stopped(cause)) => break Err(cause),
                Ok(LaunchStatus::Underway(what)) => what,
                Ok(LaunchStatus::Unseen { .. }) if self.may_yet_show() => {
                    "an earlier process's launch may still be at work".into()
                }
                Ok(LaunchStatus::Unseen { is_remembered: false }) if is_ordered => {
                    return Err(Halt::Stuck(unknown(job)));
                }
                Ok(LaunchStatus::Never | LaunchStatus::Unseen { .. }) => {
                    match self.give(starter, &order).await {
                        Ok(true) => {
                            is_own = true;
                            "the order has been given".to_owned()
                        }
                        Ok(false) => "the old job's cluster is still there".to_owned(),
                        Err(error @ (Error::Flink { .. } | Error::Local(_))) => {
                            break Err(error.to_string());
                        }
                        Err(error) => patiently(error)?,
                    }
                }
                Err(error) => patiently(error)?,
            };
            step.waiting(&waiting_for);
            if !poller.wait().await {
                let cause =
                    format!("it has not come up in {}: {waiting_for}", words::duration(timeout));
                match is_own {
                    true => break Err(cause),
                    false => {
                        return Err(Halt::Unsure(
                            Problem::new(format!("{} has not started", new.build.name()))
                                .detail(cause),
                        ));
                    }
                }
            }
        };
        let cause = match started {
            Ok(own) => {
                step.done(format!("job {own}"));
                return Ok(());
            }
            Err(cause) => cause,
        };
        drop(step);
        starter
            .abandon(job)
            .await
            .map_err(|error| Halt::Unsure(Problem::from(error).detail(&cause)))?;
        // It stays unsettled, since a job can have come and gone between two looks.
        Err(self.not_started(new, &cause))
    }

    /// False while there is no room for it yet.
    async fn give(
        &self,
        starter: &dyn Starter,
        order: &LaunchRequest<'_>,
    ) -> crate::flink::Result<bool> {
        if !starter.make_room().await? {
            return Ok(false);
        }
        self.note(Record::WillLaunch);
        let _ = tokio::time::timeout(GRACE, self.journal.sync()).await;
        let step = self.site.step("Give the order");
        starter.start(order).await?;
        step.done("");
        Ok(true)
    }

    fn adopt(&self, ordered: &JobId, own: &JobId, from: Option<String>) {
        if let Some(path) = from.filter(|_| self.run().attempt().origin().is_none()) {
            self.record_snapshot(path);
        }
        if own != ordered {
            self.note(Record::WillSubmit { job: own.clone() });
        }
        self.note(Record::Submitted);
    }

    /// Before a rollback: what has become of an order is recorded, or else it is called off.
    pub(super) async fn settle_order(&self, starter: &dyn Starter, job: &JobId) -> Result<()> {
        let (run, poller) =
            (self.run(), Poller::new(self.start_timeout(self.run().attempt()), CALM));
        let step = self.site.step(format!("Look for job {}", job.short()));
        let has_failed = run.attempt().verdict(Check::Submitted) == Some(Verdict::Fail);
        loop {
            match starter.arrival(job).await? {
                LaunchStatus::There { job: own, from } => self.adopt(job, &own, from),
                LaunchStatus::Other(own)
                    if run.attempt().launched_at.is_some() && !run.involves(&own) =>
                {
                    self.adopt(job, &own, None)
                }
                LaunchStatus::Never | LaunchStatus::Unseen { .. }
                    if run.attempt().launched_at.is_none()
                        && run.attempt().stopped_at.is_some() =>
                {
                    self.note(Record::Rejected { cause: "it was never ordered".into() });
                }
                LaunchStatus::Never if run.attempt().is_transition() => {
                    self.note(Record::StopFailed { cause: "the change was never applied".into() });
                }
                LaunchStatus::Unseen { .. }
                    if self.may_yet_show() && !has_failed && poller.wait().await =>
                {
                    continue;
                }
                // Nothing calls a transition off.
                LaunchStatus::Underway(_)
                    if run.attempt().is_transition() && poller.wait().await =>
                {
                    continue;
                }
                _ => starter.abandon(job).await?,
            }
            step.done("");
            return Ok(());
        }
    }

    fn may_yet_show(&self) -> bool {
        let run = self.run();
        run.attempt().launched_at.is_some_and(|at| {
            words::between(at, Timestamp::now()) < self.start_timeout(run.attempt())
        })
    }

    fn start_timeout(&self, attempt: &Attempt) -> Duration {
        match &attempt.cutover.old {
            Some(old) if attempt.is_transition() => old.timeout,
            _ => self.destination().address.start_timeout.unwrap_or(START_TIMEOUT),
        }
    }
}

fn unknown(job: &JobId) -> Problem {
    Problem::new(format!("it is unknown whether job {job} ever ran"))
        .detail("its launch was begun, and its cluster does not answer")
        .detail("if it did run, starting from the savepoint writes its output again")
}
