//! Decides whether the graph that preflight has checked is submitted, or `main()` runs again.

use super::{Draft, Evidence};
use crate::graph::GraphReuse;
use crate::journal::{NewJob, RunKind};
use crate::runbook::RunValue;

/// Only a JobManager that takes uploads can keep a graph, and a rehearsal has to rewrite its own.
pub fn plan(draft: &mut Draft, new: &mut NewJob, evidence: &Evidence) {
    let Some(built) = evidence.new.built() else { return };
    if !draft.destination.can.takes_uploads || draft.kind == RunKind::Rehearsal {
        return;
    }
    let lacks_path = new.origin.path().is_none() && draft.cutover.old.is_some();
    draft.plain_submit_reason = match built.main.as_ref().map(|main| &main.reuse) {
        None => Some("flinkup's launcher cannot run on this cluster".into()),
        Some(None) => Some("the runbook has `prepare-graph: off`".into()),
        Some(Some(_)) if lacks_path && new.build.uses(RunValue::Savepoint) => {
            Some("the build uses `${run:savepoint}`, which is not known before the stop".into())
        }
        Some(Some(GraphReuse { obstacle: Some(obstacle), .. })) => Some(obstacle.clone()),
        Some(Some(GraphReuse { has_savepoint_path: true, .. })) if lacks_path => Some(
            "it puts the savepoint's path into the job, which is not known before the stop".into(),
        ),
        Some(Some(_)) => None,
    };
    new.is_prepared = draft.plain_submit_reason.is_none();
}
