//! Finding out what became of a request for a savepoint. One whose result is unknown is never
//! called failed.

use std::time::Duration;

use tokio::time::Instant;

use super::declare::stopped_by_another;
use super::{Executor, Halt, Walk, patiently};
use crate::base::{Problem, words};
use crate::checks::duplicates::Written;
use crate::engine::Event;
use crate::engine::events::StepProgress;
use crate::engine::poller::{CALM, Poller, URGENT};
use crate::flink::{self, Error, JobState, Operation, SavepointMode, SavepointRequest};
use crate::journal::{OldJob, Record, StopState};
use crate::savepoint;

/// How long Flink has to deny a request or a job before we believe it. One 404 may come from a
/// standby JobManager.
pub(super) const DOUBT: Duration = Duration::from_secs(2);

enum Fate {
    Written(String),
    Failed(String),
    /// Flink has taken another run's request under the same trigger id.
    Foreign(String),
    Untraceable,
}

impl Executor<'_> {
    /// Records the savepoint, or returns why it failed.
    pub(super) async fn settle_savepoint(
        &self,
        step: &StepProgress<'_>,
        old: &OldJob,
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
        step: &StepProgress<'_>,
        request: &SavepointRequest,
        timeout: Duration,
        may_send: bool,
    ) -> Walk<Fate> {
        let poller = Poller::new(timeout, URGENT);
        let is_inherited = self.inherited.as_ref().is_some_and(|run| {
            matches!(&run.attempt().stop, StopState::Saving(earlier) if earlier.trigger == request.trigger)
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
            if !poller.wait().await {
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
        let checkpoints = match state {
            Some(_) => self.final_checkpoints(&request.job).await?,
            None => Default::default(),
        };
        // Asked again, since a cluster that has gone with its job meanwhile shows no savepoint.
        let is_known = self.source().flink().job_state(&request.job).await?.is_some();
        let Some(state) = state.filter(|_| is_known) else {
            let found =
                savepoint::find(&self.site.context.storage, &request.directory, &request.job).await;
            return Ok(found.map_or(Fate::Untraceable, Fate::Written));
        };
        let last_checkpoint = checkpoints.latest.map_or(0, |checkpoint| checkpoint.id);
        let path = (checkpoints.latest_savepoint)
            .filter(|saved| saved.id > last_checkpoint || may_checkpoint_after(request.mode, state))
            .and_then(|saved| saved.external_path)
            .filter(|path| savepoint::is_of(path, &request.job, &request.directory));
        Ok(path
            .map_or_else(|| Fate::Failed(format!("the job is {state} without it")), Fate::Written))
    }

    fn is_suspension(&self, request: &SavepointRequest) -> bool {
        self.source().target.operator().is_some() && request.mode != SavepointMode::KeepRunning
    }

    pub(super) fn record_snapshot(&self, path: String) {
        self.site.context.observer.event(Event::Savepoint(&path));
        self.note(Record::Saved { path });
    }
}

/// Otherwise a later checkpoint means that the job ran on, and the savepoint is not its last state.
fn may_checkpoint_after(mode: SavepointMode, ended_as: JobState) -> bool {
    match mode {
        SavepointMode::KeepRunning => true,
        SavepointMode::Stop => false,
        // A drain ends the input, which has Flink trigger one more. Now and then it completes.
        SavepointMode::Drain => ended_as == JobState::Finished,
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
