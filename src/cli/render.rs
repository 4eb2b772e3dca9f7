//! Summaries, plans and findings as text, and a summary as JSON.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::args::ReportFormat;
use super::text::OutputStream;
use crate::base::words::{self, inert};
use crate::checks::before::changes::{Change, Kind};
use crate::checks::input::Replayability;
use crate::checks::kafka::replay::Range;
use crate::checks::{Check, Finding, Verdict};
use crate::engine::{BuildView, Preview, Summary};
use crate::journal::Outcome;
use crate::report;

/// One object on one line.
pub fn json(summary: &Summary, runbook: Option<&Path>) -> String {
    #[derive(Serialize)]
    struct JsonOutput<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
        runbook: Option<String>,
    }
    let runbook = runbook.map(|path| path.display().to_string());
    serde_json::to_string(&JsonOutput { summary, runbook }).expect("a summary is plain data") + "\n"
}

/// What happened, what state the job is in, and what to type.
pub fn error(summary: &Summary) -> String {
    let (stream, account) = (OutputStream::Err, &summary.account);
    let label = stream.style().red().bold().apply_to("error:");
    let mut text = stream.hang(&format!("{label} "), &account.message);
    if !account.details.is_empty() {
        text += "\n";
        text.extend(account.details.iter().map(|detail| stream.hang("  ", detail)));
    }
    let ending = ending(stream, summary);
    if !ending.is_empty() && !account.details.is_empty() {
        text += "\n";
    }
    text + &ending
}

fn ending(stream: OutputStream, summary: &Summary) -> String {
    let mut text: String = summary.state.iter().map(|state| stream.hang("", state)).collect();
    if let Some(path) =
        summary.savepoint.as_ref().filter(|_| summary.outcome == Outcome::NeedsAttention)
    {
        text += &format!("The savepoint is {}\n", inert(path));
    }
    // Never wrapped, since a hint ends in a command to paste.
    let label = stream.style().cyan().bold().apply_to("hint:");
    text.extend(summary.account.hints.iter().map(|hint| format!("{label} {}\n", inert(hint))));
    text
}

/// The result of a command that changes a job.
pub fn run(summary: &Summary) -> String {
    let duplicates = summary.duplicates.zip(summary.duplicates_reason.as_ref());
    let is_whole = summary.replayed_is_whole == Some(true);
    let what = [
        ("job", summary.job_id.as_ref().map(ToString::to_string)),
        ("savepoint", summary.savepoint.clone()),
        ("downtime", summary.downtime_ms.map(milliseconds)),
        ("duplicates", duplicates.map(|(kind, why)| format!("{}: {why}", words::name_of(kind)))),
        input_replay(summary.input_replay, summary.input_replay_reason.as_deref()),
    ];
    let overlap =
        summary.overlap.as_ref().map(|it| words::duration(words::between(it.from, it.until)));
    let trail = [
        ("overlap", overlap),
        (
            "recovery",
            summary.recovery.as_ref().and_then(|drill| drill.recovery_ms).map(milliseconds),
        ),
        ("rehearsal", summary.rehearsal.as_ref().map(ToString::to_string)),
        ("abandoned", summary.abandoned_savepoint.clone()),
        ("run", summary.run.as_ref().map(ToString::to_string)),
        ("roll back", summary.rollback_command.clone()),
    ];
    let replayed = ranges("replayed", &summary.replayed, is_whole);
    let mut facts = facts(OutputStream::Out, what.into_iter().chain(replayed).chain(trail));
    if let Some(spec) =
        summary.spec.as_ref().filter(|_| summary.checks.iter().any(|it| it.id == Check::Gitops))
    {
        facts += "\nCommit this, or the next sync undoes it:\n\nspec:\n";
        facts.extend(spec.lines().map(|line| format!("  {}\n", inert(line))));
    }
    match summary.outcome {
        Outcome::Done | Outcome::AwaitingPromotion => {
            account(summary) + &facts + &ending(OutputStream::Out, summary)
        }
        Outcome::Unchanged => good_news(summary),
        Outcome::Refused => super::diff::show(summary),
        Outcome::RolledBack | Outcome::NeedsAttention if summary.run.is_some() => {
            headline(summary) + &facts
        }
        _ => String::new(),
    }
}

pub fn report(summary: &Summary, format: ReportFormat) -> String {
    let Some(document) = &summary.report else { return String::new() };
    match format {
        ReportFormat::Md => report::markdown(document),
        ReportFormat::Html => report::html(document),
        ReportFormat::Junit => report::junit(document),
        ReportFormat::Json => {
            serde_json::to_string(document).expect("a report is plain data") + "\n"
        }
    }
}

pub fn plan(summary: &Summary) -> String {
    let parts = [
        findings(OutputStream::Out, &summary.checks),
        summary.plan.as_ref().map(|plan| preview(OutputStream::Out, plan)).unwrap_or_default(),
        if is_good(summary) { good_news(summary) } else { String::new() },
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn status(summary: &Summary) -> String {
    let Some(jobs) = &summary.jobs else { return String::new() };
    let mut rows = vec![("name", summary.name.clone())];
    for job in jobs {
        let tasks = format!("{} of {} tasks up", job.tasks_up, job.tasks);
        rows.push(("job", Some(format!("{} is {}, with {tasks}", job.id, job.state))));
        rows.push(("since", job.started.map(words::moment)));
        rows.push((
            "build",
            Some(job.build.as_ref().map_or("not started by flinkup".into(), build)),
        ));
    }
    let warnings = summary
        .checks
        .iter()
        .filter(|finding| matches!(finding.verdict, Verdict::Warn | Verdict::Inconclusive));
    rows.extend(warnings.map(|finding| ("warning", Some(finding.message.clone()))));
    for run in summary.runs.iter().flatten() {
        let outcome = super::tables::outcome(run);
        rows.push((
            "last run",
            Some(format!("{}: {} by {}, {outcome}", run.run, run.kind, run.by)),
        ));
    }
    rows.push(("savepoint", summary.savepoint.clone()));
    let hints = if is_good(summary) { ending(OutputStream::Out, summary) } else { String::new() };
    headline(summary) + &facts(OutputStream::Out, rows) + &hints
}

pub fn findings(stream: OutputStream, findings: &[Finding]) -> String {
    let width = |of: fn(&Finding) -> String| {
        findings.iter().map(|f| of(f).chars().count()).max().unwrap_or(0)
    };
    let verdict_width = width(|finding| words::name_of(finding.verdict));
    let key_width = width(Finding::key).min(24);
    let line = |finding: &Finding| {
        let style = match finding.verdict {
            Verdict::Pass => stream.style().green(),
            Verdict::Warn | Verdict::Inconclusive => stream.style().yellow(),
            Verdict::Fail => stream.style().red().bold(),
            Verdict::Skipped => stream.style().dim(),
        };
        let verdict = style.apply_to(words::name_of(finding.verdict));
        let mut message = finding.message.clone();
        message.extend(finding.accepted.iter().map(|reason| format!(" (accepted: {reason})")));
        // A failure's hints come with the error.
        message.extend(
            finding
                .hints
                .iter()
                .filter(|_| !finding.failed())
                .map(|hint| format!(" (hint: {hint})")),
        );
        stream.hang(
            &format!("  {verdict:verdict_width$}  {:key_width$}  ", inert(&finding.key())),
            &message,
        )
    };
    findings.iter().map(line).collect()
}

pub fn preview(stream: OutputStream, preview: &Preview) -> String {
    let version = preview.flink_version.as_ref().map(|version| format!(" (Flink {version})"));
    let mut rows = vec![
        ("cluster", Some(format!("{}{}", preview.cluster, version.unwrap_or_default()))),
        ("starts on", preview.to_cluster.clone()),
        ("job", preview.old_job_id.as_ref().map(ToString::to_string)),
    ];
    for (label, view) in [("runs now", &preview.from), ("will run", &preview.to)] {
        let Some(view) = view else { continue };
        let args: Vec<_> = view.args.iter().map(|arg| argument(arg)).collect();
        rows.push((label, Some(build(view))));
        let launch: Vec<_> = view.launch.iter().map(|word| argument(word)).collect();
        rows.push(("", (!launch.is_empty()).then(|| format!("launch: {}", launch.join(" ")))));
        rows.push(("", view.entry_class.as_ref().map(|class| format!("entry class: {class}"))));
        rows.push(("", (!args.is_empty()).then(|| format!("args: {}", args.join(" ")))));
        rows.extend(view.config.iter().map(|(key, value)| ("", Some(format!("{key}: {value}")))));
    }
    let labels = ["changes"].into_iter().chain(std::iter::repeat(""));
    rows.extend(labels.zip(preview.changes.iter().map(change).map(Some)));
    let state = preview.state_bytes.map(|bytes| format!(", for {} of state", words::size(bytes)));
    let downtime = preview.estimated_downtime_ms.map(|ms| milliseconds(ms.next_multiple_of(100)));
    rows.push((
        "downtime",
        downtime.map(|time| format!("about {time}{}", state.unwrap_or_default())),
    ));
    let replay = preview.replay.as_ref();
    rows.push((
        "duplicates",
        replay.map(|r| format!("{}: {}", words::name_of(r.duplicates), r.reason)),
    ));
    rows.push(input_replay(preview.input_replay, preview.input_replay_reason.as_deref()));
    rows.extend(ranges("replays", replay.map_or(&[], |replay| &replay.ranges), false));

    let title = stream.style().bold().apply_to(format!("Plan: {}", inert(&preview.title)));
    let steps =
        (1..).zip(&preview.steps).map(|(number, step)| stream.hang(&format!("  {number}. "), step));
    format!("{title}\n{}\n{}", facts(stream, rows), steps.collect::<String>())
}

/// A row only where a rollback cannot count on its input.
fn input_replay(
    verdict: Option<Replayability>,
    reason: Option<&str>,
) -> (&'static str, Option<String>) {
    let doubt = verdict.filter(|verdict| *verdict != Replayability::Possible).zip(reason);
    ("replay", doubt.map(|(verdict, reason)| format!("{}: {reason}", words::name_of(verdict))))
}

fn ranges<'a>(label: &'a str, ranges: &[Range], is_whole: bool) -> Vec<(&'a str, Option<String>)> {
    let more = (!is_whole && !ranges.is_empty())
        .then(|| "and whatever the job commits until it ends".to_owned());
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(ranges.iter().map(ToString::to_string).chain(more).map(Some)).collect()
}

pub fn milliseconds(ms: u64) -> String {
    words::duration(Duration::from_millis(ms))
}

fn is_good(summary: &Summary) -> bool {
    matches!(summary.outcome, Outcome::Done | Outcome::Unchanged | Outcome::AwaitingPromotion)
}

/// A bad outcome's message comes with the error, so here it has only its name.
pub fn headline(summary: &Summary) -> String {
    let style = OutputStream::Out.style().bold();
    if !is_good(summary) {
        return format!("{}\n", style.yellow().apply_to(summary.outcome));
    }
    let label = style.green().apply_to(format!("{}:", summary.outcome));
    OutputStream::Out.hang(&format!("{label} "), &summary.account.message)
}

fn account(summary: &Summary) -> String {
    let details = summary.account.details.iter().map(|detail| OutputStream::Out.hang("  ", detail));
    headline(summary) + &details.collect::<String>()
}

fn good_news(summary: &Summary) -> String {
    account(summary) + &ending(OutputStream::Out, summary)
}

fn build(view: &BuildView) -> String {
    let hash = view.sha256.as_ref().map(|hash| format!(" (sha256 {hash:.12})")).unwrap_or_default();
    format!("{}{hash}, parallelism {}", view.jar, view.parallelism)
}

fn change(Change { kind, subject, from, to }: &Change) -> String {
    let version =
        |version| if *kind == Kind::Library { format!(" {version}") } else { String::new() };
    match (from, to) {
        (Some(from), Some(to)) => format!("{subject}: {from} -> {to}"),
        (None, Some(to)) => format!("{subject}{} is added", version(to)),
        (Some(from), None) => format!("{subject}{} is removed", version(from)),
        (None, None) => subject.clone(),
    }
}

/// Quoted only where its ends would otherwise not show.
fn argument(arg: &str) -> String {
    if arg.is_empty() || arg.contains(char::is_whitespace) {
        format!("{arg:?}")
    } else {
        arg.to_owned()
    }
}

pub fn facts<'a>(
    stream: OutputStream,
    rows: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> String {
    let row = |(label, value): (&str, Option<String>)| {
        let head = format!("  {:10}  ", stream.style().dim().apply_to(label));
        // Wrapping would break what is there to be pasted.
        Some(match label {
            "roll back" | "savepoint" | "abandoned" => format!("{head}{}\n", inert(&value?)),
            _ => stream.hang(&head, &value?),
        })
    };
    rows.into_iter().filter_map(row).collect()
}
