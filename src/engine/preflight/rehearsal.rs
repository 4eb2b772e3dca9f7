//! A rehearsal's preflight.

use std::collections::BTreeMap;

use super::build::{load_build, rehearsed_build, resolve_build};
use super::draft::{begin, observe, set_destination};
use super::read_build::{BuildQuestion, read_build};
use super::upgrade::current_build;
use super::{gather, image};
use crate::base::{JobId, Result};
use crate::checks::Finding;
use crate::checks::before::savepoint;
use crate::engine::job_context::JobContext;
use crate::graph::FlinkHome;
use crate::journal::{Build, NewJob, RunKind, StateSource};
use crate::kubernetes::spec;
use crate::planning::rehearsal::{self, RehearsalEvidence, SinkEvidence};
use crate::planning::{Draft, start, taps};
use crate::runbook::{Hook, RehearsalSpec};
use crate::savepoint::ReadDepth;
use crate::target::LocalCluster;

#[derive(Default)]
pub struct RehearseOptions {
    pub job: Option<JobId>,
    pub savepoint: Option<String>,
}

pub async fn propose(
    context: &JobContext<'_>,
    spec: &RehearsalSpec,
    options: &RehearseOptions,
    private: Option<&LocalCluster>,
) -> Result<Draft> {
    let (env, given) = (context.env, options.savepoint.as_deref());
    let (keys, _) = (env.runbook.to()?, env.runbook.brokers()?);
    let (production, of_image) =
        image::unpack(context, resolve_build(context, &keys).await?, None).await?;
    let mut draft = begin(context, RunKind::Rehearsal, &[Hook::Validate]).await?;
    draft.add(of_image);
    if spec.taps.is_some() {
        // The sources say how far they have read only when a checkpoint completes.
        draft.plan.limits.checkpoints = draft.plan.limits.checkpoints.max(1);
    }
    if let Some(run_for) = spec.run_for.or(spec.taps.as_ref().map(|_| taps::RUN_FOR)) {
        draft.plan.limits.timeout = draft.plan.limits.timeout.map(|timeout| timeout + run_for);
        draft.plan.limits.observe = run_for;
    }
    let candidates = draft.candidates(&context.history);
    if given.is_none() || !candidates.is_empty() {
        let job = draft.pick_job(&candidates, options.job.as_ref());
        if observe(context, &mut draft, job).await?.is_none() {
            return Ok(draft);
        }
    }
    draft.plan.other_jobs = candidates.iter().map(|job| job.id.clone()).collect();
    let destination = private.map(|it| it.address.clone()).or(spec.cluster.clone());
    let old_stays_on_source = destination.is_none() && draft.source.can.takes_uploads;
    set_destination(context, &mut draft, destination.or(env.runbook.destination()?).as_ref())
        .await?;
    if !draft.destination.can.takes_uploads {
        return Err(rehearsal::needs_jar_and_session());
    }
    match private.filter(|_| given.is_some()) {
        Some(private) => draft.plan.savepoints.dir = Some(private.folder().display().to_string()),
        None => draft.add([savepoint::directory(draft.savepoint_dir())]),
    }
    draft.choose_format();
    let (Some(directory), live) = (draft.own_directory(), draft.observed.clone()) else {
        return Ok(draft);
    };

    let state = match (given, &live) {
        (Some(path), _) => gather::given_state(context, &draft, path, ReadDepth::States).await,
        (None, live) => {
            let live = live.as_ref().expect("without a savepoint there is a job");
            draft.add([live.health()]);
            gather::running_state(context, &draft, live, true).await?
        }
    };
    let saved = state.snapshot.as_ref().ok().and_then(|saved| saved.usual_parallelism());
    let production = production.with_default_parallelism(
        live.as_ref().map(|it| it.details.parallelism).or(saved).unwrap_or(1),
    );
    let origin = if spec.taps.is_some() { StateSource::Original } else { StateSource::Copy };
    let mut new =
        NewJob::new(JobId::random(), rehearsed_build(env, &production, spec).await?, origin);
    new.state_mapping.drops.clone_from(&keys.drop_state);
    let side = if spec.taps.is_some() { "to" } else { "rehearsal" };
    draft.add(start::plain_secrets(side, &new.build));
    let private = private.map(|it| it.folder().to_owned());
    let folder = rehearsal::own_folder(&directory, private.as_deref());
    rehearsal::keep_checkpoints_in(&mut new.build, &folder);
    let old_build = old_build(context, &draft, production.parallelism).await;
    if let (Ok(old), Some(_)) = (&old_build, &spec.taps) {
        // The builds must not differ only because their colours do.
        new.build.colour = old.colour;
        draft.add(start::plain_secrets("from", old));
    }
    let evidence =
        gather::evidence(context, &draft, state, &mut new, old_build.as_ref().ok()).await?;
    let job = JobId::random();
    let question = BuildQuestion::plain(&job);
    let sinks = match &spec.taps {
        None => SinkEvidence::Redirected {
            production: read_build(context, &draft, &draft.destination, &production, question)
                .await?
                .0,
            copy: gather::try_copy(&env.storage, &evidence.state, &directory).await,
        },
        Some(tapped) => {
            let old_stays_on_source = old_stays_on_source && draft.is_move();
            let view = if old_stays_on_source { &draft.source } else { &draft.destination };
            let old = match old_build
                .and_then(|it| taps::build_of(&it, tapped).map_err(|it| it.message))
            {
                Ok(mut build) => {
                    rehearsal::keep_checkpoints_in(&mut build, &folder);
                    let (read, _) = read_build(context, &draft, view, &build, question).await?;
                    Ok((build.into(), read))
                }
                Err(cause) => Err(cause),
            };
            SinkEvidence::Tapped { old, old_stays_on_source }
        }
    };
    draft.cutover.baseline = gather::baseline(context, &draft).await;

    let extra = RehearsalEvidence { directory, private, sinks };
    if let Some(mut plan) =
        rehearsal::judge(&mut draft, &mut new, (spec, &keys.drop_state), (&evidence, extra))
    {
        plan.savepoint.clone_from(&options.savepoint);
        (draft.cutover.new, draft.cutover.side_by_side) = (Some(new), Some(plan));
    }
    Ok(draft)
}

/// The Flink in the image of `to`, with the resource's options for file systems.
pub async fn flink_of_image(
    context: &JobContext<'_>,
) -> Result<Option<(FlinkHome, BTreeMap<String, String>)>> {
    let keys = context.env.runbook.to()?;
    if keys.edit.is_none() {
        return Ok(None);
    }
    let (build, finding) =
        image::unpack(context, resolve_build(context, &keys).await?, None).await?;
    if let Some(finding) = finding.filter(Finding::is_blocking) {
        return Err(Finding::problem("a rehearsal needs the build in the image", [&finding]));
    }
    let mut options = build.spec().map(spec::config).unwrap_or_default();
    options.retain(|key, _| ["fs.", "gs.", "s3."].iter().any(|prefix| key.starts_with(prefix)));
    Ok(build.home.map(|home| (home, options)))
}

/// The build that runs now, or why it is unknown. That is no error, because a CI job often has no
/// old jar.
async fn old_build(
    context: &JobContext<'_>,
    draft: &Draft,
    parallelism: u32,
) -> Result<Build, String> {
    let build = match &draft.observed {
        Some(live) => current_build(context, draft, live).await,
        None if let Ok(Some(from)) = context.env.runbook.from() => load_build(context.env, &from)
            .await
            .map(|build| build.map(|it| it.with_default_parallelism(parallelism))),
        None => Ok(None),
    };
    let mut build = build.map_err(|problem| problem.message)?;
    if let Some(build) = &mut build {
        image::unpack_running(context, build).await.map_err(|problem| problem.message)?;
    }
    build.filter(|it| it.jar().is_some()).ok_or_else(|| "its jar is unknown".into())
}
