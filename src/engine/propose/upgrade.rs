//! `upgrade`, and `plan`: whether there is anything to do, and with which job.

use super::Proposal;
use super::build::{read_build, resolve_build, with_spec};
use super::preflight::{Preflight, read_plan};
use super::release::{Extras, check};
use crate::base::{JobId, Problem, Result};
use crate::checks::Check;
use crate::checks::before::job_healthy;
use crate::checks::duplicates::Written;
use crate::checks::state::StateMapping;
use crate::engine::cluster::ObservedJob;
use crate::engine::job_context::JobContext;
use crate::engine::{Summary, status};
use crate::flink::{JobState, JobSummary};
use crate::graph::FlinkHome;
use crate::journal::{Build, NewJob, Outcome, Run, RunKind, StateSource, StopState};
use crate::kubernetes::spec::upgrade_mode;
use crate::runbook::Hook;

#[derive(Default)]
pub struct UpgradeOptions {
    pub job: Option<JobId>,
    pub force: bool,
    pub retry: bool,
    pub from_checkpoint: bool,
}

pub async fn propose(site: &JobContext<'_>, options: &UpgradeOptions) -> Result<Proposal> {
    let runbook = site.context.runbook;
    let (spec, destination) = (runbook.to()?, runbook.destination()?);
    runbook.brokers()?;
    let new = resolve_build(site, &spec).await?;
    let mut preflight = Preflight::begin(site, read_plan(site, Hook::ALL)?).await?;
    // A job that cannot take a savepoint can have no other start beside it.
    let extras = match options.from_checkpoint {
        true => Extras::default(),
        false => Extras {
            switchover: runbook.switchover()?,
            rehearsal: runbook.rehearsal()?,
            is_forced: options.force,
        },
    };
    let origin = match &extras.switchover {
        _ if options.from_checkpoint => StateSource::LastCheckpoint,
        Some(_) => StateSource::Copy,
        None if new.options.spec.as_ref().is_some_and(|it| upgrade_mode(it) == "stateless") => {
            StateSource::Empty
        }
        None => StateSource::Stop,
    };

    if let Some(run) = site.history.unfinished()
        && (run.is_side_by_side() || !matches!(run.attempt().stop, StopState::Failed(_)))
        && site.strangers(run, &preflight.here.jobs).is_empty()
    {
        if is_same_change(run, &new, &origin) {
            return Ok(Proposal::Resume);
        }
        if run.is_job_down() || run.is_side_by_side() {
            return Ok(status::unfinished(site).await.into());
        }
    }

    let mut candidates = preflight.candidates();
    if candidates.is_empty() && options.from_checkpoint {
        candidates.extend(last_failed(&preflight, options.job.as_ref()).cloned());
    }
    let Some(old) = preflight.find(&candidates, options.job.as_ref()).await? else {
        return Ok(preflight.refuse(None));
    };
    let current = current_build(site, &old, &new).await?;
    preflight.head_for(destination.as_ref()).await?;
    let already_runs = matches!(&current, Some(build) if build.is(&new)) && !preflight.is_move();
    if already_runs && !options.force && !options.from_checkpoint {
        return Ok(unchanged(site, &old, &new).into());
    }
    site.record_attempt().await?;
    if let Some(run) = site.history.rolled_back(&new).filter(|_| !options.retry) {
        let message = format!("this build was rolled back in run {}", run.id);
        preflight.add(Check::NotRolledBack.fail(message).hint("to try it again, add `--retry`"));
    }

    preflight.home = runbook.flink_home()?.map(FlinkHome::open).transpose()?;
    preflight.expect(&new);
    preflight.plan.dropped_on_rollback = runbook.dropped_on_rollback()?;
    let (job, build) =
        (preflight.next_job(Some(&old.job.id)), new.inheriting(old.details.parallelism));
    let colour = current.as_ref().map(|build| build.colour).unwrap_or_default();
    let build = Build {
        colour: if origin == StateSource::Copy { colour.other() } else { colour },
        ..build
    };
    let incoming = NewJob {
        replays: options.from_checkpoint.then_some(Written::Uncommitted),
        claim_mode: spec.claim_mode,
        expected_size: preflight.state_size(&old).await?,
        state_mapping: StateMapping { drops: spec.drop_state, ..StateMapping::default() },
        ..NewJob::new(job, build, origin)
    };
    check(preflight, &old, current, incoming, extras).await.map(Proposal::New)
}

/// The journal wins over `from`, which may be releases out of date and is then not even read.
async fn current_build(
    site: &JobContext<'_>,
    old: &ObservedJob,
    new: &Build,
) -> Result<Option<Build>> {
    let build = match site.history.start_of(&old.job.id) {
        Some((_, build)) => Some(build.clone()),
        None if let Some(spec) = site.context.runbook.from()? => {
            Some(read_build(site.context, &spec).await?)
        }
        None => None,
    };
    if let Some(operator) = site.here.target.operator() {
        let resource = operator.resource().await?;
        let running = operator.running(&resource).await?;
        // The resource wins over both. They only lend a jar to the checks.
        let build = build.filter(|it| it.options.spec.as_ref().is_none_or(|own| *own == running));
        return Ok(Some(with_spec(
            site,
            build.unwrap_or(Build { jar: None, ..new.clone() }),
            &resource,
            running,
        )));
    }
    Ok(build.map(|build| build.inheriting(old.details.parallelism)))
}

fn is_same_change(run: &Run, build: &Build, origin: &StateSource) -> bool {
    let new = run.first.cutover.new.as_ref();
    run.kind == RunKind::Upgrade
        && new.is_some_and(|new| new.build.is(build) && new.origin == *origin)
}

/// The last job of this name that ever had tasks, if it ended with no savepoint. A refused submit
/// also leaves a FAILED job, but one that holds no state.
fn last_failed<'a>(preflight: &'a Preflight, wanted: Option<&JobId>) -> Option<&'a JobSummary> {
    (preflight.here.jobs.iter())
        .filter(|job| preflight.plan.selector.matches(&job.name) && job.tasks.total > 0)
        .find(|job| wanted.is_none_or(|id| *id == job.id))
        .filter(|job| job.state != JobState::Finished)
}

fn unchanged(site: &JobContext, old: &ObservedJob, build: &Build) -> Summary {
    let jar = build.name();
    let mut account = Problem::new(match site.history.start_of(&old.job.id) {
        Some(_) => format!("{jar} already runs"),
        None if build.resource.is_some() => format!("{jar} already runs, going by the resource"),
        None => format!("{jar} already runs, going by `from`"),
    });
    let health = job_healthy::judge(&old.job, &old.failures, &old.checkpoints);
    account.details.extend(health.failed().then(|| health.message.clone()));
    let account = account.hint("to restart it from a savepoint, add `--force`");
    let job_id = Some(old.job.id.clone());
    Summary {
        job_id,
        checks: vec![health.as_warning()],
        ..Summary::of(Outcome::Unchanged, account)
    }
}
