//! Builds the sections of the report. Each line comes from the last journal record that has its
//! information.

use std::time::Duration;

use strum::VariantArray;

use super::{JournalReference, ReportLine, Section, taps};
use crate::base::words;
use crate::checks::{Check, Finding, Verdict};
use crate::diff::Report;
use crate::journal::{Cutover, Record, RunKind, Transcript};
use crate::runbook::Measure;
use crate::taps::TapReport;

/// A value from the journal and the line that it comes from, or `None` if the journal has no such
/// value.
type CitedValue<T> = Option<(T, JournalReference)>;

/// A selection of the records in a run's journal.
#[derive(Clone, Copy)]
pub struct RecordSelection<'a> {
    transcript: Option<&'a Transcript>,
    /// Selects only the records before a rollback began. These records are about the new build.
    is_first_attempt_only: bool,
}

pub fn all(own: &Transcript, rehearsal: Option<&Transcript>) -> Vec<Section> {
    let all_records = RecordSelection { transcript: Some(own), is_first_attempt_only: false };
    let [first_attempt, rehearsed] =
        [Some(own), rehearsal.or(Some(own).filter(|it| it.run.kind == RunKind::Rehearsal))]
            .map(RecordSelection::first_attempt);
    // If the rehearsal refused the upgrade, only the rehearsal has results for the new build.
    let new = if own.run.plan.is_some() { first_attempt } else { rehearsed };
    let mut sections = Vec::from_iter(bundle(new));
    sections.push(correctness(first_attempt, rehearsed));
    sections
        .extend(rehearsed.taps().iter().flat_map(|(it, evidence)| taps::sections(it, evidence)));
    sections.extend(downtime(own, all_records));
    sections.extend([
        state(new),
        performance(new),
        recovery(rehearsed),
        rollback(first_attempt, all_records),
        checks("Checks", first_attempt),
    ]);
    sections.extend(rehearsal.map(|_| checks("Checks of the rehearsal", rehearsed)));
    let of_rehearsal = RecordSelection { transcript: rehearsal, is_first_attempt_only: false };
    sections.extend(warnings([all_records, of_rehearsal]));
    sections
}

impl<'a> RecordSelection<'a> {
    pub fn first_attempt(transcript: Option<&'a Transcript>) -> Self {
        Self { transcript, is_first_attempt_only: true }
    }

    pub fn last<T>(self, pick: impl Fn(&'a Record) -> Option<T>) -> CitedValue<T> {
        self.each().filter_map(|(record, evidence)| Some((pick(record)?, evidence))).last()
    }

    pub fn cutover(self) -> CitedValue<&'a Cutover> {
        self.last(|record| {
            if let Record::Planned { cutover, .. } = record { Some(&**cutover) } else { None }
        })
    }

    fn each(self) -> impl Iterator<Item = (&'a Record, JournalReference)> {
        let entries = self.transcript.into_iter().flat_map(|it| {
            it.entries.iter().map(|(line, entry)| {
                (&entry.record, JournalReference { run: it.run.id.clone(), line: *line })
            })
        });
        entries.take_while(move |(record, _)| {
            !(self.is_first_attempt_only && matches!(record, Record::RollbackPlanned { .. }))
        })
    }

    fn findings(self) -> Vec<(&'a Finding, JournalReference)> {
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

    fn lines_of(self, checks: &[Check]) -> impl Iterator<Item = ReportLine> {
        self.findings()
            .into_iter()
            .filter(|(finding, _)| checks.contains(&finding.id))
            .map(finding_line)
    }

    fn taps(self) -> CitedValue<&'a TapReport> {
        self.last(
            |record| if let Record::TapsCompared { taps } = record { Some(&**taps) } else { None },
        )
    }

    fn diff(self) -> CitedValue<&'a Report> {
        self.last(
            |record| if let Record::Compared { report } = record { Some(&**report) } else { None },
        )
    }
}

fn cited_line<T>(
    label: &str,
    found: &CitedValue<T>,
    show: impl FnOnce(&T) -> Option<String>,
) -> ReportLine {
    let (value, evidence) =
        found.as_ref().and_then(|(it, evidence)| Some((show(it)?, evidence.clone()))).unzip();
    ReportLine {
        label: label.into(),
        values: vec![value],
        verdict: None,
        evidence: Vec::from_iter(evidence),
    }
}

fn finding_line((finding, evidence): (&Finding, JournalReference)) -> ReportLine {
    let mut message = finding.message.clone();
    message.extend(finding.accepted.iter().map(|reason| format!(" (accepted: {reason})")));
    ReportLine {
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

fn section(title: &'static str, lines: Vec<ReportLine>) -> Section {
    Section { title, columns: &["Observed"], lines }
}

fn checks(title: &'static str, records: RecordSelection) -> Section {
    section(title, records.findings().into_iter().map(finding_line).collect())
}

/// Lists the warnings that no other section shows: warnings that belong to no check, and warnings
/// from the checks of an upgrade's own rollback. Returns `None` if there are no such warnings.
fn warnings(journals: [RecordSelection; 2]) -> Option<Section> {
    let mut lines = Vec::new();
    for records in journals {
        let mut is_rolling_back = false;
        for (record, evidence) in records.each() {
            match record {
                Record::RollbackPlanned { .. } => is_rolling_back = true,
                Record::Warned { message } => {
                    let line =
                        cited_line("warning", &Some((message, evidence)), |it| Some((*it).clone()));
                    lines.push(ReportLine { verdict: Some(Verdict::Warn), ..line });
                }
                Record::Checked { findings } if is_rolling_back => {
                    for finding in findings.iter().filter(|it| it.verdict == Verdict::Warn) {
                        let label = format!("rollback: {}", finding.key());
                        lines.push(ReportLine {
                            label,
                            ..finding_line((finding, evidence.clone()))
                        });
                    }
                }
                _ => {}
            }
        }
    }
    (!lines.is_empty()).then(|| section("Warnings", lines))
}

/// What the new build consists of, if it is more than a jar, and how its script has changed.
fn bundle(records: RecordSelection) -> Option<Section> {
    let cited = records.cutover();
    let cutover = cited.as_ref()?.0;
    let new = &cutover.new.as_ref()?.build;
    let contents = new.contents()?;
    let line = |label: &str, text: String| cited_line(label, &cited, |_| Some(text));
    let mut lines = vec![line(&contents.name, format!("fingerprint {}", contents.fingerprint()))];
    lines.extend(contents.parts.iter().map(|it| line(&it.name, format!("SHA-256 {}", it.sha256))));
    let old = cutover.old_build();
    let diff = old.into_iter().flat_map(|old| old.script_diff(new));
    lines.extend(diff.filter(|it| !it.starts_with(' ')).map(|it| line("Script", it)));
    Some(section("Build", lines))
}

fn correctness(first_attempt: RecordSelection, rehearsed: RecordSelection) -> Section {
    let diff = rehearsed.diff();
    let mut lines = vec![
        cited_line("Interval", &diff, |it| {
            Some(it.interval.as_ref().map_or("both outputs in full".into(), |it| it.describe()))
        }),
        cited_line("Sample size", &diff, |it| {
            let (old, new) = (it.accounts.left.compared, it.accounts.right.compared);
            Some(format!("{old} records from the old job and {new} from the new job"))
        }),
        cited_line("Differences", &diff, |Report { counts: it, .. }| {
            Some(format!(
                "{} duplicate, {} left_only, {} right_only, {} field_diff, and {} matched",
                it.duplicate, it.left_only, it.right_only, it.field_diff, it.matched
            ))
        }),
        cited_line("Ignored fields", &diff, |it| or_none(&it.ignored)),
    ];
    // Taps have sections of their own for this.
    lines.retain(|_| rehearsed.taps().is_none());
    for field in diff.iter().flat_map(|(report, _)| &report.fields) {
        let reason = field.explained.as_ref().map(|reason| format!(" (explained: {reason})"));
        let value =
            format!("differs in {}{}", words::count(field.keys, "key"), reason.unwrap_or_default());
        lines.push(cited_line(&format!("Field {}", field.field), &diff, |_| Some(value)));
    }
    lines.extend(rehearsed.lines_of(&[
        Check::RehearsalInput,
        Check::RecordCounts,
        Check::OutputDiff,
    ]));
    lines.extend(first_attempt.lines_of(&[
        Check::OffsetsContinue,
        Check::OutputVisible,
        Check::Command,
    ]));
    section("Correctness", lines)
}

fn state(new: RecordSelection) -> Section {
    let mut lines: Vec<_> = new.lines_of(&[Check::Restored]).collect();
    lines.extend(lines.is_empty().then(|| cited_line::<()>("restored", &None, |_| None)));
    let operator_sizes = new.last(|record| {
        if let Record::Measured { operator_sizes, .. } = record {
            Some(operator_sizes)
        } else {
            None
        }
    });
    for size in operator_sizes.iter().flat_map(|(operator_sizes, _)| *operator_sizes) {
        let [before, after] =
            [size.before, size.after].map(|it| it.map_or("nothing".into(), words::size));
        let states = Some(words::some_of(&size.states))
            .filter(|it| !it.is_empty())
            .map(|it| format!(", with the states {it}"));
        let value = format!("{before} before, {after} after{}", states.unwrap_or_default());
        lines.push(cited_line(&format!("Operator {}", size.operator), &operator_sizes, |_| {
            Some(value)
        }));
    }
    lines.extend((lines.len() == 1).then(|| cited_line::<()>("Operators", &None, |_| None)));
    lines.extend(new.lines_of(&[
        Check::StateMapping,
        Check::DropState,
        Check::StateNames,
        Check::StateLimit,
    ]));
    section("State", lines)
}

fn performance(records: RecordSelection) -> Section {
    let old = records
        .cutover()
        .and_then(|(cutover, evidence)| Some((cutover.baseline.as_ref()?, evidence)));
    let new = records
        .last(|record| if let Record::Measured { job, .. } = record { Some(job) } else { None });
    let findings = records.findings();
    let line = |measure: &Measure| {
        let measured = [&old, &new].map(|found| {
            let (job, evidence) = found.as_ref()?;
            Some((measure.unit().show(*job.figures.get(measure)?), evidence.clone()))
        });
        let key = format!("{}/{}", Check::Performance, words::name_of(measure));
        let limit = findings.iter().find(|(finding, _)| finding.key() == key);
        let limit_line =
            limit.map(|(finding, evidence)| (finding.message.clone(), evidence.clone()));
        let (mut values, evidence): (Vec<_>, Vec<_>) =
            measured.into_iter().chain([limit_line]).map(Option::unzip).unzip();
        values[2].get_or_insert("none".into());
        let (verdict, evidence) =
            (limit.map(|(it, _)| it.verdict), evidence.into_iter().flatten().collect());
        ReportLine { label: title(*measure).into(), values, verdict, evidence }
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

fn downtime(own: &Transcript, all_records: RecordSelection) -> Option<Section> {
    let (total, parts) = own.run.downtime_ms().zip(own.run.downtime_parts())?;
    let is_boundary = |record: &Record| {
        let is_request = matches!(record, Record::WillSavepoint { .. } | Record::WillCancel);
        let is_answer = matches!(record, Record::Submitted | Record::Rejected { .. });
        let is_up = matches!(record, Record::CameUp { .. } | Record::WentDown { .. });
        is_request || matches!(record, Record::Stopped) || is_answer || is_up
    };
    let boundaries = all_records.each().filter(|(record, _)| is_boundary(record));
    let evidence = Vec::from_iter(boundaries.map(|(_, cited)| cited));
    let line = |(name, ms): (&str, u64)| ReportLine {
        label: name[..1].to_uppercase() + &name[1..],
        values: vec![Some(words::duration(Duration::from_millis(ms)))],
        verdict: None,
        evidence: evidence.clone(),
    };
    let lines = [("total", total)].into_iter().chain(parts.named()).map(line).collect();
    Some(section("Downtime", lines))
}

fn recovery(rehearsed: RecordSelection) -> Section {
    let recovery_test = rehearsed.last(|record| {
        if let Record::RecoveryTested { test } = record { Some(test) } else { None }
    });
    let diff = rehearsed.diff();
    let mut lines = vec![
        cited_line("Injected failure", &recovery_test, |it| Some(it.failure.clone())),
        cited_line("Time to recover", &recovery_test, |it| {
            it.recovery_ms.map(Duration::from_millis).map(words::duration)
        }),
        cited_line("Duplicated", &diff, |it| Some(words::count(it.counts.duplicate, "key"))),
        cited_line("Lost", &diff, |it| {
            it.interval.as_ref().map(|_| words::count(it.counts.left_only, "key"))
        }),
    ];
    lines.extend(rehearsed.lines_of(&[Check::Recovery]));
    section("Recovery", lines)
}

fn rollback(first_attempt: RecordSelection, all_records: RecordSelection) -> Section {
    let cutover = first_attempt.cutover();
    let saved = first_attempt
        .last(|record| if let Record::Saved { path } = record { Some(path) } else { None });
    let positions = first_attempt.last(|record| {
        if let Record::PositionsRead { positions } = record { Some(positions) } else { None }
    });
    let plan = first_attempt
        .last(|record| if let Record::Planned { plan, .. } = record { Some(plan) } else { None });
    let mut lines = vec![
        cited_line("Old jar", &cutover, |it| {
            let build = it.old_build()?;
            if let Some(image) = &build.image {
                return Some(format!("{}, {}", build.name(), image.digest));
            }
            let hash = build.jar().map_or(
                "no checksum, because flinkup does not have the jar".into(),
                |jar| {
                    let kind = if jar.contents.is_some() { "fingerprint" } else { "SHA-256" };
                    format!("{kind} {}", jar.fingerprint())
                },
            );
            Some(format!("{}, {hash}", build.name()))
        }),
        cited_line("Savepoint", &saved, |path| Some((*path).clone())),
        cited_line("Input is retained", &cutover, |it| {
            let streams =
                Some(&it.new.as_ref()?.kafka).filter(|it| !it.retention_seconds.is_empty())?;
            let time = |(topic, seconds): (_, &Option<u64>)| match seconds.map(Duration::from_secs)
            {
                Some(limit) => format!("{topic} for {}", words::duration(limit)),
                None => format!("{topic} with no time limit"),
            };
            or_none(streams.retention_seconds.iter().map(time))
        }),
        cited_line("Input is read again from", &positions, |it| {
            or_none(
                it.offsets
                    .iter()
                    .map(|at| format!("{}-{} at {}", at.topic, at.partition, at.offset)),
            )
        }),
        cited_line("Output that would be repeated", &plan.filter(|_| saved.is_some()), |plan| {
            let sinks = or_none(
                plan.sinks.iter().map(|(name, kind)| format!("{name} is {}", words::name_of(kind))),
            )?;
            Some(format!(
                "everything that the new job commits, unless the sink is idempotent. \
                 Known sinks: {sinks}"
            ))
        }),
    ];
    lines.extend(first_attempt.lines_of(&[Check::InputReplay, Check::ClaimMode]));
    let overlap = all_records.last(|record| {
        if let Record::Overlapped { overlap } = record { Some(overlap) } else { None }
    });
    let replay = all_records
        .last(|record| if let Record::Replayed { replay } = record { Some(replay) } else { None });
    let failures = all_records.last(|record| {
        if let Record::Diagnosed { failures } = record { Some(failures) } else { None }
    });
    let happened = [
        cited_line("Both jobs ran", &overlap, |it| {
            Some(format!(
                "for {}. Offsets: {}",
                words::duration(words::between(it.from, it.until)),
                or_none(&it.ranges)?
            ))
        }),
        cited_line("Duplicates of this run", &replay, |it| {
            Some(format!(
                "{}: {}. Offsets: {}",
                words::name_of(it.duplicates),
                it.reason,
                or_none(&it.ranges)?
            ))
        }),
        cited_line("Failures of green", &failures, |failures| or_none(*failures)),
    ];
    lines.extend(happened.into_iter().filter(|line| !line.evidence.is_empty()));
    section("Rollback", lines)
}
