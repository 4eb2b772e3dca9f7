//! `verify`: validates and records a change that something else has made. It changes nothing on the
//! cluster, so it asks for no confirmation, and never rolls back by itself.

use super::job_context::JobContext;
use super::lock::locked;
use super::machine::RunCommand;
use super::preflight::{self, Proposal, VerifyOptions};
use super::steps::Executor;
use super::{Environment, Event, RunResult, Summary, approval};
use crate::base::Result;
use crate::checks::Finding;
use crate::journal::{Outcome, Record, RunKind};
use crate::planning::Draft;

pub async fn verify(env: &Environment<'_>, options: &VerifyOptions) -> Summary {
    locked(env, false, async |lock| {
        let context = env.interrupt.unless_raised(JobContext::locate(env, Some(lock))).await?;
        let summary = Box::pin(carry_out(&context, options)).await;
        context.remove_uploads().await;
        summary
    })
    .await
}

async fn carry_out(context: &JobContext<'_>, options: &VerifyOptions) -> Result<Summary> {
    let proposal = Box::pin(preflight::propose_verification(context, options));
    let summary = match context.env.interrupt.unless_raised(proposal).await? {
        Proposal::New(draft) if draft.is_complete() => return validate(context, &draft).await,
        Proposal::New(draft) => {
            let failures = draft.findings.iter().filter(|it| it.failed());
            let problem = Finding::problem("the change cannot be verified", failures);
            let result = RunResult { checks: draft.findings, ..RunResult::default() };
            Summary::of_problem(Outcome::NeedsAttention, problem).with(result)
        }
        Proposal::Answered(summary) => *summary,
        Proposal::Continue(_) => unreachable!("a verification continues no other run"),
    };
    approval::record_refusal(context, RunKind::Verification, &summary).await;
    Ok(summary)
}

async fn validate(context: &JobContext<'_>, draft: &Draft) -> Result<Summary> {
    let (env, journal) = (context.env, context.journal(draft.kind).await?);
    let findings = approval::show_findings(context, draft);
    journal.write(Record::Checked { findings })?;
    if let Some(path) = draft.cutover.external.as_ref().and_then(|it| it.rollback_point.as_ref()) {
        env.observer.event(Event::Savepoint(path));
        journal.write(Record::Saved { path: path.into() })?;
    }
    journal.write(draft.planned())?;
    let run = journal.run();
    let mut summary = Executor::new(context, journal)?.execute(RunCommand::Continue).await;
    if summary.outcome == Outcome::NeedsAttention && run.is_upgrade() {
        match preflight::revert(context, &run).await {
            Ok(revert) => summary.result.revert = revert,
            Err(problem) => env.warn(problem.message),
        }
        if summary.result.revert.is_some() && run.first.old_build().is_none() {
            summary.hints.insert(
                0,
                "revert the commit too, because flinkup does not know the old spec".into(),
            );
        }
    }
    Ok(summary)
}
