//! Ending the outgoing job. A savepoint that is slow or fails never turns into a cancel.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::save::DOUBT;
use super::{Executor, Halt, Walk, patiently};
use crate::base::{JobId, Problem, words};
use crate::checks::before::checkpoint_retained;
use crate::engine::cluster::Cluster;
use crate::engine::events::StepProgress;
use crate::engine::outage;
use crate::engine::poller::{CALM, Poller, URGENT};
use crate::flink::{self, JobState, Operation, SavepointMode};
use crate::journal::{OldJob, Record, StateSource, StopMethod, StopState};
use crate::savepoint;

/// How long a job gets to recover from a failed savepoint.
const RECOVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Its savepoint ends it.
    Wait,
    Cancel,
}

impl Executor<'_> {
    /// Without `may_send`, it only finds out what an earlier process's request has done.
    pub(super) async fn stop(&self, may_send: bool) -> Walk {
        let run = self.run();
        let Some(old) =
            run.attempt().cutover.old.as_ref().filter(|old| old.end != StopMethod::Transition)
        else {
            return Ok(());
        };
        if !matches!(run.attempt().stop, StopState::Done | StopState::Failed(_)) {
            self.end(old, may_send).await?;
        }
        if let StopState::Failed(cause) = &self.run().attempt().stop {
            return Err(self.after_failed_stop(old, cause).await);
        }
        self.choose_checkpoint(old).await
    }

    async fn end(&self, old: &OldJob, may_send: bool) -> Walk {
        let job = old.job.short();
        let mode = match old.end {
            StopMethod::Savepoint { mode, .. } => Some(mode),
            StopMethod::Cancel | StopMethod::Transition => None,
        };
        let step = self.site.step(match mode {
            Some(SavepointMode::KeepRunning) => format!("Take a savepoint of job {job}"),
            Some(SavepointMode::Stop) => format!("Stop job {job} with a savepoint"),
            Some(SavepointMode::Drain) => format!("Drain and stop job {job}"),
            None => format!("Cancel job {job}"),
        });
        loop {
            let failure = match self.run().attempt().stop.clone() {
                StopState::Saving(request) => {
                    self.settle_savepoint(&step, old, &request, may_send).await?
                }
                StopState::Cancelling if !may_send && self.runs_on(&old.job).await? => {
                    Some("the cancel never reached Flink".to_owned())
                }
                _ => None,
            };
            if let Some(cause) = failure {
                self.note(Record::StopFailed { cause });
                return Ok(());
            }
            if mode == Some(SavepointMode::KeepRunning) {
                break;
            }
            let ending = if mode.is_some() { Ending::Wait } else { Ending::Cancel };
            if self.await_end(&step, self.source(), old, ending).await? {
                self.note(Record::Stopped);
                break;
            }
            // With no job to follow, or with a rollback to decide, it is as if it had never stopped.
            if may_send && mode == Some(SavepointMode::Stop) {
                self.end_revived(true).await?;
            } else if let Some(request) = self.run().attempt().request.clone() {
                self.note(Record::WillSavepoint { request });
            }
        }
        step.done("");
        Ok(())
    }

    /// No job is submitted before this one has ended, even with the savepoint in hand. Returns false
    /// if the JobManager that was stopping it has given way to another.
    pub(super) async fn await_end(
        &self,
        step: &StepProgress<'_>,
        cluster: &Cluster,
        old: &OldJob,
        ending: Ending,
    ) -> Walk<bool> {
        let poller = Poller::new(old.timeout, URGENT);
        let mut unlisted_since = None;
        loop {
            let state = cluster.flink().job_state(&old.job).await;
            if !matches!(state, Ok(None)) {
                unlisted_since = None;
            }
            let waiting_for = match state {
                Ok(Some(state)) if state.has_ended() => return Ok(true),
                Ok(None) if unlisted_since.get_or_insert_with(Instant::now).elapsed() > DOUBT => {
                    return Ok(true);
                }
                // Its cluster goes with it, so only a finished job could have given this savepoint.
                Ok(None) | Err(_)
                    if ending == Ending::Wait && cluster.target.starter().is_some() =>
                {
                    return Ok(true);
                }
                Ok(None) => "the cluster does not list the job".to_owned(),
                Ok(Some(state)) if ending == Ending::Cancel && state != JobState::Cancelling => {
                    let sent = cluster.target.cancel(&old.job).await;
                    sent.map_or_else(patiently, |()| Ok(format!("the job is {state}")))?
                }
                Ok(Some(_))
                    if ending == Ending::Wait
                        && poller.elapsed() > DOUBT
                        && self.is_forgotten().await =>
                {
                    return Ok(false);
                }
                Ok(Some(state)) => format!("the job is still {state}"),
                Err(error) => patiently(error)?,
            };
            step.waiting(&waiting_for);
            if !poller.wait().await {
                let timeout = words::duration(old.timeout);
                let message = format!("job {} has not ended after {timeout}", old.job);
                return Err(Halt::Unsure(Problem::new(message).detail(waiting_for)));
            }
        }
    }

    async fn is_forgotten(&self) -> bool {
        let Some(request) = self.run().attempt().request.clone() else { return false };
        matches!(self.source().target.savepoint_result(&request).await, Ok(Operation::Unknown))
    }

    async fn runs_on(&self, job: &JobId) -> flink::Result<bool> {
        let state = self.source().flink().job_state(job).await?;
        Ok(state.is_some_and(|state| !state.has_ended() && state != JobState::Cancelling))
    }

    /// Only a job that is seen to be up again "runs as before".
    async fn after_failed_stop(&self, old: &OldJob, cause: &str) -> Halt {
        let context = self.site.context;
        let mut problem = Problem::new("the savepoint failed").detail(cause);
        if self.run().is_rolling_back() {
            let command = context.command("rollback", &["--cancel"]);
            problem
                .hints
                .push(format!("to cancel the job with no savepoint, and roll back: {command}"));
        }
        let step = self.site.step(format!("Check on job {}", old.job.short()));
        let is_up = self.recovers(&step, &old.job).await;
        if let Ok(Some(failure)) = self.failure_since_request(&old.job).await
            && failure != cause
        {
            problem.details.push(format!("the job failed meanwhile: {failure}"));
        }
        if is_up {
            step.done("it runs");
            return Halt::Refused(problem);
        }
        if !self.run().is_rolling_back() {
            let command = context.command("upgrade", &["--from-checkpoint"]);
            problem.hints.push(format!("to go on from the job's last checkpoint: {command}"));
        }
        Halt::Unsure(problem)
    }

    async fn recovers(&self, step: &StepProgress<'_>, job: &JobId) -> bool {
        let poller = Poller::new(RECOVERY, CALM);
        while poller.wait().await {
            match self.source().listed(job).await {
                Ok(Some(job)) if job.is_up() || !job.is_live() => return job.is_up(),
                Ok(_) => step.waiting("its tasks are not all up"),
                Err(error) => step.waiting(error.to_string()),
            }
        }
        false
    }

    /// Where a task dies in a savepoint, Flink says only that the coordinator is suspending.
    async fn failure_since_request(&self, job: &JobId) -> flink::Result<Option<String>> {
        let Some(asked) = self.run().attempt().down_at else { return Ok(None) };
        self.outwait_cache(asked).await?;
        let (failures, listed) =
            (self.source().flink().failures(job).await?, self.source().listed(job).await?);
        let window = words::between(asked, Timestamp::now());
        let is_recent = |time| listed.as_ref().is_some_and(|job| job.since(time) <= window);
        Ok(failures
            .into_iter()
            .rfind(|failure| is_recent(failure.time))
            .map(|failure| failure.cause))
    }

    /// Only now is it certain which checkpoint is the last.
    async fn choose_checkpoint(&self, OldJob { job, checkpoint, .. }: &OldJob) -> Walk {
        let run = self.run();
        let origin = run.attempt().cutover.new.as_ref().map(|new| &new.origin);
        if origin != Some(&StateSource::LastCheckpoint) || run.attempt().saved.is_some() {
            return Ok(());
        }
        let step = self.site.step("Find its last checkpoint");
        let look = async || Ok(self.final_checkpoints(job).await?);
        let checkpoints = outage::despite_silence(self.site.context, look).await?;
        let path = match (checkpoint_retained::latest_path(&checkpoints), checkpoint) {
            (None, Some(earlier)) if self.source().target.starter().is_some() => {
                savepoint::last_checkpoint(&self.site.context.storage, earlier).await
            }
            (path, _) => path.map(Into::into),
        };
        self.record_snapshot(
            path.ok_or_else(|| Problem::new(format!("Flink shows no checkpoint of job {job}")))?,
        );
        step.done("");
        Ok(())
    }

    /// The statistics of a job that has ended, once Flink's cache cannot hold older ones.
    pub(super) async fn final_checkpoints(&self, job: &JobId) -> flink::Result<flink::Checkpoints> {
        self.outwait_cache(self.run().attempt().stopped_at.unwrap_or_else(Timestamp::now)).await?;
        self.source().flink().checkpoints(job).await
    }

    async fn outwait_cache(&self, since: Timestamp) -> flink::Result<()> {
        let cache_time = self.source().flink().cluster().await?.cache_time;
        let passed = words::between(since, Timestamp::now());
        tokio::time::sleep((cache_time + CALM).saturating_sub(passed)).await;
        Ok(())
    }
}
