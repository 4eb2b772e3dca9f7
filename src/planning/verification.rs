//! Judges a change that something else has made, and works out what a rollback of it needs.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Draft, start};
use crate::base::JobId;
use crate::checks::after::change::{self, Predecessor};
use crate::checks::before::build::BuildEvidence;
use crate::checks::input::InputReplay;
use crate::checks::kafka::KafkaOperators;
use crate::checks::operator::settings;
use crate::checks::state::{self, StateEvidence};
use crate::checks::{Check, Finding};
use crate::journal::{Build, ExternalChange, History, NewJob, Outcome, Run, StateSource};
use crate::kubernetes::{Resource, difference, spec};
use crate::runbook::OnFailure;
use crate::savepoint::{self, Snapshot};

/// A failure of one of these ends a verification before its validation.
pub const CHANGE_CHECKS: [Check; 3] = [Check::Change, Check::StateMapping, Check::DropState];
/// The restarts of a job that is older than this are not held against its change.
const LONG_RUNNING: Duration = Duration::from_secs(3600);

pub struct ChangeEvidence {
    pub job: JobId,
    pub build: Build,
    /// Why the job has not started, if it has not.
    pub failure: Option<String>,
    pub age: Duration,
    /// The snapshot that the job restored at its start, or was given to restore.
    pub origin: Option<String>,
    /// The job that still ran when flinkup began to wait.
    pub seen_job: Option<JobId>,
    /// The build that the resource's status showed to be running then.
    pub seen_build: Option<Build>,
    /// The runbook's `from`.
    pub from: Option<Build>,
}

/// Fills in the draft's cutover, apart from what only the job's graph shows.
pub fn judge(draft: &mut Draft, history: &History, evidence: ChangeEvidence) {
    let ChangeEvidence { job, build, origin, .. } = &evidence;
    let last = history.last_change();
    // With `last-state`, or with an id that the spec fixes, one id can have several starts.
    let earlier = last.filter(|run| {
        let attempt = run.attempt();
        let is_same_start = match attempt.origin().zip(origin.as_deref()) {
            Some((before, now)) => savepoint::same(before, now) || !savepoint::is_savepoint(now),
            None => true,
        };
        attempt.job() == Some(job)
            && is_same_start
            && attempt.new_build().is_some_and(|it| it.is_same_as(build))
    });
    let is_new =
        earlier.is_none_or(|run| run.outcome() == Some(Outcome::NeedsAttention) || run.is_open());
    // A verification that is repeated after a failure judges the same change again.
    let older =
        history.newest_first().filter(|run| run.has_acted() && run.attempt().job() != Some(job));
    let recorded = older.clone().find_map(|run| run.attempt().job());
    let origin =
        origin.clone().or(earlier.and_then(|run| Some(run.attempt().origin()?.to_owned())));
    let undone = origin.as_deref().and_then(|path| undone_by(history, path, build));

    let mut replaced = None;
    if let Some((path, run)) = origin.as_deref().zip(undone).filter(|_| is_new) {
        draft.add([change::goes_back(path, &run.id)]);
        draft.plan.undoes = Some(run.id.clone());
    } else if is_new {
        let seen = evidence.seen_job.as_ref().map(|job| Predecessor { job, is_certain: true });
        let before = seen.or(recorded.map(|job| Predecessor { job, is_certain: false }));
        let has_gone_on = |run: &&Run| {
            let same = |(own, path): (&str, &str)| savepoint::same(own, path);
            run.attempts().any(|it| {
                it.has_checkpointed() && it.origin().zip(origin.as_deref()).is_some_and(same)
            })
        };
        let stale_since = older.clone().find(has_gone_on).map(|run| &run.id);
        // A job that has not started may not have got as far as its restore.
        if evidence.failure.is_none() || origin.is_some() {
            draft.add([change::state(origin.as_deref(), before, stale_since)]);
        }
        let proven = (origin.as_deref().and_then(|path| history.writer_of(path)))
            .or(evidence.seen_build.as_ref());
        let guessed = (earlier.and_then(|run| run.first.old_build()))
            .or(evidence.from.as_ref())
            .or(older.clone().find_map(|run| run.attempt().new_build()));
        replaced = proven.or(guessed).cloned();
        let name = replaced.as_ref().map(Build::name);
        let has_savepoint = origin.as_deref().is_some_and(savepoint::is_savepoint);
        draft.add(has_savepoint.then(|| change::rollback_ready(name.as_deref(), proven.is_some())));
    }
    draft.add(evidence.failure.as_deref().map(change::not_started));

    let forgives_restarts = !is_new || evidence.age > LONG_RUNNING;
    let source = origin.map_or(StateSource::Empty, StateSource::Savepoint);
    let claim_mode = build.spec().map(settings::claim_mode).unwrap_or_default();
    draft.plan.on_failure = OnFailure::Pause;
    draft.cutover.external = Some(ExternalChange { replaced, is_new, forgives_restarts });
    draft.cutover.new =
        Some(NewJob { claim_mode, ..NewJob::new(evidence.job, evidence.build, source) });
}

/// The upgrade whose old build and savepoint are back.
fn undone_by<'a>(history: &'a History, path: &str, build: &Build) -> Option<&'a Run> {
    // Going back can pin the image, and add options that protect the savepoint.
    let is_back = |old: &Build| {
        let pinned = old.image.as_ref().map(|it| it.pinned());
        old.is_same_as(build)
            || old.spec().is_some()
                && old.options.args == build.options.args
                && (old.name() == build.name()
                    || pinned.is_some() && pinned == build.image.as_ref().map(|it| it.name.clone()))
    };
    history.newest_first().filter(|run| run.is_upgrade()).find(|run| {
        run.savepoint().is_some_and(|own| savepoint::same(own, path))
            && run.first.old_build().is_some_and(is_back)
    })
}

/// Adds what validation needs to know of the job's graph, and checks that no state was dropped.
pub fn judge_graph(
    draft: &mut Draft,
    read: &BuildEvidence,
    snapshot: Result<&Snapshot, &str>,
    (drops, asks_broker): (&[String], bool),
) {
    draft.add(read.judge(Check::NewGraph).into_iter().map(Finding::into_warning));
    let mut new = draft.cutover.new.take().expect("`judge` has set it");
    new.input = Some(InputReplay::of(read.job_graph()));
    if let Some(graph) = read.job_graph() {
        new.kafka = KafkaOperators { asks_broker, ..KafkaOperators::of(graph) };
    }
    if let Some(built) = read.built().filter(|_| new.origin != StateSource::Empty) {
        let known = StateEvidence { snapshot, ..StateEvidence::none("") };
        let (findings, mapping) =
            start::judge_state(known, built, (drops, "to.drop-state"), state::judge_mapping);
        draft.add(findings);
        new.state_mapping = mapping;
    }
    draft.cutover.new = Some(new);
}

/// The merge patch on the resource's manifest that starts this old spec from this savepoint.
pub fn revert(live: &Resource, old: Option<&Value>, savepoint: &str) -> Value {
    let now = spec::normalized(live.spec().clone());
    let mut patch = difference::patch(&now, old.unwrap_or(&now));
    let nonce = spec::deployment(live.spec())["job"]["savepointRedeployNonce"].as_i64();
    let job = json!({"job": {
        "initialSavepointPath": savepoint,
        "savepointRedeployNonce": nonce.unwrap_or_default().wrapping_add(1),
    }});
    let is_template = live.spec().get("template").is_some();
    json_patch::merge(
        &mut patch,
        &if is_template { json!({"template": {"spec": job}}) } else { job },
    );
    json!({"spec": patch})
}
