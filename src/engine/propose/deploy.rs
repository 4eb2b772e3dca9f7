//! `deploy`: a job's first start.

use std::time::Duration;

use super::Proposal;
use super::build::resolve_build;
use super::preflight::{Preflight, read_plan};
use super::state::{against_savepoint, evidence, hand_over};
use crate::base::Result;
use crate::checks::before::{checkpointing, graph, job, plain_secret, slots};
use crate::checks::input::InputReplay;
use crate::checks::state::{self, StateAssignment};
use crate::checks::{Check, accept};
use crate::engine::Summary;
use crate::engine::job_context::JobContext;
use crate::graph::FlinkHome;
use crate::journal::{NewJob, Outcome, RunKind, StateSource};
use crate::runbook::{BuildSpec, ClaimMode, Hook};
use crate::savepoint::ReadDepth;

pub async fn propose(site: &JobContext<'_>, path: Option<&str>) -> Result<Proposal> {
    let spec = site.context.runbook.to()?;
    site.context.runbook.brokers()?;
    let build = resolve_build(site, &spec).await?;
    let plan = read_plan(site, &[Hook::AfterStart, Hook::Validate, Hook::OnSuccess])?;
    let mut preflight = Preflight::begin(site, plan).await?;
    let origin = path.map_or(StateSource::Empty, |path| StateSource::Savepoint(path.to_owned()));
    let candidates = site.candidates(&preflight.plan.selector, &preflight.here.jobs);
    let is_this = |new: &NewJob| new.build.is(&build) && new.origin == origin;

    if let [running] = candidates[..] {
        let started_it = site.history.newest_first().find(|run| run.involves(&running.id));
        if let Some(run) = started_it.filter(|run| run.kind == RunKind::Deploy)
            && run.first.cutover.new.as_ref().is_some_and(is_this)
        {
            if site.history.unfinished().is_some_and(|unfinished| unfinished.id == run.id) {
                return Ok(Proposal::Resume);
            }
            let summary =
                Summary::says(Outcome::Unchanged, format!("{} already runs", build.name()));
            return Ok(Summary { job_id: Some(running.id.clone()), ..summary }.into());
        }
    }
    let running = candidates.first().map(|job| job.id.clone());
    preflight.add(job::absent(&preflight.plan.selector, &candidates));
    if running.is_some() {
        return Ok(preflight.refuse(running));
    }

    preflight.head_for(site.context.runbook.destination()?.as_ref()).await?;
    preflight.home = site.context.runbook.flink_home()?.map(FlinkHome::open).transpose()?;

    let contested = site.history.contested(&preflight.there.jobs);
    let job = contested.cloned().unwrap_or_else(|| preflight.next_job(None));
    let build = build.inheriting(site.history.last_build().map_or(1, |last| last.parallelism));
    let (is_contested, claim_mode) = (contested.is_some(), spec.claim_mode);
    let mut new = NewJob { is_contested, claim_mode, ..NewJob::new(job, build, origin) };
    preflight.expect(&new.build);
    check(&mut preflight, &spec, &mut new, path).await?;
    preflight.fit(None, Some(&mut new)).await?;
    preflight.add_all(plain_secret::judge("to", &new.build.options));
    preflight.commands();
    Ok(Proposal::New(preflight.draft(None, None, Some(new))))
}

async fn check(
    preflight: &mut Preflight<'_>,
    spec: &BuildSpec,
    new: &mut NewJob,
    path: Option<&str>,
) -> Result<()> {
    let mut saved = Err("there is no state yet".to_owned());
    if let Some(path) = path {
        let presence = preflight.sight(path, false).await;
        saved = preflight.read_sighted(path, &presence, ReadDepth::States).await;
        if spec.claim_mode == ClaimMode::Claim {
            let message = "`claim-mode: claim` lets the job delete this savepoint";
            let hint = "to allow that, name `rollback-ready` in `accept`";
            preflight.add(Check::RollbackReady.fail(message).hint(hint));
        }
    }
    let (there, classes) = (preflight.there.clone(), state::named_in(saved.as_ref().ok()));
    let read = preflight.read(Check::NewGraph, &there, &new.build, (&new.job, path), &classes);
    let reading = read.await?;
    preflight.choose_claim_mode(new, reading.as_ref(), false);
    preflight.check_config(&new.build, reading.as_ref());
    let Some(reading) = reading else { return Ok(()) };
    preflight.add(graph::name(&preflight.plan.selector, &reading.graph));
    preflight.add(slots::judge(&there.facts, None, &reading.graph));
    preflight.findings.extend(accept::unused_sinks(&preflight.plan.sinks, &reading.graph.sinks));

    let (drops, checks): (&[_], fn(&StateAssignment) -> _) = match path {
        Some(_) => (&spec.drop_state, against_savepoint),
        None => (&[], |assignment| state::habits(assignment, false)),
    };
    let (findings, state_mapping) =
        hand_over(evidence(&saved), &reading, (drops, "to.drop-state"), checks);
    new.state_mapping = state_mapping;
    preflight.add_all(findings);
    if let Ok(job_graph) = &reading.job_graph {
        preflight.add(checkpointing::judge(None, &job_graph.settings));
        let input = InputReplay::of(Some(job_graph));
        if path.is_some() && input.is_impossible() {
            let message =
                format!("input is lost if a job has run on from this savepoint: {}", input.reason);
            preflight.add(Check::InputReplay.warn(message));
        }
        let saved = path.map(|_| evidence(&saved).snapshot);
        (new.streams, _) = preflight.ask_broker(saved, job_graph, Duration::ZERO).await;
    }
    Ok(())
}
