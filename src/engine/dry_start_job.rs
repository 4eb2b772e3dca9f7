//! Runs a dry start as a job on a session cluster, and makes sure that the job does not stay.

use std::time::Duration;

use super::cluster::Cluster;
use super::events::StepProgress;
use super::poller::{Poller, URGENT};
use crate::base::{JobId, Result, words};
use crate::flink::{JobState, Program, Submission};
use crate::graph::{self, DryStart, ProbeFailure};

/// Another job can take the free slot first.
const SLOT_TIMEOUT: Duration = Duration::from_secs(10);
/// YARN and Kubernetes first have to start a TaskManager.
const NEW_SLOT_TIMEOUT: Duration = Duration::from_secs(60);
/// Each operator has its own, shorter limit inside the job.
const JOB_TIMEOUT: Duration = Duration::from_secs(180);
const ANSWER: &str = "flinkup-dry-start";
const NO_SLOT: &str = "the cluster has no free slot";

impl Cluster {
    /// The inner error says why the dry start could not run. If this future is dropped,
    /// `remove_uploads` cancels the job.
    pub(super) async fn dry_start(
        &self,
        program: Program,
        step: &StepProgress<'_>,
    ) -> Result<Result<DryStart, String>> {
        let facts = self.facts().await?;
        if facts.free_slots == 0 && !facts.grows_on_demand && !self.has_freed_a_slot().await? {
            return Ok(Err(NO_SLOT.into()));
        }
        let (job, launch) = (JobId::random(), self.probe(program).await?);
        match self.flink().run(&launch, &job, None).await {
            Ok(Submission::Accepted | Submission::Duplicate) => {}
            Ok(Submission::Rejected(cause) | Submission::GraphUnusable(cause)) => {
                return Ok(Err(cause));
            }
            Ok(Submission::JarGone) => return Ok(Err("the JobManager has restarted".into())),
            Err(error) => return Ok(Err(error.to_string())),
        }
        let slot_timeout = if facts.grows_on_demand { NEW_SLOT_TIMEOUT } else { SLOT_TIMEOUT };
        let (poller, mut has_slot) = (Poller::new(JOB_TIMEOUT, 5 * URGENT), false);
        let cause = loop {
            match self.flink().job_state(&job).await? {
                Some(JobState::Finished) => break None,
                Some(state) if state.has_ended() => {
                    let cause = self.flink().failure_cause(&job).await?;
                    break Some(cause.unwrap_or(format!("its job is {state}")));
                }
                _ if has_slot || poller.elapsed() < slot_timeout => {}
                _ if self
                    .flink()
                    .dry_starts()
                    .await?
                    .iter()
                    .any(|it| it.id == job && it.is_up()) =>
                {
                    step.waiting("the operators are still opening");
                    has_slot = true;
                }
                _ => break Some(NO_SLOT.into()),
            }
            if !poller.wait().await {
                break Some(format!("its job did not end within {}", words::duration(JOB_TIMEOUT)));
            }
        };
        if let Some(cause) = cause {
            self.cancel_and_wait(&job).await?;
            return Ok(Err(cause));
        }
        self.has_run_a_dry_start.set(true);
        // Flink's reply can be older than the job's end, if anyone has looked at the job before.
        let poller = Poller::new(2 * facts.cache_time, 5 * URGENT);
        loop {
            if let Some(text) = self.flink().listed_value(&job, ANSWER).await? {
                return Ok(graph::read(&text, &self.variables).map_err(ProbeFailure::into_cause));
            }
            if !poller.wait().await {
                return Ok(Err("its job ended without an answer".into()));
            }
        }
    }

    /// Flink frees the slot of an earlier dry start a moment after that job has finished.
    async fn has_freed_a_slot(&self) -> Result<bool> {
        let poller = Poller::new(SLOT_TIMEOUT, 5 * URGENT);
        while self.has_run_a_dry_start.get() && poller.wait().await {
            if self.facts().await?.free_slots > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
