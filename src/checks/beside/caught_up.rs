//! Checks whether green has caught up, so that the output does not pause when blue stops.

use std::time::Duration;

use crate::base::words;
use crate::checks::flow::{FlowPoint, Sample, lag};
use crate::checks::{Check, Finding, Verdict};
use crate::graph::{JobGraph, Operator};

/// If green reports no lag, its watermark must reach the value that blue's had this long ago.
const MAX_WATERMARK_DELAY: Duration = Duration::from_secs(10);
const HINT: &str = "add `caught-up` to the runbook's `accept` section, and use `blue-green.delay` \
     or `promote: manual` to decide when blue stops";
/// Flink's own sources that have no `pendingRecords` metric.
const WITHOUT_LAG: [&str; 3] = [".NumberSequenceSource", ".DataGeneratorSource", ".FileSource"];

pub fn judge(samples: &[Sample], limit: Option<u64>, is_past_deadline: bool) -> Finding {
    let (check, not_caught_up) =
        (Check::CaughtUp, if is_past_deadline { Verdict::Fail } else { Verdict::Inconclusive });
    let Some(last) = samples.last() else {
        return check.inconclusive("Flink reports no metrics for green yet");
    };
    if let Some(lag) = last.point.lag {
        let verdict =
            if lag::has_caught_up(samples, limit) { Verdict::Pass } else { not_caught_up };
        return check.finds(verdict, format!("green is {} behind", words::count(lag, "record")));
    }
    // Always use the last two samples, even if they are further apart than `MAX_WATERMARK_DELAY`.
    let recent = samples.iter().rev().enumerate();
    let recent = recent.take_while(|(age, it)| {
        *age < 2 || words::between(it.point.at, last.point.at) <= MAX_WATERMARK_DELAY
    });
    let blue_watermarks = recent.filter_map(|(_, sample)| sample.peer.as_ref()?.watermark);
    let limit = words::duration(MAX_WATERMARK_DELAY);
    match last.point.watermark.zip(blue_watermarks.min()) {
        Some((green, blue)) if green >= blue => check.pass(format!(
            "green's watermark has reached a value that blue's watermark had within the last \
             {limit}"
        )),
        Some(_) => check.finds(
            not_caught_up,
            format!(
                "green's watermark has not yet reached the value that blue's watermark had \
                 {limit} ago"
            ),
        ),
        None => check
            .inconclusive("green reports no lag, and the two jobs have no watermarks to compare")
            .hint(HINT),
    }
}

/// Runs before green starts, and fails if it is already clear that `judge` will have neither a lag
/// nor a watermark to use. `blue` is a sample of the running job, and `old` is its job graph.
pub fn unmeasurable(new: &JobGraph, old: Option<&JobGraph>, blue: &FlowPoint) -> Option<Finding> {
    let has_no_lag = |source: &Operator| {
        let is_in_blue = old.is_some_and(|old| old.sources().any(|it| it.class == source.class));
        let has_shown_none = is_in_blue && blue.read > Some(0) && blue.lag.is_none();
        source.connector.kafka_source.is_none()
            && (has_shown_none || WITHOUT_LAG.iter().any(|name| source.class.ends_with(name)))
    };
    let has_no_watermark = |build: &JobGraph| {
        let has_shown_none = blue.written > Some(0) && blue.watermark.is_none();
        let emits = |it: &Operator| it.connector.emits_watermarks.unwrap_or(!has_shown_none);
        !build.operators.iter().any(emits)
    };
    (new.sources().all(has_no_lag) && old.into_iter().chain([new]).any(has_no_watermark)).then(
        || {
            let message =
                "flinkup would not be able to tell when green has caught up: green's sources \
                 report no lag, and the two jobs have no watermarks to compare";
            Check::CaughtUp.fail(message).hint(HINT)
        },
    )
}
