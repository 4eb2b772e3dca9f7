//! What a job that has been watched shows of its state and its performance.

use super::Executor;
use super::watch::Watch;
use crate::base::JobId;
use crate::checks::after::{operators, state_size};
use crate::checks::flow::{Sample, visibility};
use crate::checks::kafka::continuity;
use crate::checks::performance::{self, Measurement, OperatorSize};
use crate::checks::{Check, Finding, Verdict};
use crate::flink::{self, Checkpoints, StateSize};
use crate::journal::{NewJob, Record, RunKind};
use crate::savepoint::{self, ReadDepth};

impl Executor<'_> {
    pub(super) async fn measure(
        &self,
        new: &NewJob,
        job: &JobId,
        watch: &Watch<'_>,
        samples: &[Sample],
    ) -> Vec<Finding> {
        let (run, mut findings) = (self.run(), Vec::new());
        let size = self.size(job, &watch.checkpoints).await.ok().flatten();
        if let Some(expected) = &new.expected_size {
            findings.extend(state_size::judge(
                expected,
                size.as_ref(),
                new.state_mapping.changes_backend,
            ));
        }
        let (found, operator_sizes) = self.operators(new, &watch.checkpoints, samples).await;
        findings.extend(found);
        let chains =
            || Some(state_size::operator_sizes(new.expected_size.as_ref(), size.as_ref()?));
        let operator_sizes = operator_sizes.or_else(chains).unwrap_or_default();
        let repeated = run.attempt().positions.as_ref().map_or(0, |positions| positions.pending);
        findings.extend(
            visibility::commits(samples, repeated).filter(|_| !new.streams.sinks.is_empty()),
        );

        let job = Measurement::of(
            samples.iter().map(|it| it.point.clone()).collect(),
            watch.history.values(),
        );
        let peer = samples.iter().filter_map(|it| it.peer.clone()).collect();
        let peer = run.attempt().parent().map(|_| Measurement::of(peer, [].iter()));
        // These limits are on the new build, and not on the way back.
        if !run.is_rolling_back() && watch.checkpoints.completed > 0 {
            findings.extend(performance::state_limits(&self.plan.limits, &operator_sizes));
            findings.extend(performance::judge(
                &self.plan.limits,
                run.attempt().cutover.baseline.as_ref(),
                &job,
            ));
        }
        self.note(Record::Measured { job, peer, operator_sizes });
        // An upgrade can only warn of it, since the old job is gone by then.
        let is_fatal = |it: &&mut Finding| {
            run.kind == RunKind::Rehearsal
                && it.id == Check::StateNames
                && it.verdict == Verdict::Warn
        };
        for finding in findings.iter_mut().filter(is_fatal) {
            finding.verdict = Verdict::Fail;
            finding.hints = vec![format!(
                "a renamed descriptor starts empty. If the state is new, accept `{}`",
                finding.key()
            )];
        }
        findings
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
        new: &NewJob,
        checkpoints: &Checkpoints,
        samples: &[Sample],
    ) -> (Vec<Finding>, Option<Vec<OperatorSize>>) {
        let (run, storage) = (self.run(), &self.site.context.storage);
        let latest = checkpoints.latest.as_ref().and_then(|latest| latest.path());
        let Some((origin, latest)) =
            run.attempt().origin().zip(latest).filter(|_| !new.state_mapping.operators.is_empty())
        else {
            return (Vec::new(), None);
        };
        let (restored, now) = tokio::join!(
            savepoint::read(storage, origin, ReadDepth::States),
            savepoint::read_latest(storage, latest),
        );
        let [restored, now] = [&restored, &now].map(|read| read.as_ref().map_err(|p| &*p.message));
        let offsets = (!new.streams.sources.is_empty()).then(|| match (restored, now) {
            (Ok(restored), Ok(now)) => continuity::judge(&new.streams, restored, now, samples),
            (Err(cause), _) | (_, Err(cause)) => Check::OffsetsContinue.skipped(cause),
        });
        let mut state_mapping = new.state_mapping.clone();
        let sinks = run.attempt().cutover.beside.iter().flat_map(|beside| &beside.sinks);
        for sink in sinks {
            state_mapping.sizes.remove(sink);
        }
        let findings = [
            operators::sizes(&state_mapping, now),
            operators::names(&state_mapping, restored, now),
            Vec::from_iter(offsets),
        ];
        (
            findings.concat(),
            now.ok().map(|now| operators::operator_sizes(&state_mapping, restored.ok(), now)),
        )
    }
}
