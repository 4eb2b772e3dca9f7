//! The checkpoint that `--from-checkpoint` restores: a fresh one if the job can take it, and in any
//! case the last one that the job has completed.

use std::time::Duration;

use super::stop::{final_checkpoints, last_checkpoint_on_storage};
use super::{Executor, StepResult};
use crate::base::{JobId, Problem, TriggerId};
use crate::checks::before::checkpoint_retained;
use crate::engine::outage;
use crate::graph::{self, LatestCheckpoint};
use crate::journal::{OldJob, StateSource, StopState};
use crate::savepoint;

/// A checkpoint changes nothing, so it needs no intent. If it fails, the job's previous one is used.
pub async fn trigger_checkpoint(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    let old = run.attempt().cutover.old.as_ref().expect("the step applies only to an old job");
    let timeout = old.last_checkpoint_timeout.expect("the step applies only to a healthy job");
    let step = executor.env.step(format!("Take a checkpoint of job {}", old.job.short()));
    let (flink, trigger) = (executor.source().flink(), TriggerId::random());
    let result = async {
        flink.request_checkpoint(&old.job, &trigger).await?;
        executor.source().await_checkpoint(&old.job, &trigger, timeout).await
    };
    match result.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(()) => step.done(""),
        Err(cause) => {
            executor.env.warn(format!(
                "the job has taken no fresh checkpoint, so more input will be read again: {cause}"
            ));
            executor.unread_trigger.set(Some(trigger));
        }
    }
    Ok(())
}

/// Only once the job has ended is it certain which checkpoint is its last.
pub async fn record_last_checkpoint(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    let attempt = run.attempt();
    let origin = attempt.cutover.new.as_ref().map(|new| &new.origin);
    let (Some(StateSource::LastCheckpoint), Some(old), StopState::Done, None) =
        (origin, &attempt.cutover.old, &attempt.stop, &attempt.saved)
    else {
        return Ok(());
    };
    let step = executor.env.step("Find the job's last checkpoint");
    // A cluster that ends with its job would wait for five minutes for someone to read this.
    if let Some(trigger) = executor.unread_trigger.take()
        && executor.source().capabilities().ends_with_job
    {
        let _ =
            executor.source().await_checkpoint(&old.job, &trigger, Duration::from_secs(1)).await;
    }
    let mut path = listed_at_once(executor, old).await;
    if path.is_none() {
        path = in_statistics(executor, &old.job).await?;
    }
    if path.is_none() {
        path = last_checkpoint_on_storage(executor, old).await;
    }
    let missing = || Problem::new(format!("Flink shows no checkpoint of job {}", old.job));
    executor.record_snapshot(path.ok_or_else(missing)?);
    step.done("");
    Ok(())
}

/// Flink's statistics can be 3 s old, but the job's directory is current: no checkpoint completes
/// after a cancel has begun. The JobManager lists it if it can, because it has written those files
/// itself, and this machine could see them late.
async fn listed_at_once(executor: &Executor<'_>, old: &OldJob) -> Option<String> {
    // A job that had completed no checkpoint shows only the snapshot of an earlier job.
    let is_own = |path: &&str| path.contains(&format!("/{}/chk-", old.job));
    let (earlier, source) = (old.checkpoint.as_deref().filter(is_own)?, executor.source());
    if source.capabilities().ends_with_job {
        return last_checkpoint_on_storage(executor, old).await;
    }
    let question = graph::latest_checkpoint_program(&savepoint::metadata_file(earlier));
    let LatestCheckpoint { folder } = source.ask_for(question).await.ok()?.ok()?;
    Some(format!("{}/{}", earlier.rsplit_once("/chk-")?.0, folder?))
}

async fn in_statistics(executor: &Executor<'_>, job: &JobId) -> StepResult<Option<String>> {
    let read = async || Ok(final_checkpoints(executor, job).await?);
    let checkpoints = outage::retry_until_answered(executor.env, read).await?;
    Ok(checkpoint_retained::latest_path(&checkpoints).map(Into::into))
}
