//! A run's steps and its figures, over time.

use jiff::Timestamp;
use serde::Serialize;

use super::sections::Records;
use crate::checks::performance::Measurement;
use crate::journal::{Record, RunKind, Transcript};

#[derive(Serialize)]
pub struct Span {
    pub title: String,
    pub from: Timestamp,
    pub until: Timestamp,
    /// No job processed a record meanwhile.
    pub is_downtime: bool,
}

#[derive(Serialize)]
pub struct Series {
    pub figure: Figure,
    /// `old`, `new` or `restored`.
    pub job: &'static str,
    pub points: Vec<(Timestamp, u64)>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    LagRecords,
    CheckpointMs,
    CheckpointBytes,
}

/// A step ends with its record, and begins where the one before it ended.
pub fn spans(transcripts: &[&Transcript]) -> Vec<Span> {
    let mut spans = Vec::new();
    for Transcript { run, entries, .. } in transcripts {
        let pauses = run.kind.changes_the_job()
            && run.first.cutover.beside.is_none()
            && run.first.old_job().is_some();
        let (mut from, mut prefix) =
            (run.began, if run.kind == RunKind::Rehearsal { "Rehearsal: " } else { "" });
        for (_, entry) in entries {
            let (title, until, is_down) = match &entry.record {
                Record::Rehearsed { .. } => ("preflight", entry.at, false),
                Record::Planned { .. } if run.rehearsal.is_none() => ("preflight", entry.at, false),
                Record::Forked { .. } => ("savepoint and copy", entry.at, false),
                Record::Stopped => ("stop", entry.at, pauses),
                Record::StopFailed { .. } => ("failed stop", entry.at, false),
                Record::CameUp { since } => ("start", *since, pauses),
                Record::Rejected { .. } => ("refused start", entry.at, pauses),
                Record::Measured { .. } => ("validation", entry.at, false),
                Record::Drilled { .. } => ("failure and recovery", entry.at, false),
                Record::Compared { .. } => ("diff", entry.at, false),
                Record::Cleared => ("removal", entry.at, false),
                Record::Promoted { .. } => ("wait for promotion", entry.at, false),
                Record::TurnedBack { .. } => {
                    prefix = "Way back: ";
                    ("preflight", entry.at, false)
                }
                &Record::WentDown { from, until } => {
                    let title = "Down during validation".to_owned();
                    spans.push(Span { title, from, until, is_downtime: pauses });
                    continue;
                }
                Record::Planned { .. } | Record::WillSavepoint { .. } | Record::WillCancel => {
                    from = entry.at;
                    continue;
                }
                _ => continue,
            };
            let title = if prefix.is_empty() {
                title[..1].to_uppercase() + &title[1..]
            } else {
                format!("{prefix}{title}")
            };
            spans.push(Span { title, from, until: until.max(from), is_downtime: is_down });
            from = until.max(from);
        }
    }
    spans.sort_by_key(|span| span.from);
    spans
}

pub fn series(own: &Transcript, rehearsal: Option<&Transcript>) -> Vec<Series> {
    let shown = rehearsal.filter(|_| own.run.plan.is_none()).unwrap_or(own);
    let baseline = Records::first_leg(Some(shown))
        .cutover()
        .and_then(|(cutover, _)| cutover.baseline.as_ref());
    let [first, back] =
        [Some(&shown.run.first), shown.run.back.as_ref()].map(|attempt| attempt?.measured.as_ref());
    let jobs: [(_, Vec<&Measurement>); 3] = [
        ("old", baseline.into_iter().chain(first.and_then(|(_, peer)| peer.as_ref())).collect()),
        ("new", first.iter().map(|(job, _)| job).collect()),
        ("restored", back.iter().map(|(job, _)| job).collect()),
    ];
    let mut series = Vec::new();
    for (job, measurements) in jobs {
        let checkpoints = || measurements.iter().flat_map(|it| &it.checkpoints);
        let lags =
            measurements.iter().flat_map(|it| &it.points).filter_map(|it| Some((it.at, it.lag?)));
        let each = [
            (Figure::LagRecords, lags.collect()),
            (Figure::CheckpointMs, checkpoints().map(|it| (it.at, it.milliseconds)).collect()),
            (Figure::CheckpointBytes, checkpoints().map(|it| (it.at, it.bytes)).collect()),
        ];
        series.extend(each.map(|(figure, points)| Series { figure, job, points }));
    }
    series.retain(|it| !it.points.is_empty());
    series
}
