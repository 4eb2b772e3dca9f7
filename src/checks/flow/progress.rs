//! Checks whether the watermark advances and the sinks receive records, within the runbook's
//! limits. These checks work with any source.

use std::time::Duration;

use jiff::Timestamp;

use super::{FlowPoint, Sample, span};
use crate::base::words::{between, duration, moment};
use crate::checks::{Check, Finding, Verdict};
use crate::runbook::Limits;

/// A task that is busy for at least this share of its time is not just waiting for input.
const BUSY: f64 = 0.9;
/// Flink shows a task as fully busy until it has first measured it, which it does every 5 s.
const BUSY_IS_KNOWN_AFTER: Duration = Duration::from_secs(10);

/// Flink collects metrics every 10 s by default, so a shorter time with no input proves nothing.
const IDLE_IS_KNOWN_AFTER: Duration = Duration::from_secs(20);

type ProgressMetric = fn(&FlowPoint) -> Option<i64>;

/// `needs_lag` is true if a source reads Kafka. Only its lag can then show whether there is no
/// input or the consumer is stuck.
pub fn watermark(
    samples: &[Sample],
    limits: &Limits,
    needs_lag: bool,
    is_past_deadline: bool,
) -> Option<Finding> {
    let check = Check::Watermark;
    let stall = limits
        .max_watermark_stall
        .map(|limit| judge_change(check, "the watermark", samples, |point| point.watermark, limit));
    let lag = limits.max_watermark_lag.map(|limit| {
        let over_limit = if is_past_deadline { Verdict::Fail } else { Verdict::Inconclusive };
        let Some(last) = measured(samples).last() else { return no_metrics(check) };
        let Some(watermark) = last.watermark else {
            return check.finds(over_limit, "no watermark has reached the sinks");
        };
        let at = Timestamp::from_millisecond(watermark).unwrap_or(last.at);
        let behind = between(at, last.at);
        let message = format!(
            "the watermark is at {}, {} behind the clock (limit: {})",
            moment(at),
            duration(behind),
            duration(limit)
        );
        check.finds(if behind <= limit { Verdict::Pass } else { over_limit }, message)
    });
    let both = stall.into_iter().chain(lag);
    let worst = both.reduce(|a, b| match (a.is_blocking(), b.is_blocking()) {
        (false, false) => Finding { message: format!("{}, and {}", a.message, b.message), ..a },
        (true, _) if !b.failed() => a,
        _ => b,
    });
    // A watermark that is behind but still advances does not mean that the sources are idle.
    let needed = limits.max_watermark_stall.unwrap_or(Duration::MAX).min(IDLE_IS_KNOWN_AFTER);
    worst.map(|finding| unless_idle(finding, samples, |point| point.watermark, needed, needs_lag))
}

pub fn output(samples: &[Sample], limit: Duration, needs_lag: bool) -> Finding {
    let written =
        |point: &FlowPoint| point.written.filter(|n| *n > 0).map(|written| written as i64);
    unless_idle(
        judge_change(Check::OutputFresh, "the sinks' record count", samples, written, limit),
        samples,
        written,
        Duration::ZERO,
        needs_lag,
    )
}

/// Checks whether a metric has changed within `limit`. A restart resets the metric, and that also
/// counts as a change.
fn judge_change(
    check: Check,
    subject: &str,
    samples: &[Sample],
    metric: ProgressMetric,
    limit: Duration,
) -> Finding {
    let points: Vec<_> = measured(samples).collect();
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return no_metrics(check);
    };
    let moved = last_move(&points, metric).map(|index| points[index]);
    let (unchanged_for, allowed) = (span(moved.unwrap_or(first), last), duration(limit));
    let unchanged =
        format!("{subject} has not changed for {} (limit: {allowed})", duration(unchanged_for));
    match moved {
        _ if unchanged_for > limit => check.fail(unchanged),
        Some(_) => check.pass(format!("{subject} has moved within the last {allowed}")),
        None => check.inconclusive(unchanged),
    }
}

/// The index of the last point at which the metric changed.
fn last_move(points: &[&FlowPoint], metric: ProgressMetric) -> Option<usize> {
    let has_moved =
        |at: &usize| metric(points[*at]).is_some() && metric(points[*at]) != metric(points[at - 1]);
    (1..points.len()).rfind(has_moved)
}

fn measured(samples: &[Sample]) -> impl Iterator<Item = &FlowPoint> {
    samples.iter().map(|sample| &sample.point).filter(|point| point.written.is_some())
}

fn no_metrics(check: Check) -> Finding {
    check.inconclusive("Flink reports no metrics for the sinks")
}

/// Turns a failure into a warning if no input has arrived since the metric last changed. If the
/// metric has changed at all, it must have been constant for `needed` since then.
fn unless_idle(
    finding: Finding,
    samples: &[Sample],
    metric: ProgressMetric,
    needed: Duration,
    needs_lag: bool,
) -> Finding {
    let points: Vec<_> = measured(samples).collect();
    let moved = last_move(&points, metric);
    let since = &points[moved.unwrap_or(0)..];
    if moved.is_some() && span(since[0], since[since.len() - 1]) < needed {
        return finding;
    }
    // A job that is stuck also reads nothing, but then one of its tasks is busy all the time.
    let is_stuck =
        |last: &&FlowPoint| last.busy >= Some(BUSY) && span(points[0], last) >= BUSY_IS_KNOWN_AFTER;
    let has_no_input = |point: &&FlowPoint| {
        let has_no_lag = point.lag.map_or(!needs_lag, |lag| lag == 0);
        point.read.is_some() && point.read == since[0].read && has_no_lag
    };
    if finding.failed() && !since.last().is_some_and(is_stuck) && since.iter().all(has_no_input) {
        return finding.id.warn(format!("{}, but no input has arrived", finding.message));
    }
    finding
}
