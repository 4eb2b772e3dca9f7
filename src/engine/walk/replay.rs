//! Saying what a run writes twice.

use super::{Executor, Halt, Walk};
use crate::base::JobId;
use crate::checks::duplicates::{self, Replay, Written};
use crate::checks::kafka::{offsets, replay};
use crate::checks::{Check, Finding};
use crate::engine::kafka::committed;
use crate::flink::{self, Checkpoints};
use crate::journal::{NewJob, Record, RunKind, StateSource};

/// What an outgoing job shows of its output.
struct Trace {
    written: Written,
    sinks: Vec<String>,
    checkpoints: Checkpoints,
}

impl Executor<'_> {
    /// Judged only now, since the outgoing job could checkpoint until its very end.
    pub(super) async fn judge_replay(&self) {
        let run = self.run();
        let attempt = run.attempt();
        let Some(NewJob { replays, origin, ranges, input, .. }) = &attempt.cutover.new else {
            return;
        };
        let Some(known) = (*replays).max(attempt.revived) else { return };
        let blank =
            |written| Trace { written, sinks: Vec::new(), checkpoints: Checkpoints::default() };
        let trace = match attempt.old_job() {
            Some(job) => self.trace_of(job).await.ok().flatten().unwrap_or(blank(Written::Unknown)),
            None => blank(Written::Nothing),
        };
        // A job's own last snapshot has committed all that came before it.
        let goes_back = matches!(origin, StateSource::Savepoint(_));
        let written = if goes_back { trace.written.max(known) } else { known };
        let mut replay = Replay {
            ranges: ranges.clone(),
            ranges_are_whole: written <= Written::Uncommitted,
            ..duplicates::judge(written, &trace.sinks, &self.plan.sinks)
                .given(input.as_ref().filter(|_| goes_back))
        };
        let storage = &self.site.context.storage;
        if let Some(positions) = attempt.positions.as_ref().filter(|_| goes_back)
            && let Some(until) = committed(storage, &trace.checkpoints, attempt.saved_path()).await
        {
            replay.ranges = replay::ranges(&offsets(&positions.offsets), &until);
            replay.ranges_are_whole = true;
        }
        self.note(Record::Replayed { replay });
    }

    /// Preflight has let this rollback go on because no checkpoint had completed. One can have
    /// completed since, and a source that cannot replay has then given its input up.
    pub(super) async fn refuse_lost_input(&self) -> Walk {
        let run = self.run();
        let attempt = run.attempt();
        let input = attempt.input().filter(|it| it.is_impossible() && run.is_rolling_back());
        let (Some(input), Some(job), None) = (input, attempt.old_job(), attempt.job()) else {
            return Ok(());
        };
        let is_asked = run.kind == RunKind::Rollback;
        if is_asked && self.plan.accepted.contains_key(&Check::InputReplay.to_string()) {
            return Ok(());
        }
        let trace = self.trace_of(job).await?;
        let finding = input.before_rollback(trace.map_or(Written::Unknown, |it| it.written));
        if !finding.failed() {
            return Ok(());
        }
        let problem = Finding::problem("the rollback would lose input", [&finding]);
        self.record_findings(vec![finding]);
        Err(Halt::Stuck(problem))
    }

    async fn trace_of(&self, job: &JobId) -> flink::Result<Option<Trace>> {
        let Some(listed) = self.source().listed(job).await? else { return Ok(None) };
        let checkpoints = self.final_checkpoints(job).await?;
        let sinks = self.source().flink().job_details(job).await?.graph.sinks;
        let written = Written::by(&listed, &checkpoints, self.run().attempt().origin());
        Ok(Some(Trace { written, sinks, checkpoints }))
    }
}
