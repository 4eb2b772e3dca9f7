//! Builds the acceptance report of a run. The report uses only the journal.
//!
//! Each line of the report cites the journal record that it comes from, or says that nothing was
//! measured.

mod html;
mod junit;
mod markdown;
pub mod plan;
mod plot;
mod sections;
mod taps;
mod timeline;

use jiff::Timestamp;
use serde::Serialize;

pub use self::html::html;
pub use self::junit::junit;
pub use self::markdown::markdown;
use self::timeline::{Series, TimelineStep};
use crate::base::{RunId, words};
use crate::checks::Verdict;
use crate::journal::{Entry, Outcome, RunKind, Transcript};

#[derive(Serialize)]
pub struct AcceptanceReport {
    pub name: String,
    pub run: RunId,
    pub kind: RunKind,
    /// `None` if the run has not ended.
    pub outcome: Option<Outcome>,
    pub message: Option<String>,
    pub began: Timestamp,
    pub by: String,
    pub sections: Vec<Section>,
    pub timeline: Vec<TimelineStep>,
    pub series: Vec<Series>,
    pub journals: Vec<CitedJournal>,
}

#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    /// The column headings for the values of each line.
    pub columns: &'static [&'static str],
    pub lines: Vec<ReportLine>,
}

#[derive(Serialize)]
pub struct ReportLine {
    pub label: String,
    /// A value is `None` if it was not measured.
    pub values: Vec<Option<String>>,
    pub verdict: Option<Verdict>,
    pub evidence: Vec<JournalReference>,
}

/// A reference to one line of a run's journal.
#[derive(Clone, PartialEq, Serialize)]
pub struct JournalReference {
    pub run: RunId,
    pub line: usize,
}

#[derive(Serialize)]
pub struct CitedJournal {
    pub run: RunId,
    pub kind: RunKind,
    pub file: String,
    pub records: Vec<CitedRecord>,
}

/// The line, time and type of a journal record. The record's fields are left out, because a plan
/// contains the job's arguments.
#[derive(Serialize)]
pub struct CitedRecord {
    pub line: usize,
    pub at: Timestamp,
    pub record: String,
}

const UNMEASURED: &str = "not measured";

impl AcceptanceReport {
    /// `rehearsal` is the rehearsal of this run, if the run is an upgrade that had a rehearsal.
    pub fn of(name: &str, own: &Transcript, rehearsal: Option<&Transcript>) -> Self {
        let (run, all) = (&own.run, Vec::from_iter([own].into_iter().chain(rehearsal)));
        let (outcome, message) = run.ending.clone().unzip();
        Self {
            name: name.to_owned(),
            run: run.id.clone(),
            kind: run.kind,
            outcome,
            message,
            began: run.began,
            by: run.by.clone(),
            sections: sections::all(own, rehearsal),
            timeline: timeline::steps(&all),
            series: timeline::series(own, rehearsal),
            journals: all.into_iter().map(CitedJournal::of).collect(),
        }
    }

    fn title(&self) -> String {
        format!("Acceptance report: {} of {}", self.kind, self.name)
    }

    fn outcome_text(&self) -> String {
        self.outcome.map_or("unfinished".to_owned(), |outcome| outcome.to_string())
    }

    fn byline(&self) -> String {
        format!("Run {}, started by {} at {}", self.run, self.by, words::moment(self.began))
    }

    /// Formats a reference as `line 7` or `rehearsal line 7`.
    fn cite(&self, JournalReference { run, line }: &JournalReference) -> String {
        format!("{}line {line}", if *run == self.run { "" } else { "rehearsal " })
    }
}

impl ReportLine {
    fn display_values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|value| value.as_deref().unwrap_or(UNMEASURED))
    }
}

impl CitedJournal {
    fn of(Transcript { run, file, entries }: &Transcript) -> Self {
        let cited_record = |(line, entry): &(usize, Entry)| CitedRecord {
            line: *line,
            at: entry.at,
            record: entry.record.to_string(),
        };
        Self {
            run: run.id.clone(),
            kind: run.kind,
            file: file.clone(),
            records: entries.iter().map(cited_record).collect(),
        }
    }
}
