//! Stops the old job. A savepoint that is slow or that fails never turns into a cancel.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::savepoint::{NOT_FOUND_DELAY, await_savepoint, job_is_lost};
use super::{Executor, Halt, StepResult, blue_green, intents, keep_waiting, reconcile, revival};
use crate::base::{JobId, Problem, words};
use crate::engine::cluster::Cluster;
use crate::engine::events::StepProgress;
use crate::engine::poller::{CALM, Poller, URGENT};
use crate::flink::{self, Checkpoints, JobState, SavepointMode, SavepointStatus};
use crate::journal::{OldJob, Record, StopState};
use crate::savepoint;

/// How long a job gets to recover from a failed savepoint.
const RECOVERY_TIME: Duration = Duration::from_secs(30);

pub async fn stop_old_job(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    let old = run.attempt().cutover.old.as_ref().expect("the step applies only to an old job");
    intents::record_stop(executor, old)
        .await
        .map_err(|halt| blue_green::fail_promotion(executor, halt))?;
    finish_stop(executor, true).await?;
    let StopState::Failed(cause) = executor.run().attempt().stop.clone() else { return Ok(()) };
    let halt = check_after_failed_stop(executor, old, &cause).await;
    if reconcile::record_if_blue_ended(executor).await? {
        return Ok(());
    }
    Err(blue_green::after_failed_stop(executor, halt))
}

/// Brings a recorded stop to its end. Without `may_send`, no savepoint and no first cancel is asked
/// for, so this only finds out what an earlier process has done.
pub async fn finish_stop(executor: &Executor<'_>, may_send: bool) -> StepResult {
    let run = executor.run();
    let is_open = matches!(
        run.attempt().stop,
        StopState::Saving(_) | StopState::Saved | StopState::Cancelling
    );
    let Some(old) = run.attempt().cutover.old.as_ref().filter(|_| is_open) else { return Ok(()) };
    let (job, mode) = (old.job.short(), old.savepoint_mode());
    let step = executor.env.step(match mode {
        Some(SavepointMode::KeepRunning) => format!("Take a savepoint of job {job}"),
        Some(SavepointMode::Stop) => format!("Stop job {job} with a savepoint"),
        Some(SavepointMode::Drain) => format!("Drain and stop job {job}"),
        None => format!("Cancel job {job}"),
    });
    let is_running = |state: JobState| !state.has_ended() && state != JobState::Cancelling;
    loop {
        let failure = match executor.run().attempt().stop.clone() {
            StopState::Saving(request) => {
                await_savepoint(executor, &step, old, &request, may_send).await?
            }
            StopState::Cancelling if !may_send => {
                let state = executor.source().flink().job_state(&old.job).await?;
                state.is_some_and(is_running).then(|| "the cancel never reached Flink".to_owned())
            }
            _ => None,
        };
        if let Some(cause) = failure {
            executor.record(Record::StopFailed { cause });
            return Ok(());
        }
        if mode == Some(SavepointMode::KeepRunning) {
            break;
        }
        if await_end(executor, &step, executor.source(), old, mode.is_none()).await? {
            executor.record(Record::Stopped);
            break;
        }
        // A new JobManager has recovered the job, or someone has undone its suspension. The stop
        // then counts as not having happened, unless a new job can still restore the savepoint.
        let is_suspension = executor.source().capabilities().stops_by_suspension;
        if may_send && mode == Some(SavepointMode::Stop) && !is_suspension {
            revival::end_revived(executor, true).await?;
        } else if let Some(request) = executor.run().attempt().request.clone() {
            executor.record(Record::WillSavepoint { request });
        }
    }
    step.done("");
    Ok(())
}

/// No job is submitted before the old one has ended, even if its savepoint is complete. Returns
/// false if the JobManager that was stopping the job has been replaced.
pub async fn await_end(
    executor: &Executor<'_>,
    step: &StepProgress<'_>,
    cluster: &Cluster,
    old: &OldJob,
    cancels: bool,
) -> StepResult<bool> {
    let (poller, mut unlisted_since) = (Poller::new(old.timeout, URGENT), None);
    let is_request_forgotten = async || {
        let Some(request) = executor.run().attempt().request.clone() else { return false };
        matches!(cluster.target.savepoint_result(&request).await, Ok(SavepointStatus::Unknown))
    };
    loop {
        let state = cluster.flink().job_state(&old.job).await;
        if !matches!(state, Ok(None)) {
            unlisted_since = None;
        }
        let waiting_for = match state {
            Ok(Some(state)) if state.has_ended() => return Ok(true),
            Ok(None)
                if unlisted_since.get_or_insert_with(Instant::now).elapsed() > NOT_FOUND_DELAY =>
            {
                return Ok(true);
            }
            // The savepoint is complete and the cluster is exiting, so the job has finished.
            Ok(None) | Err(_) if !cancels && cluster.capabilities().ends_with_job => {
                return Ok(true);
            }
            Ok(None) => "the cluster does not list the job".to_owned(),
            Ok(Some(state)) if cancels && state != JobState::Cancelling => {
                let sent = cluster.target.cancel(&old.job).await;
                sent.map_or_else(keep_waiting, |()| Ok(format!("the job is {state}")))?
            }
            Ok(Some(_))
                if !cancels
                    && poller.elapsed() > NOT_FOUND_DELAY
                    && is_request_forgotten().await =>
            {
                return Ok(false);
            }
            Ok(Some(state)) => format!("the job is still {state}"),
            Err(error) => keep_waiting(error)?,
        };
        step.waiting(&waiting_for);
        if !poller.wait().await {
            let message =
                format!("job {} has not ended after {}", old.job, words::duration(old.timeout));
            return Err(Halt::Resumable(Problem::new(message).detail(waiting_for)));
        }
    }
}

/// The run is refused only if the job is seen to be up again, since exit 1 promises that it runs.
async fn check_after_failed_stop(executor: &Executor<'_>, old: &OldJob, cause: &str) -> Halt {
    let (env, run, source) = (executor.env, executor.run(), executor.source());
    let saves = old.savepoint_mode().is_some();
    let headline = if saves { "the savepoint failed" } else { "the job was not stopped" };
    let mut problem = Problem::new(headline).detail(cause);
    if run.is_rolling_back() && saves {
        let command = env.command("rollback", &["--cancel"]);
        problem
            .hints
            .push(format!("to cancel the job with no savepoint, and roll back: {command}"));
    }
    let step = env.step(format!("Check whether job {} still runs", old.job.short()));
    let (poller, mut is_up, mut is_lost) = (Poller::new(RECOVERY_TIME, CALM), false, false);
    while !is_up && poller.wait().await {
        match source.flink().jobs().await {
            Ok(jobs) => {
                let own = jobs.iter().find(|job| job.id == old.job);
                // If another run has replaced the job by now, `resume` can close this one.
                let others = executor.context.history.unknown_jobs(&run, &jobs).into_iter();
                let mut running =
                    own.into_iter().chain(others.filter(|_| executor.inherited.is_some()));
                (is_up, is_lost) = (running.any(|job| job.is_up()), own.is_none());
                if own.is_some_and(|job| !job.is_live()) {
                    break;
                }
                step.waiting("not all of its tasks are running");
            }
            Err(error) => step.waiting(error.to_string()),
        }
    }
    if let Ok(Some(failure)) = failure_since_request(executor, &old.job).await
        && failure != cause
    {
        problem.details.push(format!("the job failed meanwhile: {failure}"));
    }
    if is_up {
        step.done("it runs");
        return Halt::Refused(problem);
    }
    if !run.is_rolling_back() && !run.is_side_by_side() {
        if is_lost {
            return Halt::NeedsPerson(job_is_lost(executor, old, problem).await);
        }
        let command = env.command("upgrade", &["--from-checkpoint"]);
        problem.hints.push(format!("to go on from the job's last checkpoint: {command}"));
    }
    Halt::Resumable(problem)
}

/// If a task fails during a savepoint, the savepoint's error only says that the coordinator
/// stopped.
async fn failure_since_request(
    executor: &Executor<'_>,
    job: &JobId,
) -> flink::Result<Option<String>> {
    let (Some(asked), source) = (executor.run().attempt().down_at, executor.source()) else {
        return Ok(None);
    };
    wait_out_cache(source, asked).await?;
    let (failures, listed) = (source.flink().failures(job).await?, source.listed(job).await?);
    let window = words::between(asked, Timestamp::now());
    let is_recent = |time| listed.as_ref().is_some_and(|job| job.since(time) <= window);
    Ok(failures.into_iter().rfind(|failure| is_recent(failure.time)).map(|failure| failure.cause))
}

pub async fn last_checkpoint_on_storage(executor: &Executor<'_>, old: &OldJob) -> Option<String> {
    savepoint::last_checkpoint(&executor.env.storage, old.checkpoint.as_ref()?).await
}

/// The statistics of a job that has ended. It waits until Flink's cache cannot hold older ones.
pub async fn final_checkpoints(executor: &Executor<'_>, job: &JobId) -> flink::Result<Checkpoints> {
    let ended = executor.run().attempt().stopped_at.unwrap_or_else(Timestamp::now);
    wait_out_cache(executor.source(), ended).await?;
    executor.source().flink().checkpoints(job).await
}

async fn wait_out_cache(cluster: &Cluster, since: Timestamp) -> flink::Result<()> {
    let cache_time = cluster.flink().cluster().await?.cache_time + CALM;
    tokio::time::sleep(cache_time.saturating_sub(words::between(since, Timestamp::now()))).await;
    Ok(())
}
