//! A rehearsal is a run of its own, whether it is asked for or is part of an upgrade.

use std::time::Duration;

use jiff::Timestamp;

use super::job_context::JobContext;
use super::lock::locked;
use super::poller::{CALM, Poller};
use super::propose::Proposal;
use super::propose::rehearsal::{RehearseOptions, propose};
use super::walk::{self, Executor, ResumeAction};
use super::{Context, Summary, approve};
use crate::base::{JobId, Problem, Result, RunId};
use crate::graph::FlinkHome;
use crate::journal::{Journal, Lock, Outcome, Record, RunKind};
use crate::runbook::{RehearsalSpec, RunValues};
use crate::target::LocalCluster;

const START_TIMEOUT: Duration = Duration::from_secs(120);

pub async fn rehearse(context: &Context<'_>, options: &RehearseOptions) -> Summary {
    locked(context, false, async |lock| run(context, lock, options, true).await).await
}

/// Returns the upgrade's end, unless its rehearsal passes.
pub(super) async fn before_upgrade(
    site: &JobContext<'_>,
    journal: &Journal,
    job: Option<JobId>,
) -> Result<Option<Summary>> {
    let context = Context { run: RunId::new(Timestamp::now()), ..site.context.clone() };
    journal.write(Record::Rehearsed { run: context.run.clone() })?;
    journal.sync().await?;
    let (lock, options) =
        (site.lock.expect("only its holder acts"), RehearseOptions { job, savepoint: None });
    let result = Box::pin(run(&context, lock, &options, false)).await;
    let mut summary = result.unwrap_or_else(|problem| Summary::of(Outcome::Error, problem));
    if summary.outcome == Outcome::Done {
        return Ok(None);
    }
    let mut checks = journal.run().first.findings.clone();
    checks.retain(|own| summary.checks.iter().all(|its| its.key() != own.key()));
    summary.checks.splice(0..0, checks);
    journal.write(Record::Ended { outcome: summary.outcome, message: summary.headline() })?;
    journal.sync().await?;
    Ok(Some(Summary {
        run: Some(site.context.run.clone()),
        rehearsal: Some(context.run),
        ..summary
    }))
}

/// For `resume` and `promote` with nothing to go on with. A rehearsal is never resumed.
pub(super) async fn clear_only(
    context: &Context<'_>,
    lock: &Lock,
    wish: ResumeAction,
) -> Result<Summary> {
    let history = context.store()?.history().await?;
    if let Some(plan) = history.uncleared().next().and_then(|run| run.plan.as_ref()) {
        let site = JobContext::at(context, lock, &plan.cluster).await?;
        let is_clear = walk::clear_leftovers(&site).await;
        site.unstage().await;
        return match is_clear {
            true => Ok(Summary::says(Outcome::Done, "removed what a rehearsal had left")),
            false => Err(Problem::new("what a rehearsal has left could not be removed")),
        };
    }
    let was_promoted = history.last_change().is_some_and(|run| {
        run.first.cutover.beside.is_some() && run.outcome() == Some(Outcome::Done)
    });
    Ok(match wish {
        ResumeAction::Promote if was_promoted => {
            Summary::says(Outcome::Unchanged, "green has already been promoted")
        }
        ResumeAction::Promote => Summary::says(Outcome::Refused, "no green job awaits promotion"),
        _ => Summary::says(Outcome::Unchanged, "there is no unfinished run"),
    })
}

async fn run(
    context: &Context<'_>,
    lock: &Lock,
    options: &RehearseOptions,
    asks: bool,
) -> Result<Summary> {
    let spec = context.runbook.rehearsal()?.ok_or_else(|| {
        Problem::new("the runbook has no `rehearsal`").hint("give it `args` that isolate the sinks")
    })?;
    let (site, private) =
        context.interrupt.unless_raised(set_up(context, lock, &spec, options)).await?;
    let summary = async {
        walk::clear_leftovers(&site).await;
        let proposal = propose(&site, &spec, options, private.as_ref());
        let Proposal::New(draft) = context.interrupt.unless_raised(proposal).await? else {
            unreachable!("a rehearsal is always new");
        };
        let (journal, route) = match approve(&site, RunKind::Rehearsal, draft, asks).await? {
            Ok(approved) => approved,
            Err(refusal) => return Ok(*refusal),
        };
        route.record(&journal)?;
        Ok(Executor::new(&site, journal)?.on(private.as_ref()).walk().await)
    };
    let summary = summary.await;
    site.unstage().await;
    summary
}

/// A savepoint and a Flink home are all that a CI job needs: it has no other cluster.
async fn set_up<'a>(
    context: &'a Context<'a>,
    lock: &'a Lock,
    spec: &RehearsalSpec,
    options: &RehearseOptions,
) -> Result<(JobContext<'a>, Option<LocalCluster>)> {
    let Some(home) = spec.flink_home.clone().map(FlinkHome::open).transpose()? else {
        return Ok((JobContext::locate(context, Some(lock)).await?, None));
    };
    let (mut site, mut settings) = (None, Default::default());
    if options.savepoint.is_none() {
        let live = site.insert(JobContext::locate(context, Some(lock)).await?);
        settings = live.here.flink().cluster().await?.job_defaults;
    }
    // The cluster needs a file system's options as much as the job does.
    for (key, value) in &spec.options.config {
        settings.insert(key.clone(), value.fill(&context.variables, RunValues::default())?);
    }
    let step = context.step(format!("Start a private cluster of Flink {}", home.version));
    let private = LocalCluster::start(home, settings, &context.variables).await?;
    let (flink, poller) = ((context.connect)(&private.address)?, Poller::new(START_TIMEOUT, CALM));
    while let Err(error) = flink.cluster().await {
        private.check()?;
        if !poller.wait().await {
            return Err(error.into());
        }
    }
    step.done("");
    let site = match site {
        Some(site) => site,
        None => JobContext::at(context, lock, &private.address).await?,
    };
    Ok((site, Some(private)))
}
