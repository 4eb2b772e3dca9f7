//! Acquires the lock, renews it and releases it.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;

use super::poller::{CALM, Poller};
use super::{Environment, RunResult, Summary, finish};
use crate::base::{Problem, Result, RunId};
use crate::journal::{Lock, LockHolder, LockStatus, Outcome, RENEWAL, Store};

/// The owner may first have to wait for a long savepoint.
const TAKE_OVER_TIMEOUT: Duration = Duration::from_secs(1800);

/// Does `work` under the lock. With `takes_over`, it gets the lock from whoever has it.
pub(super) async fn locked(
    env: &Environment<'_>,
    takes_over: bool,
    work: impl AsyncFnOnce(&Lock) -> Result<Summary>,
) -> Summary {
    let result = async {
        let store = env.store()?;
        let lock = match env.interrupt.unless_raised(acquire(env, &store, takes_over)).await? {
            Ok(lock) => lock,
            Err(holder) => return Ok(refusal(env, &store, &holder).with_empty()),
        };
        let result = tokio::select! {
            biased;
            result = work(&lock) => result,
            never = keep(env, &store, &lock) => match never {},
        };
        if let Ok(Summary { result: RunResult { run: Some(run), .. }, .. }) = &result {
            record_late_warnings(env, &store, run).await;
        }
        if let Err(problem) = store.release(&lock).await {
            env.warn(format!("{}. The lock will expire", problem.message));
        }
        result
    };
    let mut summary = finish(env, result.await).await;
    if summary.outcome == Outcome::Error && env.interrupt.has_lost_lock() {
        summary.outcome = Outcome::Refused;
    }
    summary
}

/// Records the warnings that came after the run's last record, such as one about an upload.
async fn record_late_warnings(env: &Environment<'_>, store: &Store, run: &RunId) {
    if !env.warnings.are_recorded()
        && !env.interrupt.has_lost_lock()
        && let Ok(journal) = store.reopen(run).await
    {
        env.warnings.record(&journal);
        // They have been printed, and the run's outcome does not depend on them.
        let _ = journal.sync().await;
    }
}

async fn acquire(
    env: &Environment<'_>,
    store: &Store,
    takes_over: bool,
) -> Result<Result<Lock, LockHolder>> {
    let (id, by) = (Some(env.run.clone()), env.by.clone());
    let me = LockHolder { id, by, process: std::process::id(), since: Timestamp::now() };
    let mut taken = store.lock(&me).await.map_err(|problem| without_store(env, store, problem))?;
    if taken.is_ok() || !takes_over {
        return Ok(taken);
    }
    let (step, poller) = (env.step("Take the lock over"), Poller::new(TAKE_OVER_TIMEOUT, CALM));
    let mut asked = None;
    while let Err(holder) = &taken {
        step.waiting(format!("waiting for {holder} to finish any cutover"));
        if asked.as_ref() != Some(holder) {
            store.ask_for_lock(holder, &env.by).await?;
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

fn without_store(env: &Environment, store: &Store, problem: Problem) -> Problem {
    if store.root().on_disk().is_some() {
        return problem;
    }
    let rollback = env.command("rollback", &["--savepoint", "PATH"]);
    problem.hint(format!(
        "to roll back without that store, set the runbook key `state` to a local folder and run: \
         {rollback}"
    ))
}

async fn keep(env: &Environment<'_>, store: &Store, lock: &Lock) -> Infallible {
    loop {
        tokio::time::sleep(RENEWAL).await;
        // An unreachable store need not end the run here. The next intent would fail anyway.
        let _ = confirm(env, store, lock).await;
    }
}

/// Renews the lock, and interrupts the run if it should not go on.
pub(super) async fn confirm(env: &Environment<'_>, store: &Store, lock: &Lock) -> Result<()> {
    let reason = match store.renew(lock).await? {
        LockStatus::Held => return Ok(()),
        LockStatus::Wanted(by) => format!("{by} has taken the job over, to roll the job back"),
        LockStatus::Lost => "this run has lost its lock".to_owned(),
    };
    env.interrupt.revoke_lock(reason.clone());
    Err(Problem::new(reason))
}

fn refusal(env: &Environment, store: &Store, holder: &LockHolder) -> Summary<()> {
    let mut problem = Problem::new("another run is working on this job")
        .detail(format!("the lock is held by {holder}"))
        .hint(format!(
            "to stop that run and roll back: {}",
            env.command("rollback", &["--take-over"])
        ));
    if store.root().on_disk().is_none() {
        let unlock = env.command("unlock", &[]);
        problem.hints.push(format!("if that process is dead, wait a minute, or: {unlock}"));
    }
    Summary::of_problem(Outcome::Refused, problem)
}

/// Frees the lock if its owner has stopped renewing it.
pub async fn unlock(env: &Environment<'_>) -> Summary<()> {
    let result = env.interrupt.unless_raised(async {
        let store = env.store()?;
        let Some(holder) = store.holder().await? else {
            return Ok(Summary::new(Outcome::Unchanged, "nobody holds the lock"));
        };
        let step = env.step("Check whether the lock's owner is alive");
        // It is checked twice, because a dead owner's last renewal may still be on its way.
        for _ in 0..2 {
            if store.free_if_dead().await? {
                step.done("the owner is not alive");
                let status =
                    format!("to see what that run has left: {}", env.command("status", &[]));
                return Ok(
                    Summary::new(Outcome::Done, format!("freed the lock of {holder}")).hint(status)
                );
            }
        }
        step.done("the owner is alive");
        Ok(match store.holder().await? {
            Some(holder) => refusal(env, &store, &holder),
            None => Summary::new(Outcome::Unchanged, "the owner has released the lock"),
        })
    });
    // This does not use `finish`, because the command has not been asked about the job.
    env.complete(result.await.unwrap_or_else(Summary::from))
}
