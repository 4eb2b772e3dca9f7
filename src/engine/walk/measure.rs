//! What a job that has been watched shows of its state and its performance.

use super::Walker;
use super::watch::Watch;
use crate::base::JobId;
use crate::checks::after::{operators, state_size};
use crate::checks::flow::{Sample, visibility};
use crate::checks::kafka::continuity;
use crate::checks::performance::{self, Holding, Measurement};
use crate::checks::{Check, Finding, Verdict};
use crate::flink::{self, Checkpoints, StateSize};
use crate::journal::{Incoming, Kind, Record};
use crate::savepoint::{self, Depth};

impl Walker<'_> {
    pub(super) async fn measure(
        &self,
        new: &Incoming,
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
                new.inheritance.changes_backend,
            ));
        }
        let (found, holdings) = self.operators(new, &watch.checkpoints, samples).await;
        findings.extend(found);
        let chains = || Some(state_size::holdings(new.expected_size.as_ref(), size.as_ref()?));
        let holdings = holdings.or_else(chains).unwrap_or_default();
        let repeated = run.leg().bookmark.as_ref().map_or(0, |bookmark| bookmark.pending);
        findings.extend(
            visibility::commits(samples, repeated).filter(|_| !new.streams.sinks.is_empty()),
        );

        let job = Measurement::of(
            samples.iter().map(|it| it.point.clone()).collect(),
            watch.history.values(),
        );
        let peer = samples.iter().filter_map(|it| it.peer.clone()).collect();
        let peer = run.leg().parent().map(|_| Measurement::of(peer, [].iter()));
        // These limits are on the new build, and not on the way back.
        if !run.is_going_back() && watch.checkpoints.completed > 0 {
            findings.extend(performance::state_limits(&self.plan.limits, &holdings));
            findings.extend(performance::judge(
                &self.plan.limits,
                run.leg().course.baseline.as_ref(),
                &job,
            ));
        }
        self.note(Record::Measured { job, peer, holdings });
        // An upgrade can only warn of it, since the old job is gone by then.
        let is_fatal = |it: &&mut Finding| {
            run.kind == Kind::Rehearsal && it.id == Check::StateNames && it.verdict == Verdict::Warn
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
        new: &Incoming,
        checkpoints: &Checkpoints,
        samples: &[Sample],
    ) -> (Vec<Finding>, Option<Vec<Holding>>) {
        let (run, storage) = (self.run(), &self.site.context.storage);
        let latest = checkpoints.latest.as_ref().and_then(|latest| latest.path());
        let Some((origin, latest)) =
            run.leg().origin().zip(latest).filter(|_| !new.inheritance.heirs.is_empty())
        else {
            return (Vec::new(), None);
        };
        let (restored, now) = tokio::join!(
            savepoint::read(storage, origin, Depth::States),
            savepoint::read_latest(storage, latest),
        );
        let [restored, now] = [&restored, &now].map(|read| read.as_ref().map_err(|p| &*p.message));
        let offsets = (!new.streams.sources.is_empty()).then(|| match (restored, now) {
            (Ok(restored), Ok(now)) => continuity::judge(&new.streams, restored, now, samples),
            (Err(cause), _) | (_, Err(cause)) => Check::OffsetsContinue.skipped(cause),
        });
        let mut inheritance = new.inheritance.clone();
        let sinks = run.leg().course.beside.iter().flat_map(|beside| &beside.sinks);
        for sink in sinks {
            inheritance.sizes.remove(sink);
        }
        let findings = [
            operators::sizes(&inheritance, now),
            operators::names(&inheritance, restored, now),
            Vec::from_iter(offsets),
        ];
        (
            findings.concat(),
            now.ok().map(|now| operators::holdings(&inheritance, restored.ok(), now)),
        )
    }
}
