//! Judges `rollback --keep-progress`, in which the old build goes on from a fresh savepoint of the
//! new job.
//!
//! No input is read twice. But the state was written by the new build, so flinkup checks both that
//! the old build can restore it, and that no operator of the old build is left without state.

use super::{Draft, Evidence, ObservedJob, RollbackPoint, format, start};
use crate::checks::before::build::BuildEvidence;
use crate::checks::before::flink_version::{self, StateWriter};
use crate::checks::before::state_backend;
use crate::checks::duplicates::{self, Written};
use crate::checks::state::{self, StateAssignment, StateEvidence, empty};
use crate::checks::{Check, Finding, kafka};
use crate::journal::NewJob;
use crate::runbook::SavepointFormat;

const FLAG: &str = "--drop-state";

pub const PLAIN_ROLLBACK: &str =
    "to roll back with no new savepoint of the running job, leave out `--keep-progress`";

pub struct KeepProgress {
    pub drop_state: Allowance,
    pub start_empty: Allowance,
}

/// The operators that a flag applies to.
pub enum Allowance {
    Named(Vec<String>),
    /// The flag names none, so it applies to all that preflight finds. The plan lists them.
    Found,
}

pub fn judge(
    draft: &mut Draft,
    new: &mut NewJob,
    (old, point, keep): (&ObservedJob, &RollbackPoint, &KeepProgress),
    evidence: &Evidence,
) {
    format::choose(draft, new, evidence);
    start::judge(draft, new, evidence, start::Precedent { is_claimed: false, ..point.precedent() });
    draft.replay = Some(duplicates::judge(Written::Nothing, &[], &draft.plan.sinks));
    let Some(built) = evidence.new.built() else {
        // A healthy job would be stopped for a build that may not start, so `accept` does not
        // apply.
        let message = "nothing shows that the old build can restore this state";
        return draft.findings.push(Check::StateMapping.fail(message).hint(PLAIN_ROLLBACK));
    };
    let known = StateEvidence {
        old: evidence.old.as_ref().and_then(BuildEvidence::job_graph),
        running: Some(&old.details.graph),
        ..evidence.state.for_checks()
    };
    let drops = match (&keep.drop_state, &built.job_graph) {
        (Allowance::Named(named), _) => [&draft.plan.dropped_on_rollback[..], named].concat(),
        (Allowance::Found, Ok(graph)) => {
            StateAssignment::new(known, graph, &[], FLAG).unmatched_names()
        }
        (Allowance::Found, Err(_)) => draft.plan.dropped_on_rollback.clone(),
    };
    let upgraded = point.upgrade().and_then(|run| run.first.cutover.new.as_ref());
    let had_state = |id| upgraded.is_some_and(|it| it.state_mapping.sizes.get(&id) > Some(&0));
    let allowed =
        if let Allowance::Named(named) = &keep.start_empty { Some(&named[..]) } else { None };
    let (findings, mapping) = start::judge_state(known, built, (&drops, FLAG), |assignment| {
        // The sink restores the new build's prefix too, so it aborts what is open under that.
        let soften =
            |it: Finding| if it.id == Check::TransactionNaming { it } else { it.into_warning() };
        let of_kafka = kafka::assignment(known, &new.kafka).into_iter().map(soften).collect();
        let starts_empty = empty::judge(assignment, had_state, allowed);
        [state::continues(assignment), state::dropped(assignment), starts_empty, of_kafka].concat()
    });
    new.state_mapping = mapping;
    draft.add(findings);
    draft.add([flink_version::judge(
        StateWriter::Cluster(&draft.source.facts.version),
        &draft.destination.facts.version,
    )]);
    let is_canonical = draft.plan.savepoints.format == SavepointFormat::Canonical;
    let backend = old.settings.as_ref().map(|old| &old.state_backend);
    draft.add(
        evidence
            .new
            .job_graph()
            .map(|graph| state_backend::judge_build(is_canonical, backend, graph)),
    );
}
