//! The rollback point, and the preflight of going back to it. `rollback` and an upgrade's own
//! rollback share this.

use jiff::Timestamp;

use super::Draft;
use super::gather::{self, Evidence};
use super::judge::{self, Precedent};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::before::{job_healthy, savepoint};
use crate::checks::duplicates::{self, Replay, Written};
use crate::checks::input::{InputReplay, Replayability};
use crate::checks::kafka::{KafkaPositions, offsets, replay};
use crate::checks::state::{self, StateAssignment, StateMapping};
use crate::checks::{Check, Verdict};
use crate::engine::job_context::JobContext;
use crate::engine::kafka::committed;
use crate::flink::{JobSummary, SavepointMode};
use crate::journal::{Build, History, NewJob, Run, RunKind, StartState, StateSource};
use crate::kafka::Offsets;
use crate::savepoint::{ReadDepth, SavepointPresence};

/// The build and the state to go back to.
pub struct RollbackPoint<'a> {
    pub build: Build,
    pub savepoint: String,
    pub taken: Option<Timestamp>,
    pub undoes: Option<&'a Run>,
    /// The savepoint is the one that `undoes` took.
    pub is_recorded: bool,
}

#[derive(Clone, Copy)]
pub struct RollbackSettings<'a> {
    pub accepts_replay: bool,
    /// The job is cancelled even if it seems able to take a savepoint.
    pub cancels: bool,
    /// A person has asked for the rollback, so the runbook's `accept` can allow a loss of input.
    pub is_asked: bool,
    /// The id of a submit that may still arrive.
    pub contested: Option<&'a JobId>,
}

impl<'a> RollbackPoint<'a> {
    /// The build and the state as they were before this upgrade.
    pub fn before(upgrade: &'a Run) -> Result<Self> {
        let id = &upgrade.id;
        let (savepoint, taken) = upgrade.first.saved.clone().ok_or_else(|| {
            Problem::new(format!("it is not known yet whether run {id} took its savepoint"))
        })?;
        let build = upgrade.first.old_build().cloned().ok_or_else(|| {
            let hint = format!(
                "name that build in `from`, and add `--savepoint {}`",
                words::shell_word(&savepoint)
            );
            Problem::new(format!("run {id} has no record of the build that ran before it"))
                .hint(hint)
        })?;
        Ok(Self { build, savepoint, taken: Some(taken), undoes: Some(upgrade), is_recorded: true })
    }

    /// Where an unfinished rollback was going, or would have gone without `--keep-progress`.
    pub fn of_rollback(rollback: &Run, history: &'a History) -> Result<Self> {
        let undone = rollback.plan.as_ref().and_then(|plan| plan.undoes.as_ref());
        let undoes = undone.and_then(|id| history.get(&id.to_string()));
        if rollback.keeps_progress() {
            return Self::before(
                undoes.ok_or(Problem::new("the upgrade to undo is not in the journal"))?,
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

    /// The upgrade that took the savepoint.
    pub fn upgrade(&self) -> Option<&'a Run> {
        self.undoes.filter(|_| self.is_recorded)
    }

    /// The runs that came after the savepoint, and the one that took it.
    pub fn runs_since(&self, history: &'a History) -> impl Iterator<Item = &'a Run> {
        let first = self.upgrade().map_or(u64::MAX, |upgrade| upgrade.sequence);
        history.runs().iter().filter(move |run| run.sequence >= first)
    }

    /// Whether the upgrade's preflight has checked this very build against this state.
    fn has_checked_build(&self) -> bool {
        self.upgrade()
            .and_then(|run| run.first.old_build())
            .is_some_and(|it| it.is_same_as(&self.build))
    }

    pub fn precedent(&self) -> Precedent {
        let first = self.upgrade().map(|run| &run.first);
        Precedent {
            is_claimed: first.is_some_and(|it| it.may_delete_savepoint()),
            used_changelog: first
                .and_then(|it| it.cutover.old.as_ref())
                .is_some_and(|old| old.uses_changelog),
        }
    }
}

/// An upgrade's own rollback, after its new job has failed.
pub async fn propose_rollback_of(context: &JobContext<'_>, run: &Run) -> Result<Draft> {
    let (point, first) = (RollbackPoint::before(run)?, &run.first);
    let (plan, cluster_move) = (
        run.plan.clone().expect("a run that has acted has a plan"),
        first.cutover.cluster_move.as_ref(),
    );
    let source = cluster_move.map_or(Ok(context.current.clone()), |it| context.cluster(&it.to))?;
    let mut draft = Draft::new(context, (RunKind::Rollback, &run.id), plan, source).await?;
    draft.set_destination(context, cluster_move.map(|it| &it.from)).await?;
    let other = context.unknown_jobs(run, &draft.source.jobs).first().map(|job| job.id.clone());
    draft.add(
        other.map(|job| {
            Check::JobKnown.fail(format!("someone else has started job {job} meanwhile"))
        }),
    );
    let (new_job, jobs) = (first.job().or(first.unanswered_submit()), &draft.source.jobs);
    // In a transition the old job may be the only one, and the operator replaces that too.
    let left = jobs.iter().find(|job| first.is_transition() && job.is_live());
    let failed =
        draft.observe(jobs.iter().find(|job| Some(&job.id) == new_job).or(left).cloned()).await?;
    // A job that has failed only a command of the runbook's is healthy, and can take a savepoint.
    let cancels = [Check::Restored, Check::TasksRunning, Check::Checkpoint, Check::Restarts]
        .into_iter()
        .any(|check| first.verdict(check) == Some(Verdict::Fail));
    let contested = first.unanswered_submit().filter(|_| failed.is_none());
    let settings = RollbackSettings { accepts_replay: false, cancels, is_asked: false, contested };
    check(context, draft, &point, [run], settings).await
}

/// The observed job is the one to stop, and may have ended. `since` are the runs after the savepoint.
pub(super) async fn check<'r>(
    context: &JobContext<'_>,
    mut draft: Draft,
    point: &RollbackPoint<'_>,
    since: impl IntoIterator<Item = &'r Run>,
    settings: RollbackSettings<'_>,
) -> Result<Draft> {
    let (history, old, upgrade) = (&context.history, draft.observed.clone(), point.upgrade());
    let is_own = |job| history.knows(job) || upgrade.is_some_and(|run| run.involves(job));
    let mut written = written_since(since, old.as_ref().map(|old| &old.job), &draft.source.jobs);
    if upgrade.is_none() || old.as_ref().is_some_and(|old| !is_own(&old.job.id)) {
        written = written.max(Written::Unknown);
    }
    let parallelism = old.as_ref().filter(|_| upgrade.is_none()).map(|old| old.details.parallelism);
    let build = point
        .build
        .clone()
        .with_default_parallelism(parallelism.unwrap_or(point.build.parallelism));
    let mut new = NewJob {
        expected_size: upgrade
            .and_then(|run| run.first.cutover.new.as_ref()?.expected_size.clone()),
        replays: Some(written),
        ..draft.new_job(
            history,
            build,
            StateSource::Savepoint(point.savepoint.clone()),
            settings.contested,
        )
    };
    let is_steady = old
        .as_ref()
        .is_some_and(|old| job_healthy::is_steady(&old.job, &old.failures, &old.checkpoints));
    draft.plan_stop(history, (is_steady && !settings.cancels).then_some(SavepointMode::Stop));

    let depth = if point.has_checked_build() { ReadDepth::Positions } else { ReadDepth::States };
    let state = gather::given_state(context, &draft, &point.savepoint, depth).await;
    let evidence = gather::evidence(context, &draft, state, &new, None).await?;
    let mut reached = None;
    if let Some(old) = old.as_ref().filter(|_| evidence.broker.is_some()) {
        reached = committed(&context.env.storage, &old.checkpoints, None).await;
    }

    judge::start(&mut draft, &mut new, &evidence, point.precedent());
    judge_state(&mut draft, &mut new, point, &evidence);
    let by_old = old.map(|old| Written::by(&old.job, &old.checkpoints, Some(&point.savepoint)));
    judge_replay(
        &mut draft,
        &mut new,
        (point, settings),
        &evidence,
        (written.max(by_old.unwrap_or(written)), reached),
    );
    draft.cutover.new = Some(new);
    Ok(draft)
}

/// A build has run on the state of its own savepoint, so for such a build little is left to ask.
fn judge_state(draft: &mut Draft, new: &mut NewJob, point: &RollbackPoint, evidence: &Evidence) {
    let (is_checked, known) = (point.has_checked_build(), evidence.state.for_checks());
    // If the savepoint cannot be read, the upgrade's own preflight has said all that can be said.
    let Some(built) = evidence.new.built().filter(|_| !is_checked || known.snapshot.is_ok()) else {
        return;
    };
    let checks: fn(&StateAssignment) -> _ =
        if is_checked { state::judge_mapping } else { state::against_savepoint };
    let (findings, mapping) =
        judge::state(known, built, (&draft.plan.dropped_on_rollback, "from.drop-state"), checks);
    // A wrong entry in `from.drop-state` loses nothing here, so it must not block the rollback.
    draft.add(
        findings.into_iter().map(|it| if it.id == Check::DropState { it.as_warning() } else { it }),
    );
    let upgraded = point.upgrade().and_then(|run| run.first.cutover.new.as_ref());
    let sizes = upgraded.map_or(mapping.sizes, |new| new.state_mapping.sizes.clone());
    new.state_mapping = StateMapping { sizes, ..mapping };
}

/// Whether the input since the savepoint can be read again, and which output is written again.
/// `reached` are the offsets up to which the job that is stopped has committed.
fn judge_replay(
    draft: &mut Draft,
    new: &mut NewJob,
    (point, settings): (&RollbackPoint, RollbackSettings),
    evidence: &Evidence,
    (written, reached): (Written, Option<Offsets>),
) {
    let (job_graph, upgrade) = (evidence.new.job_graph(), point.upgrade().map(|run| &run.first));
    let taken = match &evidence.state.given {
        Some((_, SavepointPresence::Present { written }, _)) => point.taken.or(*written),
        _ => point.taken,
    };
    let recorded = upgrade.and_then(|it| it.input()).filter(|_| job_graph.is_none());
    let input = recorded.cloned().unwrap_or_else(|| InputReplay::of(job_graph));
    let age = taken.map(|taken| words::between(taken, Timestamp::now()));
    draft.add([savepoint::age(
        age,
        input.verdict == Replayability::Possible,
        settings.accepts_replay,
    )]);
    match input.before_rollback(written) {
        finding if settings.is_asked => draft.add([finding]),
        finding => draft.findings.push(finding),
    }
    draft.add(job_graph.and_then(|graph| duplicates::table_commits(written, graph)));
    let positions = evidence.state.snapshot.as_ref().ok().map(KafkaPositions::from);
    if let Some((broker, positions)) =
        evidence.broker.as_ref().zip(positions.or(upgrade.and_then(|it| it.positions.clone())))
    {
        draft.add(taken.into_iter().flat_map(|taken| broker.rollback_point(&positions, taken)));
        new.ranges = reached
            .map(|until| replay::ranges(&offsets(&positions.offsets), &until))
            .unwrap_or_default();
    }
    let graph = draft
        .observed
        .as_ref()
        .map(|old| &old.details.graph)
        .or(evidence.new.built().map(|it| &it.vertices));
    let replay =
        duplicates::judge(written, graph.map_or(&[], |graph| &graph.sinks), &draft.plan.sinks);
    draft.replay = Some(Replay { ranges: new.ranges.clone(), ..replay.given(Some(&input)) });
    new.input = Some(input);
}

/// What the journal shows to have been written. The job that ends now is asked once it has ended.
fn written_since<'r>(
    runs: impl IntoIterator<Item = &'r Run>,
    ending: Option<&JobSummary>,
    listed: &[JobSummary],
) -> Written {
    let is_listed =
        |job: &JobId| listed.iter().any(|listed| listed.proves_later_jobs_are_listed(job));
    let attempts =
        runs.into_iter().flat_map(|run| run.attempts().map(move |attempt| (run, attempt)));
    let each = attempts.map(|(run, attempt)| {
        let inherited = attempt.cutover.new.as_ref().and_then(|new| new.replays);
        let own = match &attempt.start {
            _ if attempt.has_checkpointed() => Written::Committed(1),
            // If blue ended by itself, it may have written output after the rollback point.
            _ if attempt.switchover().is_some() && run.has_acted() => Written::Unknown,
            StartState::Accepted(job) if ending.is_none_or(|ending| ending.id != *job) => {
                Written::Unknown
            }
            // A job that is not listed has never run, provided that the job before it is still listed.
            StartState::Intended(_)
                if run.has_moved() || !run.first.old_job().is_some_and(is_listed) =>
            {
                Written::Unknown
            }
            _ => Written::Nothing,
        };
        own.max(inherited.unwrap_or(own))
    });
    each.max().unwrap_or(Written::Nothing)
}
