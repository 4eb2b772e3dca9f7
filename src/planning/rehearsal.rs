//! Judges a rehearsal: all that an upgrade asks of the state, and then whether the job is isolated
//! from production.

use crate::base::{Problem, Result};
use crate::checks::before::build::{BuildEvidence, BuiltGraph};
use crate::checks::before::slots;
use crate::checks::beside::isolation::{self, IsolationEvidence};
use crate::checks::state::{self, StateEvidence};
use crate::checks::{Check, accept};
use crate::diff::Rules;
use crate::graph::JobGraph;
use crate::journal::{Artifact, Build, NewJob, PrivateCluster, Purpose, SideBySide};
use crate::runbook::{Colour, RehearsalSpec};
use crate::savepoint::is_local;
use std::path::Path;

use super::{Draft, Evidence, start};

/// The evidence that only a rehearsal needs.
pub struct RehearsalEvidence {
    /// `to` with its own arguments. Like the build that runs now, it shows where production writes.
    pub production: BuildEvidence,
    pub directory: String,
    pub copy: Result<(), String>,
}

/// Returns how the job runs next to the live one, unless a failed check leaves nothing to plan.
pub fn judge(
    draft: &mut Draft,
    new: &mut NewJob,
    (spec, drops): (&RehearsalSpec, &[String]),
    (evidence, extra): (&Evidence, RehearsalEvidence),
    private: Option<&Path>,
) -> Option<SideBySide> {
    start::judge(draft, new, evidence, Default::default());
    let (built, is_given) = (evidence.new.built()?, evidence.state.given.is_some());
    let own = job_graph_or_fail(draft, built)?;
    let production = [Some(&extra.production), evidence.old.as_ref()].into_iter().flatten();
    let findings = production.clone().flat_map(|read| read.judge(Check::Isolation));
    let findings = findings.map(|it| accept::apply(&draft.plan.accepted, it.about("production")));
    let findings = Vec::from_iter(
        findings.filter(|it| it.id != Check::SingleJob && (it.accepted.is_some() || it.failed())),
    );
    draft.findings.extend(findings);

    let old = evidence.old.as_ref().and_then(BuildEvidence::job_graph).filter(|_| !is_given);
    let known = StateEvidence { old, ..evidence.state.for_checks() };
    let (findings, mapping) =
        start::judge_state(known, built, (drops, "to.drop-state"), state::against_savepoint);
    new.state_mapping = mapping;
    draft.add(findings.into_iter().filter(|finding| match finding.id {
        // The sinks start with no state.
        Check::TransactionalPrefix | Check::TransactionNaming => false,
        // The checkpoint that was read stands in for a savepoint, which has no records in flight.
        Check::InFlight => is_given,
        _ => true,
    }));
    let live = production.filter_map(BuildEvidence::job_graph).collect();
    let isolation =
        IsolationEvidence { new: own, live, saved: known.snapshot.ok(), isolated: &spec.isolated };
    draft.add(isolation.for_rehearsal());
    draft.add([isolation::copy(known.snapshot, extra.copy.clone())]);
    draft.add(
        private.is_none().then(|| slots::judge(&draft.destination.facts, None, &built.vertices)),
    );

    let slots = slots::slots(&built.vertices, None);
    let private = private.map(|folder| PrivateCluster { folder: folder.into(), slots });
    let purpose = Purpose::Rehearsal { diff: spec.diff.clone().map(Box::new), private };
    Some(side_by_side(draft, extra.directory.clone(), &isolation, purpose))
}

/// If the probe cannot look into a build, its sinks are unknown, so it cannot run next to a live
/// job.
pub fn job_graph_or_fail<'a>(draft: &mut Draft, built: &'a BuiltGraph) -> Option<&'a JobGraph> {
    let unknown =
        |cause| Check::SavepointCopy.fail(format!("the sinks are unknown: {cause}")).about("sinks");
    draft.add(built.job_graph.as_ref().err().map(unknown));
    built.job_graph.as_ref().ok()
}

pub fn side_by_side(
    draft: &Draft,
    directory: String,
    isolation: &IsolationEvidence,
    purpose: Purpose,
) -> SideBySide {
    SideBySide {
        live: draft.observed.as_ref().map(|live| live.job.id.clone()),
        savepoint: None,
        copy: format!("{directory}-copy"),
        directory,
        timeout: draft.savepoint_timeout(),
        sinks: isolation.sinks(),
        purpose,
    }
}

/// The build that a rehearsal runs: the jar of `to`, with the rehearsal's options.
pub fn build_of(to: &Build, spec: &RehearsalSpec) -> Result<Build> {
    // A mistake in `diff` would otherwise show only at the end of the rehearsal.
    spec.diff.clone().map(Rules::new).transpose()?;
    let artifact = Artifact::Jar(to.jar().cloned().ok_or_else(needs_jar_and_session)?);
    let build =
        Build { artifact, options: spec.options.clone(), colour: Colour::Rehearsal, ..to.clone() };
    Ok(build.with_default_parallelism(to.parallelism))
}

pub fn needs_jar_and_session() -> Problem {
    Problem::new("a rehearsal needs `to.jar`, and a session cluster to run on").hint(
        "name a cluster in `rehearsal.cluster`, or set `rehearsal.flink-home` so that flinkup \
         starts one on this machine",
    )
}

/// The recovery test needs the checkpoints to outlast a cancel, and they have to be in a directory
/// that is removed with the rehearsal.
pub fn keep_checkpoints_in(build: &mut Build, directory: &str) {
    let scheme = if is_local(directory) && directory.starts_with('/') { "file://" } else { "" };
    let directory = format!("{scheme}{directory}/checkpoints");
    let options = [
        ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
        ("state.checkpoints.dir", &directory),
        // This is the option's name from Flink 1.20 on.
        ("execution.checkpointing.dir", &directory),
    ];
    build.options.config.extend(options.map(|(key, value)| (key.into(), value.into())));
}
