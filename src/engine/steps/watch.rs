//! Polls a job that has just started, and judges it after each poll.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Executor;
use super::revival::end_revived;
use super::savepoint::NOT_FOUND_DELAY;
use crate::base::{JobId, TriggerId};
use crate::checks::after::restarts::{self, RestartCounter};
use crate::checks::after::steadiness::Steadiness;
use crate::checks::after::{checkpoint, restored, tasks_running};
use crate::checks::beside::caught_up;
use crate::checks::{Check, Finding, Verdict, accept, flow};
use crate::engine::events::StepProgress;
use crate::engine::poller::{CALM, Poller};
use crate::engine::sampler::Sampler;
use crate::flink::{self, Checkpoint, Checkpoints, ClusterFacts, Error, JobState, JobSummary};
use crate::journal::{Outcome, Record};
use crate::target::LaunchStatus;

/// This is long enough for a new JobManager to recover the job.
const RECOVERY_TIME: Duration = Duration::from_secs(60);

/// How long to wait for a triggered checkpoint that validation no longer needs.
const LAST_TRIGGER: Duration = Duration::from_secs(10);

/// How sure it is that a job which the cluster no longer lists will not come back.
#[derive(Clone, Copy, PartialEq)]
pub enum JobLoss {
    /// The cluster answers, and either nothing can recover the job, or the next start prevents that.
    Certain,
    Probable,
}

pub struct Watch<'a> {
    executor: &'a Executor<'a>,
    sampler: &'a Sampler<'a>,
    job: &'a JobId,
    poller: Poller,
    cache_time: Duration,
    tally: RestartCounter,
    forgives_restarts: bool,
    steadiness: Steadiness,
    /// When the job was last polled, on the JobManager's clock.
    polled_at: i64,
    /// A checkpoint from before this time proves nothing, even if the observation ended earlier.
    proof_needed_since: i64,
    unlisted_since: Option<Instant>,
    pub loss: Option<JobLoss>,
    has_ended: bool,
    trigger: Option<TriggerId>,
    next_trigger: Instant,
    refusals: Vec<String>,
    pub judges_catching_up: bool,
    pub checkpoints: Checkpoints,
    /// The checkpoints that have been seen, by id. Flink itself keeps only the last ten.
    pub history: BTreeMap<i64, Checkpoint>,
    /// These are empty until a poll has succeeded.
    pub findings: Vec<Finding>,
    /// Why the last poll failed. The findings are then out of date.
    pub last_error: Option<Error>,
}

impl<'a> Watch<'a> {
    pub fn new(
        executor: &'a Executor<'a>,
        sampler: &'a Sampler<'a>,
        timeout: Duration,
        cluster: &ClusterFacts,
    ) -> Self {
        let (job, cache_time) = (sampler.job, cluster.cache_time);
        // Whoever resumes a run that paused because of restarts has seen those, so only new ones
        // count.
        let forgives_restarts = executor.inherited.as_ref().is_some_and(|run| {
            run.ending.is_some()
                && run.attempt().job() == Some(job)
                && run.attempt().verdict(Check::Restarts) == Some(Verdict::Fail)
        });
        let external = executor.run().attempt().cutover.external.clone();
        let forgives_restarts =
            forgives_restarts || external.is_some_and(|it| it.forgives_restarts);
        Self {
            executor,
            sampler,
            job,
            poller: Poller::new(timeout + cache_time, CALM),
            cache_time,
            tally: RestartCounter::new(cluster.is_adaptive),
            forgives_restarts,
            steadiness: Steadiness::default(),
            polled_at: 0,
            proof_needed_since: 0,
            unlisted_since: None,
            loss: None,
            has_ended: false,
            trigger: None,
            next_trigger: Instant::now(),
            refusals: Vec::new(),
            judges_catching_up: false,
            checkpoints: Checkpoints::default(),
            history: BTreeMap::new(),
            findings: Vec::new(),
            last_error: None,
        }
    }

    /// Returns true once these checks pass. Returns false at the first failure, or at the deadline.
    pub async fn until(&mut self, step: &StepProgress<'_>, goal: &[Check]) -> bool {
        while self.poller.wait().await {
            self.poll().await;
            let open = self.findings.iter().find(|f| goal.contains(&f.id) && f.is_blocking());
            match (&self.last_error, open) {
                _ if self.is_over() => return false,
                (Some(error), _) => step.waiting(error.to_string()),
                (None, Some(finding)) => step.waiting(&finding.message),
                (None, None) => return true,
            }
        }
        self.judge_flow(true);
        false
    }

    /// Keeps watching during `work`, which has its own deadline. Returns `None` if the job fails
    /// first.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let began = Instant::now();
        let failure = async {
            while !self.is_over() {
                tokio::time::sleep(4 * CALM).await;
                self.poll().await;
            }
        };
        let result = tokio::select! {
            biased;
            result = work => Some(result),
            () = failure => None,
        };
        self.poller.extend(began.elapsed());
        self.proof_needed_since = self.polled_at;
        result
    }

    /// A cluster that ends with its job stays up for five minutes while the result of a trigger is
    /// unread. That would prolong the next cutover, which may be this run's own rollback.
    pub async fn read_last_trigger(&mut self) {
        let cluster = self.executor.destination();
        let Some(trigger) = self.trigger.take().filter(|_| cluster.capabilities().ends_with_job)
        else {
            return;
        };
        let poller = Poller::new(LAST_TRIGGER, CALM);
        while poller.wait().await
            && matches!(cluster.flink().checkpoint_result(self.job, &trigger).await, Ok(None))
        {
        }
    }

    /// Whether the job has committed output, as far as any poll has shown.
    pub fn has_checkpointed(&self) -> bool {
        !self.history.is_empty() || self.checkpoints.completed_by(self.job) > 0
    }

    fn is_over(&self) -> bool {
        self.has_ended
            || self.findings.iter().any(Finding::failed)
            || self.last_error.as_ref().is_some_and(Error::is_final)
    }

    async fn poll(&mut self) {
        self.last_error = self.try_poll().await.err();
    }

    async fn try_poll(&mut self) -> flink::Result<()> {
        let (flink, plan) = (self.executor.destination().flink(), &self.executor.plan);
        let Some(job) = self.executor.destination().listed(self.job).await? else {
            return self.judge_absence().await;
        };
        self.unlisted_since = None;
        // A cluster that the job has left may well be switched off by now.
        let _ = end_revived(self.executor, false).await;
        if job.is_up() && self.executor.run().attempt().up_at.is_none() {
            let since = Timestamp::now() - job.since(job.last_modification);
            self.executor.record(Record::CameUp { since });
        }
        let (checkpoints, failures) =
            tokio::try_join!(flink.checkpoints(self.job), flink.failures(self.job))?;
        let end = match job.state {
            JobState::Failed => flink.failure_cause(self.job).await?,
            _ => None,
        };
        self.has_ended = !job.is_live();

        let restarts_before = self.tally.total();
        // The failure that ended a job does not count as a restart.
        self.tally.add(if end.is_some() { Vec::new() } else { failures }, checkpoints.restores);
        if std::mem::take(&mut self.forgives_restarts) {
            self.tally.reset_count();
        }
        if let Some((from, until)) =
            self.steadiness.update(&job, self.tally.total() > restarts_before)
        {
            self.executor.record(Record::WentDown { from, until });
        }
        self.polled_at = job.now();
        // The last moments do not count, since Flink's cache may still be hiding a restart.
        let steady = self.steadiness.length().and_then(|it| it.checked_sub(self.cache_time));
        let is_observed = steady >= Some(plan.limits.observe);
        let end_of_observation =
            self.steadiness.reached(plan.limits.observe).filter(|_| is_observed);
        let lacks_final_checkpoint = plan.limits.checkpoints > 0
            && end_of_observation.is_some_and(|end| {
                !checkpoint::has_completed_since(&checkpoints, end.max(self.proof_needed_since))
            });
        self.history.extend(checkpoints.history.iter().map(|it| (it.id, it.clone())));
        self.checkpoints = checkpoints;

        let restarts = restarts::judge(&self.tally, steady, &plan.limits);
        let unreported_cause = self.tally.latest_cause().filter(|_| !restarts.failed());
        let findings = [
            self.restored(&job),
            tasks_running::judge(&job, end.as_deref().or(unreported_cause)),
            checkpoint::judge(
                &self.checkpoints,
                plan.limits.checkpoints,
                lacks_final_checkpoint,
                &self.refusals,
            ),
            restarts,
        ];
        // If `accept` applied to an inconclusive finding, the observation would end early.
        let settle = |f: Finding| if f.failed() { accept::apply(&plan.accepted, f) } else { f };
        self.findings = findings.map(settle).into();
        self.judge_flow(false);

        // An exactly-once sink shows nothing until a checkpoint after its first record.
        let is_unseen = |f: &Finding| f.id == Check::OutputVisible && f.is_blocking();
        let wanted = plan.limits.checkpoints + u32::from(self.findings.iter().any(is_unseen));
        if lacks_final_checkpoint || is_observed && self.checkpoints.completed < wanted {
            self.trigger_checkpoint().await?;
        }
        Ok(())
    }

    async fn judge_absence(&mut self) -> flink::Result<()> {
        let cluster = self.executor.destination();
        if self.unlisted_since.is_none() {
            // Otherwise a short timeout would end every `resume` before the job counts as lost.
            self.poller.extend(RECOVERY_TIME);
        }
        let absence = self.unlisted_since.get_or_insert_with(Instant::now).elapsed();
        let cause = match self.executor.status_of_unlisted(self.job).await? {
            LaunchStatus::Failed(cause) | LaunchStatus::Stopped(cause) => cause,
            _ if absence > NOT_FOUND_DELAY && self.has_failed_unseen().await => {
                self.loss = Some(JobLoss::Certain);
                "the JobManager has restarted and has not recovered the job, so the job has \
                 failed. `kubectl logs --previous` shows the cause"
                    .into()
            }
            _ => {
                // Whatever runs a cluster for one job may start that job again.
                let is_certain = absence > NOT_FOUND_DELAY
                    && !cluster.capabilities().ends_with_job
                    && !cluster.flink().cluster().await?.is_highly_available;
                if !is_certain && absence <= RECOVERY_TIME {
                    return Err(Error::Local(format!(
                        "the cluster does not list job {}",
                        self.job
                    )));
                }
                self.loss = Some(if is_certain { JobLoss::Certain } else { JobLoss::Probable });
                "the cluster no longer knows the job. Its JobManager has probably restarted".into()
            }
        };
        self.findings.retain(|finding| finding.id != Check::TasksRunning);
        self.findings.push(Check::TasksRunning.fail(cause));
        Ok(())
    }

    /// A job that cannot restore its state ends its JobManager. With high availability, the next
    /// JobManager knows that the job has failed, and then runs without listing it.
    async fn has_failed_unseen(&self) -> bool {
        let cluster = self.executor.destination();
        // Only a JobManager that answers has a version, and it may have come up since the poll.
        let is_back = |it: ClusterFacts| it.version.line().is_some() && it.is_highly_available;
        cluster.capabilities().replaces_cluster
            && !self.has_checkpointed()
            && cluster.flink().cluster().await.is_ok_and(is_back)
            && matches!(cluster.listed(self.job).await, Ok(None))
    }

    fn judge_flow(&mut self, is_late: bool) {
        let (plan, samples) = (&self.executor.plan, self.sampler.samples.borrow());
        let mut found = flow::judge(&samples, self.sampler.streams, &plan.limits, is_late);
        found.extend(
            self.judges_catching_up
                .then(|| caught_up::judge(&samples, plan.limits.max_lag, is_late)),
        );
        self.findings.retain(|old| found.iter().all(|new| new.id != old.id));
        self.findings.extend(found.into_iter().map(|found| accept::apply(&plan.accepted, found)));
    }

    /// A pass is recorded at once, since the next restart destroys its evidence.
    fn restored(&self, job: &JobSummary) -> Finding {
        let run = self.executor.run();
        let is_proof = |f: &&Finding| f.id == Check::Restored && f.verdict == Verdict::Pass;
        if let Some(earlier) = run.attempt().findings.iter().find(is_proof) {
            return earlier.clone();
        }
        let finding = restored::judge(run.attempt().origin(), job, &self.checkpoints);
        // This evidence will never come back. Whoever resumes the run has read that it is missing.
        let has_been_told = self.executor.inherited.as_ref().is_some_and(|run| {
            let is_same = |it: &Finding| it.id == finding.id && it.message == finding.message;
            run.outcome() == Some(Outcome::NeedsAttention)
                && run.attempt().findings.iter().any(is_same)
        });
        // Nobody was watching when a job that is only verified started.
        let is_excused = has_been_told || run.attempt().cutover.external.is_some();
        if is_excused && restored::is_overwritten(job, &self.checkpoints) && finding.is_blocking() {
            return finding.into_warning();
        }
        if finding.verdict == Verdict::Pass {
            let asked =
                run.attempt().cutover.new.as_ref().map(|new| new.claim_mode).unwrap_or_default();
            let claim_mode = restored::claim_mode(asked, &self.checkpoints);
            let findings = [finding.clone()].into_iter().chain(claim_mode).collect();
            self.executor.record(Record::Checked { findings });
        }
        finding
    }

    /// Triggers one checkpoint at a time. A job that checkpoints once an hour should not need an
    /// hour to validate.
    async fn trigger_checkpoint(&mut self) -> flink::Result<()> {
        let flink = self.executor.destination().flink();
        if let Some(trigger) = self.trigger.take() {
            match flink.checkpoint_result(self.job, &trigger).await? {
                None => self.trigger = Some(trigger),
                // The job restarts once Flink notices, and the check of its restarts judges that.
                Some(Err(cause)) if flink::is_caused_by_missing_task(&cause) => {}
                Some(Err(cause)) => self.refusals.push(cause),
                Some(Ok(())) => self.refusals.clear(),
            }
            self.next_trigger = Instant::now() + self.cache_time + CALM;
        } else if self.checkpoints.in_progress == 0 && Instant::now() >= self.next_trigger {
            let trigger = TriggerId::random();
            flink.request_checkpoint(self.job, &trigger).await?;
            self.trigger = Some(trigger);
        }
        Ok(())
    }
}
