//! The preflight of `verify`: waits for a change that something else makes, and finds out what the
//! new job started from, and which build it has replaced.

use std::time::Duration;

use serde_json::Value;

use super::build::{load_build, of_resource, resolve_build};
use super::draft::{begin, observe};
use super::read_build::{BuildQuestion, read_build};
use super::{Proposal, apply_to_unfinished, image, rollback_point};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::after::{change, restored};
use crate::checks::{Check, Finding};
use crate::engine::job_context::JobContext;
use crate::engine::machine::RunCommand;
use crate::engine::poller::Poller;
use crate::engine::{RunResult, Summary, outage};
use crate::flink::{self, JobSummary};
use crate::journal::{Build, Outcome, Run, RunKind};
use crate::kubernetes::{difference, spec};
use crate::planning::verification::{self, ChangeEvidence};
use crate::planning::{Draft, RollbackPoint, start};
use crate::runbook::{BuildSpec, Hook};
use crate::savepoint::{self, ReadDepth};
use crate::target::{LaunchStatus, ResourceState};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct VerifyOptions {
    pub job: Option<JobId>,
    pub timeout: Duration,
}

/// What flinkup has seen while it waited.
#[derive(Default)]
struct Sighting {
    /// The job and the spec from before the change.
    old_job: Option<JobId>,
    old_spec: Option<Value>,
    /// The snapshot that the target says it has given the new job.
    given: Option<String>,
}

pub async fn propose(context: &JobContext<'_>, options: &VerifyOptions) -> Result<Proposal> {
    let (env, target) = (context.env, &context.current.target);
    let has_resource = target.resource().await?.is_some();
    let keys = if has_resource && !env.runbook.has_to() { None } else { Some(env.runbook.to()?) };
    let mut wanted = None;
    if let Some(keys) = &keys {
        wanted = Some(resolve_build(context, keys).await?);
    }
    env.runbook.brokers()?;
    if let Some(proposal) = apply_to_unfinished(context, RunCommand::ChangeJob).await {
        return Ok(proposal);
    }

    let mut seen = Sighting::default();
    let started = await_job(context, (keys.as_ref(), wanted.as_ref()), options, &mut seen).await;
    let hooks = [Hook::AfterStart, Hook::Validate, Hook::OnSuccess];
    // A JobManager whose job cannot restore exits at about this moment.
    let begin = async || begin(context, RunKind::Verification, &hooks).await;
    let mut draft = outage::retry_until_answered(env, begin).await?;
    let state = draft.source.resource.clone();
    let (job, failure) = match started? {
        Ok(job) => (job, None),
        Err(cause) => match state.as_ref().filter(|it| has_left_old_job(it, keys.as_ref())) {
            Some(state) if let Some(job) = state.resource.job() => {
                seen.given = state.resource.given_savepoint();
                (job, Some(cause))
            }
            _ => return Ok(not_applied(context, &cause).into()),
        },
    };
    let listed = draft.source.jobs.iter().find(|listed| listed.id == job).cloned();
    let observed = observe(context, &mut draft, listed.clone()).await.ok().flatten();
    let mut build = match (&state, wanted.clone()) {
        (Some(state), wanted) => of_resource(env, state, state.running_spec(), wanted),
        (None, wanted) => wanted.expect("a runbook without a resource has `to`"),
    };
    draft.add(beyond_manifest(wanted.as_ref(), &build));
    draft.add(start::plain_secrets("to", &build));
    if draft.findings.iter().any(Finding::failed) {
        return Ok(draft.into());
    }
    if let Some(observed) = &observed {
        build = build.with_default_parallelism(observed.details.parallelism);
    }
    let (build, of_image) = image::unpack_running(context, Some(build)).await?;
    draft.add(of_image);

    let seen_build =
        state.as_ref().zip(seen.old_spec).map(|(state, it)| of_resource(env, state, it, None));
    let evidence = ChangeEvidence {
        age: listed.as_ref().map(|job| job.since(job.start_time)).unwrap_or_default(),
        origin: first_restore(context, listed.as_ref(), seen.given).await,
        seen_job: seen.old_job.filter(|old| *old != job),
        seen_build: seen_build.filter(|it| it.plain_secrets().is_empty()),
        from: from_build(context).await,
        build: build.expect("a build was given"),
        job,
        failure,
    };
    verification::judge(&mut draft, &context.history, evidence);
    read_graph(context, &mut draft, &keys.map(|keys| keys.drop_state).unwrap_or_default()).await?;
    Ok(draft.into())
}

/// The inner error says why no job runs the change.
async fn await_job(
    context: &JobContext<'_>,
    wanted: (Option<&BuildSpec>, Option<&Build>),
    options: &VerifyOptions,
    seen: &mut Sighting,
) -> Result<Result<JobId, String>> {
    let (step, poller) =
        (context.env.step("Wait for the change"), Poller::new(options.timeout, POLL_INTERVAL));
    loop {
        let waiting_for = match poll(context, wanted, options.job.as_ref(), seen).await {
            Ok(LaunchStatus::Started { job, from }) => {
                step.done(format!("job {job}"));
                seen.given = from;
                return Ok(Ok(job));
            }
            Ok(LaunchStatus::InProgress(what)) => what,
            Ok(LaunchStatus::Failed(cause)) => return Ok(Err(cause)),
            Ok(_) => unreachable!("a change has no other status"),
            Err(error) if error.is_final() => return Err(error.into()),
            Err(error) => error.to_string(),
        };
        step.waiting(&waiting_for);
        if !poller.wait().await {
            return Ok(Err(format!("after {}, {waiting_for}", words::duration(options.timeout))));
        }
    }
}

async fn poll(
    context: &JobContext<'_>,
    (keys, wanted): (Option<&BuildSpec>, Option<&Build>),
    picked: Option<&JobId>,
    seen: &mut Sighting,
) -> flink::Result<LaunchStatus> {
    let target = &context.current.target;
    let Some(state) = target.resource().await? else {
        return poll_jobs(context, wanted.expect("it has no resource"), picked, seen).await;
    };
    let unmet = unmet(&state, keys);
    seen.note(&state, unmet.is_empty());
    if !unmet.is_empty() {
        let what = format!("the resource still differs from `to` in {}", words::quoted(unmet));
        return Ok(LaunchStatus::InProgress(what));
    }
    Ok(target.rollout_status().await?.expect("a target with a resource follows it"))
}

/// Flink does not show which build a job runs. So the job is the new one, unless flinkup's records
/// say that it runs another build.
async fn poll_jobs(
    context: &JobContext<'_>,
    wanted: &Build,
    picked: Option<&JobId>,
    seen: &mut Sighting,
) -> flink::Result<LaunchStatus> {
    let (history, jobs) = (&context.history, context.current.flink().jobs().await?);
    let selector = context.env.runbook.selector().map_err(|it| flink::Error::Local(it.message))?;
    let (old, mut new): (Vec<_>, Vec<_>) = (history.candidates(&selector, &jobs).into_iter())
        .partition(|job| history.start_of(&job.id).is_some_and(|(_, it)| !it.is_same_as(wanted)));
    new.retain(|job| picked.is_none_or(|id| *id == job.id));
    seen.old_job = old.first().map(|job| job.id.clone()).or(seen.old_job.take());
    Ok(match (&old[..], &new[..]) {
        ([], [job]) => LaunchStatus::Started { job: job.id.clone(), from: None },
        ([job, ..], _) => {
            LaunchStatus::InProgress(format!("job {} still runs the old build", job.id))
        }
        ([], []) => LaunchStatus::InProgress(format!("no job {selector} is running")),
        ([], _) => LaunchStatus::InProgress(format!(
            "several jobs {selector} are running, so add `--job-id`"
        )),
    })
}

impl Sighting {
    fn note(&mut self, state: &ResourceState, is_applied: bool) {
        let (resource, stated) = (&state.resource, state.stated_spec());
        let runner = state.colours.active.as_ref().unwrap_or(resource);
        if !is_applied && runner.is_deployed() {
            (self.old_job, self.old_spec) = (runner.job(), Some(state.running_spec()));
        } else if let Some(stable) = resource.stable_spec().filter(|_| self.old_spec.is_none()) {
            // The status has the mode in which the job was restored, and a default for every field.
            let (mut stable, mut old) = (spec::normalized(stable), stated.clone());
            stable["job"]["upgradeMode"] = stated["job"]["upgradeMode"].clone();
            spec::merge(&mut old, &difference::patch(&stated, &stable));
            self.old_spec = (!difference::is_in_place(&old, &stated)).then_some(old);
        }
    }
}

/// The paths at which the resource does not have what the runbook's `to` says.
fn unmet(state: &ResourceState, keys: Option<&BuildSpec>) -> Vec<String> {
    let (stated, edit) = (state.stated_spec(), keys.and_then(|keys| keys.edit.as_ref()));
    let wanted = edit.and_then(|edit| spec::edited(&stated, state.resource.namespace(), edit).ok());
    wanted.into_iter().flat_map(|wanted| difference::unmet(&wanted, &stated)).collect()
}

/// Whether the Kubernetes operator has ended the old job for the sake of this change.
fn has_left_old_job(state: &ResourceState, keys: Option<&BuildSpec>) -> bool {
    let resource = &state.resource;
    unmet(state, keys).is_empty()
        && resource.has_taken_up_spec()
        && matches!(resource.reconciliation(), Some("DEPLOYED" | "UPGRADING"))
        && resource.spec()["job"]["state"] != "suspended"
}

/// A webhook can add fields, so flinkup does not wait for those to go that the manifest lacks.
fn beyond_manifest(wanted: Option<&Build>, actual: &Build) -> Option<Finding> {
    let extra =
        Some(difference::paths(wanted?.spec()?, actual.spec()?)).filter(|it| !it.is_empty())?;
    let message = format!("the resource also has {}, which `to` lacks", words::quoted(extra));
    Some(Check::Change.warn(message).about("spec"))
}

fn not_applied(context: &JobContext, cause: &str) -> Summary {
    let (env, finding) = (context.env, change::not_started(cause));
    let problem = Finding::problem("the change has not taken effect", [&finding])
        .hint(format!("once it is under way again: {}", env.command("verify", &[])));
    let result =
        RunResult { run: Some(env.run.clone()), checks: vec![finding], ..RunResult::default() };
    Summary::of_problem(Outcome::NeedsAttention, problem).with(result)
}

/// Flink is believed over the target, unless it has forgotten the job's first restore.
async fn first_restore(
    context: &JobContext<'_>,
    job: Option<&JobSummary>,
    given: Option<String>,
) -> Option<String> {
    let (cluster, Some(job)) = (&context.current, job) else { return given };
    let read = async {
        let poller = Poller::new(Duration::from_secs(300), POLL_INTERVAL);
        // The restore comes before any task runs, but Flink's cache can hide it for a moment.
        let (cache_time, mut has_waited) = (cluster.flink().cluster().await?.cache_time, false);
        loop {
            let seen = cluster.flink().checkpoints(&job.id).await?;
            let now = cluster.listed(&job.id).await?.filter(JobSummary::is_live);
            if seen.restored.is_some() || has_waited || now.is_none() || !poller.wait().await {
                return Ok::<_, flink::Error>((seen, has_waited));
            }
            if now.is_some_and(|job| job.tasks.up() > 0) {
                tokio::time::sleep(cache_time).await;
                has_waited = true;
            }
        }
    };
    let Ok((seen, has_run)) = read.await else { return given };
    let shown = seen.restored.as_ref().and_then(|it| it.path()).map(String::from);
    match restored::is_overwritten(job, &seen) {
        true => given.filter(|path| savepoint::is_savepoint(path)).or(shown),
        false if has_run => shown,
        false => shown.or(given),
    }
}

/// `from` is only the last resort, so a fault in it is no error.
async fn from_build(context: &JobContext<'_>) -> Option<Build> {
    let load = async {
        let Some(keys) = context.env.runbook.from()? else { return Ok(None) };
        let build = match keys.edit {
            Some(_) => Some(resolve_build(context, &keys).await?),
            None => load_build(context.env, &keys).await?,
        };
        let build = build.filter(|build| build.plain_secrets().is_empty());
        if let Some(jar) = build.as_ref().and_then(Build::jar) {
            context.file(jar).await?;
        }
        Ok::<_, Problem>(build)
    };
    load.await.ok().flatten()
}

async fn read_graph(context: &JobContext<'_>, draft: &mut Draft, drops: &[String]) -> Result<()> {
    let new = draft.cutover.new.clone().expect("the change has been judged");
    let (job, origin) = (JobId::random(), new.origin.path());
    let question = BuildQuestion { savepoint: origin, ..BuildQuestion::plain(&job) };
    let (read, _) = read_build(context, draft, &draft.destination, &new.build, question).await?;
    let snapshot = match origin {
        Some(path) => savepoint::read(&context.env.storage, path, ReadDepth::States).await,
        None => Err(Problem::new("has no state to read")),
    };
    let snapshot = snapshot.map_err(|problem| format!("this machine {}", problem.message));
    let settings = (drops, context.broker().is_some());
    verification::judge_graph(draft, &read, snapshot.as_ref().map_err(|it| &**it), settings);
    Ok(())
}

/// The change to commit that undoes this run, if its job has a resource and a savepoint.
pub async fn revert(context: &JobContext<'_>, run: &Run) -> Result<Option<Value>> {
    let (Some(state), Some(path)) =
        (context.current.target.resource().await?, run.first.saved_path())
    else {
        return Ok(None);
    };
    let mut old = None;
    if let Ok(point) = RollbackPoint::before(run) {
        old = Some(rollback_point::safe_build(context, &point, &state.resource).await?.0);
    }
    Ok(Some(verification::revert(&state.resource, old.as_ref().and_then(Build::spec), path)))
}
