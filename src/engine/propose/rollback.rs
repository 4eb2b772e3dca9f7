//! `rollback`: which upgrade to undo, and which job to end for it.

use super::Proposal;
use super::build::resolve_build;
use super::keep_progress::{self, KeepProgress};
use super::preflight::{Preflight, read_plan};
use super::way_back::{self, Destination, Manner};
use crate::base::{JobId, Problem, Result};
use crate::checks::Check;
use crate::engine::cluster::examine;
use crate::engine::job_context::JobContext;
use crate::engine::{Summary, status};
use crate::flink::JobSummary;
use crate::journal::{Outcome, Run, RunKind};
use crate::runbook::{Address, Hook};
use crate::savepoint;

#[derive(Default)]
pub struct RollbackOptions {
    pub job: Option<JobId>,
    pub run: Option<String>,
    pub savepoint: Option<String>,
    pub accept_replay: bool,
    pub cancel: bool,
    pub take_over: bool,
    pub keep_progress: Option<KeepProgress>,
}

enum Choice<'a> {
    Go(Box<Destination<'a>>),
    /// Why there is nothing to undo.
    Stay(String),
}

pub async fn propose(site: &JobContext<'_>, options: &RollbackOptions) -> Result<Proposal> {
    if let Some(run) = site.history.unfinished().filter(|_| options.keep_progress.is_some())
        && run.keeps_progress()
        && run.has_acted()
    {
        return Ok(Proposal::Resume);
    }
    if let Some(run) = site.history.unfinished().filter(|run| run.is_side_by_side()) {
        let is_for_it = options.savepoint.is_none()
            && options.run.as_ref().is_none_or(|id| *id == run.id.to_string());
        return Ok(if is_for_it {
            Proposal::Abandon
        } else {
            status::unfinished(site).await.into()
        });
    }
    let destination = match choose(site, options).await? {
        Choice::Go(destination) => destination,
        Choice::Stay(reason) => return stay(site, reason).await.map(Into::into),
    };
    let mut preflight = Preflight::begin(site, read_plan(site, &[])?).await?;
    preflight.is_rollback = true;
    let mut candidates = preflight.candidates();
    // The operator deletes the outgoing job of a transition by itself.
    let attempts = site
        .history
        .last_change()
        .into_iter()
        .flat_map(Run::attempts)
        .filter(|attempt| attempt.is_transition());
    if candidates.len() > 1 {
        candidates.retain(|job| attempts.clone().all(|attempt| attempt.old_job() != Some(&job.id)));
    }

    if let Some(run) = site.history.last_change().filter(|run| run.is_rolling_back())
        && run.attempt().origin().is_some_and(|path| savepoint::same(path, &destination.savepoint))
        && candidates.iter().any(|job| Some(&job.id) == run.attempt().job())
    {
        if site.history.unfinished().is_some_and(|unfinished| unfinished.id == run.id) {
            return Ok(Proposal::Resume);
        }
        let reason = format!("run {} has already gone back to this savepoint", run.id);
        return stay(site, reason).await.map(Into::into);
    }

    // A hook that only warns must not block the way back either.
    match site.context.runbook.commands(&[Hook::OnRollback]) {
        Ok(commands) => preflight.plan.commands = commands,
        Err(problem) => preflight.add(Check::CommandsReady.warn(problem.message)),
    }
    preflight.plan.dropped_on_rollback = site.context.runbook.dropped_on_rollback()?;
    preflight.plan.undoes = destination.undoes.map(|run| run.id.clone());
    if let Some(recorded) = destination.undoes.and_then(|run| run.plan.as_ref()) {
        let dir = &mut preflight.plan.savepoints.dir;
        *dir = dir.take().or(recorded.savepoints.dir.clone());
        for (name, kind) in &recorded.sinks {
            preflight.plan.sinks.entry(name.clone()).or_insert(*kind);
        }
        preflight.plan.other_jobs.clone_from(&recorded.other_jobs);
        candidates.retain(|job| !recorded.other_jobs.contains(&job.id));
    }

    let old = if candidates.is_empty() && options.job.is_none() {
        match last_started(site, &destination, &preflight.here.jobs) {
            Some(ended) => Some(examine(site.here.flink(), ended).await?),
            None => None,
        }
    } else {
        let Some(old) = preflight.find(&candidates, options.job.as_ref()).await? else {
            return Ok(preflight.refuse(None));
        };
        Some(old)
    };
    if let Some(run) =
        destination.undoes.filter(|_| options.savepoint.is_none() && options.job.is_none())
    {
        check_known(&mut preflight, run, old.as_ref().map(|old| &old.job));
    }
    let manner =
        Manner { accepts_replay: options.accept_replay, cancels: options.cancel, is_asked: true };
    let since = site.history.runs().iter().filter(|run| destination.is_before(run));
    preflight.head_for(cluster_for(site, &destination)?.as_ref()).await?;
    if let Some(keep) = &options.keep_progress {
        return keep_progress::check(preflight, &destination, old.as_ref(), keep).await;
    }
    let contested = site.history.contested(&site.all_jobs().await.0);
    let draft = way_back::check(preflight, &destination, old.as_ref(), since, contested, manner);
    Ok(Proposal::New(draft.await?))
}

async fn choose<'a>(site: &'a JobContext<'_>, options: &RollbackOptions) -> Result<Choice<'a>> {
    let history = &site.history;
    let latest_attempt = history.newest_first().find(|run| run.kind == RunKind::Upgrade);
    if let Some(path) = &options.savepoint {
        return to_savepoint(site, path, latest_attempt).await.map(Box::new).map(Choice::Go);
    }
    let run = match (&options.run, history.unfinished()) {
        (Some(id), _) => {
            history.get(id).filter(|run| run.kind == RunKind::Upgrade).ok_or_else(|| {
                Problem::new(format!("no upgrade has the id `{id}`"))
                    .hint(format!("to list the runs: {}", site.context.command("history", &[])))
            })?
        }
        (None, Some(run)) if run.kind == RunKind::Upgrade && run.has_acted() => run,
        (None, Some(run)) if run.kind == RunKind::Rollback => {
            return Ok(Choice::Go(Box::new(Destination::of_rollback(run, history)?)));
        }
        (None, _) => latest_attempt.ok_or_else(|| no_record(site))?,
    };
    let id = &run.id;
    if !run.has_acted() {
        return Ok(Choice::Stay(format!("the upgrade {id} changed nothing")));
    }
    if history.undoing(run).is_some() {
        return Ok(Choice::Stay(format!("the upgrade {id} has already been rolled back")));
    }
    if let Some(later) = history.last_change().filter(|_| options.run.is_none())
        && matches!(later.kind, RunKind::Deploy | RunKind::Retire)
    {
        return Ok(Choice::Stay(format!("the last change is the {} {}", later.kind, later.id)));
    }
    Destination::before(run).map(Box::new).map(Choice::Go)
}

async fn to_savepoint<'a>(
    site: &'a JobContext<'_>,
    path: &str,
    latest: Option<&'a Run>,
) -> Result<Destination<'a>> {
    let took_it = site.history.newest_first().find(|run| {
        run.kind == RunKind::Upgrade
            && run.savepoint().is_some_and(|own| savepoint::same(own, path))
    });
    let savepoint = path.to_owned();
    if let Some(Ok(recorded)) = took_it.map(Destination::before) {
        return Ok(Destination { savepoint, ..recorded });
    }
    let build = match site.context.runbook.from()? {
        Some(spec) => resolve_build(site, &spec).await?,
        None => {
            (site.history.last_standing_upgrade().and_then(|run| run.first.old_build()).cloned())
                .ok_or_else(|| {
                    Problem::new("`--savepoint` needs `from`, the build to start from it")
                })?
        }
    };
    Ok(Destination {
        build,
        savepoint,
        taken: site.history.taken_at(path),
        undoes: took_it.or(latest),
        is_recorded: false,
    })
}

/// Where the old build ran. That matters only if the job has been moved since.
fn cluster_for(site: &JobContext, destination: &Destination) -> Result<Option<Address>> {
    let Some(undone) = destination.recorded() else {
        return site.context.runbook.cluster().map(Some);
    };
    let has_moved = site.history.runs().iter().any(|r| destination.is_before(r) && r.has_moved());
    Ok(undone.plan.as_ref().filter(|_| has_moved).map(|plan| plan.cluster.clone()))
}

fn no_record(site: &JobContext) -> Problem {
    let command = site.context.command("rollback", &["--savepoint", "PATH"]);
    Problem::new(format!("there is no record of an upgrade in {}", site.store.root()))
        .hint(
            "if the upgrade ran elsewhere, point `state` at its store, or at a copy of its folder",
        )
        .hint(format!("or start `from` from a savepoint, which needs no record: {command}"))
}

async fn stay(site: &JobContext<'_>, reason: String) -> Result<Summary> {
    let selector = site.context.runbook.selector()?;
    let is_running = !site.candidates(&selector, &site.here.flink().jobs().await?).is_empty();
    let mut account = Problem::new(format!("nothing to roll back: {reason}"));
    if let Some(run) = site.history.last_standing_upgrade() {
        let jar = run.first.old_build().map(|build| format!(", to {}", build.name()));
        let command = site.context.command("rollback", &["--run", &run.id.to_string()]);
        account.hints.push(format!("to go further back{}: {command}", jar.unwrap_or_default()));
    }
    // Exit 0 would tell whoever is on call that all is well.
    let is_well = is_running || site.history.is_retired();
    let outcome = if is_well { Outcome::Unchanged } else { Outcome::NeedsAttention };
    let (state, job_id) = status::what_runs(site, &selector, None).await;
    Ok(Summary { state: Some(state), job_id, ..Summary::of(outcome, account) })
}

/// The job that flinkup started last, which has since ended. Its checkpoints decide the duplicates.
fn last_started<'a>(
    site: &JobContext,
    destination: &Destination,
    jobs: &'a [JobSummary],
) -> Option<&'a JobSummary> {
    // The job that wrote the savepoint has written nothing since.
    let author = destination.recorded().and_then(|run| run.first.old_job());
    let mut since = jobs.iter().take_while(|job| Some(&job.id) != author);
    since.find(|job| job.tasks.total > 0 && site.history.knows(&job.id))
}

/// Two environments that share a runbook and a `name` also share a journal. One's savepoint must
/// never replace the other's job.
fn check_known(preflight: &mut Preflight, undone: &Run, old: Option<&JobSummary>) {
    let site = preflight.site;
    let recorded = [undone.plan.as_ref().map(|plan| &plan.cluster), site.history.place()];
    let is_same_address = recorded.contains(&Some(&site.here.address));
    let finding = match old {
        Some(job) if site.history.knows(&job.id) || undone.involves(&job.id) => {
            Check::JobKnown.pass(format!("the journal knows job {}", job.id.short()))
        }
        Some(job) => Check::JobKnown
            .fail(format!("job {} was not started by a run in this journal", job.id))
            .hint(format!("check that this is the cluster of run {}", undone.id))
            .hint(format!("to replace that job all the same, add `--job-id {}`", job.id)),
        None if is_same_address
            || preflight.here.jobs.iter().any(|job| undone.involves(&job.id)) =>
        {
            Check::JobKnown.pass("no job runs, so none has to end")
        }
        None => Check::JobKnown
            .fail(format!("run {} used another address, and none of its jobs is here", undone.id))
            .hint("to restore on this cluster all the same, name the savepoint with `--savepoint`"),
    };
    preflight.add(finding);
}
