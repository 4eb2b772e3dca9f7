//! Proving that the started job is healthy, and saying what it writes twice.

use std::time::Duration;

use super::watch::Watch;
use super::{Halt, Walk, Walker};
use crate::base::{JobId, words};
use crate::checks::after::{operators, state_size};
use crate::checks::duplicates::{self, Written};
use crate::checks::{Check, Finding, accept};
use crate::flink::{self, Checkpoints, StateSize};
use crate::journal::{Incoming, Leg, Origin, Record};
use crate::runbook::Moment;
use crate::savepoint::{self, Depth};

const HEALTHY: [Check; 3] = [Check::TasksRunning, Check::Checkpoint, Check::Restarts];
/// Flink's default, for when the cluster cannot be asked.
const STALENESS: Duration = Duration::from_secs(3);

impl Walker<'_> {
    pub(super) async fn validate(&self) -> Walk {
        let run = self.run();
        let (Some(new), Some(job)) = (&run.leg().course.new, run.leg().job()) else {
            return Ok(());
        };
        let staleness =
            self.destination().flink().cluster().await.map_or(STALENESS, |facts| facts.staleness);
        let timeout = self.timeout(run.leg(), new);
        let mut watch = Watch::new(self, job, timeout, staleness);
        let mut commands = Vec::new();
        self.observe(&mut watch, &mut commands).await;

        let mut findings = vec![Check::Submitted.pass(format!("as job {job}"))];
        findings.append(&mut watch.findings);
        if let Some(expected) = &new.expected_size {
            let size = self.size(job, &watch.checkpoints).await.ok().flatten();
            findings.extend(state_size::judge(
                expected,
                size.as_ref(),
                new.inheritance.changes_backend,
            ));
        }
        findings.extend(self.operators(run.leg(), new, &watch.checkpoints).await);
        findings.extend(self.not_run(&commands));
        findings.append(&mut commands);
        let findings: Vec<_> =
            findings.into_iter().map(|f| accept::apply(&self.plan.accepted, f)).collect();
        self.record_findings(findings.clone());

        let jar = new.build.jar.name();
        let (failed, open): (Vec<_>, Vec<_>) = findings
            .iter()
            .filter(|finding| finding.is_against())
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
            None if watch.checkpoints.completed == 0 => Err(Halt::Failed(problem)),
            None => Err(Halt::Unsure(problem)),
        }
    }

    /// Stops at the first failure. `commands` gets the findings of those that ran.
    async fn observe(&self, watch: &mut Watch<'_>, commands: &mut Vec<Finding>) -> Option<()> {
        let step = self.site.step("Wait for every task to run");
        watch.until(&step, &[Check::TasksRunning]).await.then(|| step.done(""))?;
        watch.during(self.run_until_failure(Moment::AfterStart, commands)).await??;

        let step =
            self.site.step(format!("Observe for {}", words::duration(self.plan.limits.observe)));
        watch.until(&step, &HEALTHY).await.then(|| step.done(""))?;
        if self.commands_at(Moment::Validate).next().is_some() {
            watch.during(self.run_until_failure(Moment::Validate, commands)).await??;
            let step = self.site.step("Check on the job once more");
            watch.until(&step, &HEALTHY).await.then(|| step.done(""))?;
        }
        Some(())
    }

    /// The restore and the first checkpoint each move all of the state, as the savepoint did.
    fn timeout(&self, leg: &Leg, new: &Incoming) -> Duration {
        const SLOW_BYTES_PER_SECOND: u64 = 10_000_000;
        let saving =
            leg.down_at.zip(leg.saved.as_ref()).map(|(asked, (_, at))| words::between(asked, *at));
        let bytes = new.expected_size.as_ref().map_or(0, |size| size.bytes);
        let scaled = Duration::from_secs(300 + bytes / SLOW_BYTES_PER_SECOND)
            + 3 * saving.unwrap_or_default().min(Duration::from_secs(3600));
        self.plan.limits.timeout.unwrap_or(self.plan.limits.observe + scaled)
    }

    async fn size(
        &self,
        job: &JobId,
        checkpoints: &Checkpoints,
    ) -> flink::Result<Option<StateSize>> {
        let Some(latest) = &checkpoints.latest else { return Ok(None) };
        let graph = self.destination().flink().job_details(job).await?.graph;
        self.destination().flink().state_size(job, latest, &graph).await.map(Some)
    }

    /// Reads the job's own checkpoint, which alone shows the state that it registers at run time.
    async fn operators(
        &self,
        leg: &Leg,
        new: &Incoming,
        checkpoints: &Checkpoints,
    ) -> Vec<Finding> {
        let (storage, inheritance) = (&self.site.context.storage, &new.inheritance);
        let latest = checkpoints.latest.as_ref().and_then(|latest| latest.path());
        let Some((origin, latest)) = leg.origin().zip(latest) else { return Vec::new() };
        if inheritance.heirs.is_empty() {
            return Vec::new();
        }
        let (restored, now) = tokio::join!(
            savepoint::read(storage, origin, Depth::States),
            savepoint::read_latest(storage, latest),
        );
        let [restored, now] = [&restored, &now].map(|read| read.as_ref().map_err(|p| &*p.message));
        [operators::sizes(inheritance, now), operators::names(inheritance, restored, now)].concat()
    }

    /// Judged only now, since the outgoing job could checkpoint until its very end.
    pub(super) async fn judge_replay(&self) {
        let run = self.run();
        let leg = run.leg();
        let Some(Incoming { replays, origin, .. }) = &leg.course.new else { return };
        let Some(known) = (*replays).max(leg.revived) else { return };
        let (seen, sinks) = match leg.old_job() {
            Some(job) => self.written_by(job).await.unwrap_or((Written::Unknown, Vec::new())),
            None => (Written::Nothing, Vec::new()),
        };
        // A job's own last snapshot has committed all that came before it.
        let written = if matches!(origin, Origin::Savepoint(_)) { seen.max(known) } else { known };
        self.note(Record::Replayed {
            replay: duplicates::judge(written, &sinks, &self.plan.sinks),
        });
    }

    async fn written_by(&self, job: &JobId) -> flink::Result<(Written, Vec<String>)> {
        let Some(listed) = self.source().listed(job).await? else {
            return Ok((Written::Unknown, Vec::new()));
        };
        let written = Written::by(&listed, &self.final_checkpoints(job).await?);
        Ok((written, self.source().flink().job_details(job).await?.graph.sinks))
    }
}
