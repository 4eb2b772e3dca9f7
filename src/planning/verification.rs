//! Judges a change that something else has made, and works out what a rollback of it needs.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Draft, start};
use crate::base::JobId;
use crate::checks::after::change::{self, FirstRestore, Predecessor};
use crate::checks::before::build::BuildEvidence;
use crate::checks::input::InputReplay;
use crate::checks::kafka::KafkaOperators;
use crate::checks::operator::settings;
use crate::checks::state::{self, StateEvidence};
use crate::checks::{Check, Finding, Verdict};
use crate::journal::{Attempt, Build, ExternalChange, History, NewJob, Run, StateSource};
use crate::kubernetes::{Resource, difference, pods, spec};
use crate::runbook::OnFailure;
use crate::savepoint::{self, Snapshot};

/// A failure of one of these ends a verification before its validation.
pub const CHANGE_CHECKS: [Check; 3] = [Check::Change, Check::StateMapping, Check::DropState];
/// A job that is older than this is not the result of a change that has just been made.
pub const LONG_RUNNING: Duration = Duration::from_secs(3600);

pub struct ChangeEvidence {
    pub job: JobId,
    pub build: Build,
    /// Why the job has not started, if it has not.
    pub failure: Option<String>,
    pub age: Duration,
    pub restore: FirstRestore,
    /// The job that still ran when flinkup began to wait.
    pub seen_job: Option<JobId>,
    /// The build that the resource's status showed to be running then.
    pub seen_build: Option<Build>,
    /// The runbook's `from`.
    pub from: Option<Build>,
}

/// The runs that have recorded the start of a job, split by whether it is the start in question. A
/// job id does not tell, because a spec can fix it, and `last-state` keeps it.
struct Starts<'a> {
    /// The newest record of this very start.
    same: Option<&'a Run>,
    /// Newest first.
    earlier: Vec<&'a Run>,
}

/// Fills in the draft's cutover, apart from what only the job's graph shows.
pub fn judge(draft: &mut Draft, history: &History, mut evidence: ChangeEvidence) {
    let starts = Starts::of(history, &evidence);
    if let Some(run) = starts.same.filter(|_| evidence.restore == FirstRestore::Forgotten) {
        let was_empty = run.attempt().verdict(Check::Restored) == Some(Verdict::Pass)
            || run.attempt().findings.iter().any(|it| it.failed() && it.key() == "change/state");
        match run.attempt().origin() {
            Some(path) => evidence.restore = FirstRestore::From(path.into()),
            None if was_empty => evidence.restore = FirstRestore::Empty,
            None => {}
        }
    }
    let was_healthy = starts.same.is_some_and(|run| !run.is_open() || !run.has_acted());
    let forgives_restarts = was_healthy || evidence.age > LONG_RUNNING;
    let mut change = ExternalChange {
        replaced: None,
        rollback_point: None,
        is_new: !was_healthy,
        forgives_restarts,
    };
    if !was_healthy {
        judge_start(draft, history, (&evidence, &starts), &mut change);
    }
    let ChangeEvidence { job, build, failure, restore, .. } = evidence;
    draft.add(failure.as_deref().map(change::not_started));

    let origin =
        restore.path().map_or(StateSource::Empty, |path| StateSource::Savepoint(path.into()));
    let claim_mode = build.spec().map(settings::claim_mode).unwrap_or_default();
    draft.plan.on_failure = OnFailure::Pause;
    draft.cutover.external = Some(change);
    draft.cutover.new = Some(NewJob { claim_mode, ..NewJob::new(job, build, origin) });
}

/// Judges the state that the job has started with, and finds the build and the savepoint before it.
fn judge_start(
    draft: &mut Draft,
    history: &History,
    (evidence, starts): (&ChangeEvidence, &Starts),
    change: &mut ExternalChange,
) {
    let ChangeEvidence { job, build, restore, .. } = evidence;
    let is_restored =
        |path: Option<&str>| path.zip(restore.path()).is_some_and(|(a, b)| savepoint::same(a, b));
    let is_undone = |run: &&&Run| {
        run.is_upgrade()
            && history.undone_by(run).is_none()
            && is_restored(run.first.saved_path())
            && run.first.old_build().is_some_and(|old| is_return_of(old, build))
    };
    if let Some((run, path)) = starts.earlier.iter().find(is_undone).zip(restore.path()) {
        draft.plan.undoes = Some(run.id.clone());
        return draft.add([change::goes_back(path, &run.id)]);
    }

    let last = starts.earlier.first().map(|run| run.attempt());
    let seen = evidence.seen_job.as_ref().map(|job| Predecessor { job, is_certain: true });
    let recorded = last.and_then(Attempt::job).map(|job| Predecessor { job, is_certain: false });
    let has_gone_on =
        |run: &&&Run| run.attempts().any(|it| it.has_checkpointed() && is_restored(it.origin()));
    let stale_since = starts.earlier.iter().find(has_gone_on).map(|run| &run.id);
    let finding = change::state(restore, seen.or(recorded), stale_since);
    let is_sound = !finding.is_blocking();
    // A job that has not started has not got as far as its restore.
    draft.add((evidence.failure.is_none() || restore.path().is_some()).then_some(finding));
    let is_assumed = build.spec().is_none() && evidence.seen_job.is_none();
    draft.add(is_assumed.then(|| change::assumed_build(job, &build.name())));

    // The autoscaler does this. The upgrade before it stays the one that a rollback undoes.
    if is_sound && last.and_then(Attempt::new_build).is_some_and(|it| is_same(it, build)) {
        change.is_new = false;
        return;
    }
    let Some(path) = restore.path().filter(|path| is_sound && savepoint::is_savepoint(path)) else {
        return;
    };
    let mut attempts = starts.earlier.iter().map(|run| run.attempt());
    let writer =
        attempts.find(|it| it.job().is_some_and(|job| savepoint::is_written_by(path, job)));
    let proven = writer.and_then(Attempt::new_build).or(evidence.seen_build.as_ref());
    let of_first_try =
        starts.same.filter(|run| run.rollback.is_none()).and_then(|run| run.first.old_build());
    let guessed = of_first_try.or(evidence.from.as_ref()).or(last.and_then(Attempt::new_build));
    (change.replaced, change.rollback_point) = (proven.or(guessed).cloned(), Some(path.into()));
    let name = change.replaced.as_ref().map(Build::name);
    draft.add([change::rollback_ready(name.as_deref(), proven.is_some())]);
}

impl<'a> Starts<'a> {
    fn of(history: &'a History, evidence: &ChangeEvidence) -> Self {
        let is_this = |run: &&Run| {
            let attempt = run.attempt();
            let has_same_state = match (attempt.origin(), &evidence.restore) {
                (Some(recorded), FirstRestore::From(path)) => savepoint::same(recorded, path),
                (Some(_), FirstRestore::Empty) | (None, FirstRestore::From(_)) => false,
                _ => true,
            };
            attempt.job() == Some(&evidence.job)
                && has_same_state
                && attempt.new_build().is_some_and(|build| is_same(build, &evidence.build))
        };
        let all = history
            .newest_first()
            .filter(|run| run.kind.changes_the_job() && run.attempt().job().is_some());
        Self {
            same: all.clone().next().filter(is_this),
            earlier: all.skip_while(is_this).collect(),
        }
    }
}

/// One spec can run two images, if its tag has been overwritten in between.
fn is_same(one: &Build, other: &Build) -> bool {
    one.is_same_as(other) && has_same_image(one, other)
}

fn has_same_image(one: &Build, other: &Build) -> bool {
    one.image
        .as_ref()
        .zip(other.image.as_ref())
        .is_none_or(|(one, other)| one.digest == other.digest)
}

/// Going back can name the image by its digest, and can add options that protect the savepoint.
fn is_return_of(old: &Build, build: &Build) -> bool {
    let Some(specs) = old.spec().zip(build.spec()) else { return old.is_same_as(build) };
    let is_pinned = old.image.as_ref().is_some_and(|it| Some(it.pinned()) == pods::image(specs.1));
    let is_added = |path: &String| {
        is_pinned && path.ends_with("image")
            || settings::PROTECTIONS.iter().any(|key| path.ends_with(key))
    };
    has_same_image(old, build) && difference::paths(specs.0, specs.1).iter().all(is_added)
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
