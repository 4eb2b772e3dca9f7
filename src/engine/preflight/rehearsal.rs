//! A rehearsal's preflight: all that an upgrade asks of the state, and then whether the job is
//! isolated from production.

use super::build::{load_build, resolve_build};
use super::gather::{self, Evidence};
use super::read_build::{BuildQuestion, read_build};
use super::{Draft, judge};
use crate::base::{JobId, Problem, Result};
use crate::checks::before::build::{BuildEvidence, BuiltGraph};
use crate::checks::before::{savepoint, slots};
use crate::checks::beside::isolation::{self, IsolationEvidence};
use crate::checks::state::{self, StateEvidence};
use crate::checks::{Check, accept};
use crate::diff::Rules;
use crate::engine::job_context::JobContext;
use crate::graph::JobGraph;
use crate::journal::{
    Artifact, Build, NewJob, PrivateCluster, Purpose, RunKind, SideBySide, StateSource,
};
use crate::runbook::{Colour, Hook, RehearsalSpec};
use crate::savepoint::{ReadDepth, is_local};
use crate::target::LocalCluster;

#[derive(Default)]
pub struct RehearseOptions {
    pub job: Option<JobId>,
    pub savepoint: Option<String>,
}

/// The evidence that only a rehearsal needs.
struct RehearsalEvidence {
    /// `to` with its own arguments. Like the build that runs now, it shows where production writes.
    production: BuildEvidence,
    directory: String,
    copy: Result<(), String>,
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
    let mut draft = Draft::begin(context, RunKind::Rehearsal, &[Hook::Validate]).await?;
    if let Some(run_for) = spec.run_for {
        draft.plan.limits.timeout = draft.plan.limits.timeout.map(|timeout| timeout + run_for);
        draft.plan.limits.observe = run_for;
    }
    let candidates = draft.candidates(context);
    if (given.is_none() || !candidates.is_empty())
        && draft.pick_job(&candidates, options.job.as_ref()).await?.is_none()
    {
        return Ok(draft);
    }
    draft.plan.other_jobs = candidates.iter().map(|job| job.id.clone()).collect();
    let destination = private.map(|it| it.address.clone()).or(spec.cluster.clone());
    draft.set_destination(context, destination.or(env.runbook.destination()?).as_ref()).await?;
    if !draft.destination.can.takes_uploads {
        return Err(needs_jar_and_session());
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
    let mut new = NewJob::new(JobId::random(), build_of(&production, spec)?, StateSource::Copy);
    draft.add(judge::plain_secrets("rehearsal", &new.build));
    keep_checkpoints_in(&mut new.build, folder.as_ref().unwrap_or(&directory));
    let old_build = match live.and_then(|live| context.history.start_of(&live.job.id)) {
        Some((_, build)) => Some(build.clone()),
        // A CI job often has no old jar, so an error here is ignored.
        None if let Ok(Some(from)) = env.runbook.from() => {
            load_build(env, &from).await.ok().flatten()
        }
        None => None,
    };
    let evidence = gather::evidence(context, &draft, state, &new, old_build.as_ref()).await?;
    let question = BuildQuestion {
        job: &JobId::random(),
        savepoint: None,
        classes: &Default::default(),
        tries_launcher: false,
    };
    let extra = RehearsalEvidence {
        production: read_build(context, &draft, &draft.destination, &production, question).await?,
        copy: gather::try_copy(&env.storage, &evidence.state, &directory).await,
        directory,
    };
    draft.cutover.baseline = gather::baseline(context, &draft).await;

    judge::start(&mut draft, &mut new, &evidence, Default::default());
    if let Some(mut plan) =
        judge_rehearsal(&mut draft, &mut new, (spec, &keys.drop_state), (&evidence, extra), private)
    {
        plan.savepoint.clone_from(&options.savepoint);
        (draft.cutover.new, draft.cutover.side_by_side) = (Some(new), Some(plan));
    }
    Ok(draft)
}

fn judge_rehearsal(
    draft: &mut Draft,
    new: &mut NewJob,
    (spec, drops): (&RehearsalSpec, &[String]),
    (evidence, extra): (&Evidence, RehearsalEvidence),
    private: Option<&LocalCluster>,
) -> Option<SideBySide> {
    let (built, is_given) = (evidence.new.built()?, evidence.state.given.is_some());
    let own = job_graph_or_fail(draft, built)?;
    let production = [Some(&extra.production), evidence.old.as_ref()].into_iter().flatten();
    let findings = production.clone().flat_map(|read| read.judge(Check::Isolation));
    let findings = findings.map(|it| accept::apply(&draft.plan.accepted, it.about("production")));
    let findings = Vec::from_iter(
        findings.filter(|it| it.id != Check::SingleJob && (it.accepted.is_some() || it.failed())),
    );
    draft.findings.extend(findings);

    let old = evidence.old.as_ref().and_then(BuildEvidence::job_graph).filter(|_| !is_given);
    let known = StateEvidence { old, ..evidence.state.for_checks() };
    let (findings, mapping) =
        judge::state(known, built, (drops, "to.drop-state"), state::against_savepoint);
    new.state_mapping = mapping;
    draft.add(findings.into_iter().filter(|finding| match finding.id {
        // The sinks start with no state.
        Check::TransactionalPrefix | Check::TransactionNaming => false,
        // The checkpoint that was read stands in for a savepoint, which has no records in flight.
        Check::InFlight => is_given,
        _ => true,
    }));
    let live = production.filter_map(BuildEvidence::job_graph).collect();
    let isolation =
        IsolationEvidence { new: own, live, saved: known.snapshot.ok(), isolated: &spec.isolated };
    draft.add(isolation.for_rehearsal());
    draft.add([isolation::copy(known.snapshot, extra.copy.clone())]);
    draft.add(
        private.is_none().then(|| slots::judge(&draft.destination.facts, None, &built.vertices)),
    );

    let slots = slots::slots(&built.vertices, None);
    let private = private.map(|it| PrivateCluster { folder: it.folder().into(), slots });
    let purpose = Purpose::Rehearsal { diff: spec.diff.clone().map(Box::new), private };
    Some(side_by_side(draft, extra.directory.clone(), &isolation, purpose))
}

/// If the probe cannot look into a build, its sinks are unknown, so it cannot run next to a live job.
pub(super) fn job_graph_or_fail<'a>(
    draft: &mut Draft,
    built: &'a BuiltGraph,
) -> Option<&'a JobGraph> {
    let unknown =
        |cause| Check::SavepointCopy.fail(format!("the sinks are unknown: {cause}")).about("sinks");
    draft.add(built.job_graph.as_ref().err().map(unknown));
    built.job_graph.as_ref().ok()
}

pub(super) fn side_by_side(
    draft: &Draft,
    directory: String,
    isolation: &IsolationEvidence,
    purpose: Purpose,
) -> SideBySide {
    SideBySide {
        live: draft.observed.as_ref().map(|live| live.job.id.clone()),
        savepoint: None,
        copy: format!("{directory}-copy"),
        directory,
        timeout: draft.savepoint_timeout(),
        sinks: isolation.sinks(),
        purpose,
    }
}

/// The build that a rehearsal runs: the jar of `to`, with the rehearsal's options.
pub(super) fn build_of(to: &Build, spec: &RehearsalSpec) -> Result<Build> {
    // A mistake in `diff` would otherwise show only at the end of the rehearsal.
    spec.diff.clone().map(Rules::new).transpose()?;
    let artifact = Artifact::Jar(to.jar().cloned().ok_or_else(needs_jar_and_session)?);
    let build =
        Build { artifact, options: spec.options.clone(), colour: Colour::Rehearsal, ..to.clone() };
    Ok(build.with_default_parallelism(to.parallelism))
}

fn needs_jar_and_session() -> Problem {
    Problem::new("a rehearsal needs `to.jar`, and a session cluster to run on").hint(
        "name a cluster in `rehearsal.cluster`, or have one started with `rehearsal.flink-home`",
    )
}

/// The recovery test needs the checkpoints to outlast a cancel, and they have to be in a directory
/// that is removed with the rehearsal.
fn keep_checkpoints_in(build: &mut Build, directory: &str) {
    let scheme = if is_local(directory) && directory.starts_with('/') { "file://" } else { "" };
    let directory = format!("{scheme}{directory}/checkpoints");
    let options = [
        ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
        ("state.checkpoints.dir", &directory),
        // This is the option's name from Flink 1.20 on.
        ("execution.checkpointing.dir", &directory),
    ];
    build.options.config.extend(options.map(|(key, value)| (key.into(), value.into())));
}
