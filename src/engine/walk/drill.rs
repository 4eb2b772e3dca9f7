//! Making a rehearsal fail, and timing its recovery. Only a private cluster loses a TaskManager.

use std::time::Duration;

use tokio::time::Instant;

use super::{Executor, Walk};
use crate::base::{JobId, TriggerId, words};
use crate::checks::before::checkpoint_retained;
use crate::checks::{Check, Finding};
use crate::engine::events::StepProgress;
use crate::engine::poller::{CALM, Poller};
use crate::flink::{Restore, Submission};
use crate::journal::{Record, RecoveryTest};
use crate::target::LocalCluster;

/// It runs on for this long at most, so that the outputs can be compared past the failure.
const AFTERMATH: Duration = Duration::from_secs(30);

impl Executor<'_> {
    /// Returns the job that runs afterwards.
    pub(super) async fn drill(
        &self,
        private: Option<(&LocalCluster, u32)>,
    ) -> Walk<(JobId, Finding)> {
        let first = self.run().first.job().cloned().expect("it has been validated");
        let (failure, second) = match private {
            Some(_) => ("the TaskManager was killed", None),
            None => (
                "the job was cancelled, and restored from its retained checkpoint",
                Some(JobId::random()),
            ),
        };
        self.journal.write(Record::WillDrill { job: second.clone() })?;
        self.journal.sync().await?;
        let (step, job) =
            (self.site.step("Make it fail, and recover"), second.unwrap_or(first.clone()));
        let recovered = match private {
            Some((cluster, slots)) => {
                let restores = self.destination().flink().checkpoints(&job).await?.restores;
                let began = Instant::now();
                cluster.replace_task_manager(slots).await?;
                self.await_recovery(&step, &job, restores, began).await?
            }
            None => match self.restart(&first, &job).await? {
                Ok(began) => self.await_recovery(&step, &job, 0, began).await?,
                Err(finding) => Err(finding),
            },
        };
        let recovery_ms = recovered.as_ref().ok().map(|time| time.as_millis() as u64);
        self.note(Record::Drilled { drill: RecoveryTest { failure: failure.into(), recovery_ms } });
        let finding = recovered.map(|time| {
            step.done("");
            let time = words::duration(time);
            Check::Recovery
                .pass(format!("{failure}. Every task ran again after {time}, and it checkpoints"))
        });
        Ok((job, finding.unwrap_or_else(|finding| finding)))
    }

    /// Returns when the failure counts from: the wait for Flink's cache is not the job's time.
    async fn restart(&self, first: &JobId, second: &JobId) -> Walk<Result<Instant, Finding>> {
        let (run, cluster) = (self.run(), self.destination());
        let (cache_time, cancelled) = (cluster.flink().cluster().await?.cache_time, Instant::now());
        cluster.discard(first).await?;
        let cancelling = cancelled.elapsed();
        tokio::time::sleep(cache_time + CALM).await;
        let (settings, checkpoints) =
            (cluster.flink().settings(first).await?, cluster.flink().checkpoints(first).await?);
        let is_kept = settings.is_some_and(|it| {
            it.externalization.enabled && !it.externalization.delete_on_cancellation
        });
        let Some(path) = checkpoint_retained::latest_path(&checkpoints).filter(|_| is_kept) else {
            let finding = Check::Recovery
                .inconclusive("the job's own code keeps it from retaining a checkpoint");
            return Ok(Err(
                finding.hint("rehearse on a private cluster, with `rehearsal.flink-home`")
            ));
        };
        let new = run.first.cutover.new.as_ref().expect("a rehearsal starts a job");
        let (launch, began) = (self.launch(&run, new, second).await?, Instant::now() - cancelling);
        let restore = Restore { path, claim_mode: new.claim_mode, drops_state: false };
        Ok(match cluster.flink().run(&launch, second, Some(restore)).await? {
            Submission::Rejected(cause) => {
                Err(Check::Recovery.fail(format!("it cannot restore its own checkpoint: {cause}")))
            }
            _ => Ok(began),
        })
    }

    /// Until it has restored more often than `restores`, runs, and has completed a checkpoint.
    async fn await_recovery(
        &self,
        step: &StepProgress<'_>,
        job: &JobId,
        restores: u32,
        began: Instant,
    ) -> Walk<Result<Duration, Finding>> {
        let (run, flink) = (self.run(), self.destination().flink());
        let timeout = self.timeout(&run.first, run.first.cutover.new.as_ref().expect("a job"));
        let (poller, mut recovery) = (Poller::new(timeout, CALM / 5), None);
        let (mut up_since, mut next_trigger) = (None, Instant::now());
        while poller.wait().await {
            let (listed, checkpoints) =
                (self.destination().listed(job).await?, flink.checkpoints(job).await?);
            // A second restore is a failure of its own.
            if listed.as_ref().is_none_or(|it| !it.is_live())
                || checkpoints.restores > restores + 1 + self.plan.limits.max_restarts
                    && recovery.is_some()
            {
                break;
            }
            if !listed.is_some_and(|it| it.is_up()) {
                up_since = None;
                step.waiting("its tasks are not all up");
                continue;
            }
            // The list is fresh, and the count of restores can be seconds old.
            let up = *up_since.get_or_insert_with(Instant::now);
            if checkpoints.restores <= restores {
                continue;
            }
            let (time, completed) = *recovery.get_or_insert((up - began, checkpoints.completed));
            let has_run_on = up.elapsed() >= AFTERMATH.min(self.plan.limits.observe / 2);
            if has_run_on && checkpoints.completed > completed {
                return Ok(Ok(time));
            }
            if has_run_on && checkpoints.in_progress == 0 && Instant::now() >= next_trigger {
                flink.request_checkpoint(job, &TriggerId::random()).await?;
                next_trigger = Instant::now() + Duration::from_secs(5);
            }
        }
        let cause =
            flink.failures(job).await?.into_iter().next().map(|it| format!(": {}", it.cause));
        Ok(Err(Check::Recovery
            .fail(format!("it did not come back healthy{}", cause.unwrap_or_default()))))
    }
}
