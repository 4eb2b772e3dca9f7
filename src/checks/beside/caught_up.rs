//! Whether green has caught up, so that stopping blue leaves no pause.

use std::time::Duration;

use crate::base::words;
use crate::checks::flow::{Point, Sample, lag};
use crate::checks::{Check, Finding, Verdict};
use crate::graph::{JobGraph, Operator};

/// With no lag to go by, green has to be where blue was this long ago.
const BEHIND: Duration = Duration::from_secs(10);
const HINT: &str = "accept `caught-up`, and use `blue-green.delay` or `promote: manual`";
/// Flink's own sources that have no `pendingRecords` metric.
const WITHOUT_LAG: [&str; 3] = [".NumberSequenceSource", ".DataGeneratorSource", ".FileSource"];

pub fn judge(samples: &[Sample], limit: Option<u64>, is_late: bool) -> Finding {
    let (check, open) =
        (Check::CaughtUp, if is_late { Verdict::Fail } else { Verdict::Inconclusive });
    let Some(last) = samples.last() else {
        return check.inconclusive("Flink shows no metrics yet");
    };
    if let Some(lag) = last.point.lag {
        let verdict = if lag::has_caught_up(samples, limit) { Verdict::Pass } else { open };
        return check.finds(verdict, format!("it is {} behind", words::count(lag, "record")));
    }
    // At least the last two, however far apart they are.
    let recent = samples.iter().rev().enumerate();
    let recent = recent
        .take_while(|(age, it)| *age < 2 || words::between(it.point.at, last.point.at) <= BEHIND);
    let blues = recent.filter_map(|(_, sample)| sample.peer.as_ref()?.watermark);
    let limit = words::duration(BEHIND);
    match last.point.watermark.zip(blues.min()) {
        Some((green, blue)) if green >= blue => {
            check.pass(format!("its watermark is where blue's was within {limit}"))
        }
        Some(_) => {
            check.finds(open, format!("its watermark is not where blue's was within {limit}"))
        }
        None => check.inconclusive("the jobs show neither lag nor a watermark").hint(HINT),
    }
}

/// Before green starts: a failure if it is already clear that `judge` will have nothing to go by.
/// `blue` is a sample of the running job, and `old` is its build.
pub fn unmeasurable(new: &JobGraph, old: Option<&JobGraph>, blue: &Point) -> Option<Finding> {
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
    (new.sources().all(has_no_lag) && old.into_iter().chain([new]).any(has_no_watermark)).then(|| {
        let message = "nothing could show that green has caught up: its sources report no lag, and \
                       the two jobs have no watermarks to compare";
        Check::CaughtUp.fail(message).hint(HINT)
    })
}
