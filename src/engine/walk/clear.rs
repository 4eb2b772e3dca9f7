//! Removing all that a rehearsal has made: its jobs, its uploads and its files.
//!
//! This is the only place where flinkup deletes a savepoint, and only in the rehearsal's own folders.

use crate::base::{Problem, Result};
use crate::engine::job_context::JobContext;
use crate::engine::poller::{CALM, Poller};
use crate::flink::Operation;
use crate::journal::{Journal, Outcome, Purpose, Record, Run, StartState};
use crate::storage::{Error, Location};
use crate::target::LocalCluster;

/// After a crash. Nothing else waits on this, so a failure only warns. Returns whether all is gone.
pub async fn clear_leftovers(site: &JobContext<'_>) -> bool {
    let mut is_clear = true;
    for run in site.history.uncleared() {
        let journal = site.store.reopen(&run.id).await.inspect_err(|it| site.warn(&it.message));
        let Ok(journal) = journal else { return false };
        if run.ending.is_none() {
            let message = "it was cut short".to_owned();
            let _ = journal.write(Record::Ended { outcome: Outcome::Error, message });
        }
        is_clear &= clear(site, &journal).await && journal.sync().await.is_ok();
    }
    is_clear
}

pub(super) async fn clear(site: &JobContext<'_>, journal: &Journal) -> bool {
    let run = journal.run();
    let step = site.step(format!("Remove rehearsal {}", run.id));
    let removed = tokio::select! {
        biased;
        () = site.context.interrupt.insisted() => Err(Problem::new("interrupted")),
        removed = remove(site, &run) => removed,
    };
    if let Err(problem) = removed.and_then(|()| journal.write(Record::Cleared)) {
        let resume = site.context.command("resume", &[]);
        site.warn(format!(
            "the rehearsal is not all removed: {}. To try again: {resume}",
            problem.message
        ));
        return false;
    }
    step.done("");
    true
}

async fn remove(site: &JobContext<'_>, run: &Run) -> Result<()> {
    let (plan, cutover) = (run.plan.as_ref().expect("it has a plan"), &run.first.cutover);
    let Some(beside) = &cutover.beside else { return Ok(()) };
    let mut folders = [&beside.directory, &beside.copy].map(|path| Location::parse(path)).to_vec();
    folders.retain(|folder| folder.name().starts_with(&run.id.to_string()));
    match &beside.purpose {
        // A private cluster has ended with the process that started it.
        Purpose::Rehearsal { private: Some(private), .. } if run.id != site.context.run => {
            let folder = Location::of_path(&private.folder);
            folders
                .extend(folder.name().starts_with(LocalCluster::FOLDER_PREFIX).then_some(folder));
        }
        _ => {
            let cluster =
                site.cluster(cutover.cluster_move.as_ref().map_or(&plan.cluster, |it| &it.to))?;
            let first = matches!(run.first.start, StartState::Intended(_));
            for (job, may_land) in run.rehearsal_jobs().zip([first, run.fork.drill.is_none()]) {
                if may_land && cluster.flink().job_state(job).await?.is_none() {
                    cluster.use_up(job, &run.id).await?;
                }
                cluster.discard(job).await?;
                // A job's own code can put its checkpoints elsewhere.
                let latest = cluster.flink().checkpoints(job).await?.latest;
                let folder =
                    latest.as_ref().and_then(|it| it.path()).map(|it| Location::parse(it).parent());
                folders.extend(folder.filter(|folder| folder.name() == job.to_string()));
            }
            if run.id != site.context.run {
                cluster.unstage(site.context, Some(&run.id)).await;
            }
        }
    }
    // Or a savepoint that is still being written would put its folder back.
    if let Some(request) = run.fork.request.as_ref().filter(|_| run.fork.saved.is_none()) {
        let (cluster, poller) = (site.cluster(&plan.cluster)?, Poller::new(CALM * 40, CALM));
        while cluster.target.savepoint_result(request).await? == Operation::InProgress {
            if !poller.wait().await {
                return Err(Problem::new("its savepoint is still being written"));
            }
        }
    }
    for folder in &folders {
        site.context.storage.delete_folder(folder).await.map_err(Error::of("delete", folder))?;
    }
    Ok(())
}
