//! Builds the request that starts the new job. Building it once before the stop uploads the jar and
//! shows any fault while the old job still runs.

use super::rehearsal::private_slots;
use super::{Executor, Halt, StepResult};
use crate::base::{JobId, Result};
use crate::bundle;
use crate::checks::{Check, accept};
use crate::engine::cluster::Cluster;
use crate::engine::preflight::{self, gather};
use crate::engine::prepared_graphs::MainCall;
use crate::flink::Restore;
use crate::graph::{self, TapLayout, TapRequest};
use crate::journal::{Run, RunKind, StateSource};
use crate::target::{LaunchRequest, PreparedArtifact};

pub async fn prepare(executor: &Executor<'_>) -> StepResult {
    if executor.inherited.is_some() {
        check_files_again(executor).await?;
        check_launcher_again(executor).await?;
    }
    let run = executor.run();
    if let Some((cluster, slots)) = executor.private.zip(private_slots(&run)) {
        cluster.replace_task_manager(slots).await?;
    }
    let new = run.attempt().cutover.new.as_ref().expect("the step applies only to a new job");
    build_request(executor, &run, &new.job, false).await?;
    Ok(())
}

pub async fn build_request<'r>(
    executor: &Executor<'_>,
    run: &'r Run,
    job: &'r JobId,
    drops_state: bool,
) -> Result<LaunchRequest<'r>> {
    let (attempt, cluster) = (run.attempt(), executor.destination());
    let new = attempt.cutover.new.as_ref().expect("there is a job to start");
    let restore =
        attempt.origin().map(|path| Restore { path, claim_mode: new.claim_mode, drops_state });
    let mut request =
        executor.context.launch_request(cluster, &new.build, (&run.id, job), restore).await?;
    if let Some(jar) = new.build.jar().filter(|_| new.is_prepared) {
        let call = MainCall { jar, program: &request.program, savepoint: attempt.origin() };
        if let Some(file) = cluster.prepared.find(call).and_then(|graph| graph.file) {
            let launch = cluster.probe(graph::prepared_launch_program(&file)).await?;
            return Ok(LaunchRequest { artifact: PreparedArtifact::Uploaded(launch), ..request });
        }
    }
    let is_accepted = |key: &String| key.starts_with(&Check::CatalogChanges.to_string());
    if run.kind != RunKind::Rehearsal && executor.plan.accepted.keys().any(is_accepted) {
        request.set_option(bundle::MAY_CREATE, "true");
    }
    // Only the job that starts from the savepoint may choose the input of the comparison.
    let taps = attempt.taps().map(|plan| {
        let folder = (*job == new.job).then(|| plan.folder_of(job));
        tap_request(executor, &plan.new, folder, "the health of the new build")
    });
    // There is such a finding only if the launcher cannot run, and the runbook accepts that. But
    // without the launcher, a rehearsal would start the real sinks.
    if attempt.verdict(Check::Launcher).is_some() && taps.is_none() {
        return Ok(request);
    }
    through_launcher(cluster, request, taps.as_ref()).await
}

pub async fn through_launcher<'r>(
    cluster: &Cluster,
    mut request: LaunchRequest<'r>,
    taps: Option<&TapRequest<'_>>,
) -> Result<LaunchRequest<'r>> {
    if let PreparedArtifact::Uploaded(launch) = &mut request.artifact {
        let keys = cluster.option_keys().await?;
        let program = graph::launch_program(&launch.jar, &launch.program, keys, taps);
        *launch = cluster.probe(program).await?;
    }
    Ok(request)
}

/// The job gets a name of its own, so that its metrics are not taken for the live job's.
pub fn tap_request<'a>(
    executor: &Executor,
    layout: &'a TapLayout,
    folder: Option<String>,
    purpose: &str,
) -> TapRequest<'a> {
    TapRequest {
        name: format!("flinkup rehearsal {}: {purpose}", executor.run().id),
        roles: &layout.roles,
        folder,
        input: None,
        run_for_ms: executor.plan.limits.observe.as_millis() as u64,
        max_records: graph::MAX_INPUT_RECORDS,
        max_bytes: graph::MAX_OUTPUT_BYTES,
    }
}

/// A run of format 1 accepts a launcher that cannot run, but its preflight has never tried it.
async fn check_launcher_again(executor: &Executor<'_>) -> StepResult {
    let (accepted, cluster) = (&executor.plan.accepted, executor.destination());
    if accepted.contains_key(&Check::Launcher.to_string())
        && executor.run().attempt().verdict(Check::Launcher).is_none()
        && cluster.capabilities().takes_uploads
    {
        let finding = preflight::try_launcher(executor.env, cluster).await?.judge();
        executor
            .record_findings(finding.into_iter().map(|it| accept::apply(accepted, it)).collect());
    }
    Ok(())
}

/// A rollback can be resumed long after its preflight, while the job that it stops still runs.
async fn check_files_again(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    let attempt = run.attempt();
    let origin = attempt.cutover.new.as_ref().map(|new| &new.origin);
    let (Some(StateSource::Savepoint(path)), Some(old), None) =
        (origin, attempt.old_job(), attempt.stopped_at)
    else {
        return Ok(());
    };
    if !executor.source().listed(old).await?.is_some_and(|job| job.is_up()) {
        return Ok(());
    }
    let files =
        gather::list_files(Some(&executor.env.storage), Some(executor.destination()), path, false)
            .await;
    match accept::apply(&executor.plan.accepted, files.judge()) {
        finding if finding.failed() => {
            Err(Halt::Refused(executor.record_failure("the savepoint is damaged", finding)))
        }
        _ => Ok(()),
    }
}
