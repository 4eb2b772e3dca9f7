//! Removes everything that a rehearsal has created: its jobs, its uploads and its files.
//!
//! This is the only place where flinkup deletes a savepoint, and only in the rehearsal's own
//! folders.

use crate::base::{Problem, Result};
use crate::engine::job_context::JobContext;
use crate::engine::poller::{CALM, Poller};
use crate::flink::SavepointStatus;
use crate::journal::{Journal, Outcome, Purpose, Record, Run, StartState};
use crate::storage::{Location, StorageError};
use crate::target::LocalCluster;

/// Cleans up after rehearsals that crashed, and returns whether everything is gone. Nothing else
/// depends on this, so a failure only warns.
pub async fn remove_old_rehearsals(context: &JobContext<'_>) -> bool {
    let mut is_removed = true;
    for run in context.history.uncleared() {
        let journal =
            context.store.reopen(&run.id).await.inspect_err(|it| context.env.warn(&it.message));
        let Ok(journal) = journal else { return false };
        if run.ending.is_none() {
            let message = "the rehearsal was interrupted".to_owned();
            let _ = journal.write(Record::Ended { outcome: Outcome::Error, message });
        }
        is_removed &= remove_rehearsal(context, &journal).await && journal.sync().await.is_ok();
    }
    is_removed
}

pub async fn remove_rehearsal(context: &JobContext<'_>, journal: &Journal) -> bool {
    let run = journal.run();
    let step = context.env.step(format!("Remove rehearsal {}", run.id));
    let removed = tokio::select! {
        biased;
        () = context.env.interrupt.raised_twice() => Err(Problem::new("interrupted")),
        removed = remove(context, &run) => removed,
    };
    if let Err(problem) = removed.and_then(|()| journal.write(Record::Cleared)) {
        let resume = context.env.command("resume", &[]);
        context.env.warn(format!(
            "the rehearsal has not been removed completely: {}. To try again: {resume}",
            problem.message
        ));
        return false;
    }
    step.done("");
    true
}

async fn remove(context: &JobContext<'_>, run: &Run) -> Result<()> {
    let (plan, cutover) = (run.plan.as_ref().expect("it has a plan"), &run.first.cutover);
    let Some(beside) = &cutover.side_by_side else { return Ok(()) };
    let mut folders = [&beside.directory, &beside.copy].map(|path| Location::parse(path)).to_vec();
    folders.retain(|folder| folder.name().starts_with(&run.id.to_string()));
    match &beside.purpose {
        // A private cluster has ended with the process that started it.
        Purpose::Rehearsal { private: Some(private), .. } if run.id != context.env.run => {
            let folder = Location::of_path(&private.folder);
            folders
                .extend(folder.name().starts_with(LocalCluster::FOLDER_PREFIX).then_some(folder));
        }
        _ => {
            let cluster = context
                .cluster(cutover.cluster_move.as_ref().map_or(&plan.cluster, |it| &it.to))?;
            let first = matches!(run.first.start, StartState::Intended(_));
            for (job, may_still_start) in
                run.rehearsal_jobs().zip([first, run.side_by_side.recovery.is_none()])
            {
                if may_still_start && cluster.flink().job_state(job).await?.is_none() {
                    cluster.block_job_id(job, &run.id).await?;
                }
                cluster.cancel_and_wait(job).await?;
                // A job's own code can put its checkpoints elsewhere.
                let latest = cluster.flink().checkpoints(job).await?.latest;
                let folder =
                    latest.as_ref().and_then(|it| it.path()).map(|it| Location::parse(it).parent());
                folders.extend(folder.filter(|folder| folder.name() == job.to_string()));
            }
            if run.id != context.env.run {
                cluster.remove_uploads(context.env, Some(&run.id)).await;
            }
        }
    }
    // A savepoint that is still being written would create its folder again.
    if let Some(request) =
        run.side_by_side.request.as_ref().filter(|_| run.side_by_side.saved.is_none())
    {
        let (cluster, poller) = (context.cluster(&plan.cluster)?, Poller::new(CALM * 40, CALM));
        while cluster.target.savepoint_result(request).await? == SavepointStatus::InProgress {
            if !poller.wait().await {
                return Err(Problem::new("the rehearsal's savepoint is still being written"));
            }
        }
    }
    for folder in &folders {
        context
            .env
            .storage
            .delete_folder(folder)
            .await
            .map_err(StorageError::of("delete", folder))?;
    }
    Ok(())
}
