//! The preflight of every rollback, asked for or not.

use std::time::Duration;

use jiff::Timestamp;

use super::Draft;
use super::preflight::Preflight;
use super::reading::Reading;
use super::state::{Read, against_savepoint, evidence, hand_over};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::before::{job_healthy, savepoint, slots};
use crate::checks::duplicates::{self, Replay, Written};
use crate::checks::input::{InputReplay, Replayability};
use crate::checks::kafka::{KafkaPositions, offsets, replay};
use crate::checks::state::{self, StateAssignment, StateMapping};
use crate::checks::{Check, Finding, Verdict};
use crate::engine::cluster::{ObservedJob, examine};
use crate::engine::job_context::JobContext;
use crate::engine::kafka::committed;
use crate::flink::{JobSummary, SavepointMode};
use crate::graph::JobGraph;
use crate::journal::{Build, History, NewJob, Run, StartState, StateSource};
use crate::savepoint::{ReadDepth, SavepointPresence};

/// The build and the state to go back to.
pub struct Destination<'a> {
    pub build: Build,
    pub savepoint: String,
    pub taken: Option<Timestamp>,
    pub undoes: Option<&'a Run>,
    /// The savepoint is the one with which `undoes` stopped this build.
    pub is_recorded: bool,
}

#[derive(Clone, Copy)]
pub struct Manner {
    pub accepts_replay: bool,
    /// Cancels even a job that looks able to take a savepoint.
    pub cancels: bool,
    /// A person has asked for it, so the runbook's `accept` can allow a loss of input.
    pub is_asked: bool,
}

impl<'a> Destination<'a> {
    /// As things were before this upgrade.
    pub fn before(upgrade: &'a Run) -> Result<Self> {
        let id = &upgrade.id;
        let (savepoint, taken) = upgrade.first.saved.clone().ok_or_else(|| {
            Problem::new(format!("it is not known yet whether run {id} took its savepoint"))
        })?;
        let build = upgrade.first.old_build().cloned().ok_or_else(|| {
            Problem::new(format!("run {id} has no record of the build that ran before it")).hint(
                format!(
                    "name that build in `from`, and add `--savepoint {}`",
                    words::shell_word(&savepoint),
                ),
            )
        })?;
        Ok(Self { build, savepoint, taken: Some(taken), undoes: Some(upgrade), is_recorded: true })
    }

    /// Where an unfinished rollback was going, or would have without `--keep-progress`.
    pub fn of_rollback(rollback: &Run, history: &'a History) -> Result<Self> {
        let undone = rollback.plan.as_ref().and_then(|plan| plan.undoes.as_ref());
        let undoes = undone.and_then(|id| history.get(&id.to_string()));
        if rollback.keeps_progress() {
            return Self::before(
                undoes.ok_or(Problem::new("the upgrade to undo is not on record"))?,
            );
        }
        let savepoint = rollback.savepoint().expect("a rollback has a savepoint");
        Ok(Self {
            build: rollback.first.new_build().expect("a rollback has a build").clone(),
            savepoint: savepoint.to_owned(),
            taken: history.taken_at(savepoint),
            undoes,
            is_recorded: undoes.is_some_and(|run| run.savepoint() == Some(savepoint)),
        })
    }

    /// Whether this run came after the savepoint, or took it.
    pub fn is_before(&self, run: &Run) -> bool {
        self.recorded().is_some_and(|undone| run.sequence >= undone.sequence)
    }

    /// Whether the build ran with the changelog backend when it was stopped.
    pub fn has_used_changelog(&self) -> bool {
        let old = self.recorded().and_then(|run| run.first.cutover.old.as_ref());
        old.is_some_and(|old| old.uses_changelog)
    }

    pub fn recorded(&self) -> Option<&'a Run> {
        self.undoes.filter(|_| self.is_recorded)
    }
}

/// An upgrade's own way back, after its new job has failed.
pub async fn after_failure(site: &JobContext<'_>, run: &Run) -> Result<Draft> {
    let destination = Destination::before(run)?;
    let plan = run.plan.clone().expect("a run that has acted has a plan");
    let cluster_move = run.first.cutover.cluster_move.as_ref();
    let here = cluster_move
        .map_or(Ok(site.here.clone()), |cluster_move| site.cluster(&cluster_move.to))?;
    let mut preflight = Preflight::within(site, &run.id, plan, here.clone()).await?;
    preflight.is_rollback = true;
    preflight.head_for(cluster_move.map(|cluster_move| &cluster_move.from)).await?;
    if let Some(stranger) = site.strangers(run, &preflight.here.jobs).first() {
        let message = format!("someone else has started job {} meanwhile", stranger.id);
        preflight.add(Check::JobKnown.fail(message));
    }
    let new_job = run.first.job().or(run.first.unsettled());
    // In a transition the old job may be the only one, and the operator replaces that as well.
    let jobs = || preflight.here.jobs.iter();
    let left = jobs().find(|job| run.first.is_transition() && job.is_live());
    let old = match jobs().find(|job| Some(&job.id) == new_job).or(left) {
        Some(job) => Some(examine(here.flink(), job).await?),
        None => None,
    };
    let contested = run.first.unsettled().filter(|_| old.is_none());
    // A job that failed only a command of the runbook's is healthy, and worth a savepoint.
    let is_sick = [Check::Restored, Check::TasksRunning, Check::Checkpoint, Check::Restarts]
        .into_iter()
        .any(|check| run.first.verdict(check) == Some(Verdict::Fail));
    let manner = Manner { accepts_replay: false, cancels: is_sick, is_asked: false };
    check(preflight, &destination, old.as_ref(), [run], contested, manner).await
}

/// `old` is the job to end, which may have ended already. `since` are the runs after the savepoint.
pub(super) async fn check<'r>(
    mut preflight: Preflight<'_>,
    destination: &Destination<'_>,
    old: Option<&ObservedJob>,
    since: impl IntoIterator<Item = &'r Run>,
    contested: Option<&JobId>,
    manner: Manner,
) -> Result<Draft> {
    let (path, recorded) = (&destination.savepoint, destination.recorded());
    let presence = preflight.sight(path, recorded.is_some_and(|run| run.first.claims())).await;
    let taken = match presence {
        SavepointPresence::Present { written } => destination.taken.or(written),
        _ => destination.taken,
    };
    let age = taken.map(|taken| words::between(taken, Timestamp::now()));

    let mut written = written_since(since, old.map(|old| &old.job), &preflight.here.jobs);
    if recorded.is_none() || old.is_some_and(|old| !is_own(&preflight, recorded, &old.job.id)) {
        written = written.max(Written::Unknown);
    }
    let build = match (recorded, old) {
        (None, Some(old)) => destination.build.clone().inheriting(old.details.parallelism),
        _ => destination.build.clone(),
    };
    let job = contested.cloned().unwrap_or_else(|| preflight.next_job(old.map(|old| &old.job.id)));
    let mut new = NewJob {
        is_contested: contested.is_some(),
        expected_size: recorded
            .and_then(|run| run.first.cutover.new.as_ref()?.expected_size.clone()),
        replays: Some(written),
        ..NewJob::new(job, build, StateSource::Savepoint(path.clone()))
    };
    let by_old = old.map(|old| Written::by(&old.job, &old.checkpoints, Some(path)));
    let written = written.max(by_old.unwrap_or(Written::Nothing));

    preflight.expect(&new.build);
    let depth = if recorded.is_some() { ReadDepth::Positions } else { ReadDepth::States };
    let saved = preflight.read_sighted(path, &presence, depth).await;
    let reading = check_build(&mut preflight, destination, &saved, &mut new).await?;
    preflight.choose_claim_mode(&mut new, reading.as_ref(), destination.has_used_changelog());
    let input = match (
        reading.as_ref().and_then(Reading::seen),
        recorded.and_then(|run| run.first.input()),
    ) {
        (None, Some(recorded)) => recorded.clone(),
        (job_graph, _) => InputReplay::of(job_graph),
    };
    let is_replayable = input.verdict == Replayability::Possible;
    preflight.add(savepoint::age(age, is_replayable, manner.accepts_replay));
    match input.before_rollback(written) {
        finding if manner.is_asked => preflight.add(finding),
        finding => preflight.findings.push(finding),
    }
    new.input = Some(input);
    if let Some(Reading { job_graph: Ok(job_graph), .. }) = &reading {
        preflight.add_all(duplicates::table_commits(written, job_graph));
        let positions = saved.as_ref().ok().map(KafkaPositions::from);
        let positions = positions.or(recorded.and_then(|run| run.first.positions.clone()));
        check_kafka(&mut preflight, (&saved, positions, taken), job_graph, old, &mut new).await;
    }
    let graph = reading.map(|reading| reading.graph);
    // With no job to end there is nothing to lose by trying, and its slots may not show as free yet.
    if let (Some(graph), Some(live)) = (&graph, old.filter(|old| old.job.is_live())) {
        let freed = Some(&live.details.graph).filter(|_| !preflight.is_move());
        let finding = slots::judge(&preflight.there.facts, freed, graph);
        preflight.add(if live.job.is_up() { finding } else { finding.as_warning() });
    }
    let saves = old.is_some_and(|old| {
        !manner.cancels && job_healthy::is_steady(&old.job, &old.failures, &old.checkpoints)
    });
    let mut outgoing = old.map(|old| preflight.outgoing(old, saves.then_some(SavepointMode::Stop)));
    preflight.fit(outgoing.as_mut(), Some(&mut new)).await?;
    if let Some(old) = old.filter(|_| saves) {
        preflight.check_backpressure(old).await;
    }

    let sinks = old.map(|old| &old.details.graph).or(graph.as_ref()).map_or(&[][..], |g| &g.sinks);
    let replay = duplicates::judge(written, sinks, &preflight.plan.sinks).given(new.input.as_ref());
    let replay = Replay { ranges: new.ranges.clone(), ..replay };
    Ok(preflight.draft(old, outgoing, Some(new)).showing(Some(replay), Vec::new()))
}

/// A build is known to have run on the state of its own savepoint, so there little is left to ask.
async fn check_build(
    preflight: &mut Preflight<'_>,
    destination: &Destination<'_>,
    saved: &Read,
    new: &mut NewJob,
) -> Result<Option<Reading>> {
    let (path, recorded) = (&destination.savepoint, destination.recorded());
    let checks: fn(&StateAssignment) -> _ =
        if recorded.is_some() { state::places } else { against_savepoint };
    let (there, classes) = (preflight.there.clone(), state::named_in(saved.as_ref().ok()));
    let values = (&new.job, Some(path.as_str()));
    let reading = preflight.read(Check::OldGraph, &there, &new.build, values, &classes).await?;
    // Where that is out of sight, the upgrade's own preflight has said all that can be said.
    if let Some(reading) = reading.as_ref().filter(|_| recorded.is_none() || saved.is_ok()) {
        let drops = (&preflight.plan.dropped_on_rollback[..], "from.drop-state");
        let (findings, state_mapping) = hand_over(evidence(saved), reading, drops, checks);
        // Neither of these loses anything here, so neither may block the way back.
        let soften = |f: Finding| {
            if matches!(f.id, Check::DropState | Check::TransactionalPrefix) {
                f.as_warning()
            } else {
                f
            }
        };
        preflight.add_all(findings.into_iter().map(soften));
        let before = recorded.and_then(|run| run.first.cutover.new.as_ref());
        let sizes = before.map_or(state_mapping.sizes, |new| new.state_mapping.sizes.clone());
        new.state_mapping = StateMapping { sizes, ..state_mapping };
    }
    Ok(reading)
}

/// Whether the broker still has what the savepoint needs, and which input will be read again.
async fn check_kafka(
    preflight: &mut Preflight<'_>,
    (saved, positions, taken): (&Read, Option<KafkaPositions>, Option<Timestamp>),
    job_graph: &JobGraph,
    old: Option<&ObservedJob>,
    new: &mut NewJob,
) {
    let survey;
    (new.streams, survey) =
        preflight.ask_broker(Some(evidence(saved).snapshot), job_graph, Duration::ZERO).await;
    let Some((survey, positions)) = survey.zip(positions) else { return };
    preflight.add_all(taken.into_iter().flat_map(|taken| survey.rollback_point(&positions, taken)));
    let storage = &preflight.site.context.storage;
    if let Some(old) = old
        && let Some(until) = committed(storage, &old.checkpoints, None).await
    {
        new.ranges = replay::ranges(&offsets(&positions.offsets), &until);
    }
}

fn is_own(preflight: &Preflight, recorded: Option<&Run>, job: &JobId) -> bool {
    preflight.site.history.knows(job) || recorded.is_some_and(|run| run.involves(job))
}

/// What the journal shows to have been written. The job that ends now is asked once it has ended.
fn written_since<'r>(
    runs: impl IntoIterator<Item = &'r Run>,
    ending: Option<&JobSummary>,
    listed: &[JobSummary],
) -> Written {
    let is_listed = |job: &JobId| listed.iter().any(|listed| listed.is_witness(job));
    let attempts =
        runs.into_iter().flat_map(|run| run.attempts().map(move |attempt| (run, attempt)));
    let each = attempts.map(|(run, attempt)| {
        let inherited =
            attempt.cutover.new.as_ref().and_then(|new| new.replays).unwrap_or(Written::Nothing);
        let own = match &attempt.start {
            _ if attempt.has_checkpointed() => Written::Committed(1),
            StartState::Accepted(job) if ending.is_none_or(|ending| ending.id != *job) => {
                Written::Unknown
            }
            // "Not listed" proves "never ran" only while the cluster still lists the job before it.
            StartState::Intended(_)
                if run.has_moved() || !run.first.old_job().is_some_and(is_listed) =>
            {
                Written::Unknown
            }
            _ => Written::Nothing,
        };
        inherited.max(own)
    });
    each.max().unwrap_or(Written::Nothing)
}
