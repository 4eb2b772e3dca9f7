//! An upgrade's checks, in the order in which their evidence comes in.

use super::Draft;
use super::preflight::{Preflight, estimate_downtime};
use super::reading::Reading;
use super::restore::check_files;
use super::state::{evidence, hand_over};
use crate::base::{JobId, Result};
use crate::checks::before::changes::{self, Change, Release};
use crate::checks::before::flink_version::{self, Writer};
use crate::checks::before::rollback_ready::{self, OldBuildSource};
use crate::checks::before::{
    checkpoint_retained, checkpointing, graph, job_healthy, plain_secret, slots, state_backend,
};
use crate::checks::input::InputReplay;
use crate::checks::kafka::{self, KafkaOperators};
use crate::checks::state::in_flight::{self, Author};
use crate::checks::state::{self, StateEvidence, StateMapping, from_consistent};
use crate::checks::{Check, Verdict, accept, duplicates};
use crate::engine::cluster::ObservedJob;
use crate::flink::SavepointMode;
use crate::journal::{Build, NewJob, OldJob, StateSource, StopMethod};
use crate::runbook::{ClaimMode, RehearsalSpec, SavepointFormat, Switchover};

/// The jobs that an upgrade starts beside the running one.
#[derive(Default)]
pub struct Extras {
    pub switchover: Option<Switchover>,
    pub rehearsal: Option<RehearsalSpec>,
    pub is_forced: bool,
}

/// `current` is the build that runs now, if anything says which.
pub async fn check(
    mut preflight: Preflight<'_>,
    old: &ObservedJob,
    current: Option<Build>,
    mut new: NewJob,
    extras: Extras,
) -> Result<Draft> {
    let (here, there) = (preflight.here.clone(), preflight.there.clone());
    let (mut outgoing, may_save) = check_stop(&mut preflight, old, &new.origin).await;
    let saved = preflight.running_state(old, may_save).await?;
    let classes = state::named_in(saved.as_ref().ok());
    // The savepoint does not exist yet, so `${run:savepoint}` is its directory for now.
    let savepoint = match &outgoing.end {
        StopMethod::Savepoint { directory, .. } => Some(directory.as_str()),
        StopMethod::Cancel | StopMethod::Transition => {
            checkpoint_retained::latest_path(&old.checkpoints)
        }
    };

    let values = (&new.job, savepoint);
    let built = preflight.read(Check::NewGraph, &there, &new.build, values, &classes).await?;
    outgoing.build = check_way_back(&mut preflight, old, current, new.claim_mode).await;
    let from = match &outgoing.build {
        Some(build) => {
            let values = (&JobId::random(), savepoint);
            preflight.read(Check::OldGraph, &here, build, values, &classes).await?
        }
        None => None,
    };
    let sizes = new.expected_size.clone();
    let mut evidence = StateEvidence {
        running: Some(&old.details.graph),
        sizes: sizes.as_ref(),
        ..evidence(&saved)
    };
    if let Some((build, from)) = outgoing.build.as_ref().zip(from.as_ref())
        && is_what_runs(&mut preflight, old, build, from, evidence)
    {
        evidence.old = from.job_graph.as_ref().ok();
    }

    preflight.choose_claim_mode(&mut new, built.as_ref(), outgoing.uses_changelog);
    preflight.check_config(&new.build, built.as_ref());
    if let Some(build) = &outgoing.build {
        preflight.check_old_restore(build, from.as_ref(), outgoing.uses_changelog);
        // It is the old build that would have to read its input again.
        let input = InputReplay::of([&from, &built].into_iter().flatten().find_map(Reading::seen));
        preflight.add(input.before_upgrade());
        new.input = Some(input);
    }

    let mut changes = Vec::new();
    if let Some(built) = &built {
        check_graph(&mut preflight, old, built, &new.origin);
        let writer = Writer::Cluster(&here.facts.version);
        let crosses_major = flink_version::crosses_major(writer, &there.facts.version);
        let drops = (&new.state_mapping.drops[..], "to.drop-state");
        let (findings, state_mapping) = hand_over(evidence, built, drops, |assignment| {
            let mut findings = state::all(assignment, crosses_major);
            if new.origin == StateSource::LastCheckpoint {
                let is_unaligned = old.settings.as_ref().is_some_and(|it| it.unaligned_checkpoints);
                let is_last_unseen = old.job.is_live() || evidence.snapshot.is_err();
                let may_hold_records = is_unaligned && is_last_unseen;
                let author = Author { flink: &here.facts.version, may_hold_records };
                findings.extend(in_flight::judge(assignment, Some(author)));
            }
            findings
        });
        preflight.add_all(findings);
        preflight.check_beside(&extras, old, (&new.build, built), evidence).await?;
        if let Ok(job_graph) = &built.job_graph {
            preflight.learn_sinks(job_graph);
            let mut findings = kafka::assignment(evidence, &KafkaOperators::of(job_graph));
            // Green's sinks start with no state, and have to change their prefix.
            let is_of_sink =
                |id| matches!(id, Check::TransactionalPrefix | Check::TransactionNaming);
            findings.retain(|it| !is_of_sink(it.id) || new.origin != StateSource::Copy);
            preflight.add_all(findings);
            let saved = Some(evidence.snapshot);
            (new.streams, _) = preflight.ask_broker(saved, job_graph, estimate_downtime(old)).await;
        }
        changes = compare(&mut preflight, old, evidence, built, &new.build).await?;
        let backends = old.settings.as_ref().zip(built.job_graph.as_ref().ok());
        let changes_backend =
            backends.is_some_and(|(old, new)| old.state_backend != new.settings.state_backend);
        new.state_mapping = StateMapping { changes_backend, ..state_mapping };
    } else if preflight.is_blind() {
        let cause = "the new build cannot be read";
        preflight.add_all(state::unprobed(cause, &new.state_mapping.drops));
        if new.origin == StateSource::LastCheckpoint
            && old.settings.as_ref().is_some_and(|it| it.unaligned_checkpoints)
        {
            let message = format!("the job's checkpoints are unaligned, and {cause}");
            preflight.add(Check::InFlight.inconclusive(message));
        }
        if extras.rehearsal.is_some() {
            preflight.add(Check::SavepointCopy.fail(format!("the sinks are unknown: {cause}")));
        }
    }
    preflight
        .check_change(old, &outgoing, &new, (evidence.snapshot.ok(), extras.is_forced))
        .await?;
    if new.origin == StateSource::Empty {
        (new.state_mapping, new.expected_size) = Default::default();
    }
    preflight.check_return(&outgoing);
    preflight.fit(Some(&mut outgoing), Some(&mut new)).await?;
    preflight.add(flink_version::judge(Writer::Cluster(&here.facts.version), &there.facts.version));
    preflight.add_all(plain_secret::judge("to", &new.build.options));
    preflight.commands();
    if matches!(outgoing.end, StopMethod::Savepoint { .. }) {
        preflight.check_backpressure(old).await;
    }
    preflight.measure(old).await;
    if built.is_some() {
        preflight.findings.extend(accept::unused(&preflight.plan.accepted, &preflight.findings));
    }

    let sinks = &old.details.graph.sinks;
    let replay =
        new.replays.map(|written| duplicates::judge(written, sinks, &preflight.plan.sinks));
    let draft = preflight.draft(Some(old), Some(outgoing), Some(new)).showing(replay, changes);
    Ok(Draft { rehearses: extras.rehearsal.is_some(), ..draft })
}

/// Also returns whether the job could take a savepoint that this machine can read.
async fn check_stop(
    preflight: &mut Preflight<'_>,
    old: &ObservedJob,
    origin: &StateSource,
) -> (OldJob, bool) {
    let health = job_healthy::judge(&old.job, &old.failures, &old.checkpoints);
    if *origin == StateSource::LastCheckpoint {
        preflight.add(health.as_warning());
        preflight.add(checkpoint_retained::judge(
            &old.job,
            old.settings.as_ref(),
            &old.checkpoints,
        ));
        if let Some(path) = checkpoint_retained::latest_path(&old.checkpoints) {
            let (storage, cluster) = (&preflight.site.context.storage, &preflight.there.cluster);
            let is_own = old.checkpoints.latest.is_some();
            preflight.add(check_files(Some(storage), Some(cluster), path, is_own).await);
        }
        return (preflight.outgoing(old, None), false);
    }
    // Only that format is meant to outlast a version of Flink.
    let canonical = SavepointFormat::Canonical;
    if preflight.here.facts.version.line() != preflight.there.facts.version.line()
        && old.settings.as_ref().is_none_or(|old| old.savepoint_format(canonical) == canonical)
    {
        preflight.plan.savepoints.format = canonical;
    }
    let is_sick = health.failed();
    let hint = "to replace a job that cannot take a savepoint, add `--from-checkpoint`";
    preflight.add(if is_sick { health.hint(hint) } else { health });
    let outgoing = preflight.outgoing(old, Some(SavepointMode::Stop));
    (outgoing, preflight.try_directory().await && !is_sick)
}

/// Returns the build that a rollback would start, if its jar is at hand.
async fn check_way_back(
    preflight: &mut Preflight<'_>,
    old: &ObservedJob,
    current: Option<Build>,
    claim_mode: ClaimMode,
) -> Option<Build> {
    let site = preflight.site;
    let jar = &current.as_ref().map(|build| build.name()).unwrap_or_default();
    let knowledge = match &current {
        None => OldBuildSource::None,
        Some(build) if build.resource.is_some() => {
            preflight.add_all(plain_secret::judge("from", &build.options));
            OldBuildSource::Resource
        }
        Some(build) => match (site.keep(build).await, site.history.start_of(&old.job.id)) {
            (Err(problem), _) => OldBuildSource::Unusable(problem),
            (Ok(_), Some((run, _))) => OldBuildSource::Journal { run, jar },
            (Ok(_), None) => {
                preflight.add_all(plain_secret::judge("from", &build.options));
                OldBuildSource::Runbook { jar }
            }
        },
    };
    let is_at_hand = !matches!(knowledge, OldBuildSource::Unusable(_));
    preflight.add(rollback_ready::judge(knowledge, claim_mode));
    current.filter(|_| is_at_hand)
}

/// Only then can the old build's graph speak for the running job.
fn is_what_runs(
    preflight: &mut Preflight,
    old: &ObservedJob,
    build: &Build,
    from: &Reading,
    evidence: StateEvidence,
) -> bool {
    if preflight.site.history.start_of(&old.job.id).is_some() {
        return true;
    }
    let (job_graph, drops) = (from.job_graph.as_ref().ok(), &preflight.plan.dropped_on_rollback);
    let finding = from_consistent::judge(&build.name(), &from.graph, job_graph, drops, evidence);
    // Beside a snapshot it only lends names, so there a small difference does no harm.
    let is_usable =
        finding.verdict == Verdict::Pass || evidence.snapshot.is_ok() && !finding.failed();
    preflight.add(finding);
    is_usable
}

fn check_graph(preflight: &mut Preflight, old: &ObservedJob, new: &Reading, origin: &StateSource) {
    preflight.add(graph::name(&preflight.plan.selector, &new.graph));
    let frees_slots = old.job.is_live() && !preflight.is_move() && *origin != StateSource::Copy;
    let freed = Some(&old.details.graph).filter(|_| frees_slots);
    preflight.add(slots::judge(&preflight.there.facts, freed, &new.graph));
    preflight.findings.extend(accept::unused_sinks(&preflight.plan.sinks, &new.graph.sinks));
    if let Ok(new) = &new.job_graph {
        let is_canonical = *origin != StateSource::LastCheckpoint
            && preflight.plan.savepoints.format == SavepointFormat::Canonical;
        let backend = old.settings.as_ref().map(|old| &old.state_backend);
        preflight.add(checkpointing::judge(old.settings.as_ref(), &new.settings));
        preflight.add(state_backend::judge_build(is_canonical, backend, new));
    }
}

async fn compare(
    preflight: &mut Preflight<'_>,
    old: &ObservedJob,
    evidence: StateEvidence<'_>,
    built: &Reading,
    build: &Build,
) -> Result<Vec<Change>> {
    // A cluster that is yet to be made cannot be asked.
    let there = Some(&preflight.there).filter(|there| there.cluster.target.starter().is_none());
    let [here, there] =
        [&preflight.here, there.unwrap_or(&preflight.here)].map(|side| side.cluster.flink());
    let (here, mut there) = tokio::try_join!(here.runtime(), there.runtime())?;
    there.flink = preflight.there.facts.version.clone();
    let job_graph = built.job_graph.as_ref().ok();
    let changes = changes::between(
        &Release {
            runtime: &here,
            settings: old.settings.as_ref(),
            job_graph: evidence.old,
            parallelism: old.details.parallelism,
        },
        &Release {
            runtime: &there,
            settings: job_graph.map(|new| &new.settings),
            job_graph,
            parallelism: build.parallelism,
        },
    );
    preflight.add_all(changes::mixed(&changes, evidence.old.and(job_graph).is_some()));
    Ok(changes)
}
