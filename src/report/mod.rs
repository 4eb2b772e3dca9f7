//! A recorded run as an acceptance report. It is made from the journal alone.
//!
//! Each line names the record that it comes from, or says that nothing was measured.

mod html;
mod junit;
mod markdown;
mod plot;
mod sections;
mod timeline;

use jiff::Timestamp;
use serde::Serialize;

pub use self::html::html;
pub use self::junit::junit;
pub use self::markdown::markdown;
use self::timeline::{Series, Span};
use crate::base::{RunId, words};
use crate::checks::Verdict;
use crate::journal::{Entry, Outcome, RunKind, Transcript};

#[derive(Serialize)]
pub struct Document {
    pub name: String,
    pub run: RunId,
    pub kind: RunKind,
    /// Missing for a run that has not ended.
    pub outcome: Option<Outcome>,
    pub message: Option<String>,
    pub began: Timestamp,
    pub by: String,
    pub sections: Vec<Section>,
    pub timeline: Vec<Span>,
    pub series: Vec<Series>,
    pub journals: Vec<Source>,
}

#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    /// Of each line's values.
    pub columns: &'static [&'static str],
    pub lines: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub label: String,
    /// `None` was not measured.
    pub values: Vec<Option<String>>,
    pub verdict: Option<Verdict>,
    pub evidence: Vec<Evidence>,
}

/// A line of a run's journal.
#[derive(Clone, PartialEq, Serialize)]
pub struct Evidence {
    pub run: RunId,
    pub line: usize,
}

#[derive(Serialize)]
pub struct Source {
    pub run: RunId,
    pub kind: RunKind,
    pub file: String,
    pub records: Vec<Stamp>,
}

/// A record, without its fields: a plan holds the job's arguments.
#[derive(Serialize)]
pub struct Stamp {
    pub line: usize,
    pub at: Timestamp,
    pub record: String,
}

const UNMEASURED: &str = "not measured";

impl Document {
    /// `rehearsal` is the run's own, if it is an upgrade that had one.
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
            timeline: timeline::spans(&all),
            series: timeline::series(own, rehearsal),
            journals: all.into_iter().map(Source::of).collect(),
        }
    }

    fn title(&self) -> String {
        format!("Acceptance report: {} of {}", self.kind, self.name)
    }

    fn ending(&self) -> String {
        self.outcome.map_or("unfinished".to_owned(), |outcome| outcome.to_string())
    }

    fn byline(&self) -> String {
        format!("Run {}, begun by {} at {}", self.run, self.by, words::moment(self.began))
    }

    /// `line 7`, or `rehearsal line 7`.
    fn cite(&self, Evidence { run, line }: &Evidence) -> String {
        format!("{}line {line}", if *run == self.run { "" } else { "rehearsal " })
    }
}

impl Line {
    fn shown(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|value| value.as_deref().unwrap_or(UNMEASURED))
    }
}

impl Source {
    fn of(Transcript { run, file, entries }: &Transcript) -> Self {
        let stamp = |(line, entry): &(usize, Entry)| Stamp {
            line: *line,
            at: entry.at,
            record: entry.record.to_string(),
        };
        Self {
            run: run.id.clone(),
            kind: run.kind,
            file: file.clone(),
            records: entries.iter().map(stamp).collect(),
        }
    }
}
