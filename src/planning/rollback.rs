//! Judges a rollback: whether the old build can restore, and what is read and written again.

use super::{Draft, Evidence, RollbackPoint, start};
use crate::base::{JobId, words};
use crate::checks::Check;
use crate::checks::Finding;
use crate::checks::before::savepoint::{self, AgeExemption};
use crate::checks::duplicates::{self, Replay, Written};
use crate::checks::input::{InputReplay, Replayability};
use crate::checks::kafka::{KafkaPositions, offsets, replay};
use crate::checks::state::{self, StateAssignment, StateMapping};
use crate::flink::JobSummary;
use crate::journal::{Attempt, History, NewJob, Run, StartState};
use crate::kafka::Offsets;
use crate::savepoint::SavepointPresence;
use jiff::Timestamp;

#[derive(Clone, Copy)]
pub struct RollbackSettings<'a> {
    pub age_exemption: Option<AgeExemption>,
    /// The job is cancelled even if it seems able to take a savepoint.
    pub cancels: bool,
    /// A person has asked for the rollback, so the runbook's `accept` can allow a loss of input.
    pub is_asked: bool,
    /// The id of a submit that may still arrive.
    pub contested: Option<&'a JobId>,
}

/// `reached` are the offsets up to which the job that is stopped has committed.
pub fn judge(
    draft: &mut Draft,
    mut new: NewJob,
    (point, settings): (&RollbackPoint, RollbackSettings),
    evidence: &Evidence,
    reached: Option<Offsets>,
) {
    start::judge(draft, &mut new, evidence, point.precedent());
    judge_state(draft, &mut new, point, evidence);
    let by_old = draft
        .observed
        .as_ref()
        .map(|old| Written::by(&old.job, &old.checkpoints, Some(&point.savepoint)));
    let written = new.replays.max(by_old).unwrap_or(Written::Nothing);
    judge_replay(draft, &mut new, (point, settings), evidence, (written, reached));
    draft.cutover.new = Some(new);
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
    let (findings, mapping) = start::judge_state(
        known,
        built,
        (&draft.plan.dropped_on_rollback, "from.drop-state"),
        checks,
    );
    // A wrong entry in `from.drop-state` loses nothing here, so it must not block the rollback.
    draft.add(
        findings
            .into_iter()
            .map(|it| if it.id == Check::DropState { it.into_warning() } else { it }),
    );
    let upgraded = point.upgrade().and_then(|run| run.first.cutover.new.as_ref());
    let sizes = upgraded.map_or(mapping.sizes, |new| new.state_mapping.sizes.clone());
    new.state_mapping = StateMapping { sizes, ..mapping };
}

/// Whether the input since the savepoint can be read again, and which output is written again.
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
        settings.age_exemption,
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

/// For an upgrade's own rollback. A run can be resumed days after it has stopped the old job, and
/// must not leave the job down then for the sake of the savepoint's age.
pub fn own_age_exemption(upgrade: &Attempt, new_job: Option<&JobSummary>) -> Option<AgeExemption> {
    // A new JobManager gives a job a new start time, so the journal is asked too.
    let recorded = upgrade.up_at.map(|up| words::between(up, Timestamp::now()));
    let listed = new_job.map(|job| job.since(job.start_time));
    let run_time = recorded.max(listed).unwrap_or_default();
    (run_time <= savepoint::MAX_AGE).then_some(AgeExemption::NewJobIsRecent)
}

/// What the journal shows to have been written. The job that ends now is asked once it has ended.
pub fn written_since<'r>(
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
            // A job that is not listed has never run, provided that the job before it is still
            // listed.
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

/// Two environments that share a runbook and a `name` also share a journal. The savepoint of one
/// must never replace the job of the other.
pub fn judge_job_known(
    draft: &Draft,
    history: &History,
    undone: &Run,
    command_to_replace: impl Fn(&JobId) -> String,
) -> Finding {
    let recorded = [undone.plan.as_ref().map(|plan| &plan.cluster), history.current_cluster()];
    let is_same_address = recorded.contains(&Some(&draft.source.address));
    match draft.observed.as_ref().map(|old| &old.job.id) {
        Some(job) if history.knows(job) || undone.involves(job) => {
            Check::JobKnown.pass(format!("flinkup's records include job {}", job.short()))
        }
        // The Kubernetes operator gives the job a new id whenever it redeploys it, as the
        // autoscaler makes it do.
        Some(job)
            if let Some((state, build)) =
                draft.source.resource.as_ref().zip(history.last_build())
                && build.is_of(&state.resource, &state.running_spec()) =>
        {
            Check::JobKnown
                .pass(format!("job {} runs the last spec in flinkup's records", job.short()))
        }
        // A run chose this id, so this is the right cluster, whoever's request Flink accepted.
        Some(job) if let Some(run) = history.rejected_submit_of(job) => Check::JobKnown
            .fail(format!("job {job} has been started, but perhaps not by run {run}"))
            .hint(format!("to replace that job with the old version: {}", command_to_replace(job))),
        Some(job) => Check::JobKnown
            .fail(format!("job {job} was not started by a run in flinkup's records"))
            .hint(format!("check that this is the cluster of run {}", undone.id))
            .hint(format!("to replace that job anyway: {}", command_to_replace(job))),
        None if is_same_address || draft.source.jobs.iter().any(|job| undone.involves(&job.id)) => {
            Check::JobKnown.pass("no job runs, so flinkup skips the stop")
        }
        None => Check::JobKnown
            .fail(format!("run {} used another address, and none of its jobs is here", undone.id))
            .hint("to restore on this cluster anyway, name the savepoint with `--savepoint`"),
    }
}
