//! Ending the outgoing job.
//!
//! A savepoint that is slow or fails never turns into a cancel, and one whose result is unknown is
//! never called failed.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::declare::stopped_by_another;
use super::{Halt, Walk, Walker, patiently};
use crate::base::{JobId, Problem, words};
use crate::checks::before::checkpoint_retained;
use crate::checks::duplicates::Written;
use crate::engine::Event;
use crate::engine::cluster::Cluster;
use crate::engine::events::Step;
use crate::engine::pace::{CALM, Pace, URGENT};
use crate::flink::{self, Error, JobState, Operation, SavepointMode, SavepointRequest};
use crate::journal::{End, Origin, Outgoing, Record, Stop};
use crate::savepoint;

/// How long Flink has to deny a request or a job before we believe it. One 404 may come from a
/// standby JobManager.
const DOUBT: Duration = Duration::from_secs(2);
/// How long a job gets to recover from a failed savepoint.
const RECOVERY: Duration = Duration::from_secs(30);

/// What became of a request for a savepoint.
enum Fate {
    Written(String),
    Failed(String),
    /// Flink has taken another run's request under the same trigger id.
    Foreign(String),
    Untraceable,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Its savepoint ends it.
    Wait,
    Cancel,
}

impl Walker<'_> {
    /// Without `may_send`, it only finds out what an earlier process's request has done.
    pub(super) async fn stop(&self, may_send: bool) -> Walk {
        let run = self.run();
        let Some(old) = run.leg().course.old.as_ref().filter(|old| old.end != End::Transition)
        else {
            return Ok(());
        };
        if !matches!(run.leg().stop, Stop::Done | Stop::Failed(_)) {
            self.end(old, may_send).await?;
        }
        if let Stop::Failed(cause) = &self.run().leg().stop {
            return Err(self.after_failed_stop(old, cause).await);
        }
        self.choose_checkpoint(old).await
    }

    async fn end(&self, old: &Outgoing, may_send: bool) -> Walk {
        let job = old.job.short();
        let mode = match old.end {
            End::Savepoint { mode, .. } => Some(mode),
            End::Cancel | End::Transition => None,
        };
        let step = self.site.step(match mode {
            Some(SavepointMode::KeepRunning) => format!("Take a savepoint of job {job}"),
            Some(SavepointMode::Stop) => format!("Stop job {job} with a savepoint"),
            Some(SavepointMode::Drain) => format!("Drain and stop job {job}"),
            None => format!("Cancel job {job}"),
        });
        loop {
            let failure = match self.run().leg().stop.clone() {
                Stop::Saving(request) => {
                    self.settle_savepoint(&step, old, &request, may_send).await?
                }
                Stop::Cancelling if !may_send && self.runs_on(&old.job).await? => {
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
            } else if let Some(request) = self.run().leg().request.clone() {
                self.note(Record::WillSavepoint { request });
            }
        }
        step.done("");
        Ok(())
    }

    /// Records the savepoint, or returns why it failed.
    async fn settle_savepoint(
        &self,
        step: &Step<'_>,
        old: &Outgoing,
        request: &SavepointRequest,
        may_send: bool,
    ) -> Walk<Option<String>> {
        match self.save(step, request, old.timeout, may_send).await? {
            Fate::Written(path) => self.record_snapshot(path),
            Fate::Failed(cause) => {
                let target = &self.source().target;
                // Or the operator would try again, with nobody there to start the next job.
                if self.is_suspension(request)
                    && target.savepoint_result(request).await? != Operation::Unknown
                {
                    target.withdraw_savepoint(request).await?;
                }
                return Ok(Some(cause));
            }
            Fate::Untraceable => return Err(Halt::Stuck(untraceable(request))),
            Fate::Foreign(path) => {
                let deploy = self.site.context.command("deploy", &["--savepoint", &path]);
                let problem =
                    stopped_by_another(&old.job).hint(format!("if it starts none: {deploy}"));
                self.note(Record::StopFailed { cause: problem.message.clone() });
                return Err(Halt::Stuck(problem));
            }
        }
        Ok(None)
    }

    async fn save(
        &self,
        step: &Step<'_>,
        request: &SavepointRequest,
        timeout: Duration,
        may_send: bool,
    ) -> Walk<Fate> {
        let pace = Pace::new(timeout, URGENT);
        let is_inherited = self.inherited.as_ref().is_some_and(|run| {
            matches!(&run.leg().stop, Stop::Saving(earlier) if earlier.trigger == request.trigger)
        });
        if may_send && !is_inherited {
            let sent = self.source().target.request_savepoint(request).await;
            // Any other error leaves it open whether the request arrived. Asking will tell.
            if let Err(error @ (Error::Denied { .. } | Error::Flink { status: 400, .. })) = sent {
                return Ok(Fate::Failed(error.to_string()));
            }
        }
        let mut unknown_since = None;
        loop {
            let waiting_for = match self.ask(request, may_send, &mut unknown_since).await {
                Ok(Some(fate)) => return Ok(fate),
                Ok(None) => "the savepoint is still being written".to_owned(),
                Err(error) => patiently(error)?,
            };
            step.waiting(&waiting_for);
            if !pace.wait().await {
                if self.is_suspension(request)
                    && self.source().target.withdraw_savepoint(request).await.is_ok()
                    && let Ok(Some(fate)) = self.ask(request, false, &mut None).await
                {
                    return Ok(fate);
                }
                let timeout = words::duration(timeout);
                let problem =
                    Problem::new(format!("the savepoint's outcome is unknown after {timeout}"))
                        .detail(waiting_for)
                        .detail(format!("it may still complete, in {}", request.directory));
                return Err(Halt::Unsure(problem));
            }
        }
    }

    async fn ask(
        &self,
        request: &SavepointRequest,
        may_send: bool,
        unknown_since: &mut Option<Instant>,
    ) -> flink::Result<Option<Fate>> {
        let operation = self.source().target.savepoint_result(request).await?;
        if operation != Operation::Unknown {
            *unknown_since = None;
        }
        Ok(match operation {
            Operation::InProgress => None,
            Operation::Written(path) | Operation::WrittenThenFailed { path, .. }
                if !self.is_suspension(request)
                    && !savepoint::is_of(&path, &request.job, &request.directory) =>
            {
                Some(Fate::Foreign(path))
            }
            Operation::Written(path) => Some(Fate::Written(path)),
            Operation::WrittenThenFailed { path, cause } => {
                self.site.warn(format!(
                    "the savepoint is good, but the job failed as it stopped: {cause}"
                ));
                Some(Fate::Written(path))
            }
            Operation::Failed(cause) => Some(Fate::Failed(cause)),
            // The resource itself shows that it never arrived.
            Operation::Unknown if self.is_suspension(request) => {
                let target = &self.source().target;
                let sent = if may_send {
                    target.request_savepoint(request)
                } else {
                    target.withdraw_savepoint(request)
                };
                match sent.await {
                    Err(Error::Flink { cause, .. }) => Some(Fate::Failed(cause)),
                    sent => sent.map(|()| None)?,
                }
            }
            Operation::Unknown
                if unknown_since.get_or_insert_with(Instant::now).elapsed() < DOUBT =>
            {
                tokio::time::sleep(CALM).await;
                None
            }
            Operation::Unknown => match self.source().flink().job_state(&request.job).await? {
                Some(state) if !state.has_ended() && may_send => {
                    // A whole savepoint means that the job may have committed up to it, and gone back.
                    let storage = &self.site.context.storage;
                    if savepoint::find(storage, &request.directory, &request.job).await.is_some() {
                        self.note(Record::Revived { written: Written::Unknown });
                    }
                    // Again, since the downtime counts from the request that takes effect.
                    self.note(Record::WillSavepoint { request: request.clone() });
                    *unknown_since = None;
                    self.source().target.request_savepoint(request).await?;
                    None
                }
                Some(state) if !state.has_ended() => {
                    self.source().target.withdraw_savepoint(request).await?;
                    None
                }
                state => Some(self.trace(request, state).await?),
            },
        })
    }

    /// Flink forgets a result after five minutes. The run's own subdirectory still tells its
    /// savepoint from any other.
    async fn trace(
        &self,
        request: &SavepointRequest,
        state: Option<JobState>,
    ) -> flink::Result<Fate> {
        let Some(state) = state else {
            let found =
                savepoint::find(&self.site.context.storage, &request.directory, &request.job).await;
            return Ok(found.map_or(Fate::Untraceable, Fate::Written));
        };
        let checkpoints = self.final_checkpoints(&request.job).await?;
        let last_checkpoint = checkpoints.latest.map_or(0, |checkpoint| checkpoint.id);
        // A later checkpoint means that the job ran on, and the savepoint is not its last state.
        let path = (checkpoints.latest_savepoint.filter(|saved| saved.id > last_checkpoint))
            .and_then(|saved| saved.external_path)
            .filter(|path| savepoint::is_of(path, &request.job, &request.directory));
        Ok(path
            .map_or_else(|| Fate::Failed(format!("the job is {state} without it")), Fate::Written))
    }

    /// No job is submitted before this one has ended, even with the savepoint in hand. Returns false
    /// if the JobManager that was stopping it has given way to another.
    pub(super) async fn await_end(
        &self,
        step: &Step<'_>,
        cluster: &Cluster,
        old: &Outgoing,
        ending: Ending,
    ) -> Walk<bool> {
        let pace = Pace::new(old.timeout, URGENT);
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
                        && pace.elapsed() > DOUBT
                        && self.is_forgotten().await =>
                {
                    return Ok(false);
                }
                Ok(Some(state)) => format!("the job is still {state}"),
                Err(error) => patiently(error)?,
            };
            step.waiting(&waiting_for);
            if !pace.wait().await {
                let timeout = words::duration(old.timeout);
                let message = format!("job {} has not ended after {timeout}", old.job);
                return Err(Halt::Unsure(Problem::new(message).detail(waiting_for)));
            }
        }
    }

    fn is_suspension(&self, request: &SavepointRequest) -> bool {
        self.source().target.operator().is_some() && request.mode != SavepointMode::KeepRunning
    }

    async fn is_forgotten(&self) -> bool {
        let Some(request) = self.run().leg().request.clone() else { return false };
        matches!(self.source().target.savepoint_result(&request).await, Ok(Operation::Unknown))
    }

    async fn runs_on(&self, job: &JobId) -> flink::Result<bool> {
        let state = self.source().flink().job_state(job).await?;
        Ok(state.is_some_and(|state| !state.has_ended() && state != JobState::Cancelling))
    }

    /// Only a job that is seen to be up again "runs as before".
    async fn after_failed_stop(&self, old: &Outgoing, cause: &str) -> Halt {
        let context = self.site.context;
        let mut problem = Problem::new("the savepoint failed").detail(cause);
        if self.run().is_going_back() {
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
        if !self.run().is_going_back() {
            let command = context.command("upgrade", &["--from-checkpoint"]);
            problem.hints.push(format!("to go on from the job's last checkpoint: {command}"));
        }
        Halt::Unsure(problem)
    }

    async fn recovers(&self, step: &Step<'_>, job: &JobId) -> bool {
        let pace = Pace::new(RECOVERY, CALM);
        while pace.wait().await {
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
        let Some(asked) = self.run().leg().down_at else { return Ok(None) };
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
    async fn choose_checkpoint(&self, Outgoing { job, checkpoint, .. }: &Outgoing) -> Walk {
        let run = self.run();
        let origin = run.leg().course.new.as_ref().map(|new| &new.origin);
        if origin != Some(&Origin::LastCheckpoint) || run.leg().saved.is_some() {
            return Ok(());
        }
        let step = self.site.step("Find its last checkpoint");
        let checkpoints = self.final_checkpoints(job).await?;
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
        self.outwait_cache(self.run().leg().stopped_at.unwrap_or_else(Timestamp::now)).await?;
        self.source().flink().checkpoints(job).await
    }

    async fn outwait_cache(&self, since: Timestamp) -> flink::Result<()> {
        let staleness = self.source().flink().cluster().await?.staleness;
        let passed = words::between(since, Timestamp::now());
        tokio::time::sleep((staleness + CALM).saturating_sub(passed)).await;
        Ok(())
    }

    pub(super) fn record_snapshot(&self, path: String) {
        self.site.context.observer.event(Event::Savepoint(&path));
        self.note(Record::Saved { path });
    }
}

fn untraceable(request: &SavepointRequest) -> Problem {
    Problem::new("the savepoint's outcome is unknown")
        .detail(format!("the cluster knows neither the request nor job {}", request.job))
        .hint(format!(
            "look in {}: a folder there with a `_metadata` file is the savepoint, and `flinkup \
             deploy` takes it with `--savepoint`",
            request.directory,
        ))
}
