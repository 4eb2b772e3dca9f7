//! Whether event time moves and output comes, within the runbook's limits. This holds for any source.

use std::time::Duration;

use jiff::Timestamp;

use super::{Point, Sample, span};
use crate::base::words::{between, duration, moment};
use crate::checks::{Check, Finding, Verdict};
use crate::runbook::Limits;

pub fn watermark(samples: &[Sample], limits: &Limits, is_late: bool) -> Option<Finding> {
    let check = Check::Watermark;
    let stall = limits
        .max_watermark_stall
        .map(|limit| moves(check, "the watermark has", samples, |point| point.watermark, limit));
    let lag = limits.max_watermark_lag.map(|limit| {
        let open = if is_late { Verdict::Fail } else { Verdict::Inconclusive };
        let Some(last) = measured(samples).last() else { return no_metrics(check) };
        let Some(watermark) = last.watermark else {
            return check.finds(open, "no watermark has reached the sinks");
        };
        let at = Timestamp::from_millisecond(watermark).unwrap_or(last.at);
        let behind = between(at, last.at);
        let message = format!(
            "the watermark is at {}, {} behind the clock (limit: {})",
            moment(at),
            duration(behind),
            duration(limit)
        );
        check.finds(if behind <= limit { Verdict::Pass } else { open }, message)
    });
    let both = stall.into_iter().chain(lag);
    let worst = both.reduce(|a, b| match (a.is_against(), b.is_against()) {
        (false, false) => Finding { message: format!("{}, and {}", a.message, b.message), ..a },
        (true, _) if !b.failed() => a,
        _ => b,
    });
    worst.map(|finding| unless_idle(finding, samples))
}

pub fn output(samples: &[Sample], limit: Duration) -> Finding {
    let written = |point: &Point| point.written.filter(|n| *n > 0).map(|written| written as i64);
    unless_idle(moves(Check::OutputFresh, "the output has", samples, written, limit), samples)
}

/// Whether a figure has changed within `limit`. A restart sets it back, which counts as a change.
fn moves(
    check: Check,
    subject: &str,
    samples: &[Sample],
    figure: fn(&Point) -> Option<i64>,
    limit: Duration,
) -> Finding {
    let points: Vec<_> = measured(samples).collect();
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return no_metrics(check);
    };
    let has_moved =
        |pair: &&[&Point]| figure(pair[1]).is_some() && figure(pair[0]) != figure(pair[1]);
    let moved = points.windows(2).rfind(has_moved).map(|pair| pair[1]);
    let (still, allowed) = (span(moved.unwrap_or(first), last), duration(limit));
    let stood = format!("{subject} stood still for {} (limit: {allowed})", duration(still));
    match moved {
        _ if still > limit => check.fail(stood),
        Some(_) => check.pass(format!("{subject} moved within {allowed}")),
        None => check.inconclusive(stood),
    }
}

fn measured(samples: &[Sample]) -> impl Iterator<Item = &Point> {
    samples.iter().map(|sample| &sample.point).filter(|point| point.written.is_some())
}

fn no_metrics(check: Check) -> Finding {
    check.inconclusive("Flink shows no metrics of the sinks")
}

/// Only the broker can vouch that there was nothing to do.
fn unless_idle(finding: Finding, samples: &[Sample]) -> Finding {
    let is_idle = |point: &Point| point.read == Some(0) && point.lag == Some(0);
    if finding.failed() && measured(samples).all(is_idle) {
        return finding.id.warn(format!("{}, but no input has arrived", finding.message));
    }
    finding
}
