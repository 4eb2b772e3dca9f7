//! Getting the lock, keeping it, and letting it go.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;

use super::poller::{CALM, Poller};
use super::{Context, Summary, finish};
use crate::base::{Problem, Result, RunId};
use crate::journal::{Lock, LockHolder, LockStatus, Outcome, RENEWAL, Store};

/// The owner may have a long savepoint to see through.
const HANDOVER: Duration = Duration::from_secs(1800);

/// Does `work` under the lock. With `takes_over`, it gets the lock from whoever has it.
pub(super) async fn locked(
    context: &Context<'_>,
    takes_over: bool,
    work: impl AsyncFnOnce(&Lock) -> Result<Summary>,
) -> Summary {
    let result = async {
        let store = context.store()?;
        let lock =
            match context.interrupt.unless_raised(acquire(context, &store, takes_over)).await? {
                Ok(lock) => lock,
                Err(holder) => return Ok(refusal(context, &store, &holder)),
            };
        let result = tokio::select! {
            biased;
            result = work(&lock) => result,
            never = keep(context, &store, &lock) => match never {},
        };
        if let Ok(Summary { run: Some(run), .. }) = &result {
            record_late_warnings(context, &store, run).await;
        }
        if let Err(problem) = store.release(&lock).await {
            context.warn(format!("{}. The lock will expire", problem.message));
        }
        result
    };
    let mut summary = finish(context, result.await).await;
    if summary.outcome == Outcome::Error && context.interrupt.is_ousted() {
        summary.outcome = Outcome::Refused;
    }
    summary
}

/// Those that came after the run's last record, such as one about an upload that is left.
async fn record_late_warnings(context: &Context<'_>, store: &Store, run: &RunId) {
    if !context.warnings.are_recorded()
        && !context.interrupt.is_ousted()
        && let Ok(journal) = store.reopen(run).await
    {
        context.warnings.record(&journal);
        // They have been printed, and the run's outcome does not depend on them.
        let _ = journal.sync().await;
    }
}

async fn acquire(
    context: &Context<'_>,
    store: &Store,
    takes_over: bool,
) -> Result<Result<Lock, LockHolder>> {
    let (id, by) = (Some(context.run.clone()), context.by.clone());
    let me = LockHolder { id, by, process: std::process::id(), since: Timestamp::now() };
    let mut taken =
        store.lock(&me).await.map_err(|problem| without_store(context, store, problem))?;
    if taken.is_ok() || !takes_over {
        return Ok(taken);
    }
    let (step, poller) = (context.step("Take the lock over"), Poller::new(HANDOVER, CALM));
    let mut asked = None;
    while let Err(holder) = &taken {
        step.waiting(format!("waiting for {holder} to finish any cut-over"));
        if asked.as_ref() != Some(holder) {
            store.ask_for_lock(holder, &context.by).await?;
            asked = Some(holder.clone());
        }
        if !store.free_if_dead().await? && !poller.wait().await {
            return Ok(taken);
        }
        taken = store.lock(&me).await?;
    }
    step.done("");
    Ok(taken)
}

fn without_store(context: &Context, store: &Store, problem: Problem) -> Problem {
    if store.root().on_disk().is_some() {
        return problem;
    }
    let rollback = context.command("rollback", &["--savepoint", "PATH"]);
    problem.hint(format!(
        "to roll back without that store, make `state` a local folder, and: {rollback}"
    ))
}

async fn keep(context: &Context<'_>, store: &Store, lock: &Lock) -> Infallible {
    loop {
        tokio::time::sleep(RENEWAL).await;
        // A store that is out of reach ends nothing: the next intent cannot be recorded there.
        let _ = confirm(context, store, lock).await;
    }
}

/// Renews the lock, and interrupts the run if it should not go on.
pub(super) async fn confirm(context: &Context<'_>, store: &Store, lock: &Lock) -> Result<()> {
    let reason = match store.renew(lock).await? {
        LockStatus::Held => return Ok(()),
        LockStatus::Wanted(by) => format!("{by} has taken the job over, to roll it back"),
        LockStatus::Lost => "this run has lost its lock".to_owned(),
    };
    context.interrupt.oust(reason.clone());
    Err(Problem::new(reason))
}

fn refusal(context: &Context, store: &Store, holder: &LockHolder) -> Summary {
    let mut problem = Problem::new("another run is working on this job")
        .detail(format!("the lock is held by {holder}"))
        .hint(format!(
            "to have it stop, and roll back: {}",
            context.command("rollback", &["--take-over"])
        ));
    if store.root().on_disk().is_none() {
        let unlock = context.command("unlock", &[]);
        problem.hints.push(format!("if that process is dead, wait a minute, or: {unlock}"));
    }
    Summary::of(Outcome::Refused, problem)
}

/// Frees the lock if its owner shows no sign of life.
pub async fn unlock(context: &Context<'_>) -> Summary {
    let result = context.interrupt.unless_raised(async {
        let store = context.store()?;
        let Some(holder) = store.holder().await? else {
            return Ok(Summary::says(Outcome::Unchanged, "nobody holds the lock"));
        };
        let step = context.step("Watch the lock's owner for a sign of life");
        // Twice, since a dead owner's last renewal may still be on its way.
        for _ in 0..2 {
            if store.free_if_dead().await? {
                step.done("there is none");
                let status = format!("to see what it has left: {}", context.command("status", &[]));
                let account = Problem::new(format!("freed the lock of {holder}")).hint(status);
                return Ok(Summary::of(Outcome::Done, account));
            }
        }
        step.done("it is alive");
        Ok(match store.holder().await? {
            Some(holder) => refusal(context, &store, &holder),
            None => Summary::says(Outcome::Unchanged, "the owner has let go of the lock"),
        })
    });
    // Not `finish`: whatever state the job is in, this command has not been asked about it.
    let summary = result.await.unwrap_or_else(|problem| Summary::of(Outcome::Error, problem));
    Summary { name: context.runbook.name().ok(), ..summary }
}
