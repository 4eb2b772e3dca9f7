//! Finds out what became of a request for a savepoint. If that is unknown, it is never called
//! failed.

use std::time::Duration;

use tokio::time::Instant;

use super::intents::stopped_by_another_run;
use super::stop::{final_checkpoints, last_checkpoint_on_storage};
use super::{Executor, Halt, StepResult, keep_waiting};
use crate::base::{Problem, words};
use crate::checks::duplicates::Written;
use crate::engine::events::StepProgress;
use crate::engine::poller::{CALM, Poller, URGENT};
use crate::flink::{self, Error, JobState, SavepointMode, SavepointRequest, SavepointStatus};
use crate::journal::{OldJob, Phase, Record, StopState};
use crate::savepoint;

/// For how long Flink has to answer "not found" before flinkup believes it. A single 404 may come
/// from a standby JobManager.
pub const NOT_FOUND_DELAY: Duration = Duration::from_secs(2);

enum SavepointOutcome {
    Written(String),
    Failed(String),
    /// Flink has carried out another run's request, which had the same trigger id.
    OfAnotherRun(String),
    /// The cluster knows neither the request nor the job, and no savepoint can be seen.
    Lost,
}

/// Records the savepoint, or returns why it failed.
pub async fn await_savepoint(
    executor: &Executor<'_>,
    step: &StepProgress<'_>,
    old: &OldJob,
    request: &SavepointRequest,
    may_send: bool,
) -> StepResult<Option<String>> {
    match poll_until_known(executor, step, request, old.timeout, may_send).await? {
        SavepointOutcome::Written(path) => executor.record_snapshot(path),
        SavepointOutcome::Failed(cause) => {
            let target = &executor.source().target;
            // Otherwise the operator would try again, with nobody there to start the next job.
            if is_suspension(executor, request)
                && target.savepoint_result(request).await? != SavepointStatus::Unknown
            {
                target.withdraw_savepoint(request).await?;
            }
            return Ok(Some(cause));
        }
        // Green does not need this savepoint, so the run can go on without it.
        SavepointOutcome::Lost if executor.run().phase() == Phase::StoppingBlue => {
            return Ok(Some("the cluster has lost the job".into()));
        }
        SavepointOutcome::Lost => {
            let problem = Problem::new("the savepoint's outcome is unknown").detail(format!(
                "if the savepoint did complete, it is a folder with a `_metadata` file in {}. \
                 Use that folder in place of a checkpoint",
                request.directory
            ));
            return Err(Halt::NeedsPerson(job_is_lost(executor, old, problem).await));
        }
        SavepointOutcome::OfAnotherRun(path) => {
            let deploy = executor.env.command("deploy", &["--savepoint", &path]);
            let problem = stopped_by_another_run(&old.job)
                .hint(format!("if that run starts no job: {deploy}"));
            executor.record(Record::StopFailed { cause: problem.message.clone() });
            return Err(Halt::NeedsPerson(problem));
        }
    }
    Ok(None)
}

/// Adds where the state of a job is that the cluster no longer knows, and how to start from there.
pub async fn job_is_lost(executor: &Executor<'_>, old: &OldJob, mut problem: Problem) -> Problem {
    let (env, checkpoint) = (executor.env, last_checkpoint_on_storage(executor, old).await);
    let state = match (&checkpoint, &old.checkpoint) {
        (Some(path), _) => format!("Its last retained checkpoint is {path}"),
        (None, Some(earlier)) => format!(
            "This machine cannot see its checkpoints. The last one is the `chk-` folder with the \
             highest number next to {earlier}"
        ),
        (None, None) => {
            "It had no checkpoint on storage, so only an earlier savepoint holds its state"
                .to_owned()
        }
    };
    let job = &old.job;
    let cause = "as happens when a JobManager without high availability restarts";
    problem.details.insert(0, format!("the cluster no longer knows job {job}, {cause}. {state}"));
    // A rollback has a savepoint of its own to start from.
    if executor.run().is_rolling_back() {
        return problem;
    }
    let start =
        |command| env.command(command, &["--savepoint", checkpoint.as_deref().unwrap_or("PATH")]);
    problem
        .hint(format!("to start the old build from that checkpoint: {}", start("rollback")))
        .hint(format!(
            "to start the build in the runbook's `to` from that checkpoint: {}",
            start("deploy")
        ))
}

async fn poll_until_known(
    executor: &Executor<'_>,
    step: &StepProgress<'_>,
    request: &SavepointRequest,
    timeout: Duration,
    may_send: bool,
) -> StepResult<SavepointOutcome> {
    let (target, poller) = (&executor.source().target, Poller::new(timeout, URGENT));
    let is_inherited = executor.inherited.as_ref().is_some_and(
        |run| matches!(&run.attempt().stop, StopState::Saving(it) if it.trigger == request.trigger),
    );
    // Any other error leaves it open whether the request arrived, and polling will tell.
    if may_send
        && !is_inherited
        && let Err(error @ (Error::Denied { .. } | Error::Flink { status: 400, .. })) =
            target.request_savepoint(request).await
    {
        return Ok(SavepointOutcome::Failed(error.to_string()));
    }
    let mut unknown_since = None;
    loop {
        let waiting_for = match poll(executor, request, may_send, &mut unknown_since).await {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => "the savepoint is still being written".to_owned(),
            Err(error) => keep_waiting(error)?,
        };
        step.waiting(&waiting_for);
        if poller.wait().await {
            continue;
        }
        if is_suspension(executor, request)
            && target.withdraw_savepoint(request).await.is_ok()
            && let Ok(Some(outcome)) = poll(executor, request, false, &mut None).await
        {
            return Ok(outcome);
        }
        let message =
            format!("the savepoint's outcome is unknown after {}", words::duration(timeout));
        let later = format!("it may still complete, in {}", request.directory);
        return Err(Halt::Resumable(Problem::new(message).detail(waiting_for).detail(later)));
    }
}

async fn poll(
    executor: &Executor<'_>,
    request: &SavepointRequest,
    may_send: bool,
    unknown_since: &mut Option<Instant>,
) -> flink::Result<Option<SavepointOutcome>> {
    let (target, is_suspension) = (&executor.source().target, is_suspension(executor, request));
    let send_or_withdraw = || match may_send {
        true => target.request_savepoint(request),
        false => target.withdraw_savepoint(request),
    };
    let operation = target.savepoint_result(request).await?;
    if operation != SavepointStatus::Unknown {
        *unknown_since = None;
    }
    Ok(match operation {
        SavepointStatus::InProgress => None,
        SavepointStatus::Written(path) | SavepointStatus::WrittenThenFailed { path, .. }
            if !is_suspension && !savepoint::is_of(&path, &request.job, &request.directory) =>
        {
            Some(SavepointOutcome::OfAnotherRun(path))
        }
        SavepointStatus::Written(path) => Some(SavepointOutcome::Written(path)),
        SavepointStatus::WrittenThenFailed { path, cause } => {
            executor
                .env
                .warn(format!("the savepoint is good, but the job failed as it stopped: {cause}"));
            Some(SavepointOutcome::Written(path))
        }
        SavepointStatus::Failed(cause) => Some(SavepointOutcome::Failed(cause)),
        // The resource itself shows that the request never arrived.
        SavepointStatus::Unknown if is_suspension => match send_or_withdraw().await {
            Err(Error::Flink { cause, .. }) => Some(SavepointOutcome::Failed(cause)),
            sent => sent.map(|()| None)?,
        },
        SavepointStatus::Unknown
            if unknown_since.get_or_insert_with(Instant::now).elapsed() < NOT_FOUND_DELAY =>
        {
            tokio::time::sleep(CALM).await;
            None
        }
        SavepointStatus::Unknown => match target.flink().job_state(&request.job).await? {
            Some(state) if !state.has_ended() => {
                if may_send {
                    // If a savepoint is complete, the job may have committed its output up to that
                    // savepoint and then have been recovered from an earlier checkpoint.
                    if savepoint::find(&executor.env.storage, &request.directory, &request.job)
                        .await
                        .is_some()
                    {
                        executor.record(Record::Revived { written: Written::Unknown });
                    }
                    // The downtime counts from the request that takes effect.
                    executor.record(Record::WillSavepoint { request: request.clone() });
                    *unknown_since = None;
                }
                send_or_withdraw().await.map(|()| None)?
            }
            state => Some(outcome_after_end(executor, request, state).await?),
        },
    })
}

/// Flink forgets the result of a request after five minutes. The savepoint can still be told from
/// any other, because it is in this run's own subdirectory.
async fn outcome_after_end(
    executor: &Executor<'_>,
    request: &SavepointRequest,
    state: Option<JobState>,
) -> flink::Result<SavepointOutcome> {
    let SavepointRequest { job, directory, mode, .. } = request;
    let checkpoints = match state {
        Some(_) => final_checkpoints(executor, job).await?,
        None => Default::default(),
    };
    // The state is read again, because a cluster that has exited meanwhile shows no savepoint.
    let is_known = executor.source().flink().job_state(job).await?.is_some();
    let Some(state) = state.filter(|_| is_known) else {
        let found = savepoint::find(&executor.env.storage, directory, job).await;
        return Ok(found.map_or(SavepointOutcome::Lost, SavepointOutcome::Written));
    };
    let may_checkpoint_later = match mode {
        SavepointMode::KeepRunning => true,
        // A later checkpoint means that the job ran on, so the savepoint is not its last state.
        SavepointMode::Stop => false,
        // A drain ends the input, so Flink triggers one more checkpoint, which sometimes completes.
        SavepointMode::Drain => state == JobState::Finished,
    };
    let last_checkpoint = checkpoints.latest.map_or(0, |checkpoint| checkpoint.id);
    let path = (checkpoints.latest_savepoint)
        .filter(|saved| saved.id > last_checkpoint || may_checkpoint_later)
        .and_then(|saved| saved.external_path)
        .filter(|path| savepoint::is_of(path, job, directory));
    let failure = || SavepointOutcome::Failed(format!("the job is {state}, and took no savepoint"));
    Ok(path.map_or_else(failure, SavepointOutcome::Written))
}

fn is_suspension(executor: &Executor, request: &SavepointRequest) -> bool {
    executor.source().capabilities().stops_by_suspension
        && request.mode != SavepointMode::KeepRunning
}
