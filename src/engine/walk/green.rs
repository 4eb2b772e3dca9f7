//! Blue/green. Blue is stopped only for a green that has passed, and is never cancelled.

use super::declare::Acts;
use super::start::CANCEL_TIMEOUT;
use super::{Executor, Halt, Walk};
use crate::base::{Problem, words};
use crate::checks::duplicates::{Duplicates, Replay};
use crate::checks::kafka::{KafkaPositions, offsets, replay};
use crate::checks::{Check, Finding};
use crate::engine::kafka::committed;
use crate::journal::{ClusterMove, Cutover, OldJob, Overlap, Purpose, Record, Run, StopState};
use crate::kafka::{Offsets, Transaction};
use crate::runbook::{Promote, Switchover};
use crate::savepoint::{self, ReadDepth};

impl Executor<'_> {
    /// The order of a blue/green upgrade.
    pub(super) async fn blue_green(&self, switchover: &Switchover) -> Walk {
        if matches!(self.run().first.stop, StopState::NotAsked) {
            self.start_beside().await?;
            self.validate().await?;
            if switchover.promote == Promote::Manual && !self.run().fork.is_promoted {
                return Err(Halt::Waiting);
            }
        }
        let stopped = async {
            self.before_stop().await?;
            self.declare(Acts::Stop).await?;
            self.stop(true).await
        };
        match stopped.await {
            // Blue runs as before, so green is the one too many.
            Err(Halt::Refused(problem)) => {
                let message = [vec![problem.message.clone()], problem.details.clone()].concat();
                self.record_findings(vec![Check::Promotion.fail(message.join(": "))]);
                Err(Halt::Failed(problem))
            }
            stopped => stopped,
        }
    }

    /// Sets the run on a course that cancels green. Without blue, green is all that there is.
    pub(super) async fn give_green_up(&self) -> Walk {
        let blue = self.run().first.old_job().cloned().expect("green has a blue");
        if self.source().flink().job_state(&blue).await?.is_none_or(|state| state.has_ended()) {
            let problem = Problem::new(format!("blue, job {blue}, has ended"));
            return Err(Halt::Stuck(problem.detail("flinkup does not cancel the only job")));
        }
        self.fence().await?;
        let run = self.run();
        let green = run.first.job().or(run.first.unsettled());
        let old = green.map(|job| OldJob::cancelled(job.clone(), CANCEL_TIMEOUT));
        if let Some(job) = green {
            let failures = self.destination().flink().failures(job).await.unwrap_or_default();
            self.note(Record::Diagnosed {
                failures: failures.into_iter().map(|it| it.cause).collect(),
            });
        }
        let cluster_move = run.first.cutover.cluster_move.clone();
        let cluster_move = cluster_move.map(|ClusterMove { from, to, .. }| ClusterMove {
            from: to,
            to: from,
            job_manager_tmp_dir: None,
        });
        self.note(Record::TurnedBack {
            cutover: Cutover { old, cluster_move, ..Cutover::default() }.into(),
        });
        Ok(())
    }

    /// Once one of the two has ended.
    pub(super) async fn record_overlap(&self) {
        let run = self.run();
        let purpose = run.first.cutover.beside.as_ref().map(|beside| &beside.purpose);
        let (Some(&Purpose::Green { shares_output, .. }), Some((_, from)), Some(until)) =
            (purpose, &run.fork.saved, run.attempt().stopped_at)
        else {
            return;
        };
        let start = self.offsets_at(run.fork.saved.as_ref().map(|(path, _)| &**path)).await;
        let ends = start.zip(self.end_of_overlap(&run).await);
        let ranges =
            ends.as_ref().map(|(start, end)| replay::ranges(&offsets(&start.offsets), end));
        let overlap =
            Overlap { from: *from, until, ranges: ranges.unwrap_or_default(), shares_output };

        let span = words::duration(words::between(*from, until));
        let has_committed = run.first.has_checkpointed();
        let (duplicates, reason) = match shares_output {
            false => (Duplicates::None, "the two jobs wrote to separate places".to_owned()),
            true => (
                if has_committed { Duplicates::Certain } else { Duplicates::Possible },
                format!(
                    "both jobs wrote the output of up to {span}, and a replayed upsert can overwrite a newer value"
                ),
            ),
        };
        let ranges = if shares_output { overlap.ranges.clone() } else { Vec::new() };
        let replay = Replay { duplicates, reason, ranges, ranges_are_whole: ends.is_some() };
        self.note(Record::Overlapped { overlap });
        self.note(Record::Replayed { replay });
        self.record_findings(self.left_open(&run).await);
    }

    /// Blue's last savepoint is also the way back from now on.
    async fn end_of_overlap(&self, run: &Run) -> Option<Offsets> {
        if let Some(green) = run.back.as_ref().and_then(|back| back.old_job()) {
            let checkpoints = self.final_checkpoints(green).await.ok()?;
            return committed(&self.site.context.storage, &checkpoints, None).await;
        }
        let positions = self.offsets_at(run.first.saved_path()).await?;
        let end = offsets(&positions.offsets);
        if run.first.positions.is_some() {
            self.note(Record::Positioned { positions });
        }
        Some(end)
    }

    async fn offsets_at(&self, path: Option<&str>) -> Option<KafkaPositions> {
        let read = savepoint::read(&self.site.context.storage, path?, ReadDepth::Positions).await;
        read.ok().as_ref().map(KafkaPositions::from)
    }

    /// No job will restore a cancelled green's state, so nothing aborts what it has left open.
    async fn left_open(&self, run: &Run) -> Vec<Finding> {
        let streams =
            run.first.cutover.new.iter().filter(|_| run.back.is_some()).map(|new| &new.streams);
        let sinks = streams.filter(|it| it.asks_broker).flat_map(|streams| &streams.sinks);
        let prefixes: Vec<_> =
            sinks.filter_map(|sink| sink.settings.transactional_prefix()).collect();
        let Some(Ok(broker)) = self.site.broker().filter(|_| !prefixes.is_empty()) else {
            return Vec::new();
        };
        let open = broker.open_transactions().await.unwrap_or_default().into_iter();
        let open = open.filter(|open| {
            prefixes.iter().any(|prefix| open.id.starts_with(&format!("{prefix}-")))
        });
        let warn = |open: Transaction| {
            let expiry = words::moment(open.expires);
            let message = format!(
                "green has left it open, and it holds read_committed consumers until {expiry}"
            );
            Check::OutputVisible.warn(message).about(open.id)
        };
        open.map(warn).collect()
    }
}
