//! How a command ended. Its fields are the JSON output, so scripts depend on their names.

use serde::Serialize;

use super::{Context, JobView, Preview, RunView};
use crate::base::{JobId, Problem, RunId};
use crate::checks::Finding;
use crate::checks::duplicates::Duplicates;
use crate::checks::input::{InputReplay, Replayability};
use crate::checks::kafka::replay::Range;
use crate::diff::Report;
use crate::journal::{Outcome, Overlap, RecoveryTest, Run, RunKind, StopState};
use crate::report::Document;
use crate::savepoint::Snapshot;

#[derive(Default, Serialize)]
pub struct Summary {
    pub outcome: Outcome,
    /// The runbook's `name`.
    pub name: Option<String>,
    #[serde(flatten)]
    pub account: Problem,
    /// What runs now, in a sentence.
    pub state: Option<String>,
    pub run: Option<RunId>,
    /// The job left running.
    pub job_id: Option<JobId>,
    pub savepoint: Option<String>,
    pub downtime_ms: Option<u64>,
    pub duplicates: Option<Duplicates>,
    pub duplicates_reason: Option<String>,
    pub replayed: Vec<Range>,
    pub replayed_is_whole: Option<bool>,
    /// Whether the sources can read their input again for a plain rollback.
    pub input_replay: Option<Replayability>,
    pub input_replay_reason: Option<String>,
    /// The last state of the job that a rollback stopped.
    pub abandoned_savepoint: Option<String>,
    pub rollback_command: Option<String>,
    pub rehearsal: Option<RunId>,
    pub recovery: Option<RecoveryTest>,
    pub overlap: Option<Overlap>,
    /// The resource's, as the run has left it. JSON, which is YAML too.
    pub spec: Option<String>,
    pub checks: Vec<Finding>,
    /// Those of an upgrade's own rollback, apart so that each id in `checks` is about the new job.
    pub rollback_checks: Vec<Finding>,
    /// Those that were printed outside any check.
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Vec<JobView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<RunView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<Document>>,
    /// The runbook that `init` has written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub yaml: Option<String>,
    #[serde(flatten)]
    pub snapshot: Option<Snapshot>,
    #[serde(flatten)]
    pub diff: Option<Box<Report>>,
}

impl Summary {
    pub fn of(outcome: Outcome, account: Problem) -> Self {
        Self { outcome, account, ..Self::default() }
    }

    pub(super) fn says(outcome: Outcome, message: impl Into<String>) -> Self {
        Self::of(outcome, Problem::new(message))
    }

    pub(super) fn untouched(problem: Problem, job_id: Option<JobId>, checks: Vec<Finding>) -> Self {
        let state = Some(match &job_id {
            Some(job) => format!("Job {job} was not touched"),
            None => "Nothing was touched".to_owned(),
        });
        Self { state, job_id, checks, ..Self::of(Outcome::Refused, problem) }
    }

    /// All that the journal knows, and the commands that lead on from there.
    pub(super) fn of_run(
        context: &Context,
        run: &Run,
        outcome: Outcome,
        mut account: Problem,
        can_resume: bool,
    ) -> Self {
        let attempt = run.attempt();
        let has_way_back = run.kind == RunKind::Upgrade && run.first.old_build().is_some();
        if outcome == Outcome::AwaitingPromotion {
            account.hints.push(format!("to stop blue: {}", context.command("promote", &[])));
            account.hints.push(format!("to give green up: {}", context.command("rollback", &[])));
        } else if outcome == Outcome::NeedsAttention
            && (run.is_side_by_side() || !matches!(attempt.stop, StopState::Failed(_)))
        {
            account.hints.extend(ways_on(context, run, has_way_back, can_resume));
        }
        Self {
            run: Some(run.id.clone()),
            job_id: attempt.job().cloned(),
            savepoint: run.savepoint().map(Into::into),
            downtime_ms: run.downtime_ms(),
            duplicates: attempt.replay.as_ref().map(|replay| replay.duplicates),
            duplicates_reason: attempt.replay.as_ref().map(|replay| replay.reason.clone()),
            replayed: attempt.replay.iter().flat_map(|replay| replay.ranges.clone()).collect(),
            replayed_is_whole: attempt.replay.as_ref().map(|replay| replay.ranges_are_whole),
            input_replay: attempt.input().map(|input| input.verdict),
            input_replay_reason: attempt.input().map(|input| input.reason.clone()),
            abandoned_savepoint: run.abandoned_savepoint().map(Into::into),
            rollback_command: (has_way_back && outcome == Outcome::Done && !run.first.claims())
                .then(|| lossless_rollback(context, run)),
            rehearsal: run.rehearsal.clone(),
            recovery: run.fork.drill.clone(),
            overlap: run.fork.overlap.clone(),
            diff: run.fork.diff.clone(),
            checks: run.first.findings.clone(),
            rollback_checks: run.back.iter().flat_map(|back| back.findings.clone()).collect(),
            ..Self::of(outcome, account)
        }
    }

    /// The message and its first reason, for the journal.
    pub(super) fn headline(&self) -> String {
        match self.account.details.first() {
            Some(detail) => format!("{}: {detail}", self.account.message),
            None => self.account.message.clone(),
        }
    }
}

/// A plain rollback is refused once a source that cannot replay has seen a checkpoint.
fn lossless_rollback(context: &Context, upgrade: &Run) -> String {
    let first = &upgrade.first;
    let loses_input =
        first.has_checkpointed() && first.input().is_some_and(InputReplay::is_impossible);
    context.command("rollback", if loses_input { &["--keep-progress"] } else { &[] })
}

fn ways_on(context: &Context, run: &Run, has_way_back: bool, can_resume: bool) -> Vec<String> {
    let (attempt, rollback) = (run.attempt(), context.command("rollback", &[]));
    let mut hints = Vec::new();
    if run.keeps_progress() {
        let resume = context.command("resume", &[]);
        hints.extend(can_resume.then(|| format!("to go on with the rollback: {resume}")));
        hints.push(format!("to go back to before the upgrade, and write output again: {rollback}"));
    } else if run.is_rolling_back() {
        hints.push(format!("to go on with the rollback: {rollback}"));
    } else {
        let resume = context.command("resume", &[]);
        hints.extend(can_resume.then(|| format!("to continue the {}: {resume}", run.kind)));
        if run.is_side_by_side() {
            hints.push(format!("to give green up: {rollback}"));
        } else if has_way_back && !run.first.claims() && (can_resume || run.savepoint().is_some()) {
            let rollback = lossless_rollback(context, run);
            hints.push(format!("to bring the old version back: {rollback}"));
        }
    }
    if let Some(path) = attempt.saved_path().or(attempt.origin())
        && run.is_job_down()
        && run.kind != RunKind::Retire
    {
        let deploy = context.command("deploy", &["--savepoint", path]);
        hints.push(format!("to start what `to` names, once no job runs: {deploy}"));
    }
    hints
}
