//! A rehearsal's preflight.

use super::build::{load_build, resolve_build};
use super::draft::{begin, observe, set_destination};
use super::gather;
use super::read_build::{BuildQuestion, read_build};
use crate::base::{JobId, Result};
use crate::checks::before::savepoint;
use crate::engine::job_context::JobContext;
use crate::journal::{NewJob, RunKind, StateSource};
use crate::planning::rehearsal::{self, RehearsalEvidence};
use crate::planning::{Draft, start};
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
    let production = resolve_build(context, &keys).await?;
    let mut draft = begin(context, RunKind::Rehearsal, &[Hook::Validate]).await?;
    if let Some(run_for) = spec.run_for {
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
    set_destination(context, &mut draft, destination.or(env.runbook.destination()?).as_ref())
        .await?;
    if !draft.destination.can.takes_uploads {
        return Err(rehearsal::needs_jar_and_session());
    }
    let folder = private.map(|it| it.folder().display().to_string());
    match folder.clone().filter(|_| given.is_some()) {
        Some(folder) => draft.plan.savepoints.dir = Some(folder),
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
    let mut new =
        NewJob::new(JobId::random(), rehearsal::build_of(&production, spec)?, StateSource::Copy);
    draft.add(start::plain_secrets("rehearsal", &new.build));
    rehearsal::keep_checkpoints_in(&mut new.build, folder.as_ref().unwrap_or(&directory));
    let old_build = match live.and_then(|live| context.history.start_of(&live.job.id)) {
        Some((_, build)) => Some(build.clone()),
        // A CI job often has no old jar, so an error here is ignored.
        None if let Ok(Some(from)) = env.runbook.from() => {
            load_build(env, &from).await.ok().flatten()
        }
        None => None,
    };
    let evidence = gather::evidence(context, &draft, state, &new, old_build.as_ref()).await?;
    let job = JobId::random();
    let question = BuildQuestion::plain(&job);
    let extra = RehearsalEvidence {
        production: read_build(context, &draft, &draft.destination, &production, question).await?.0,
        copy: gather::try_copy(&env.storage, &evidence.state, &directory).await,
        directory,
    };
    draft.cutover.baseline = gather::baseline(context, &draft).await;

    if let Some(mut plan) = rehearsal::judge(
        &mut draft,
        &mut new,
        (spec, &keys.drop_state),
        (&evidence, extra),
        private.map(LocalCluster::folder),
    ) {
        plan.savepoint.clone_from(&options.savepoint);
        (draft.cutover.new, draft.cutover.side_by_side) = (Some(new), Some(plan));
    }
    Ok(draft)
}
