//! Judges the state and the performance of a job at the end of its validation.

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

pub async fn measure(
    executor: &Executor<'_>,
    new: &NewJob,
    job: &JobId,
    watch: &Watch<'_>,
    samples: &[Sample],
) -> Vec<Finding> {
    let (run, mut findings) = (executor.run(), Vec::new());
    let size = latest_size(executor, job, &watch.checkpoints).await.ok().flatten();
    if let Some(expected) = &new.expected_size {
        findings.extend(state_size::judge(
            expected,
            size.as_ref(),
            new.state_mapping.changes_backend,
        ));
    }
    let (found, operator_sizes) =
        judge_checkpoint(executor, new, &watch.checkpoints, samples).await;
    findings.extend(found);
    let chains = || Some(state_size::operator_sizes(new.expected_size.as_ref(), size.as_ref()?));
    let operator_sizes = operator_sizes.or_else(chains).unwrap_or_default();
    let repeated = run.attempt().positions.as_ref().map_or(0, |positions| positions.pending);
    findings.extend(visibility::commits(samples, repeated).filter(|_| !new.kafka.sinks.is_empty()));

    let job = Measurement::of(
        samples.iter().map(|it| it.point.clone()).collect(),
        watch.history.values(),
    );
    let peer = samples.iter().filter_map(|it| it.peer.clone()).collect();
    let peer = run.attempt().live_job().map(|_| Measurement::of(peer, [].iter()));
    // These limits are about the new build, so they do not apply to a rollback.
    if !run.is_rolling_back() && watch.checkpoints.completed > 0 {
        findings.extend(performance::state_limits(&executor.plan.limits, &operator_sizes));
        findings.extend(performance::judge(
            &executor.plan.limits,
            run.attempt().cutover.baseline.as_ref(),
            &job,
        ));
    }
    executor.record(Record::Measured { job, peer, operator_sizes });
    // An upgrade can only warn of a new state name, because the old job is gone by then.
    let is_fatal = |it: &&mut Finding| {
        run.kind == RunKind::Rehearsal && it.id == Check::StateNames && it.verdict == Verdict::Warn
    };
    for finding in findings.iter_mut().filter(is_fatal) {
        finding.verdict = Verdict::Fail;
        finding.hints = vec![format!(
            "a state whose descriptor was renamed starts empty. If the state is new, add `{}` to \
             the runbook's `accept` section",
            finding.key()
        )];
    }
    findings
}

async fn latest_size(
    executor: &Executor<'_>,
    job: &JobId,
    checkpoints: &Checkpoints,
) -> flink::Result<Option<StateSize>> {
    let Some(latest) = &checkpoints.latest else { return Ok(None) };
    let graph = executor.destination().flink().job_details(job).await?.graph;
    executor.destination().flink().state_size(job, latest, &graph).await.map(Some)
}

/// Reads the job's own checkpoint, because only that shows the state that it registers at run time.
async fn judge_checkpoint(
    executor: &Executor<'_>,
    new: &NewJob,
    checkpoints: &Checkpoints,
    samples: &[Sample],
) -> (Vec<Finding>, Option<Vec<OperatorSize>>) {
    let (run, storage) = (executor.run(), &executor.env.storage);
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
    let offsets = (!new.kafka.sources.is_empty()).then(|| match (restored, now) {
        (Ok(restored), Ok(now)) => continuity::judge(&new.kafka, restored, now, samples),
        (Err(cause), _) | (_, Err(cause)) => Check::OffsetsContinue.skipped(cause),
    });
    let mut state_mapping = new.state_mapping.clone();
    let sinks = run.attempt().cutover.side_by_side.iter().flat_map(|beside| &beside.sinks);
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
