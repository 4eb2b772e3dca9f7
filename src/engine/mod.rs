//! Turns a runbook into steps, and walks them.
//!
//! A command first makes a proposal (`propose/`), which touches no job. Once that has passed its
//! checks and has been confirmed, it is recorded and walked (`walk/`). `resume` only walks.

mod cluster;
mod events;
mod inspect;
mod interrupt;
mod pace;
mod preview;
mod propose;
mod site;
mod status;
mod summary;
mod walk;

use std::rc::Rc;

use self::events::Step;
pub use self::events::{Event, Observer};
pub use self::inspect::{Outline, inspect, outline};
pub use self::interrupt::Interrupt;
pub use self::preview::{BuildView, Preview};
use self::propose::Proposal;
pub use self::propose::{Request, RollbackOptions, UpgradeOptions};
use self::site::Site;
pub use self::status::{JobView, RunView, history, jobs, status};
pub use self::summary::Summary;
use self::walk::Walker;
use crate::base::{Problem, Result, Variables, words};
use crate::checks::{Check, Finding, Verdict};
use crate::flink::Program;
use crate::journal::{Build, Kind, Outcome, Record, Store};
use crate::runbook::{RunValues, Runbook, Template};

/// All that the engine knows of the world, apart from the cluster and the store.
pub struct Context<'a> {
    pub runbook: &'a Runbook,
    pub variables: Rc<Variables>,
    pub observer: &'a dyn Observer,
    pub interrupt: &'a Interrupt,
    /// Who and where, for the journal.
    pub by: String,
    pub is_ci: bool,
}

impl<'a> Context<'a> {
    fn step(&self, title: impl AsRef<str>) -> Step<'a> {
        Step::begin(self.observer, title)
    }

    fn warn(&self, message: impl AsRef<str>) {
        self.observer.event(Event::Warning(message.as_ref()));
    }

    /// How `main()` is called, with secrets and the run's values filled in.
    fn program(&self, build: &Build, values: RunValues) -> Result<Program> {
        let fill = |template: &Template| template.fill(&self.variables, values);
        let entry = |(key, value): (&String, _)| Ok((key.clone(), fill(value)?));
        Ok(Program {
            entry_class: build.options.entry_class.clone(),
            args: build.options.args.iter().map(fill).collect::<Result<_>>()?,
            config: build.options.config.iter().map(entry).collect::<Result<_>>()?,
            parallelism: build.parallelism,
        })
    }

    fn store(&self) -> Result<Store> {
        Ok(Store::new(&self.runbook.state()?, &self.runbook.name()?))
    }

    /// A command on this runbook, ready to paste.
    fn command(&self, verb: &str, flags: &[&str]) -> String {
        let runbook = self.runbook.path().to_string_lossy();
        let line = ["flinkup", verb, &runbook].into_iter().chain(flags.iter().copied());
        line.map(words::shell_word).collect::<Vec<_>>().join(" ")
    }
}

/// Runs the request's preflight, and records nothing.
pub async fn plan(context: &Context<'_>, request: &Request, is_strict: bool) -> Summary {
    let result = async {
        let site = context.interrupt.unless_raised(Site::locate(context)).await?;
        let proposal = context.interrupt.unless_raised(propose::propose(&site, request)).await;
        site.unstage().await;
        Ok(match proposal? {
            Proposal::Settled(summary) => *summary,
            Proposal::Resume => status::unfinished(&site).await,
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
    finish(context, result.await)
}

/// Checks `to` against a savepoint, with no job running.
pub async fn plan_against(context: &Context<'_>, savepoint: &str, is_strict: bool) -> Summary {
    let summary = match propose::trial(context, savepoint).await {
        Ok(findings) => {
            let fine = "nothing shows that the build cannot restore this savepoint".to_owned();
            verdict(Kind::Upgrade, findings, is_strict, fine)
        }
        Err(problem) => Summary::of(Outcome::Error, problem),
    };
    Summary { name: context.runbook.name().ok(), savepoint: Some(savepoint.into()), ..summary }
}

fn verdict(kind: Kind, findings: Vec<Finding>, is_strict: bool, fine: String) -> Summary {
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
    locked(context, async {
        let mut site = context.interrupt.unless_raised(Site::locate(context)).await?;
        site.holds_lock = true;
        if request.kind() == Kind::Rollback {
            context.interrupt.unless_raised(walk::settle(&site)).await?;
            site.history = site.store.history()?;
        }
        let summary = carry_out(&site, request).await;
        site.unstage().await;
        summary
    })
    .await
}

async fn carry_out(site: &Site<'_>, request: &Request) -> Result<Summary> {
    let (context, kind) = (site.context, request.kind());
    let mut draft = match context.interrupt.unless_raised(propose::propose(site, request)).await {
        Ok(Proposal::Settled(summary)) => return Ok(*summary),
        Ok(Proposal::Resume) => {
            let mut summary = continue_unfinished(site).await?;
            if kind == Kind::Rollback && summary.outcome == Outcome::RolledBack {
                summary.outcome = Outcome::Done;
            }
            return Ok(summary);
        }
        Ok(Proposal::New(draft)) => draft,
        // Recorded, or a `rollback` after this failed attempt would undo the release before it.
        Err(problem) if kind == Kind::Upgrade => {
            record_refusal(site, kind, &Summary::of(Outcome::Error, problem.clone()))?;
            return Err(problem);
        }
        Err(problem) => return Err(problem),
    };
    if context.is_ci {
        let folder = site.store.folder().display();
        let message =
            format!("this is a CI runner: {folder} is lost with it, and so is the way back");
        let hint = "put `state` on a lasting volume, or keep that folder as an artifact";
        draft.findings.push(Check::StateFolder.warn(message).hint(hint));
    }
    context.observer.event(Event::Findings(&draft.findings));

    let preview = Preview::of(site, kind, &draft);
    let failures: Vec<_> = draft.findings.iter().filter(|finding| finding.failed()).collect();
    let (Some(preview), Some(route), []) = (preview, draft.route, &failures[..]) else {
        let problem = Finding::problem(&format!("the {kind} is refused"), failures);
        let summary = Summary::untouched(problem, draft.running, draft.findings);
        record_refusal(site, kind, &summary)?;
        return Ok(Summary { run: Some(site.run.clone()), ..summary });
    };
    context.observer.event(Event::Preview(&preview));
    if kind != Kind::Savepoint && !confirm(context, &format!("Go ahead with the {kind}?")).await {
        let problem = Problem::new(format!("the {kind} was not confirmed"));
        return Ok(Summary::untouched(problem, draft.running, draft.findings));
    }

    let journal = site.store.begin(site.run.clone(), kind, &context.by, &site.history)?;
    journal.write(Record::Checked { findings: draft.findings })?;
    journal.write(Record::Planned { plan: route.plan.into(), course: route.course.into() })?;
    Ok(Walker::new(site, journal)?.walk().await)
}

fn record_refusal(site: &Site, kind: Kind, summary: &Summary) -> Result<()> {
    let journal = site.store.begin(site.run.clone(), kind, &site.context.by, &site.history)?;
    journal.write(Record::Checked { findings: summary.checks.clone() })?;
    journal.write(Record::Ended { outcome: summary.outcome, message: summary.headline() })
}

/// Continues the unfinished run from its recorded plan.
pub async fn resume(context: &Context<'_>) -> Summary {
    locked(context, async {
        let history = context.store()?.history()?;
        let Some(run) = history.unfinished() else {
            return Ok(Summary::says(Outcome::Unchanged, "there is no unfinished run"));
        };
        let site = Site::for_run(context, run).await?;
        let summary = continue_unfinished(&site).await;
        site.unstage().await;
        summary
    })
    .await
}

async fn continue_unfinished(site: &Site<'_>) -> Result<Summary> {
    let run = site.history.unfinished().expect("only proposed where there is one");
    site.context.observer.event(Event::Preview(&Preview::of_unfinished(site, run)));
    if !confirm(site.context, &format!("Continue this {}?", run.kind)).await {
        return Err(Problem::new(format!("continuing the {} was not confirmed", run.kind)));
    }
    Ok(Walker::resuming(site, site.store.reopen(&run.id)?)?.walk().await)
}

async fn confirm(context: &Context<'_>, question: &str) -> bool {
    let answer = async { Ok(context.observer.confirm(question).await) };
    context.interrupt.unless_raised(answer).await.unwrap_or(false)
}

async fn locked(context: &Context<'_>, work: impl Future<Output = Result<Summary>>) -> Summary {
    let result = async {
        match context.store()?.lock(&context.by)? {
            Ok(_lock) => work.await,
            Err(holder) => {
                let problem = Problem::new("another run is working on this job")
                    .detail(format!("the lock is held by {holder}"))
                    .hint("wait for that run, or end its process: the lock is freed with it");
                Ok(Summary::of(Outcome::Refused, problem))
            }
        }
    };
    finish(context, result.await)
}

/// The answer to a command that could not start.
pub fn could_not_start(context: &Context, problem: Problem) -> Summary {
    finish(context, Err(problem))
}

/// "Nothing changed" is no comfort while an unfinished run may have left the job stopped.
fn finish(context: &Context, result: Result<Summary>) -> Summary {
    let summary = result.unwrap_or_else(|problem| {
        let history = context.store().and_then(|store| store.history()).unwrap_or_default();
        match history.unfinished().filter(|run| run.has_acted()) {
            None => Summary::of(Outcome::Error, problem),
            Some(run) => Summary {
                state: Some(format!(
                    "Run {} is unfinished, and may have left the job stopped",
                    run.id
                )),
                job_id: None,
                ..Summary::of_run(context, run, Outcome::NeedsAttention, problem)
            },
        }
    });
    Summary { name: context.runbook.name().ok(), ..summary }
}
