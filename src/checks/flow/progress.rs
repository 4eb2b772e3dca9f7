//! Whether event time moves and output comes, within the runbook's limits. This holds for any source.

use std::time::Duration;

use jiff::Timestamp;

use super::{Point, Sample, span};
use crate::base::words::{between, duration, moment};
use crate::checks::{Check, Finding, Verdict};
use crate::runbook::Limits;

/// The share of its time above which a task is not just waiting for input.
const BUSY: f64 = 0.9;
/// Flink shows a task as fully busy until it has first measured it, which it does every 5 s.
const BUSY_IS_KNOWN_AFTER: Duration = Duration::from_secs(10);

/// Flink collects metrics every 10 s by default, so a shorter time with no input proves nothing.
const IDLE_IS_KNOWN_AFTER: Duration = Duration::from_secs(20);

type Figure = fn(&Point) -> Option<i64>;

/// `needs_lag`: a source reads Kafka, so only its lag can tell no input from a stuck consumer.
pub fn watermark(
    samples: &[Sample],
    limits: &Limits,
    needs_lag: bool,
    is_late: bool,
) -> Option<Finding> {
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
    let worst = both.reduce(|a, b| match (a.is_blocking(), b.is_blocking()) {
        (false, false) => Finding { message: format!("{}, and {}", a.message, b.message), ..a },
        (true, _) if !b.failed() => a,
        _ => b,
    });
    // A watermark that is behind and still moves is no sign of idle sources.
    let needed = limits.max_watermark_stall.unwrap_or(Duration::MAX).min(IDLE_IS_KNOWN_AFTER);
    worst.map(|finding| unless_idle(finding, samples, |point| point.watermark, needed, needs_lag))
}

pub fn output(samples: &[Sample], limit: Duration, needs_lag: bool) -> Finding {
    let written = |point: &Point| point.written.filter(|n| *n > 0).map(|written| written as i64);
    unless_idle(
        moves(Check::OutputFresh, "the output has", samples, written, limit),
        samples,
        written,
        Duration::ZERO,
        needs_lag,
    )
}

/// Whether a figure has changed within `limit`. A restart sets it back, which counts as a change.
fn moves(
    check: Check,
    subject: &str,
    samples: &[Sample],
    figure: Figure,
    limit: Duration,
) -> Finding {
    let points: Vec<_> = measured(samples).collect();
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return no_metrics(check);
    };
    let moved = last_move(&points, figure).map(|index| points[index]);
    let (still, allowed) = (span(moved.unwrap_or(first), last), duration(limit));
    let stood = format!("{subject} stood still for {} (limit: {allowed})", duration(still));
    match moved {
        _ if still > limit => check.fail(stood),
        Some(_) => check.pass(format!("{subject} moved within {allowed}")),
        None => check.inconclusive(stood),
    }
}

/// The index of the last point at which the figure had changed.
fn last_move(points: &[&Point], figure: Figure) -> Option<usize> {
    let has_moved =
        |at: &usize| figure(points[*at]).is_some() && figure(points[*at]) != figure(points[at - 1]);
    (1..points.len()).rfind(has_moved)
}

fn measured(samples: &[Sample]) -> impl Iterator<Item = &Point> {
    samples.iter().map(|sample| &sample.point).filter(|point| point.written.is_some())
}

fn no_metrics(check: Check) -> Finding {
    check.inconclusive("Flink shows no metrics of the sinks")
}

/// Softens a failure if no input has arrived since the figure last moved. A figure that has moved
/// has to have stood still for `needed` since then.
fn unless_idle(
    finding: Finding,
    samples: &[Sample],
    figure: Figure,
    needed: Duration,
    needs_lag: bool,
) -> Finding {
    let points: Vec<_> = measured(samples).collect();
    let moved = last_move(&points, figure);
    let since = &points[moved.unwrap_or(0)..];
    if moved.is_some() && span(since[0], since[since.len() - 1]) < needed {
        return finding;
    }
    // A job that has frozen reads nothing either, but one of its tasks is then busy all the time.
    let is_stuck =
        |last: &&Point| last.busy >= Some(BUSY) && span(points[0], last) >= BUSY_IS_KNOWN_AFTER;
    let has_no_input = |point: &&Point| {
        let has_no_lag = point.lag.map_or(!needs_lag, |lag| lag == 0);
        point.read.is_some() && point.read == since[0].read && has_no_lag
    };
    if finding.failed() && !since.last().is_some_and(is_stuck) && since.iter().all(has_no_input) {
        return finding.id.warn(format!("{}, but no input has arrived", finding.message));
    }
    finding
}
