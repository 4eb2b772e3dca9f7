//! `rollback --keep-progress`: the old build goes on from a fresh savepoint of the new job.
//!
//! Nothing is read twice. But the state is the new build's, so it is checked both ways.

use super::Proposal;
use super::preflight::{Preflight, estimate_downtime};
use super::state::{evidence, hand_over};
use super::way_back::Destination;
use crate::base::{JobId, Result};
use crate::checks::before::flink_version::{self, Writer};
use crate::checks::before::{job_healthy, slots, state_backend};
use crate::checks::duplicates::{self, Written};
use crate::checks::kafka::{self, KafkaOperators};
use crate::checks::state::{self, StateAssignment, StateEvidence, empty};
use crate::checks::{Check, Finding};
use crate::engine::cluster::ObservedJob;
use crate::flink::SavepointMode;
use crate::journal::{NewJob, StateSource};
use crate::runbook::SavepointFormat;

const SIDE: &str = "--drop-state";

pub struct KeepProgress {
    pub drop_state: Allowance,
    pub start_empty: Allowance,
}

pub enum Allowance {
    Named(Vec<String>),
    /// Those that preflight finds, and the plan lists.
    Found,
}

pub(super) async fn check(
    mut preflight: Preflight<'_>,
    destination: &Destination<'_>,
    old: Option<&ObservedJob>,
    keep: &KeepProgress,
) -> Result<Proposal> {
    let plain = "without `--keep-progress`, a rollback needs no savepoint of this job";
    let Some(old) = old.filter(|old| old.job.is_live()) else {
        preflight.add(Check::JobFound.fail("no job runs whose progress could be kept").hint(plain));
        return Ok(preflight.refuse(None));
    };
    let health = job_healthy::judge(&old.job, &old.failures, &old.checkpoints);
    let is_sick = health.failed();
    preflight.add(if is_sick { health.hint(plain) } else { health });
    preflight.expect(&destination.build);
    let mut outgoing = preflight.outgoing(old, Some(SavepointMode::Stop));
    let may_save = preflight.try_directory().await && !is_sick;
    let saved = preflight.running_state(old, may_save).await?;

    let (here, there) = (preflight.here.clone(), preflight.there.clone());
    let job = preflight.next_job(Some(&old.job.id));
    let mut new = NewJob {
        expected_size: preflight.state_size(old).await?,
        replays: Some(Written::Nothing),
        ..NewJob::new(job, destination.build.clone(), StateSource::Stop)
    };
    let classes = state::named_in(saved.as_ref().ok());
    let running = match &outgoing.build {
        Some(build) => {
            preflight
                .read(Check::NewGraph, &here, build, (&JobId::random(), None), &classes)
                .await?
        }
        None => None,
    };
    // It only lends names to the state, so it cannot stand in the way.
    preflight.findings.retain(|finding| finding.id != Check::NewGraph);
    // The savepoint does not exist yet, so `${run:savepoint}` is its directory for now.
    let directory = preflight.own_directory();
    let values = (&new.job, directory.as_deref());
    let read = preflight.read(Check::OldGraph, &there, &new.build, values, &classes);
    let Some(reading) = read.await? else {
        if preflight.is_blind() {
            preflight.add(
                Check::StateMapping
                    .fail("nothing shows that the old build fits this state")
                    .hint(plain),
            );
        }
        return Ok(preflight.refuse(Some(old.job.id.clone())));
    };
    preflight.choose_claim_mode(&mut new, Some(&reading), destination.has_used_changelog());
    preflight.fit(Some(&mut outgoing), Some(&mut new)).await?;
    let evidence = StateEvidence {
        old: running.as_ref().and_then(|running| running.job_graph.as_ref().ok()),
        running: Some(&old.details.graph),
        ..evidence(&saved)
    };

    let mut drops = preflight.plan.dropped_on_rollback.clone();
    match (&keep.drop_state, &reading.job_graph) {
        (Allowance::Named(named), _) => drops.extend(named.iter().cloned()),
        (Allowance::Found, Ok(build)) => {
            drops = StateAssignment::new(evidence, build, &[], SIDE).orphan_names()
        }
        (Allowance::Found, Err(_)) => {}
    }
    let before = destination.recorded().and_then(|run| run.first.cutover.new.as_ref());
    let had_state = |id| before.is_some_and(|it| it.state_mapping.sizes.get(&id) > Some(&0));
    let allowed = match &keep.start_empty {
        Allowance::Named(named) => Some(&named[..]),
        Allowance::Found => None,
    };
    let writer = Writer::Cluster(&here.facts.version);
    let (findings, state_mapping) = hand_over(evidence, &reading, (&drops, SIDE), |assignment| {
        let streams = kafka::assignment(evidence, &KafkaOperators::of(assignment.new));
        // The sink restores the new prefix too, and so aborts what is open under it.
        let soften =
            |it: Finding| if it.id == Check::TransactionNaming { it } else { it.as_warning() };
        let streams = streams.into_iter().map(soften).collect();
        [
            state::restores(assignment),
            state::dropped(assignment),
            empty::judge(assignment, had_state, allowed),
            streams,
        ]
        .concat()
    });
    new.state_mapping = state_mapping;
    preflight.add_all(findings);
    preflight.add(flink_version::judge(writer, &there.facts.version));
    let freed = Some(&old.details.graph).filter(|_| !preflight.is_move());
    preflight.add(slots::judge(&there.facts, freed, &reading.graph));
    if let Ok(build) = &reading.job_graph {
        let is_canonical = preflight.plan.savepoints.format == SavepointFormat::Canonical;
        let backend = old.settings.as_ref().map(|old| &old.state_backend);
        preflight.add(state_backend::judge_build(is_canonical, backend, build));
        let saved = Some(evidence.snapshot);
        (new.streams, _) = preflight.ask_broker(saved, build, estimate_downtime(old)).await;
    }
    preflight.check_backpressure(old).await;

    let replay = duplicates::judge(Written::Nothing, &[], &preflight.plan.sinks);
    let draft = preflight.draft(Some(old), Some(outgoing), Some(new));
    Ok(Proposal::New(draft.showing(Some(replay), Vec::new())))
}
