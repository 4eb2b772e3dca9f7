//! `upgrade`, and `plan`.

use super::preflight::{Preflight, read_build, read_plan};
use super::{Draft, Proposal};
use crate::base::{JobId, Problem, Result};
use crate::checks::before::rollback_ready::{self, Knowledge};
use crate::checks::before::{checkpoint_retained, graph, job_healthy, max_parallelism, slots};
use crate::checks::duplicates::{self, Written};
use crate::checks::{Check, accept};
use crate::engine::site::{Examined, Site};
use crate::engine::{Summary, status};
use crate::flink::{JobState, JobSummary, SavepointMode};
use crate::journal::{Build, Course, End, Incoming, Kind, Origin, Outcome, Run, Stop};
use crate::runbook::{ClaimMode, Moment};

#[derive(Default)]
pub struct UpgradeOptions {
    pub job: Option<JobId>,
    pub force: bool,
    pub retry: bool,
    pub from_checkpoint: bool,
}

pub async fn propose(site: &Site<'_>, options: &UpgradeOptions) -> Result<Proposal> {
    let spec = site.context.runbook.to()?;
    let new = read_build(&spec)?;
    let mut preflight = Preflight::begin(site, &site.run, read_plan(site, Moment::ALL)?).await?;
    let origin = if options.from_checkpoint { Origin::LastCheckpoint } else { Origin::Stop };

    if let Some(run) = site.history.unfinished()
        && !matches!(run.leg().stop, Stop::Failed(_))
        && site.strangers(run, &preflight.jobs).is_empty()
    {
        if is_same_change(run, &new, &origin) {
            return Ok(Proposal::Resume);
        }
        if run.is_in_mid_air() {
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
    let current = current_build(site, &old)?;
    let already_runs = matches!(&current, Some(build) if build.is(&new));
    if already_runs && !options.force && !options.from_checkpoint {
        return Ok(unchanged(site, &old, &new).into());
    }
    if let Some(run) = site.history.rolled_back(&new).filter(|_| !options.retry) {
        let message = format!("this build was rolled back in run {}", run.id);
        preflight.add(Check::NotRolledBack.fail(message).hint("to try it again, add `--retry`"));
    }

    let incoming = Incoming {
        job: JobId::random(),
        is_contested: false,
        build: new.inheriting(old.details.parallelism),
        replays: options.from_checkpoint.then_some(Written::Uncommitted),
        origin,
        claim_mode: spec.claim_mode,
        expected_size: match &old.checkpoints.latest {
            Some(latest) => {
                Some(site.flink().state_size(&old.job.id, latest, &old.details.graph).await?)
            }
            None => None,
        },
    };
    check(preflight, &old, current, incoming).await.map(Proposal::New)
}

async fn check(
    mut preflight: Preflight<'_>,
    old: &Examined,
    current: Option<Build>,
    new: Incoming,
) -> Result<Draft> {
    let health = job_healthy::judge(&old.job, &old.failures, &old.checkpoints);
    let mut outgoing = if new.origin == Origin::LastCheckpoint {
        preflight.add(health.softened());
        preflight.add(checkpoint_retained::judge(
            &old.job,
            old.settings.as_ref(),
            &old.checkpoints,
        ));
        preflight.outgoing(old, None)
    } else {
        let hint = "to replace a job that cannot take a savepoint, add `--from-checkpoint`";
        preflight.add(if health.failed() { health.hint(hint) } else { health });
        preflight.outgoing(old, Some(SavepointMode::Stop))
    };
    // The savepoint does not exist yet, so `${run:savepoint}` is its directory for now.
    let savepoint = match &outgoing.end {
        End::Savepoint { directory, .. } => Some(directory.as_str()),
        End::Cancel => checkpoint_retained::latest_path(&old.checkpoints),
    };

    let running = &old.details.graph;
    if let Some(graph) = preflight.graph(Check::NewGraph, &new.build, &new.job, savepoint).await? {
        preflight.add(graph::name(&preflight.plan.selector, &graph));
        let freed = Some(running).filter(|_| old.job.is_live());
        preflight.add(slots::judge(&preflight.cluster, freed, &graph));
        max_parallelism::judge(running, &graph)
            .into_iter()
            .for_each(|finding| preflight.add(finding));
        preflight.findings.extend(accept::unused_sinks(&preflight.plan.sinks, &graph.sinks));
    }
    outgoing.build =
        check_way_back(&mut preflight, old, current, new.claim_mode, savepoint).await?;
    preflight.commands();
    preflight.findings.extend(accept::unused(&preflight.plan.accepted, &preflight.findings));

    let replay = new
        .replays
        .map(|written| duplicates::judge(written, &running.sinks, &preflight.plan.sinks));
    Ok(preflight.draft(Course { old: Some(outgoing), new: Some(new) }, Some(old)).replaying(replay))
}

/// Returns the build that a rollback would start, if it can be started.
async fn check_way_back(
    preflight: &mut Preflight<'_>,
    old: &Examined,
    current: Option<Build>,
    claim_mode: ClaimMode,
    savepoint: Option<&str>,
) -> Result<Option<Build>> {
    let site = preflight.site;
    let judge = |knowledge| rollback_ready::judge(knowledge, &old.details.graph, claim_mode);
    let Some(build) = current else {
        preflight.add(judge(Knowledge::None));
        return Ok(None);
    };
    if let Err(problem) = site.store.find_jar(&build.jar) {
        preflight.add(judge(Knowledge::Unusable(problem)));
        return Ok(None);
    }
    let graph = preflight.graph(Check::OldGraph, &build, &JobId::random(), savepoint).await?;
    let jar = &build.jar.name();
    preflight.add(judge(match site.history.start_of(&old.job.id) {
        Some((run, _)) => Knowledge::Journal { run, jar },
        None => Knowledge::Runbook { jar, graph: graph.as_ref() },
    }));
    Ok(Some(build))
}

/// The journal wins over `from`, which may be releases out of date and is then not even read.
fn current_build(site: &Site, old: &Examined) -> Result<Option<Build>> {
    let build = match site.history.start_of(&old.job.id) {
        Some((_, build)) => Some(build.clone()),
        None => site.context.runbook.from()?.as_ref().map(read_build).transpose()?,
    };
    Ok(build.map(|build| build.inheriting(old.details.parallelism)))
}

fn is_same_change(run: &Run, build: &Build, origin: &Origin) -> bool {
    let new = run.first.course.new.as_ref();
    run.kind == Kind::Upgrade && new.is_some_and(|new| new.build.is(build) && new.origin == *origin)
}

/// The last job of this name that ever had tasks, if it ended with no savepoint. A refused submit
/// also leaves a FAILED job, but one that holds no state.
fn last_failed<'a>(preflight: &'a Preflight, wanted: Option<&JobId>) -> Option<&'a JobSummary> {
    (preflight.jobs.iter())
        .filter(|job| preflight.plan.selector.matches(&job.name) && job.tasks.total > 0)
        .find(|job| wanted.is_none_or(|id| *id == job.id))
        .filter(|job| job.state != JobState::Finished)
}

fn unchanged(site: &Site, old: &Examined, build: &Build) -> Summary {
    let jar = build.jar.name();
    let mut account = Problem::new(match site.history.start_of(&old.job.id) {
        Some(_) => format!("{jar} already runs"),
        None => format!("{jar} already runs, going by `from`"),
    });
    let health = job_healthy::judge(&old.job, &old.failures, &old.checkpoints);
    account.details.extend(health.failed().then(|| health.message.clone()));
    let account = account.hint("to restart it from a savepoint, add `--force`");
    let job_id = Some(old.job.id.clone());
    Summary { job_id, checks: vec![health.softened()], ..Summary::of(Outcome::Unchanged, account) }
}
