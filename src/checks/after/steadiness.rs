//! For how long a job has been seen up with no restart, and when it was down in between.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::flink::JobSummary;

/// flinkup polls more often than this. A longer gap means that the JobManager did not answer.
const LONGEST_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Steadiness {
    /// This is `None` while the job is not up.
    span: Option<SteadySpan>,
    /// The last time at which the job was seen up.
    last_up: Option<Timestamp>,
}

struct SteadySpan {
    /// A new JobManager gives the job another start time.
    start_time: i64,
    length: Duration,
    /// When the length was zero, on the JobManager's clock, with the gaps taken out.
    origin: i64,
    last_poll: Instant,
}

impl Steadiness {
    /// Takes in one poll of the job. If the job was down before it, this returns from when until
    /// when.
    pub fn update(
        &mut self,
        job: &JobSummary,
        has_restarted: bool,
    ) -> Option<(Timestamp, Timestamp)> {
        let before = self.span.take().filter(|span| span.start_time == job.start_time);
        if !job.is_up() {
            return None;
        }
        let (now, last_poll) = (Timestamp::now(), Instant::now());
        let down_since = self.last_up.replace(now).filter(|_| before.is_none());
        self.span = Some(match before.filter(|_| !has_restarted) {
            None => SteadySpan {
                start_time: job.start_time,
                length: Duration::ZERO,
                origin: job.now(),
                last_poll,
            },
            Some(span) => match span.last_poll.elapsed() {
                gap if gap > LONGEST_GAP => {
                    SteadySpan { origin: span.origin + gap.as_millis() as i64, last_poll, ..span }
                }
                gap => SteadySpan { length: span.length + gap, last_poll, ..span },
            },
        });
        down_since.map(|from| (from, from.max(now - job.since(job.last_modification))))
    }

    pub fn length(&self) -> Option<Duration> {
        Some(self.span.as_ref()?.length)
    }

    /// When the job had been steady for this long, on the JobManager's clock.
    pub fn reached(&self, length: Duration) -> Option<i64> {
        Some(self.span.as_ref()?.origin.saturating_add(length.as_millis() as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flink::{JobState, Tasks};

    #[tokio::test(start_paused = true)]
    async fn neither_a_silent_job_manager_nor_a_new_one_adds_steady_time() {
        let job = |start_time| JobSummary {
            id: crate::base::JobId::derived("orders"),
            name: "orders".into(),
            state: JobState::Running,
            tasks: Tasks { total: 1, running: 1, finished: 0 },
            start_time,
            duration: 0,
            last_modification: start_time,
        };
        let mut steadiness = Steadiness::default();
        let mut after = async |seconds, start_time| {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let was_down = steadiness.update(&job(start_time), false).is_some();
            (steadiness.length().unwrap().as_secs(), was_down)
        };
        assert_eq!(after(0, 1).await, (0, false));
        assert_eq!(after(2, 1).await, (2, false));
        assert_eq!(after(60, 1).await, (2, false));
        assert_eq!(after(2, 99).await, (0, true));
    }
}
