//! Saying what a run writes twice.

use super::Walker;
use crate::base::JobId;
use crate::checks::duplicates::{self, Replay, Written};
use crate::checks::kafka::{offsets, replay};
use crate::engine::kafka::committed;
use crate::flink::{self, Checkpoints};
use crate::journal::{Incoming, Origin, Record};

/// What an outgoing job shows of its output.
struct Trace {
    written: Written,
    sinks: Vec<String>,
    checkpoints: Checkpoints,
}

impl Walker<'_> {
    /// Judged only now, since the outgoing job could checkpoint until its very end.
    pub(super) async fn judge_replay(&self) {
        let run = self.run();
        let leg = run.leg();
        let Some(Incoming { replays, origin, ranges, .. }) = &leg.course.new else { return };
        let Some(known) = (*replays).max(leg.revived) else { return };
        let blank =
            |written| Trace { written, sinks: Vec::new(), checkpoints: Checkpoints::default() };
        let trace = match leg.old_job() {
            Some(job) => self.trace_of(job).await.ok().flatten().unwrap_or(blank(Written::Unknown)),
            None => blank(Written::Nothing),
        };
        // A job's own last snapshot has committed all that came before it.
        let goes_back = matches!(origin, Origin::Savepoint(_));
        let written = if goes_back { trace.written.max(known) } else { known };
        let mut replay = Replay {
            ranges: ranges.clone(),
            ranges_are_whole: written <= Written::Uncommitted,
            ..duplicates::judge(written, &trace.sinks, &self.plan.sinks)
        };
        let storage = &self.site.context.storage;
        if let Some(bookmark) = leg.bookmark.as_ref().filter(|_| goes_back)
            && let Some(until) = committed(storage, &trace.checkpoints, leg.saved_path()).await
        {
            replay.ranges = replay::ranges(&offsets(&bookmark.offsets), &until);
            replay.ranges_are_whole = true;
        }
        self.note(Record::Replayed { replay });
    }

    async fn trace_of(&self, job: &JobId) -> flink::Result<Option<Trace>> {
        let Some(listed) = self.source().listed(job).await? else { return Ok(None) };
        let checkpoints = self.final_checkpoints(job).await?;
        let sinks = self.source().flink().job_details(job).await?.graph.sinks;
        Ok(Some(Trace { written: Written::by(&listed, &checkpoints), sinks, checkpoints }))
    }
}
