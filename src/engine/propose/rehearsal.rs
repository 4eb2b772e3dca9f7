//! A rehearsal's preflight: all that an upgrade asks of the state, and then of its isolation.

use std::time::Duration;

use super::Proposal;
use super::beside::for_rehearsal;
use super::build::{read_build, resolve_build};
use super::preflight::{Preflight, read_plan};
use super::reading::Reading;
use super::state::{Read, against_savepoint, evidence, hand_over};
use crate::base::{JobId, Problem, Result};
use crate::checks::Check;
use crate::checks::before::{job_healthy, plain_secret, savepoint, slots};
use crate::checks::beside::isolation::IsolationEvidence;
use crate::checks::state::{self, StateEvidence};
use crate::engine::cluster::ObservedJob;
use crate::engine::job_context::JobContext;
use crate::graph::FlinkHome;
use crate::journal::{Build, NewJob, PrivateCluster, Purpose, StateSource};
use crate::runbook::{Hook, RehearsalSpec};
use crate::savepoint::{ReadDepth, is_local};
use crate::target::LocalCluster;

#[derive(Default)]
pub struct RehearseOptions {
    pub job: Option<JobId>,
    pub savepoint: Option<String>,
}

pub async fn propose(
    site: &JobContext<'_>,
    spec: &RehearsalSpec,
    options: &RehearseOptions,
    private: Option<&LocalCluster>,
) -> Result<Proposal> {
    let (runbook, given) = (site.context.runbook, options.savepoint.as_deref());
    let (to, mut plan) = (runbook.to()?, read_plan(site, &[Hook::Validate])?);
    runbook.brokers()?;
    let production = resolve_build(site, &to).await?;
    if let Some(run_for) = spec.run_for {
        plan.limits.timeout = plan.limits.timeout.map(|timeout| timeout + run_for);
        plan.limits.observe = run_for;
    }
    let mut preflight = Preflight::begin(site, plan).await?;
    let (candidates, mut live) = (preflight.candidates(), None);
    if given.is_none() || !candidates.is_empty() {
        live = preflight.find(&candidates, options.job.as_ref()).await?;
        if live.is_none() {
            return Ok(preflight.refuse(None));
        }
    }
    preflight.plan.other_jobs = candidates.iter().map(|job| job.id.clone()).collect();
    let destination = private.map(|it| it.address.clone()).or(spec.cluster.clone());
    preflight.head_for(destination.or(runbook.destination()?).as_ref()).await?;
    if preflight.there.cluster.target.starter().is_some() || production.jar.is_none() {
        let problem = Problem::new("a rehearsal needs `to.jar`, and a session cluster to run on");
        return Err(problem.hint(
            "name one in `rehearsal.cluster`, or have one made with `rehearsal.flink-home`",
        ));
    }
    preflight.home = runbook.flink_home()?.map(FlinkHome::open).transpose()?;
    if let (Some(private), Some(_)) = (private, given) {
        preflight.plan.savepoints.dir = Some(private.folder().display().to_string());
    } else {
        preflight.add(savepoint::directory(preflight.savepoint_dir()));
    }
    live.iter().for_each(|live| preflight.choose_format(live));
    let running = live.as_ref().map(|live| live.job.id.clone());
    let Some(directory) = preflight.own_directory() else { return Ok(preflight.refuse(running)) };
    let saved = read_state(&mut preflight, live.as_ref(), given).await?;

    let parallelism = live.as_ref().map(|live| live.details.parallelism);
    let parallelism =
        parallelism.or(saved.as_ref().ok().and_then(|saved| saved.usual_parallelism()));
    let production = production.inheriting(parallelism.unwrap_or(1));
    let mut build = for_rehearsal(&production, spec)?;
    preflight.add_all(plain_secret::judge("rehearsal", &build.options));
    keep_checkpoints_in(
        &mut build,
        private.map_or(directory.clone(), |it| it.folder().display().to_string()),
    );
    let mut new = NewJob::new(JobId::random(), build, StateSource::Copy);
    let (there, classes) = (preflight.there.clone(), state::named_in(saved.as_ref().ok()));
    let reading =
        preflight.read(Check::NewGraph, &there, &new.build, (&new.job, None), &classes).await?;
    let Some((reading, own)) = reading.as_ref().and_then(|it| Some((it, preflight.seen_into(it)?)))
    else {
        return Ok(preflight.refuse(running));
    };
    let [planned, old] = read_production(&mut preflight, &production, live.as_ref()).await?;
    let [planned, old] = [&planned, &old].map(|reading| reading.as_ref()?.job_graph.as_ref().ok());

    let evidence = StateEvidence { old: old.filter(|_| given.is_none()), ..evidence(&saved) };
    let (mut findings, state_mapping) =
        hand_over(evidence, reading, (&to.drop_state, "to.drop-state"), against_savepoint);
    // The sinks start with no state. And unless a snapshot is given, the checkpoint that was read
    // only stands for a savepoint, which has no records in flight.
    findings.retain(|it| !matches!(it.id, Check::TransactionalPrefix | Check::TransactionNaming));
    findings.retain(|it| it.id != Check::InFlight || given.is_some());
    preflight.choose_claim_mode(&mut new, Some(reading), false);
    let live_builds = planned.into_iter().chain(old).collect();
    let neighbours = IsolationEvidence {
        new: own,
        live: live_builds,
        saved: saved.as_ref().ok(),
        isolated: &spec.isolated,
    };
    preflight.add_all([findings, neighbours.for_rehearsal()].concat());
    preflight.check_copy(&directory, evidence).await;
    preflight.add_all(private.is_none().then(|| slots::judge(&there.facts, None, &reading.graph)));
    (new.streams, _) = preflight.ask_broker(Some(evidence.snapshot), own, Duration::ZERO).await;
    preflight.commands();
    new.state_mapping = state_mapping;

    let slots = slots::slots(&reading.graph, None);
    let private = private.map(|it| PrivateCluster { folder: it.folder().into(), slots });
    let purpose = Purpose::Rehearsal { diff: spec.diff.clone().map(Box::new), private };
    preflight.stand_beside(live.as_ref(), directory, &neighbours, purpose);
    preflight.beside.iter_mut().for_each(|beside| beside.savepoint.clone_from(&options.savepoint));
    if let Some(live) = &live {
        preflight.measure(live).await;
    }
    Ok(Proposal::New(preflight.draft(live.as_ref(), None, Some(new))))
}

async fn read_state(
    preflight: &mut Preflight<'_>,
    live: Option<&ObservedJob>,
    given: Option<&str>,
) -> Result<Read> {
    let (Some(live), None) = (live, given) else {
        let path = given.expect("without a savepoint there is a job");
        let presence = preflight.sight(path, false).await;
        return Ok(preflight.read_sighted(path, &presence, ReadDepth::States).await);
    };
    let health = job_healthy::judge(&live.job, &live.failures, &live.checkpoints);
    let may_save = preflight.try_directory().await && !health.failed();
    preflight.add(health);
    preflight.running_state(live, may_save).await
}

/// `to` with its own arguments, and the build that runs now. Both say what production's places are.
async fn read_production(
    preflight: &mut Preflight<'_>,
    to: &Build,
    live: Option<&ObservedJob>,
) -> Result<[Option<Reading>; 2]> {
    let (site, job, classes) = (preflight.site, JobId::random(), Default::default());
    let recorded = live.and_then(|live| site.history.start_of(&live.job.id));
    // A CI job often has no old jar.
    let old = match (recorded, site.context.runbook.from().ok().flatten()) {
        (Some((_, build)), _) => Some(build.clone()),
        (None, Some(from)) => read_build(site.context, &from).await.ok(),
        (None, None) => None,
    };
    let (mut readings, before) = ([None, None], preflight.findings.len());
    let builds = [(Some(to), preflight.there.clone()), (old.as_ref(), preflight.here.clone())];
    for (reading, (build, side)) in readings.iter_mut().zip(builds) {
        let Some(build) = build else { continue };
        *reading = preflight.read(Check::Isolation, &side, build, (&job, None), &classes).await?;
    }
    let unread = (preflight.findings.split_off(before).into_iter())
        .filter(|it| it.id != Check::SingleJob && (it.accepted.is_some() || it.failed()));
    preflight.findings.extend(unread.map(|finding| finding.about("production")));
    Ok(readings)
}

/// They have to outlive a cancel, for the drill, and lie where they are removed with the rest.
fn keep_checkpoints_in(build: &mut Build, directory: String) {
    let scheme = if is_local(&directory) && directory.starts_with('/') { "file://" } else { "" };
    let directory = format!("{scheme}{directory}/checkpoints");
    let options = [
        ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
        // The second is its name from 1.20 on.
        ("state.checkpoints.dir", &directory),
        ("execution.checkpointing.dir", &directory),
    ];
    build.options.config.extend(options.map(|(key, value)| (key.into(), value.into())));
}
