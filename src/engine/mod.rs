//! Turns a runbook into steps, and walks them.
//!
//! A command first makes a proposal (`propose/`), which touches no job. Once that has passed its
//! checks and has been confirmed, it is recorded and walked (`walk/`). `resume` only walks.

mod cluster;
mod context;
mod diff;
mod events;
mod inspect;
mod interrupt;
mod job_context;
mod kafka;
mod lock;
mod outage;
mod poller;
mod preview;
mod propose;
mod prune;
mod rehearse;
mod sampler;
#[cfg(test)]
mod simulation;
mod status;
mod summary;
mod walk;
mod warnings;

pub use self::context::Context;
pub use self::diff::{BatchJob, diff};
pub use self::events::{Event, Observer};
pub use self::inspect::{JobOutline, inspect, outline};
pub use self::interrupt::Interrupt;
use self::job_context::JobContext;
use self::lock::locked;
pub use self::lock::unlock;
pub use self::preview::{BuildView, Preview};
pub use self::propose::rehearsal::RehearseOptions;
pub use self::propose::{Allowance, KeepProgress, Request, RollbackOptions, UpgradeOptions};
use self::propose::{Draft, ExecutionPlan, Proposal};
pub use self::prune::prune;
pub use self::rehearse::rehearse;
pub use self::status::{JobView, RunView, history, jobs, report, status};
pub use self::summary::Summary;
use self::walk::{Executor, ResumeAction};
use crate::base::{Problem, Result};
use crate::checks::{Check, Finding, Verdict};
use crate::journal::{Journal, Outcome, Record, Run, RunKind};

/// Runs the request's preflight, and records nothing.
pub async fn plan(context: &Context<'_>, request: &Request, is_strict: bool) -> Summary {
    let result = async {
        let site = context.interrupt.unless_raised(JobContext::locate(context, None)).await?;
        let proposal = context.interrupt.unless_raised(propose::propose(&site, request)).await;
        site.unstage().await;
        Ok(match proposal? {
            Proposal::Settled(summary) => *summary,
            Proposal::Resume => status::unfinished(&site).await,
            Proposal::Abandon => Summary::says(
                Outcome::Done,
                "the rollback would cancel green, and leave blue alone",
            ),
            Proposal::New(draft) => {
                let (kind, plan) = (request.kind(), Preview::of(&site, request.kind(), &draft));
                let fine = format!("the {kind} can go ahead");
                Summary {
                    job_id: draft.running,
                    plan,
                    ..verdict(kind, draft.findings, is_strict, fine)
                }
            }
        })
    };
    finish(context, result.await).await
}

/// Checks `to` against a savepoint, with no job running.
pub async fn plan_against(context: &Context<'_>, savepoint: &str, is_strict: bool) -> Summary {
    let summary = match propose::trial(context, savepoint).await {
        Ok(findings) => {
            let fine = "nothing shows that the build cannot restore this savepoint".to_owned();
            verdict(RunKind::Upgrade, findings, is_strict, fine)
        }
        Err(problem) => Summary::of(Outcome::Error, problem),
    };
    let (name, warnings) = (context.runbook.name().ok(), context.warnings.all());
    Summary { name, warnings, savepoint: Some(savepoint.into()), ..summary }
}

fn verdict(kind: RunKind, findings: Vec<Finding>, is_strict: bool, fine: String) -> Summary {
    let objects = |finding: &&Finding| {
        finding.failed()
            || is_strict && !matches!(finding.verdict, Verdict::Pass | Verdict::Skipped)
    };
    let objections: Vec<_> = findings.iter().filter(objects).collect();
    let summary = if objections.is_empty() {
        Summary::says(Outcome::Done, fine)
    } else if objections.iter().any(|finding| finding.failed()) {
        let headline = format!("the {kind} would be refused");
        Summary::of(Outcome::Refused, Finding::problem(&headline, objections))
    } else {
        let headline = "`--strict` allows no warning and no inconclusive check";
        Summary::of(Outcome::Refused, Finding::problem(headline, objections))
    };
    Summary { checks: findings, ..summary }
}

/// Carries out a request that changes the job or its record.
pub async fn execute(context: &Context<'_>, request: &Request) -> Summary {
    let takes_over = matches!(request, Request::Rollback(options) if options.take_over);
    locked(context, takes_over, async |lock| {
        let mut site =
            context.interrupt.unless_raised(JobContext::locate(context, Some(lock))).await?;
        let summary = async {
            walk::clear_leftovers(&site).await;
            if request.kind() == RunKind::Rollback && site.history.unfinished().is_some() {
                context.interrupt.unless_raised(walk::settle(&site)).await?;
                site.history = site.store.history().await?;
            }
            carry_out(&site, request).await
        };
        let summary = summary.await;
        site.unstage().await;
        summary
    })
    .await
}

async fn carry_out(site: &JobContext<'_>, request: &Request) -> Result<Summary> {
    let (context, kind) = (site.context, request.kind());
    let draft = match context.interrupt.unless_raised(propose::propose(site, request)).await {
        Ok(Proposal::Settled(summary)) => return Ok(*summary),
        Ok(proposal @ (Proposal::Resume | Proposal::Abandon)) => {
            let wish = if matches!(proposal, Proposal::Abandon) {
                ResumeAction::Abandon
            } else {
                ResumeAction::Continue
            };
            let mut summary = continue_unfinished(site, wish).await?;
            if kind == RunKind::Rollback && summary.outcome == Outcome::RolledBack {
                summary.outcome = Outcome::Done;
            }
            return Ok(summary);
        }
        Ok(Proposal::New(draft)) => draft,
        // Recorded, or a `rollback` after this failed attempt would undo the release before it.
        Err(problem) if kind == RunKind::Upgrade => {
            record_refusal(site, kind, &Summary::of(Outcome::Error, problem.clone())).await;
            return Err(problem);
        }
        Err(problem) => return Err(problem),
    };
    let (rehearses, running) = (draft.rehearses, draft.running.clone());
    let (journal, route) = match approve(site, kind, draft, kind != RunKind::Savepoint).await? {
        Ok(approved) => approved,
        Err(refusal) => return Ok(*refusal),
    };
    if rehearses && let Some(refusal) = rehearse::before_upgrade(site, &journal, running).await? {
        return Ok(refusal);
    }
    route.record(&journal)?;
    Ok(Executor::new(site, journal)?.walk().await)
}

/// Shows the findings and the plan, and has them confirmed if it `asks`. Either way it is recorded.
async fn approve(
    site: &JobContext<'_>,
    kind: RunKind,
    mut draft: Draft,
    asks: bool,
) -> Result<Result<(Journal, Box<ExecutionPlan>), Box<Summary>>> {
    let context = site.context;
    if context.is_ci && kind.changes_the_job() && site.store.root().on_disk().is_some() {
        let folder = site.store.root();
        let message =
            format!("this is a CI runner: {folder} is lost with it, and so is the way back");
        let hint = "put `state` in an object store, or on a lasting volume";
        draft.findings.push(Check::StateFolder.warn(message).hint(hint));
    }
    context.observer.event(Event::Findings(&draft.findings));

    let preview = Preview::of(site, kind, &draft);
    let failures: Vec<_> = draft.findings.iter().filter(|finding| finding.failed()).collect();
    let (Some(preview), Some(route), []) = (preview, draft.route, &failures[..]) else {
        let problem = Finding::problem(&format!("the {kind} is refused"), failures);
        let summary = Summary::untouched(problem, draft.running, draft.findings);
        record_refusal(site, kind, &summary).await;
        return Ok(Err(Summary { run: Some(context.run.clone()), ..summary }.into()));
    };
    context.observer.event(Event::Preview(&preview));
    if asks && !context.confirm(&format!("Go ahead with the {kind}?")).await {
        let problem = Problem::new(format!("the {kind} was not confirmed"));
        let summary = Summary::untouched(problem, draft.running, draft.findings);
        record_refusal(site, kind, &summary).await;
        return Ok(Err(summary.into()));
    }

    let journal = site.journal(kind).await?;
    journal.write(Record::Checked { findings: draft.findings })?;
    context.warnings.record(&journal);
    Ok(Ok((journal, route)))
}

/// The refusal stands whether or not the store takes it.
async fn record_refusal(site: &JobContext<'_>, kind: RunKind, summary: &Summary) {
    let recorded = async {
        let journal = site.journal(kind).await?;
        journal.write(Record::Checked { findings: summary.checks.clone() })?;
        site.context.warnings.record(&journal);
        journal.write(Record::Ended { outcome: summary.outcome, message: summary.headline() })?;
        journal.sync().await
    };
    if let Err(problem) = recorded.await {
        site.warn(problem.message);
    }
}

/// Continues the unfinished run from its recorded plan.
pub async fn resume(context: &Context<'_>) -> Summary {
    take_up(context, ResumeAction::Continue).await
}

/// Has the unfinished run stop blue, once green has shown itself healthy again.
pub async fn promote(context: &Context<'_>) -> Summary {
    take_up(context, ResumeAction::Promote).await
}

async fn take_up(context: &Context<'_>, wish: ResumeAction) -> Summary {
    locked(context, false, async |lock| {
        let site =
            context.interrupt.unless_raised(JobContext::of_unfinished(context, lock)).await?;
        let is_green = |run: &Run| run.first.cutover.beside.is_some() && run.back.is_none();
        let Some(site) = site.filter(|site| {
            wish != ResumeAction::Promote || site.history.unfinished().is_some_and(is_green)
        }) else {
            return rehearse::clear_only(context, lock, wish).await;
        };
        walk::clear_leftovers(&site).await;
        let summary = continue_unfinished(&site, wish).await;
        site.unstage().await;
        summary
    })
    .await
}

async fn continue_unfinished(site: &JobContext<'_>, wish: ResumeAction) -> Result<Summary> {
    let run = site.history.unfinished().expect("only proposed where there is one");
    site.context.observer.event(Event::Preview(&Preview::of_unfinished(site, run, wish)));
    let (question, what) = match wish {
        ResumeAction::Continue => {
            (format!("Continue this {}?", run.kind), format!("continuing the {}", run.kind))
        }
        ResumeAction::Promote => ("Stop blue?".into(), "the promotion".into()),
        ResumeAction::Abandon => ("Give green up?".into(), "the rollback".into()),
    };
    if !site.context.confirm(&question).await {
        return Err(Problem::new(format!("{what} was not confirmed")));
    }
    Ok(Executor::resuming(site, site.store.reopen(&run.id).await?, wish)?.walk().await)
}

/// The answer to a command that could not start.
pub async fn could_not_start(context: &Context<'_>, problem: Problem) -> Summary {
    finish(context, Err(problem)).await
}

/// "Nothing changed" is no comfort while an unfinished run may have left the job stopped.
async fn finish(context: &Context<'_>, result: Result<Summary>) -> Summary {
    let name = context.runbook.name().ok();
    let summary = result.unwrap_or_else(|problem| Summary::of(Outcome::Error, problem));
    let summary = Summary { warnings: context.warnings.all(), ..summary };
    if summary.outcome != Outcome::Error {
        return Summary { name, ..summary };
    }
    let history = async { context.store()?.history().await }.await.unwrap_or_default();
    match history.unfinished().filter(|run| run.has_acted() && !run.is_side_by_side()) {
        None => Summary { name, ..summary },
        Some(run) => Summary {
            name,
            state: Some(format!("Run {} is unfinished, and may have left the job stopped", run.id)),
            job_id: None,
            warnings: summary.warnings,
            ..Summary::of_run(context, run, Outcome::NeedsAttention, summary.account, true)
        },
    }
}
