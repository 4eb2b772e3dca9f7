//! Works out which output a run writes twice, and whether a rollback would lose input.

use super::stop::final_checkpoints;
use super::{Executor, Halt, StepResult};
use crate::base::JobId;
use crate::checks::Check;
use crate::checks::duplicates::{self, Replay, Written};
use crate::checks::kafka::{offsets, replay};
use crate::engine::kafka::committed;
use crate::flink::{self, Checkpoints};
use crate::journal::{NewJob, Record, RunKind, StateSource};

/// What the cluster shows of the output of a job that has ended.
struct PastOutput {
    written: Written,
    sinks: Vec<String>,
    checkpoints: Checkpoints,
}

/// This is judged only after the start, because the old job could checkpoint until its very end.
pub async fn record_duplicates(executor: &Executor<'_>) {
    let run = executor.run();
    let attempt = run.attempt();
    let Some(NewJob { replays, origin, ranges, input, .. }) = &attempt.cutover.new else { return };
    let Some(known) = (*replays).max(attempt.revived) else { return };
    let output = match attempt.old_job() {
        Some(job) => past_output(executor, job).await.unwrap_or(PastOutput::only(Written::Unknown)),
        None => PastOutput::only(Written::Nothing),
    };
    // A job's own last snapshot has committed everything before it, so only an older one repeats.
    let goes_back = matches!(origin, StateSource::Savepoint(_));
    let written = if goes_back { output.written.max(known) } else { known };
    let judged = duplicates::judge(written, &output.sinks, &executor.plan.sinks);
    let mut replay = Replay {
        ranges: ranges.clone(),
        ranges_are_whole: written <= Written::Uncommitted,
        ..judged.given(input.as_ref().filter(|_| goes_back))
    };
    if let Some(positions) = attempt.positions.as_ref().filter(|_| goes_back)
        && let Some(until) =
            committed(&executor.env.storage, &output.checkpoints, attempt.saved_path()).await
    {
        replay.ranges = replay::ranges(&offsets(&positions.offsets), &until);
        replay.ranges_are_whole = true;
    }
    executor.record(Record::Replayed { replay });
}

/// Preflight allowed this rollback because the job had completed no checkpoint. It may have
/// completed one since, and a source that cannot read its input again has then released that input.
pub async fn refuse_lost_input(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    let is_accepted = run.kind == RunKind::Rollback
        && executor.plan.accepted.contains_key(&Check::InputReplay.to_string());
    let input = run
        .attempt()
        .input()
        .filter(|it| it.is_impossible() && run.is_rolling_back() && !is_accepted);
    let Some((input, job)) = input.zip(run.attempt().old_job()) else { return Ok(()) };
    match input.before_rollback(past_output(executor, job).await?.written) {
        finding if finding.failed() => Err(Halt::NeedsPerson(
            executor.record_failure("the rollback would lose input", finding),
        )),
        _ => Ok(()),
    }
}

async fn past_output(executor: &Executor<'_>, job: &JobId) -> flink::Result<PastOutput> {
    let Some(listed) = executor.source().listed(job).await? else {
        return Ok(PastOutput::only(Written::Unknown));
    };
    let checkpoints = final_checkpoints(executor, job).await?;
    let sinks = executor.source().flink().job_details(job).await?.graph.sinks;
    let written = Written::by(&listed, &checkpoints, executor.run().attempt().origin());
    Ok(PastOutput { written, sinks, checkpoints })
}

impl PastOutput {
    fn only(written: Written) -> Self {
        Self { written, sinks: Vec::new(), checkpoints: Checkpoints::default() }
    }
}
