//! `deploy`: a job's first start.

use super::Proposal;
use super::preflight::{Preflight, read_build, read_plan};
use crate::base::{JobId, Result};
use crate::checks::before::{graph, job, savepoint, slots};
use crate::checks::{Check, accept};
use crate::engine::Summary;
use crate::engine::site::Site;
use crate::journal::{Course, Incoming, Kind, Origin, Outcome};
use crate::runbook::{ClaimMode, Moment};

pub async fn propose(site: &Site<'_>, path: Option<&str>) -> Result<Proposal> {
    let spec = site.context.runbook.to()?;
    let build = read_build(&spec)?;
    let plan = read_plan(site, &[Moment::AfterStart, Moment::Validate, Moment::OnSuccess])?;
    let mut preflight = Preflight::begin(site, &site.run, plan).await?;
    let origin = path.map_or(Origin::Empty, |path| Origin::Savepoint(path.to_owned()));
    let candidates = site.candidates(&preflight.plan.selector, &preflight.jobs);
    let is_this = |new: &Incoming| new.build.is(&build) && new.origin == origin;

    if let [running] = candidates[..] {
        let started_it = site.history.newest_first().find(|run| run.involves(&running.id));
        if let Some(run) = started_it.filter(|run| run.kind == Kind::Deploy)
            && run.first.course.new.as_ref().is_some_and(is_this)
        {
            if site.history.unfinished().is_some_and(|unfinished| unfinished.id == run.id) {
                return Ok(Proposal::Resume);
            }
            let summary =
                Summary::says(Outcome::Unchanged, format!("{} already runs", build.jar.name()));
            return Ok(Summary { job_id: Some(running.id.clone()), ..summary }.into());
        }
    }
    let running = candidates.first().map(|job| job.id.clone());
    preflight.add(job::absent(&preflight.plan.selector, &candidates));
    if running.is_some() {
        return Ok(preflight.refuse(running));
    }

    if let Some(path) = path {
        let sighting = crate::savepoint::look(path, preflight.cluster.landmark.as_deref());
        preflight.add(savepoint::exists(path, &sighting, false));
        if spec.claim_mode == ClaimMode::Claim {
            let message = "`claim-mode: claim` lets the job delete this savepoint";
            let hint = "to allow that, name `rollback-ready` in `accept`";
            preflight.add(Check::RollbackReady.fail(message).hint(hint));
        }
    }
    let contested = site.history.contested(&preflight.jobs);
    let new = Incoming {
        job: contested.cloned().unwrap_or_else(JobId::random),
        is_contested: contested.is_some(),
        build: build.inheriting(site.history.last_build().map_or(1, |last| last.parallelism)),
        origin,
        claim_mode: spec.claim_mode,
        expected_size: None,
        replays: None,
    };
    if let Some(graph) = preflight.graph(Check::NewGraph, &new.build, &new.job, path).await? {
        preflight.add(graph::name(&preflight.plan.selector, &graph));
        preflight.add(slots::judge(&preflight.cluster, None, &graph));
        preflight.findings.extend(accept::unused_sinks(&preflight.plan.sinks, &graph.sinks));
    }
    preflight.commands();
    Ok(Proposal::New(preflight.draft(Course { old: None, new: Some(new) }, None)))
}
