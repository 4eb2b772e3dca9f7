//! A rehearsal: start beside the live job, validate, fail and recover, and compare the outputs.

use std::time::Duration;

use super::{Executor, Halt, Walk};
use crate::base::{JobId, Problem, Result, TriggerId};
use crate::checks::beside::outputs;
use crate::checks::{Check, Finding, accept};
use crate::diff::{Access, Conclusion, Report, Rules};
use crate::engine::cluster::Cluster;
use crate::engine::poller::{CALM, Poller};
use crate::engine::{diff, sampler};
use crate::flink::{SavepointMode, SavepointRequest};
use crate::journal::{PrivateCluster, Record};
use crate::runbook::Comparison;

/// For the live job to commit what the rehearsal has. If it takes longer, less is compared.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(120);

impl Executor<'_> {
    /// The order of a rehearsal. Whatever its end, `clear` follows.
    pub(super) async fn rehearse(
        &self,
        diff: Option<&Comparison>,
        private: Option<&PrivateCluster>,
    ) -> Walk {
        let private = self.private.zip(private.map(|it| it.slots));
        if let Some((cluster, slots)) = private {
            cluster.replace_task_manager(slots).await?;
        }
        self.start_beside().await?;
        self.validate().await?;
        let (job, recovery) = self.drill(private).await?;
        self.require(vec![recovery])?;
        let Some(comparison) = diff else { return Ok(()) };
        if let Some((own, Some(live))) = &self.run().first.measured {
            self.require(vec![outputs::counts(&live.points, &own.points)])?;
        }
        let watermark = self.commit(&job).await?;
        let finding = match self.compare(comparison, watermark).await {
            Ok((report, is_bounded)) => {
                let finding = outputs::diff(&report, is_bounded);
                self.note(Record::Compared { report: report.into() });
                finding
            }
            Err(problem) => {
                Finding { hints: problem.hints, ..Check::OutputDiff.inconclusive(problem.message) }
            }
        };
        self.require(vec![finding])
    }

    fn require(&self, findings: Vec<Finding>) -> Walk {
        let findings: Vec<_> =
            findings.into_iter().map(|it| accept::apply(&self.plan.accepted, it)).collect();
        let problem = Finding::problem(
            "the new build did not pass",
            findings.iter().filter(|it| it.is_blocking()),
        );
        self.record_findings(findings);
        if problem.details.is_empty() { Ok(()) } else { Err(Halt::Failed(problem)) }
    }

    /// Ends the rehearsal with all of its output committed, and lets the live job commit as far.
    /// Returns the watermark that both have passed.
    async fn commit(&self, job: &JobId) -> Walk<Option<i64>> {
        let (run, step) = (self.run(), self.site.step("Have both jobs commit their output"));
        let beside = run.first.cutover.beside.as_ref().expect("a rehearsal is beside");
        let mut watermarks = vec![watermark(self.destination(), job).await];
        if let Some(live) = &beside.live {
            watermarks.push(watermark(self.source(), live).await);
        }
        let settings = self.destination().flink().settings(job).await?.unwrap_or_default();
        let request = SavepointRequest {
            job: job.clone(),
            trigger: TriggerId::random(),
            directory: beside.directory.clone(),
            format: settings.savepoint_format(self.plan.savepoints.format),
            mode: SavepointMode::Stop,
        };
        let saved = self.destination().save(&request, beside.timeout).await?;
        saved.map_err(|cause| {
            Halt::Failed(Problem::new("the new build cannot take a savepoint").detail(cause))
        })?;
        if let Some(live) = &beside.live {
            step.waiting("the live job has to complete two checkpoints");
            let completed =
                async || self.source().flink().checkpoints(live).await.map(|it| it.completed);
            let (poller, wanted) = (Poller::new(COMMIT_TIMEOUT, CALM), completed().await? + 2);
            while completed().await? < wanted && poller.wait().await {}
        }
        step.done("");
        Ok(watermarks.into_iter().min().flatten())
    }

    /// With no interval field, the first key is tried as one. Also returns whether there was one.
    async fn compare(&self, asked: &Comparison, watermark: Option<i64>) -> Result<(Report, bool)> {
        let context = self.site.context;
        let (storage, variables) = (&*context.storage, &context.variables);
        let access = Access {
            storage,
            variables,
            brokers: context.runbook.brokers()?,
            kafka_properties: Default::default(),
        };
        let compare = async |comparison: Comparison| {
            let mut rules = Rules::new(comparison)?;
            rules.bounds.watermark = watermark;
            diff::compare(rules, &access, context.observer).await
        };
        if asked.interval_field.is_none() {
            let by_key = Comparison { interval_field: asked.key.first().cloned(), ..asked.clone() };
            if let Ok(report) = compare(by_key).await
                && report.conclusion().0 != Conclusion::Unreadable
            {
                return Ok((report, true));
            }
        }
        Ok((compare(asked.clone()).await?, asked.interval_field.is_some()))
    }
}

async fn watermark(cluster: &Cluster, job: &JobId) -> Option<i64> {
    let graph = cluster.flink().job_details(job).await.ok()?.graph;
    sampler::glance(cluster.flink(), job, &graph).await.ok()?.watermark
}
