//! A plan as a person or a script is shown it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::job_context::JobContext;
use super::propose::Draft;
use super::walk::ResumeAction;
use crate::base::{JobId, Variables, words};
use crate::checks::before::changes::Change;
use crate::checks::duplicates::Replay;
use crate::checks::input::{InputReplay, Replayability};
use crate::flink::SavepointMode;
use crate::journal::{
    Build, Cutover, Plan, Purpose, Run, RunKind, SideBySide, StateSource, StopMethod, StopState,
};
use crate::runbook::{ClaimMode, Hook, OnFailure, Promote, Template};

#[derive(Serialize)]
pub struct Preview {
    pub title: String,
    pub cluster: String,
    pub flink_version: Option<String>,
    /// Where the new job starts, if not on `cluster`.
    pub to_cluster: Option<String>,
    pub old_job_id: Option<JobId>,
    pub from: Option<BuildView>,
    pub to: Option<BuildView>,
    pub estimated_downtime_ms: Option<u64>,
    pub state_bytes: Option<u64>,
    /// As things stand. It is judged again once the job has ended.
    pub replay: Option<Replay>,
    /// Whether the sources can read their input again for a plain rollback.
    pub input_replay: Option<Replayability>,
    pub input_replay_reason: Option<String>,
    pub changes: Vec<Change>,
    pub steps: Vec<String>,
}

/// Secrets appear by name only.
#[derive(Serialize)]
pub struct BuildView {
    pub jar: String,
    pub sha256: Option<String>,
    pub launch: Vec<String>,
    pub entry_class: Option<String>,
    pub args: Vec<String>,
    pub config: BTreeMap<String, String>,
    pub parallelism: u32,
}

impl From<&Build> for BuildView {
    fn from(build @ Build { jar, options, parallelism, .. }: &Build) -> Self {
        let plain = Variables::default();
        options.plain_secrets().iter().for_each(|(_, secret)| plain.hide(secret));
        let shown = |value: &Template| plain.mask(&value.to_string());
        Self {
            jar: build.name(),
            sha256: jar.as_ref().map(|jar| jar.sha256.clone()),
            launch: options.launch.iter().map(shown).collect(),
            entry_class: options.entry_class.clone(),
            args: options.args.iter().map(shown).collect(),
            config: options.config.iter().map(|(key, value)| (key.clone(), shown(value))).collect(),
            parallelism: *parallelism,
        }
    }
}

impl Preview {
    pub(super) fn of(site: &JobContext, kind: RunKind, draft: &Draft) -> Option<Self> {
        let route = draft.route.as_ref()?;
        let name = site.context.runbook.name().ok()?;
        let title = match &route.plan.undoes {
            Some(run) => format!("{kind} of {name}, undoing run {run}"),
            None => format!("{kind} of {name}"),
        };
        let mut preview = Self {
            flink_version: route.flink_version.clone(),
            estimated_downtime_ms: route.downtime.map(|downtime| downtime.as_millis() as u64),
            replay: route.replay.clone(),
            changes: route.changes.clone(),
            ..Self::new(site, title, kind, &route.plan, &route.cutover)
        };
        if draft.rehearses {
            preview.steps.insert(0, "Rehearse the new build, and go on only if it passes".into());
        }
        Some(preview)
    }

    pub(super) fn of_unfinished(site: &JobContext, run: &Run, wish: ResumeAction) -> Self {
        let kind = if run.is_rolling_back() { RunKind::Rollback } else { run.kind };
        let title = format!("the rest of run {}, begun by {}", run.id, run.by);
        let (plan, attempt) =
            (run.plan.as_ref().expect("an unfinished run has a plan"), run.attempt());
        let mut rest = attempt.cutover.clone();
        if attempt.cutover.beside.is_some() {
            let mut preview = Self::new(site, title, kind, plan, &rest);
            if wish == ResumeAction::Abandon {
                preview.steps = vec!["Cancel green, and leave blue alone".into()];
            } else if attempt.job().is_some() {
                preview.steps.drain(..2);
                preview.steps.retain(|step| {
                    wish != ResumeAction::Promote || !step.contains("`flinkup promote`")
                });
            }
            return preview;
        }
        if let (StopState::Done, Some(new), Some(path)) =
            (&attempt.stop, &mut rest.new, attempt.origin())
        {
            (rest.old, new.origin) = (None, StateSource::Savepoint(path.to_owned()));
        }
        let mut preview = Self::new(site, title, kind, plan, &rest);
        if attempt.job().is_some() {
            preview.steps.remove(0);
        }
        preview
    }

    fn new(
        site: &JobContext,
        title: String,
        kind: RunKind,
        plan: &Plan,
        cutover: &Cutover,
    ) -> Self {
        let (old, new) = (cutover.old.as_ref(), cutover.new.as_ref());
        let address = |address| site.cluster(address).ok().map(|at| at.flink().address());
        let (cluster_move, input) =
            (cutover.cluster_move.as_ref(), new.and_then(|new| new.input.as_ref()));
        Self {
            title,
            cluster: cluster_move
                .and_then(|c| address(&c.from))
                .unwrap_or(site.here.flink().address()),
            to_cluster: cluster_move.and_then(|cluster_move| address(&cluster_move.to)),
            changes: Vec::new(),
            flink_version: None,
            old_job_id: old
                .map(|old| old.job.clone())
                .or(cutover.beside.as_ref().and_then(|it| it.live.clone())),
            from: old.and_then(|old| old.build.as_ref()).map(Into::into),
            to: new.map(|new| (&new.build).into()),
            estimated_downtime_ms: None,
            state_bytes: new.and_then(|new| Some(new.expected_size.as_ref()?.bytes)),
            replay: None,
            input_replay: input.map(|input| input.verdict),
            input_replay_reason: input.map(|input| input.reason.clone()),
            steps: steps(kind, plan, cutover),
        }
    }
}

fn steps(kind: RunKind, plan: &Plan, cutover: &Cutover) -> Vec<String> {
    let commands = |when: Hook| {
        let applies = (when == Hook::OnRollback) == (kind == RunKind::Rollback);
        (plan.commands.iter().filter(move |command| applies && command.when == when))
            .map(|command| format!("Run `{}` ({})", command.name, words::name_of(command.when)))
    };
    let mut steps = Vec::new();
    if let Some(old) = &cutover.old {
        steps.extend(commands(Hook::BeforeStop));
        let (job, format) =
            (old.job.short(), words::name_of(old.format.unwrap_or(plan.savepoints.format)));
        steps.push(match &old.end {
            StopMethod::Transition => {
                format!("Have the operator start a job beside job {job}, and delete that one later")
            }
            StopMethod::Cancel => format!("Cancel job {job} if it still runs, with no savepoint"),
            StopMethod::Savepoint { mode, directory } => match mode {
                SavepointMode::KeepRunning => format!("Take a {format} savepoint in {directory}"),
                SavepointMode::Stop => {
                    format!("Stop job {job} with no drain, and a {format} savepoint in {directory}")
                }
                SavepointMode::Drain => format!(
                    "Drain job {job}, which fires every open window and event-time timer, and stop \
                     it for good, with a savepoint in {directory}"
                ),
            },
        });
    }
    // Beside a new job, the old one is stopped last.
    let mut last = Vec::new();
    if let Some(SideBySide { savepoint, purpose, .. }) = &cutover.beside {
        last = [after_validation(purpose), std::mem::take(&mut steps)].concat();
        let savepoint = savepoint.as_deref().unwrap_or("a new savepoint of the running job");
        steps.push(format!("Copy {savepoint} without the sinks' state"));
    }
    if let Some(new) = &cutover.new {
        let is_transition =
            cutover.old.as_ref().is_some_and(|old| old.end == StopMethod::Transition);
        let claim = new.claim_mode.in_flink();
        let origin = match &new.origin {
            StateSource::Stop if is_transition => {
                "from a savepoint that the operator takes".to_owned()
            }
            StateSource::Stop => format!("from that savepoint, with {claim}"),
            StateSource::LastCheckpoint => format!("from that job's last checkpoint, with {claim}"),
            StateSource::Savepoint(path) => format!("from {path}, with {claim}"),
            StateSource::Copy => format!("from that copy, with {claim}"),
            StateSource::Empty => "with no state".to_owned(),
        };
        let place = if cutover.cluster_move.is_some() { " on the other cluster," } else { "" };
        let mut start = format!("Start {}{place} {origin}", new.build.name());
        if new.state_mapping.may_drop {
            start += &format!(
                ", leaving the state of {} behind",
                words::quoted(&new.state_mapping.drops)
            );
        }
        let builds = [cutover.old.as_ref().and_then(|old| old.build.as_ref()), Some(&new.build)];
        if let [Some(old), Some(new)] = builds.map(|build| build?.options.spec.as_ref()) {
            let changed = crate::kubernetes::spec::differences(old, new);
            start.extend(
                (!changed.is_empty())
                    .then(|| format!(". The spec changes in {}", words::quoted(changed))),
            );
        }
        steps.push(start);
        steps.extend(commands(Hook::AfterStart));
        steps.push(format!(
            "Validate: the restore, every task, {}, and {} with at most {}",
            words::count(plan.limits.checkpoints, "checkpoint"),
            words::duration(plan.limits.observe),
            words::count(plan.limits.max_restarts, "restart"),
        ));
        if !new.streams.is_empty() {
            steps.push("Check Kafka's offsets, lag and transactions".to_owned());
        }
        steps.extend(commands(Hook::Validate));
    }
    steps.append(&mut last);
    if kind == RunKind::Upgrade {
        let can_return = cutover.old.as_ref().is_none_or(|old| old.build.is_some())
            && cutover.new.as_ref().is_some_and(|new| new.claim_mode != ClaimMode::Claim);
        let input = cutover.new.as_ref().and_then(|new| new.input.as_ref());
        steps.push(match plan.on_failure {
            OnFailure::Rollback if cutover.beside.is_some() => {
                "If the new job fails, cancel it and leave the old one alone".to_owned()
            }
            OnFailure::Rollback if can_return && input.is_some_and(InputReplay::is_impossible) => {
                "If that fails before the first checkpoint, roll back. After it, pause for a person"
                    .to_owned()
            }
            OnFailure::Rollback if can_return => "If that fails, roll back".to_owned(),
            _ => "If that fails, pause for a person".to_owned(),
        });
    }
    steps.extend(commands(Hook::OnSuccess).chain(commands(Hook::OnRollback)));
    steps
}

fn after_validation(purpose: &Purpose) -> Vec<String> {
    let steps = match purpose {
        Purpose::Green { switchover, .. } => [
            Some("Wait for it to catch up".into()),
            (!switchover.delay.is_zero())
                .then(|| format!("Let both run for {}", words::duration(switchover.delay))),
            (switchover.promote == Promote::Manual).then(|| "Wait for `flinkup promote`".into()),
        ],
        Purpose::Rehearsal { diff, private } => [
            Some(match private {
                Some(_) => "Kill its TaskManager, and time its recovery".into(),
                None => "Cancel it, restore it from its checkpoint, and time that".into(),
            }),
            diff.as_ref().map(|diff| format!("Compare {} with {}", diff.sides[0], diff.sides[1])),
            Some("Remove the job, and the files that were made for it".into()),
        ],
    };
    steps.into_iter().flatten().collect()
}
