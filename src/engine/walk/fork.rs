//! Starting a job beside the live one, which is not touched but for a savepoint.

use super::declare::Acts;
use super::start::Progress;
use super::{Executor, Halt, Walk};
use crate::base::{Problem, TriggerId, words};
use crate::engine::Event;
use crate::flink::{SavepointMode, SavepointRequest};
use crate::journal::{Record, SideBySide};
use crate::savepoint;

impl Executor<'_> {
    pub(super) async fn start_beside(&self) -> Walk {
        self.prepare().await?;
        let run = self.run();
        if let Some(beside) = run.first.cutover.beside.as_ref().filter(|_| run.fork.saved.is_none())
        {
            self.fork(beside).await?;
        }
        loop {
            self.declare(Acts::Start).await?;
            if self.start().await? == Progress::Started {
                return Ok(());
            }
        }
    }

    /// Such a savepoint changes nothing, so after a crash it is simply taken again.
    async fn fork(&self, beside: &SideBySide) -> Walk {
        let savepoint = match (&beside.savepoint, &beside.live) {
            (None, Some(job)) => {
                let step = self
                    .site
                    .step(format!("Take a savepoint of job {}, which runs on", job.short()));
                let request = SavepointRequest {
                    job: job.clone(),
                    trigger: TriggerId::random(),
                    directory: beside.directory.clone(),
                    format: self.plan.savepoints.format,
                    mode: SavepointMode::KeepRunning,
                };
                self.journal.write(Record::WillFork { request: request.clone() })?;
                self.journal.sync().await?;
                let saved = self.source().save(&request, beside.timeout).await?;
                let path = saved.map_err(|cause| {
                    Halt::Refused(Problem::new("the savepoint failed").detail(cause))
                })?;
                self.site.context.observer.event(Event::Savepoint(&path));
                step.done("");
                path
            }
            (given, _) => given.clone().expect("without a job there is a savepoint"),
        };
        let step = self.site.step("Copy its `_metadata` without the sinks' state");
        let storage = &self.site.context.storage;
        let copied =
            savepoint::copy_without_sinks(storage, &savepoint, &beside.sinks, &beside.copy);
        let left_out =
            copied.await.map_err(|it| Halt::Refused(it.under("the savepoint cannot be copied")))?;
        step.done(format!("{} left out", words::count(left_out.len() as u64, "operator")));
        self.note(Record::Forked { savepoint, left_out });
        Ok(())
    }
}
