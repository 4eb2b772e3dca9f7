//! Checks whether backpressure would delay the savepoint.
//!
//! A savepoint is always aligned, so it has to wait until every queued record has been processed.
//! If the savepoint times out, the job restarts.

use std::time::Duration;

use crate::base::words::duration;
use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, JobSummary, Settings};

/// Flink's web UI shows backpressure above this share as "high".
const HIGH: f64 = 0.5;
const RECENT_CHECKPOINTS: usize = 3;

/// `share` is the share of time for which the most backpressured task is backpressured.
pub fn judge(
    job: &JobSummary,
    settings: Option<&Settings>,
    checkpoints: &Checkpoints,
    share: Option<f64>,
) -> Finding {
    let recent = checkpoints.history.iter().take(RECENT_CHECKPOINTS);
    let slowest = (recent.map(|it| Duration::from_millis(it.end_to_end_duration)))
        .chain(checkpoints.in_progress_since.map(|since| job.since(since)))
        .max();
    let has_expired = checkpoints.failing.as_ref().is_some_and(|cause| cause.contains("expired"));
    let is_slow = slowest.zip(settings).is_some_and(|(time, it)| time > it.timeout / 2);

    let mut facts = vec![match share {
        Some(share) => format!(
            "the most backpressured task is backpressured for {:.0}% of the time",
            100.0 * share
        ),
        None => "Flink reports no backpressure metric".to_owned(),
    }];
    facts.extend(has_expired.then(|| "the last checkpoint has expired".to_owned()));
    facts.extend(slowest.map(|time| format!("checkpoints take up to {}", duration(time))));
    let facts = facts.join(", and ");
    if !(has_expired || is_slow || share > Some(HIGH)) {
        return match share.is_some() || slowest.is_some() {
            true => Check::Backpressure.pass(facts),
            false => Check::Backpressure.skipped(facts),
        };
    }
    let unaligned = match settings.is_some_and(|it| it.unaligned_checkpoints) {
        true => "Unlike the running job's unaligned checkpoints, a",
        false => "A",
    };
    let timeout = settings.map(|it| format!(" after {}", duration(it.timeout))).unwrap_or_default();
    Check::Backpressure
        .warn(format!(
            "{facts}. {unaligned} savepoint has to wait for every queued record, so flinkup cannot \
             estimate the downtime. If the savepoint times out{timeout}, the job restarts"
        ))
        .hint("wait until the job has caught up, or add `--from-checkpoint`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict::{Pass, Skipped, Warn};
    use crate::checks::samples::job;
    use crate::flink::JobState;

    #[test]
    fn either_the_metric_or_the_checkpoints_can_warn() {
        let job = job("orders", JobState::Running);
        let settings = Settings { timeout: Duration::from_secs(60), ..Settings::default() };
        let verdict = |share, waited_seconds: Option<i64>| {
            let in_progress_since = waited_seconds.map(|seconds| job.now() - seconds * 1000);
            let checkpoints = Checkpoints { in_progress_since, ..Checkpoints::default() };
            judge(&job, Some(&settings), &checkpoints, share).verdict
        };
        assert_eq!(verdict(Some(0.1), Some(1)), Pass);
        assert_eq!(verdict(Some(0.9), Some(1)), Warn);
        assert_eq!(verdict(None, Some(31)), Warn);
        assert_eq!(verdict(None, None), Skipped);
    }
}
