//! The steps that only blue/green has. Blue is stopped only for a green job that has passed
//! validation, and flinkup never cancels blue.

use super::stop::final_checkpoints;
use super::{Executor, Halt, StepResult, late_submit, reconcile};
use crate::base::{Problem, words};
use crate::checks::duplicates::{DuplicateRisk, Replay};
use crate::checks::kafka::{KafkaPositions, offsets, replay};
use crate::checks::{Check, Finding, Verdict};
use crate::engine::kafka::committed;
use crate::journal::{ClusterMove, Cutover, OldJob, Overlap, Purpose, Record, Run};
use crate::kafka::{Offsets, Transaction};
use crate::savepoint::{self, ReadDepth};

/// If blue may not be stopped, it runs as before, and green is the job that has to go.
pub fn fail_promotion(executor: &Executor, halt: Halt) -> Halt {
    match halt {
        Halt::Refused(problem) if executor.run().attempt().switchover().is_some() => {
            let reasons = [vec![problem.message.clone()], problem.details.clone()].concat();
            executor.record_findings(vec![Check::Promotion.fail(reasons.join(": "))]);
            Halt::Failed(problem)
        }
        halt => halt,
    }
}

/// A person who has chosen green can simply promote it again, so green is then left running.
pub fn after_failed_stop(executor: &Executor, halt: Halt) -> Halt {
    let run = executor.run();
    match fail_promotion(executor, halt) {
        Halt::Failed(problem) if run.side_by_side.is_promoted => Halt::Resumable(problem),
        Halt::Resumable(problem) if run.is_side_by_side() => Halt::Resumable(problem.detail(
            "if blue is too unhealthy to take a savepoint, cancel blue in Flink. The run can then \
             be finished without that savepoint",
        )),
        halt => halt,
    }
}

/// Records a rollback whose only change is to cancel green.
pub async fn plan_cancel(executor: &Executor<'_>) -> StepResult {
    if reconcile::record_if_blue_ended(executor).await? {
        let problem =
            Problem::new("blue has ended, so no job would be left if flinkup cancelled green");
        return Err(Halt::Resumable(problem));
    }
    late_submit::block_late_submit(executor).await?;
    let run = executor.run();
    let green = run.first.job().or(run.first.unanswered_submit());
    if let Some(job) = green {
        let failures = executor.destination().flink().failures(job).await.unwrap_or_default();
        executor.record(Record::Diagnosed {
            failures: failures.into_iter().map(|it| it.cause).collect(),
        });
    }
    let cluster_move = run.first.cutover.cluster_move.as_ref().map(ClusterMove::reversed);
    let cutover =
        Cutover { old: green.cloned().map(OldJob::to_cancel), cluster_move, ..Cutover::default() };
    executor.record(Record::RollbackPlanned { cutover: cutover.into() });
    Ok(())
}

/// Once one of the two jobs has ended, records which input both have processed.
pub async fn record_overlap(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    if run.rollback.is_none() && run.first.verdict(Check::Promotion) == Some(Verdict::Fail) {
        executor.record_findings(vec![
            Check::Promotion.pass("blue has stopped, after an earlier try had failed"),
        ]);
    }
    // A rollback that has started the old build again has reported its own duplicates.
    let ended =
        run.attempt().stopped_at.filter(|_| run.rollback.is_none() || run.is_side_by_side());
    let purpose = run.first.cutover.side_by_side.as_ref().map(|it| &it.purpose);
    let (Some(&Purpose::Green { shares_output, .. }), Some((copied, from)), Some(until)) =
        (purpose, &run.side_by_side.saved, ended)
    else {
        return Ok(());
    };
    let ends =
        positions_in(executor, copied).await.zip(end_of_overlap(executor, &run, copied).await);
    let ranges = ends.as_ref().map(|(start, end)| replay::ranges(&offsets(&start.offsets), end));
    let overlap = Overlap { from: *from, until, ranges: ranges.unwrap_or_default(), shares_output };

    let span = words::duration(words::between(*from, until));
    let both_wrote = format!(
        "both jobs wrote the output of up to {span}, and a replayed upsert can overwrite a \
         newer value"
    );
    let (duplicates, reason, ranges) = match (shares_output, run.first.has_checkpointed()) {
        (false, _) => {
            (DuplicateRisk::None, "the two jobs wrote to separate places".into(), Vec::new())
        }
        (true, true) => (DuplicateRisk::Certain, both_wrote, overlap.ranges.clone()),
        (true, false) => (DuplicateRisk::Possible, both_wrote, overlap.ranges.clone()),
    };
    let replay = Replay { duplicates, reason, ranges, ranges_are_whole: ends.is_some() };
    executor.record(Record::Overlapped { overlap });
    executor.record(Record::Replayed { replay });
    executor.record_findings(open_transactions(executor, &run).await);
    Ok(())
}

/// The offsets that the job which has ended had reached.
async fn end_of_overlap(executor: &Executor<'_>, run: &Run, copied: &str) -> Option<Offsets> {
    if let Some(green) = run.rollback.as_ref().and_then(|rollback| rollback.old_job()) {
        let checkpoints = final_checkpoints(executor, green).await.ok()?;
        return committed(&executor.env.storage, &checkpoints, None).await;
    }
    // If blue has left no later snapshot, it is unknown how far it got.
    let positions =
        positions_in(executor, run.first.saved_path().filter(|it| *it != copied)?).await?;
    let end = offsets(&positions.offsets);
    // Blue's last snapshot is the rollback point from now on.
    if run.first.positions.is_some() {
        executor.record(Record::PositionsRead { positions });
    }
    Some(end)
}

async fn positions_in(executor: &Executor<'_>, path: &str) -> Option<KafkaPositions> {
    let read = savepoint::read(&executor.env.storage, path, ReadDepth::Positions).await;
    read.ok().as_ref().map(KafkaPositions::from)
}

/// No job will restore the state of a cancelled green job, so nothing aborts its transactions.
async fn open_transactions(executor: &Executor<'_>, run: &Run) -> Vec<Finding> {
    let green =
        run.first.cutover.new.iter().filter(|new| run.rollback.is_some() && new.kafka.asks_broker);
    let sinks = green.flat_map(|new| &new.kafka.sinks);
    let prefixes: Vec<_> = sinks.filter_map(|sink| sink.settings.transactional_prefix()).collect();
    let Some(Ok(broker)) = executor.context.broker().filter(|_| !prefixes.is_empty()) else {
        return Vec::new();
    };
    let is_greens =
        |open: &Transaction| prefixes.iter().any(|it| open.id.starts_with(&format!("{it}-")));
    let warn = |open: Transaction| {
        let expiry = words::moment(open.expires);
        let message = format!(
            "green has left this transaction open, and it blocks read_committed consumers until \
             {expiry}"
        );
        Check::OutputVisible.warn(message).about(open.id)
    };
    broker
        .open_transactions()
        .await
        .unwrap_or_default()
        .into_iter()
        .filter(is_greens)
        .map(warn)
        .collect()
}
