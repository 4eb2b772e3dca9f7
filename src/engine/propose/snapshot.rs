//! `savepoint` and `retire`: a savepoint that no job starts from.

use super::Proposal;
use super::preflight::{Preflight, read_plan};
use crate::base::{JobId, Result};
use crate::checks::before::job_healthy;
use crate::engine::job_context::JobContext;
use crate::engine::{Summary, status};
use crate::flink::SavepointMode;
use crate::journal::{Outcome, RunKind};
use crate::runbook::Hook;

pub async fn propose(
    site: &JobContext<'_>,
    wanted: Option<&JobId>,
    mode: SavepointMode,
) -> Result<Proposal> {
    let retires = mode == SavepointMode::Drain;
    let moments: &[_] = if retires { &[Hook::BeforeStop, Hook::OnSuccess] } else { &[] };
    let mut preflight = Preflight::begin(site, read_plan(site, moments)?).await?;

    if let Some(run) = site.history.unfinished()
        && (run.is_job_down() || retires && run.is_side_by_side())
        && site.strangers(run, &preflight.here.jobs).is_empty()
    {
        let is_same = retires && run.kind == RunKind::Retire;
        return Ok(if is_same { Proposal::Resume } else { status::unfinished(site).await.into() });
    }
    let candidates = preflight.candidates();
    if retires && candidates.is_empty() && site.history.is_retired() {
        return Ok(Summary::says(Outcome::Unchanged, "the job is already retired").into());
    }
    let Some(old) = preflight.find(&candidates, wanted).await? else {
        return Ok(preflight.refuse(None));
    };
    // A savepoint of a sick job does no harm, and may be just what is needed.
    let health = job_healthy::judge(&old.job, &old.failures, &old.checkpoints);
    preflight.add(if retires { health } else { health.as_warning() });
    let mut outgoing = preflight.outgoing(&old, Some(mode));
    if retires {
        preflight.fit(Some(&mut outgoing), None).await?;
    }
    preflight.commands();
    Ok(Proposal::New(preflight.draft(Some(&old), Some(outgoing), None)))
}
