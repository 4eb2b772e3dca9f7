//! How long a run has left the job down, and where that time went.

use std::fmt::{self, Display};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{Attempt, Run, StopMethod};
use crate::base::words;

/// The parts add up to the downtime. Those of an upgrade include those of its own rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct DowntimeParts {
    /// From the request to stop until the old job had ended, if it took a savepoint.
    pub savepoint_ms: u64,
    /// The same time for a job that was cancelled.
    pub cancel_ms: u64,
    /// From then until the cluster had accepted the new job. A cluster may have to start first.
    pub submit_ms: u64,
    /// From then until every task ran.
    pub restore_ms: u64,
    /// The time in which a job restarted or failed its checks, and a rollback was planned.
    pub other_ms: u64,
}

impl Run {
    /// The time from the request to stop until every task ran again, plus any time without a
    /// running job during validation. If an unhealthy job was rolled back, its time counts too.
    pub fn downtime_ms(&self) -> Option<u64> {
        let span = |from: &Attempt, to: &Attempt| {
            Some((words::between(from.down_at?, to.up_at?) + to.down_again).as_millis() as u64)
        };
        let first = &self.first;
        match &self.rollback {
            _ if !self.has_pause() => self.has_acted().then_some(0),
            None => span(first, first),
            Some(back) if back.cutover.old.is_some() && !back.cancels() => {
                Some(span(first, first)? + span(back, back)?)
            }
            Some(back) => span(first, back),
        }
    }

    pub fn downtime_parts(&self) -> Option<DowntimeParts> {
        let total = self.downtime_ms().filter(|_| self.has_pause())?;
        let mut parts = DowntimeParts::default();
        for attempt in self.attempts() {
            let [stop, submit, restore] = attempt.pause_parts();
            *(if attempt.cancels() { &mut parts.cancel_ms } else { &mut parts.savepoint_ms }) +=
                stop;
            parts.submit_ms += submit;
            parts.restore_ms += restore;
        }
        parts.other_ms = total.saturating_sub(parts.named().map(|(_, ms)| ms).sum());
        Some(parts)
    }

    fn has_pause(&self) -> bool {
        self.first.cutover.side_by_side.is_none() && !self.first.is_transition()
    }
}

impl Attempt {
    fn cancels(&self) -> bool {
        self.cutover.old.as_ref().is_some_and(|old| old.stop_method == StopMethod::Cancel)
    }

    /// The milliseconds of the stop, the submit and the restore. Each end is counted from the same
    /// moment, so that rounding loses nothing.
    fn pause_parts(&self) -> [u64; 3] {
        let Some(began) = self.down_at.or(self.intended_at) else { return [0; 3] };
        let since = |at: Option<Timestamp>| Some(words::between(began, at?).as_millis() as u64);
        let up = since(self.up_at);
        // A small job can be up before flinkup has read the reply to its submit.
        let end = |at, earlier: u64| since(at).unwrap_or(earlier).min(up.unwrap_or(u64::MAX));
        let stopped = end(self.stopped_at, 0);
        let answered = end(self.answered_at, stopped).max(stopped);
        [stopped, answered - stopped, up.map_or(0, |up| up - answered)]
    }
}

impl DowntimeParts {
    /// Every pause has a submit and a restore. The other parts are left out if there were none.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let if_any = |name, ms| (ms > 0).then_some((name, ms));
        let parts = [
            if_any("savepoint", self.savepoint_ms),
            if_any("cancel", self.cancel_ms),
            Some(("submit", self.submit_ms)),
            Some(("restore", self.restore_ms)),
            if_any("failed or restarting job", self.other_ms),
        ];
        parts.into_iter().flatten()
    }
}

impl Display for DowntimeParts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self
            .named()
            .map(|(name, ms)| format!("{name} {}", words::duration(Duration::from_millis(ms))));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}
