//! The commands that only look: `jobs`, `status`, `history` and `report`.

use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;

use super::cluster::examine;
use super::job_context::JobContext;
use super::{BuildView, Context, Summary, finish, outage};
use crate::base::{JobId, Problem, Result, RunId, Variables, words};
use crate::checks::before::{job, job_healthy};
use crate::checks::duplicates::Duplicates;
use crate::checks::kafka::replay::Range;
use crate::checks::{Check, Finding};
use crate::flink::{Client, JobState, JobSummary};
use crate::journal::{History, Outcome, Run, RunKind};
use crate::report::Document;
use crate::runbook::{Address, JobSelector};

#[derive(Serialize)]
pub struct JobView {
    pub id: JobId,
    pub name: String,
    pub state: JobState,
    pub tasks_up: u32,
    pub tasks: u32,
    pub started: Option<Timestamp>,
    /// Known only for a job that flinkup started.
    pub build: Option<BuildView>,
}

#[derive(Serialize)]
pub struct RunView {
    pub run: RunId,
    pub kind: RunKind,
    pub began: Timestamp,
    pub by: String,
    /// Missing for a run that has not ended.
    pub outcome: Option<Outcome>,
    pub message: Option<String>,
    pub from: Option<BuildView>,
    pub to: Option<BuildView>,
    pub job_id: Option<JobId>,
    pub savepoint: Option<String>,
    pub abandoned_savepoint: Option<String>,
    pub downtime_ms: Option<u64>,
    pub duplicates: Option<Duplicates>,
    pub replayed: Vec<Range>,
    pub undone_by: Option<RunId>,
}

impl JobView {
    fn new(job: &JobSummary, history: &History) -> Self {
        Self {
            id: job.id.clone(),
            name: job.name.clone(),
            state: job.state,
            tasks_up: job.tasks.up(),
            tasks: job.tasks.total,
            started: Timestamp::from_millisecond(job.start_time).ok(),
            build: history.start_of(&job.id).map(|(_, build)| build.into()),
        }
    }
}

impl RunView {
    fn new(run: &Run, history: &History) -> Self {
        let undoing =
            history.undoing(run).filter(|_| run.kind == RunKind::Upgrade && run.has_acted());
        Self {
            run: run.id.clone(),
            kind: run.kind,
            began: run.began,
            by: run.by.clone(),
            outcome: run.outcome(),
            message: run.ending.as_ref().map(|(_, message)| message.clone()),
            from: run.first.old_build().map(Into::into),
            to: run.first.new_build().map(Into::into),
            job_id: run.attempt().job().cloned(),
            savepoint: run.savepoint().map(Into::into),
            abandoned_savepoint: run.abandoned_savepoint().map(Into::into),
            downtime_ms: run.downtime_ms(),
            duplicates: run.attempt().replay.as_ref().map(|replay| replay.duplicates),
            replayed: run
                .attempt()
                .replay
                .iter()
                .flat_map(|replay| replay.ranges.clone())
                .collect(),
            undone_by: undoing.map(|undoing| undoing.id.clone()),
        }
    }
}

pub async fn jobs(address: &Address, variables: &Rc<Variables>) -> Result<Summary> {
    let jobs = Client::connect(address, variables)?.jobs().await?;
    let views = jobs.iter().map(|job| JobView::new(job, &History::default())).collect();
    let message = words::count(jobs.len() as u64, "job");
    Ok(Summary { jobs: Some(views), ..Summary::says(Outcome::Done, message) })
}

/// Reads only the journal.
pub async fn history(context: &Context<'_>) -> Summary {
    let result = async { context.store()?.history().await }.await.map(|history| {
        let runs: Vec<_> = history.runs().iter().map(|run| RunView::new(run, &history)).collect();
        let message = words::count(runs.len() as u64, "run");
        Summary { runs: Some(runs), ..Summary::says(Outcome::Done, message) }
    });
    finish(context, result).await
}

/// Reads only the journal. By default, the latest run that started a job or set out to.
pub async fn report(context: &Context<'_>, run: Option<&str>) -> Summary {
    let result = async {
        let store = context.store()?;
        let history = store.history().await?;
        let run = match run {
            Some(id) => history.get(id),
            None => history.latest(|run| !matches!(run.kind, RunKind::Savepoint | RunKind::Retire)),
        };
        let run = run.ok_or_else(|| {
            Problem::new(format!("there is no such run in {}", store.root()))
                .hint(format!("to list the runs: {}", context.command("history", &[])))
        })?;
        let rehearsal = match run.rehearsal.as_ref().and_then(|id| history.get(&id.to_string())) {
            Some(rehearsal) => Some(store.transcript(&rehearsal.id).await?),
            None => None,
        };
        let document = Document::of(
            &context.runbook.name()?,
            &store.transcript(&run.id).await?,
            rehearsal.as_ref(),
        );
        let summary = Summary::says(Outcome::Done, "wrote a report");
        Ok(Summary { run: Some(run.id.clone()), report: Some(document.into()), ..summary })
    };
    // Not `finish`: this command has not been asked about the job as it is now.
    result.await.unwrap_or_else(|problem| Summary::of(Outcome::Error, problem))
}

pub async fn status(context: &Context<'_>, wanted: Option<&JobId>) -> Summary {
    let look = outage::despite_exit(async || look(context, wanted).await);
    finish(context, context.interrupt.unless_raised(look).await).await
}

async fn look(context: &Context<'_>, wanted: Option<&JobId>) -> Result<Summary> {
    let site = JobContext::locate(context, None).await?;
    let (selector, all) = (context.runbook.selector()?, site.here.flink().jobs().await?);
    let candidates = site.candidates(&selector, &all);
    let green = site
        .history
        .unfinished()
        .filter(|run| run.is_side_by_side())
        .and_then(|run| run.attempt().job());
    let green = green.filter(|id| candidates.iter().any(|job| job.id == **id));
    let (job, found) = job::found(&selector, &candidates, &all, wanted.or(green));
    let mut checks = vec![found];
    checks.extend(site.silence.as_deref().map(job::elsewhere));
    if let Some(job) = job {
        let seen = examine(site.here.flink(), job).await?;
        checks.push(job_healthy::judge(job, &seen.failures, &seen.checkpoints));
    }
    checks.extend(site.rollback_point().await);
    checks.extend(site.history.uncleared().map(|run| {
        let hint =
            format!("unless it is under way, this removes it: {}", context.command("resume", &[]));
        Check::Isolation
            .warn(format!("rehearsal {} has not been removed", run.id))
            .about("leftover")
            .hint(hint)
    }));
    let failures: Vec<_> = checks.iter().filter(|finding| finding.failed()).collect();
    let last = site.history.latest(|_| true);
    let awaiting =
        site.history.unfinished().filter(|run| run.outcome() == Some(Outcome::AwaitingPromotion));
    let summary = if let Some(run) = awaiting.filter(|_| green.is_some() && failures.is_empty()) {
        let account = Problem::new("blue and green both run");
        Summary::of_run(context, run, Outcome::AwaitingPromotion, account, true)
    } else if site.history.unfinished().is_some() {
        unfinished(&site).await
    } else {
        let (outcome, account) = if candidates.is_empty() && site.history.is_retired() {
            (Outcome::Done, Problem::new("the job is retired"))
        } else if failures.is_empty() {
            (Outcome::Done, Problem::new("the job is running"))
        } else {
            let problem = Finding::problem("the job is not known to be healthy", failures);
            (Outcome::NeedsAttention, problem)
        };
        Summary {
            run: last.map(|run| run.id.clone()),
            savepoint: (site.history.newest_first().filter(|run| run.kind != RunKind::Rehearsal))
                .find_map(Run::savepoint)
                .map(Into::into),
            ..Summary::of(outcome, account)
        }
    };
    Ok(Summary {
        job_id: job.map(|job| job.id.clone()),
        jobs: Some(candidates.iter().map(|job| JobView::new(job, &site.history)).collect()),
        runs: Some(last.iter().map(|run| RunView::new(run, &site.history)).collect()),
        checks,
        ..summary
    })
}

/// The answer to a command that an unfinished run stands in the way of.
pub(super) async fn unfinished(site: &JobContext<'_>) -> Summary {
    let run = site.history.unfinished().expect("only called where there is one");
    let mut problem = Problem::new(format!("the {} {} is unfinished", run.kind, run.id));
    problem.details.extend(run.ending.iter().map(|(_, message)| message.clone()));
    let mut summary = Summary::of_run(site.context, run, Outcome::NeedsAttention, problem, true);
    // A command that holds the lock would find itself.
    if site.lock.is_none()
        && let Ok(Some(holder)) = site.store.holder().await
    {
        summary.account = Problem::new(format!("the {} {} is under way", run.kind, run.id))
            .detail(format!("the lock is held by {holder}"));
    }
    let selector = &run.plan.as_ref().expect("an unfinished run has a plan").selector;
    let (state, job_id) = what_runs(site, selector, run.attempt().job()).await;
    Summary {
        state: Some(state),
        job_id,
        checks: Vec::new(),
        rollback_checks: Vec::new(),
        ..summary
    }
}

/// Asks the cluster, so that no account rests on what ought to be the case.
pub(super) async fn what_runs(
    site: &JobContext<'_>,
    selector: &JobSelector,
    own: Option<&JobId>,
) -> (String, Option<JobId>) {
    let (all, failure) = site.all_jobs().await;
    let own = all.iter().find(|job| job.is_live() && Some(&job.id) == own);
    let mut live = site.candidates(selector, &all);
    live.extend(own.filter(|own| live.iter().all(|job| job.id != own.id)));
    let sentences: Vec<_> =
        live.iter().map(|job| format!("Job {} is {}", job.id, job.state)).collect();
    match live[..] {
        [] if let Some(error) = failure => {
            (format!("It is unknown whether the job runs: {error}"), None)
        }
        [] => ("The job is not running".to_owned(), None),
        [job] => (sentences.concat(), Some(job.id.clone())),
        _ => (sentences.join(". "), own.map(|job| job.id.clone())),
    }
}
