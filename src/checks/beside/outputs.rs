//! Whether a rehearsal computes what the live job does.

use crate::checks::flow::Point;
use crate::checks::{Check, Finding};
use crate::diff::{Conclusion, Report};

/// Windows and bursts make two honest counts differ by this much.
const SLACK: f64 = 0.2;

/// Records out for each record in, over the same samples. It only warns: the diff has the last word.
pub fn counts(live: &[Point], own: &[Point]) -> Finding {
    let moved = |points: &[Point]| {
        let mut counts = points.iter().filter_map(|point| point.read.zip(point.written));
        let (first, last) = counts.next().zip(counts.next_back())?;
        last.0.checked_sub(first.0).zip(last.1.checked_sub(first.1)).filter(|(read, _)| *read > 0)
    };
    let Some((live, own)) = moved(live).zip(moved(own)) else {
        return Check::RecordCounts.skipped("Flink shows no records through both jobs");
    };
    let message = format!(
        "the live job read {} and wrote {}, and the rehearsal read {} and wrote {}",
        live.0, live.1, own.0, own.1
    );
    let [live, own] = [live, own].map(|(read, written)| written as f64 / read as f64);
    if (live - own).abs() <= SLACK * live.max(own) {
        Check::RecordCounts.pass(message)
    } else {
        Check::RecordCounts.warn(format!("{message} (expected: the same share, within a fifth)"))
    }
}

/// With no interval, the live job's whole past is on its side alone, and proves nothing.
pub fn diff(report: &Report, is_bounded: bool) -> Finding {
    let (check, counts) = (Check::OutputDiff, &report.counts);
    let fields = report.fields.iter().filter(|field| field.explained.is_none());
    let fields = crate::base::words::some_of(fields.map(|field| &field.field));
    match report.conclusion() {
        (Conclusion::Same, message) => check.pass(message),
        (Conclusion::Different, _)
            if !is_bounded && counts.duplicate + counts.field_diff == 0 && counts.matched > 0 =>
        {
            check
                .warn(format!(
                    "the {} keys on both sides match. Lost records cannot be told",
                    counts.matched
                ))
                .hint("name a time or a growing number in `rehearsal.diff.interval-field`")
        }
        (Conclusion::Different, message) if !fields.is_empty() => {
            check.fail(format!("{message}, in {fields}"))
        }
        (Conclusion::Different, message) => check.fail(message),
        (Conclusion::Empty, message) => check.inconclusive(message),
        (Conclusion::Unreadable, message) => check
            .inconclusive(format!("{message}: {}", report.unreadable.first().map_or("", |it| it))),
    }
}
