//! Proving that the started job is healthy.

use std::cell::RefCell;
use std::time::Duration;

use super::watch::Watch;
use super::{Executor, Halt, Walk};
use crate::base::{JobId, Problem, words};
use crate::checks::{Check, Finding, accept, flow, kafka};
use crate::engine::poller::CALM;
use crate::engine::sampler::Sampler;
use crate::flink::{ClusterFacts, JobState};
use crate::journal::{Attempt, NewJob, Purpose, Record};
use crate::kafka::Offsets;
use crate::runbook::Hook;
use crate::savepoint::{self, ReadDepth};
use crate::target::LaunchStatus;

const HEALTHY: [Check; 3] = [Check::TasksRunning, Check::Checkpoint, Check::Restarts];

impl Executor<'_> {
    pub(super) async fn validate(&self) -> Walk {
        let run = self.run();
        let (Some(new), Some(job)) = (&run.attempt().cutover.new, run.attempt().job()) else {
            return Ok(());
        };
        let flink = self.destination().flink();
        let facts = flink.cluster().await.unwrap_or_else(|_| ClusterFacts::usual());
        let sampler = Sampler {
            flink,
            job,
            peer: run.attempt().parent().map(|live| (self.source().flink(), live)),
            broker: self.site.broker().filter(|_| new.streams.asks_broker),
            streams: &new.streams,
            restored: self.positions(run.attempt(), new).await,
            samples: RefCell::default(),
        };
        let mut watch = Watch::new(self, &sampler, self.timeout(run.attempt(), new), &facts);
        let mut commands = Vec::new();
        tokio::select! {
            biased;
            _ = self.observe(&sampler, &mut watch, &mut commands) => {}
            never = sampler.run(facts.metrics_interval) => match never {},
        }
        watch.read_last_trigger().await;
        let mut findings = vec![Check::Submitted.pass(format!("as job {job}"))];
        findings.append(&mut watch.findings);
        findings.extend(self.claim_mode());
        findings.extend(self.measure(new, job, &watch, &sampler.samples.take()).await);
        findings.extend(self.not_run(&commands));
        findings.append(&mut commands);
        let findings: Vec<_> = findings
            .into_iter()
            .map(|f| accept::apply(&self.plan.accepted, kafka::explained(f)))
            .collect();
        self.record_findings(findings.clone());

        let jar = new.build.name();
        if findings.iter().any(Finding::is_blocking)
            && !run.is_side_by_side()
            && let Some(how) = self.stopped_by_someone(job, facts.cache_time).await
        {
            let problem =
                Problem::new(format!("someone else has stopped job {job}, which ran {jar}"));
            return Err(Halt::Stuck(problem.detail(how).detail(
                "that is no fault of the build, and they may start the next job, so flinkup starts none",
            )));
        }
        let (failed, open): (Vec<_>, Vec<_>) = findings
            .iter()
            .filter(|finding| finding.is_blocking())
            .partition(|finding| finding.failed());
        if !failed.is_empty() {
            return Err(Halt::Failed(Finding::problem(
                &format!("{jar} failed validation"),
                failed,
            )));
        }
        let problem = Finding::problem(&format!("{jar} could not be shown healthy"), open);
        match watch.blindness {
            Some(error) => Err(Halt::Unsure(problem.detail(error.to_string()))),
            None if problem.details.is_empty() => Ok(()),
            // Going back is cheap until a checkpoint has committed output. After that it takes a fail.
            None if !watch.has_checkpointed() || run.is_side_by_side() => {
                Err(Halt::Failed(problem))
            }
            None => Err(Halt::Unsure(problem)),
        }
    }

    /// It is judged last, since a job that has claimed its savepoint still has to be validated.
    /// Whoever resumes the run afterwards has read that the savepoint is lost.
    fn claim_mode(&self) -> Option<Finding> {
        let is_it = |finding: &&Finding| finding.id == Check::ClaimMode;
        let finding = self.run().attempt().findings.iter().find(is_it)?.clone();
        let has_been_told = self.inherited.as_ref().is_some_and(|run| {
            run.ending.is_some() && run.attempt().verdict(Check::ClaimMode).is_some()
        });
        Some(if has_been_told { finding.as_warning() } else { finding })
    }

    /// How the job has ended, if it was by a cancel or a stop. This run has sent it neither.
    async fn stopped_by_someone(&self, job: &JobId, cache_time: Duration) -> Option<String> {
        let cluster = self.destination();
        match cluster.flink().job_state(job).await.ok()? {
            Some(JobState::Cancelling | JobState::Canceled) => Some("it was cancelled".into()),
            Some(JobState::Finished) => {
                tokio::time::sleep(cache_time + CALM).await;
                let saved = cluster.flink().checkpoints(job).await.ok()?.latest_savepoint?;
                Some(format!("it was stopped with the savepoint {}", saved.path()?))
            }
            Some(_) => None,
            None => match cluster.target.starter()?.arrival(job).await.ok()? {
                LaunchStatus::Stopped(how) | LaunchStatus::Overridden(how) => Some(how),
                LaunchStatus::Other(other) => Some(format!("the cluster now runs job {other}")),
                _ => None,
            },
        }
    }

    /// Stops at the first failure. `commands` gets the findings of those that ran.
    async fn observe(
        &self,
        sampler: &Sampler<'_>,
        watch: &mut Watch<'_>,
        commands: &mut Vec<Finding>,
    ) -> Option<()> {
        let step = self.site.step("Wait for every task to run");
        watch.until(&step, &[Check::TasksRunning]).await.then(|| step.done(""))?;
        watch.during(self.run_until_failure(Hook::AfterStart, commands)).await??;

        let step =
            self.site.step(format!("Observe for {}", words::duration(self.plan.limits.observe)));
        watch.until(&step, &HEALTHY).await.then(|| step.done(""))?;
        if watch.findings.iter().any(|finding| flow::CHECKS.contains(&finding.id)) {
            let step = self.site.step("See data flow");
            watch
                .until(&step, &[&HEALTHY[..], &flow::CHECKS].concat())
                .await
                .then(|| step.done(""))?;
        }
        if !self.plan.limits.performance.is_empty() {
            watch.during(sampler.settled()).await?;
        }
        if self.commands_at(Hook::Validate).next().is_some() {
            watch.during(self.run_until_failure(Hook::Validate, commands)).await??;
            let step = self.site.step("Check on the job once more");
            watch.until(&step, &HEALTHY).await.then(|| step.done(""))?;
        }
        self.catch_up(watch).await
    }

    async fn catch_up(&self, watch: &mut Watch<'_>) -> Option<()> {
        let run = self.run();
        let Some(Purpose::Green { switchover, .. }) =
            run.attempt().cutover.beside.as_ref().map(|it| &it.purpose)
        else {
            return Some(());
        };
        let (step, goal) = (
            self.site.step("Wait for green to catch up"),
            [&HEALTHY[..], &[Check::CaughtUp]].concat(),
        );
        watch.judges_catching_up = true;
        watch.until(&step, &goal).await.then(|| step.done(""))?;
        if !switchover.delay.is_zero() && !run.fork.is_promoted {
            let step =
                self.site.step(format!("Let both run for {}", words::duration(switchover.delay)));
            watch.during(tokio::time::sleep(switchover.delay)).await?;
            watch.until(&step, &goal).await.then(|| step.done(""))?;
        }
        Some(())
    }

    /// The restore and the first checkpoint each move all of the state, as the savepoint did.
    pub(super) fn timeout(&self, attempt: &Attempt, new: &NewJob) -> Duration {
        const SLOW_BYTES_PER_SECOND: u64 = 10_000_000;
        let saving = attempt
            .down_at
            .zip(attempt.saved.as_ref())
            .map(|(asked, (_, at))| words::between(asked, *at));
        let bytes = new.expected_size.as_ref().map_or(0, |size| size.bytes);
        let scaled = Duration::from_secs(300 + bytes / SLOW_BYTES_PER_SECOND)
            + 3 * saving.unwrap_or_default().min(Duration::from_secs(3600));
        self.plan.limits.timeout.unwrap_or(self.plan.limits.observe + scaled)
    }

    /// Records where in Kafka the savepoint stands, for those who cannot read it later. Returns the
    /// offsets that the job has restored.
    async fn positions(&self, attempt: &Attempt, new: &NewJob) -> Offsets {
        let Some(path) = attempt.origin().filter(|_| !new.streams.is_empty()) else {
            return Offsets::new();
        };
        let read = savepoint::read(&self.site.context.storage, path, ReadDepth::Positions).await;
        let Ok(snapshot) = read else { return Offsets::new() };
        self.note(Record::Positioned { positions: (&snapshot).into() });
        new.streams.restored(&snapshot)
    }
}
