//! The report's lines, each from the last record that speaks of it.

use std::time::Duration;

use strum::VariantArray;

use super::{Evidence, Line, Section};
use crate::base::words;
use crate::checks::{Check, Finding, Verdict};
use crate::diff::Report;
use crate::journal::{Cutover, Record, RunKind, Transcript};
use crate::runbook::Measure;

type Found<T> = Option<(T, Evidence)>;

/// Some of a run's records.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    transcript: Option<&'a Transcript>,
    /// Only those before any way back, which are about the new build.
    is_first_leg: bool,
}

pub fn all(own: &Transcript, rehearsal: Option<&Transcript>) -> Vec<Section> {
    let whole = Records { transcript: Some(own), is_first_leg: false };
    let [first, trial] =
        [Some(own), rehearsal.or(Some(own).filter(|it| it.run.kind == RunKind::Rehearsal))]
            .map(Records::first_leg);
    // An upgrade that its rehearsal has refused has only that to show of the new build.
    let new = if own.run.plan.is_some() { first } else { trial };
    let mut sections = vec![
        correctness(first, trial),
        state(new),
        performance(new),
        recovery(trial),
        rollback(first, whole),
        checks("Checks", first),
    ];
    sections.extend(rehearsal.map(|_| checks("Checks of the rehearsal", trial)));
    let of_rehearsal = Records { transcript: rehearsal, is_first_leg: false };
    sections.extend(warnings([whole, of_rehearsal]));
    sections
}

impl<'a> Records<'a> {
    pub fn first_leg(transcript: Option<&'a Transcript>) -> Self {
        Self { transcript, is_first_leg: true }
    }

    pub fn last<T>(self, pick: impl Fn(&'a Record) -> Option<T>) -> Found<T> {
        self.each().filter_map(|(record, evidence)| Some((pick(record)?, evidence))).last()
    }

    pub fn cutover(self) -> Found<&'a Cutover> {
        self.last(|record| {
            if let Record::Planned { cutover, .. } = record { Some(&**cutover) } else { None }
        })
    }

    fn each(self) -> impl Iterator<Item = (&'a Record, Evidence)> {
        let entries = self.transcript.into_iter().flat_map(|it| {
            it.entries.iter().map(|(line, entry)| {
                (&entry.record, Evidence { run: it.run.id.clone(), line: *line })
            })
        });
        entries.take_while(move |(record, _)| {
            !(self.is_first_leg && matches!(record, Record::TurnedBack { .. }))
        })
    }

    fn findings(self) -> Vec<(&'a Finding, Evidence)> {
        let mut all: Vec<(&Finding, _)> = Vec::new();
        for (record, evidence) in self.each() {
            let Record::Checked { findings } = record else { continue };
            for finding in findings {
                all.retain(|(earlier, _)| earlier.key() != finding.key());
                all.push((finding, evidence.clone()));
            }
        }
        all
    }

    fn lines_of(self, checks: &[Check]) -> impl Iterator<Item = Line> {
        self.findings().into_iter().filter(|(finding, _)| checks.contains(&finding.id)).map(judged)
    }

    fn diff(self) -> Found<&'a Report> {
        self.last(
            |record| if let Record::Compared { report } = record { Some(&**report) } else { None },
        )
    }
}

fn line<T>(label: &str, found: &Found<T>, show: impl FnOnce(&T) -> Option<String>) -> Line {
    let (value, evidence) =
        found.as_ref().and_then(|(it, evidence)| Some((show(it)?, evidence.clone()))).unzip();
    Line {
        label: label.into(),
        values: vec![value],
        verdict: None,
        evidence: Vec::from_iter(evidence),
    }
}

fn judged((finding, evidence): (&Finding, Evidence)) -> Line {
    let mut message = finding.message.clone();
    message.extend(finding.accepted.iter().map(|reason| format!(" (accepted: {reason})")));
    Line {
        label: finding.key(),
        values: vec![Some(message)],
        verdict: Some(finding.verdict),
        evidence: vec![evidence],
    }
}

fn or_none(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    Some(if items.is_empty() { "none".into() } else { items.join(", ") })
}

fn section(title: &'static str, lines: Vec<Line>) -> Section {
    Section { title, columns: &["Observed"], lines }
}

fn checks(title: &'static str, records: Records) -> Section {
    section(title, records.findings().into_iter().map(judged).collect())
}

/// Those outside any check, and those of the checks of an upgrade's own rollback, which no other
/// section shows. `None` if there are none.
fn warnings(journals: [Records; 2]) -> Option<Section> {
    let mut lines = Vec::new();
    for records in journals {
        let mut is_rolling_back = false;
        for (record, evidence) in records.each() {
            match record {
                Record::TurnedBack { .. } => is_rolling_back = true,
                Record::Warned { message } => {
                    let line =
                        line("warning", &Some((message, evidence)), |it| Some((*it).clone()));
                    lines.push(Line { verdict: Some(Verdict::Warn), ..line });
                }
                Record::Checked { findings } if is_rolling_back => {
                    for finding in findings.iter().filter(|it| it.verdict == Verdict::Warn) {
                        let label = format!("rollback: {}", finding.key());
                        lines.push(Line { label, ..judged((finding, evidence.clone())) });
                    }
                }
                _ => {}
            }
        }
    }
    (!lines.is_empty()).then(|| section("Warnings", lines))
}

fn correctness(first: Records, trial: Records) -> Section {
    let diff = trial.diff();
    let mut lines = vec![
        line("Interval", &diff, |it| {
            Some(it.interval.as_ref().map_or("all of both outputs".into(), |it| it.sentence()))
        }),
        line("Sample size", &diff, |it| {
            let (old, new) = (it.accounts.left.compared, it.accounts.right.compared);
            Some(format!("{old} records of the old job, and {new} of the new"))
        }),
        line("Differences", &diff, |Report { counts: it, .. }| {
            Some(format!(
                "{} duplicate, {} left_only, {} right_only, {} field_diff, and {} matched",
                it.duplicate, it.left_only, it.right_only, it.field_diff, it.matched
            ))
        }),
        line("Ignored fields", &diff, |it| or_none(&it.ignored)),
    ];
    for field in diff.iter().flat_map(|(report, _)| &report.fields) {
        let reason = field.explained.as_ref().map(|reason| format!(" (explained: {reason})"));
        let value =
            format!("differs in {}{}", words::count(field.keys, "key"), reason.unwrap_or_default());
        lines.push(line(&format!("Field {}", field.field), &diff, |_| Some(value)));
    }
    lines.extend(trial.lines_of(&[Check::RecordCounts, Check::OutputDiff]));
    lines.extend(first.lines_of(&[Check::OffsetsContinue, Check::OutputVisible, Check::Command]));
    section("Correctness", lines)
}

fn state(new: Records) -> Section {
    let mut lines: Vec<_> = new.lines_of(&[Check::Restored]).collect();
    lines.extend(lines.is_empty().then(|| line::<()>("restored", &None, |_| None)));
    let operator_sizes = new.last(|record| {
        if let Record::Measured { operator_sizes, .. } = record {
            Some(operator_sizes)
        } else {
            None
        }
    });
    for holding in operator_sizes.iter().flat_map(|(operator_sizes, _)| *operator_sizes) {
        let [before, after] =
            [holding.before, holding.after].map(|it| it.map_or("nothing".into(), words::size));
        let states = Some(words::some_of(&holding.states))
            .filter(|it| !it.is_empty())
            .map(|it| format!(", in {it}"));
        let value = format!("{before} before, {after} after{}", states.unwrap_or_default());
        lines.push(line(&format!("Operator {}", holding.operator), &operator_sizes, |_| {
            Some(value)
        }));
    }
    lines.extend((lines.len() == 1).then(|| line::<()>("Operators", &None, |_| None)));
    lines.extend(new.lines_of(&[
        Check::StateMapping,
        Check::DropState,
        Check::StateNames,
        Check::StateLimit,
    ]));
    section("State", lines)
}

fn performance(records: Records) -> Section {
    let old = records
        .cutover()
        .and_then(|(cutover, evidence)| Some((cutover.baseline.as_ref()?, evidence)));
    let new = records
        .last(|record| if let Record::Measured { job, .. } = record { Some(job) } else { None });
    let findings = records.findings();
    let line = |measure: &Measure| {
        let figures = [&old, &new].map(|found| {
            let (job, evidence) = found.as_ref()?;
            Some((measure.unit().show(*job.figures.get(measure)?), evidence.clone()))
        });
        let key = format!("{}/{}", Check::Performance, words::name_of(measure));
        let limit = findings.iter().find(|(finding, _)| finding.key() == key);
        let limit_line =
            limit.map(|(finding, evidence)| (finding.message.clone(), evidence.clone()));
        let (mut values, evidence): (Vec<_>, Vec<_>) =
            figures.into_iter().chain([limit_line]).map(Option::unzip).unzip();
        values[2].get_or_insert("none".into());
        let (verdict, evidence) =
            (limit.map(|(it, _)| it.verdict), evidence.into_iter().flatten().collect());
        Line { label: title(*measure).into(), values, verdict, evidence }
    };
    Section {
        title: "Performance",
        columns: &["Old", "New", "Limit"],
        lines: Measure::VARIANTS.iter().map(line).collect(),
    }
}

fn title(measure: Measure) -> &'static str {
    match measure {
        Measure::Throughput => "Throughput",
        Measure::Latency => "Latency, by the watermark",
        Measure::Backlog => "Backlog",
        Measure::Busy => "Busy time",
        Measure::Cpu => "CPU of the TaskManager",
        Measure::StateSize => "State size",
        Measure::CheckpointTime => "Checkpoint time",
    }
}

fn recovery(trial: Records) -> Section {
    let drill = trial
        .last(|record| if let Record::Drilled { drill } = record { Some(drill) } else { None });
    let diff = trial.diff();
    let mut lines = vec![
        line("Injected failure", &drill, |it| Some(it.failure.clone())),
        line("Time to recover", &drill, |it| {
            it.recovery_ms.map(Duration::from_millis).map(words::duration)
        }),
        line("Duplicated", &diff, |it| Some(words::count(it.counts.duplicate, "key"))),
        line("Lost", &diff, |it| {
            it.interval.as_ref().map(|_| words::count(it.counts.left_only, "key"))
        }),
    ];
    lines.extend(trial.lines_of(&[Check::Recovery]));
    section("Recovery", lines)
}

fn rollback(first: Records, whole: Records) -> Section {
    let cutover = first.cutover();
    let saved =
        first.last(|record| if let Record::Saved { path } = record { Some(path) } else { None });
    let positions = first.last(|record| {
        if let Record::Positioned { positions } = record { Some(positions) } else { None }
    });
    let plan = first
        .last(|record| if let Record::Planned { plan, .. } = record { Some(plan) } else { None });
    let mut lines = vec![
        line("Old jar", &cutover, |it| {
            let build = it.old.as_ref()?.build.as_ref()?;
            let hash = build
                .jar
                .as_ref()
                .map_or("not at hand".into(), |jar| format!("SHA-256 {}", jar.sha256));
            Some(format!("{}, {hash}", build.name()))
        }),
        line("Savepoint", &saved, |path| Some((*path).clone())),
        line("Input is retained", &cutover, |it| {
            let streams =
                Some(&it.new.as_ref()?.streams).filter(|it| !it.retention_seconds.is_empty())?;
            let time = |(topic, seconds): (_, &Option<u64>)| match seconds.map(Duration::from_secs)
            {
                Some(limit) => format!("{topic} for {}", words::duration(limit)),
                None => format!("{topic} with no limit of age"),
            };
            or_none(streams.retention_seconds.iter().map(time))
        }),
        line("Input is read again from", &positions, |it| {
            or_none(
                it.offsets
                    .iter()
                    .map(|at| format!("{}-{} at {}", at.topic, at.partition, at.offset)),
            )
        }),
        line("Output that would be repeated", &plan.filter(|_| saved.is_some()), |plan| {
            let sinks = or_none(
                plan.sinks.iter().map(|(name, kind)| format!("{name} is {}", words::name_of(kind))),
            )?;
            Some(format!(
                "all that the new job commits, unless a sink is idempotent. Known sinks: {sinks}"
            ))
        }),
    ];
    lines.extend(first.lines_of(&[Check::InputReplay, Check::ClaimMode]));
    let overlap =
        whole.last(
            |record| if let Record::Overlapped { overlap } = record { Some(overlap) } else { None },
        );
    let replay = whole
        .last(|record| if let Record::Replayed { replay } = record { Some(replay) } else { None });
    let failures =
        whole.last(
            |record| {
                if let Record::Diagnosed { failures } = record { Some(failures) } else { None }
            },
        );
    let happened = [
        line("Both jobs ran", &overlap, |it| {
            Some(format!(
                "for {}. Offsets: {}",
                words::duration(words::between(it.from, it.until)),
                or_none(&it.ranges)?
            ))
        }),
        line("Duplicates of this run", &replay, |it| {
            Some(format!(
                "{}: {}. Offsets: {}",
                words::name_of(it.duplicates),
                it.reason,
                or_none(&it.ranges)?
            ))
        }),
        line("Failures of green", &failures, |failures| or_none(*failures)),
    ];
    lines.extend(happened.into_iter().filter(|line| !line.evidence.is_empty()));
    section("Rollback", lines)
}
