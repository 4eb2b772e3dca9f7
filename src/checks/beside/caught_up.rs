//! Whether green has caught up, so that stopping blue leaves no pause.

use std::time::Duration;

use crate::base::words;
use crate::checks::flow::{Sample, lag};
use crate::checks::{Check, Finding, Verdict};

/// With no lag to go by, green has to be where blue was this long ago.
const BEHIND: Duration = Duration::from_secs(10);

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
        None => check
            .inconclusive("the jobs show neither lag nor a watermark")
            .hint("accept `caught-up`, and use `blue-green.delay` or `promote: manual`"),
    }
}
