//! How often to poll, and for how long.

use std::time::Duration;

use tokio::time::Instant;

/// While the job is down, every millisecond between two polls is downtime.
pub const URGENT: Duration = Duration::from_millis(4);
pub const CALM: Duration = Duration::from_millis(250);
const SLOWEST: Duration = Duration::from_secs(2);

/// Each pause is a share of the wait so far, so polling adds at most 4% to a long wait, and at most
/// 1% to an urgent one.
pub struct Poller {
    began: Instant,
    timeout: Duration,
    shortest: Duration,
}

impl Poller {
    pub fn new(timeout: Duration, shortest: Duration) -> Self {
        Self { began: Instant::now(), timeout, shortest }
    }

    /// Pauses before the next poll. Returns false once the time is up.
    pub async fn wait(&self) -> bool {
        let left = self.timeout.saturating_sub(self.elapsed());
        let share = if self.shortest == URGENT { 100 } else { 25 };
        let pause = (self.elapsed() / share).clamp(self.shortest, SLOWEST);
        tokio::time::sleep(pause.min(left)).await;
        !left.is_zero()
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn set_shortest(&mut self, shortest: Duration) {
        self.shortest = shortest;
    }

    pub fn extend(&mut self, by: Duration) {
        self.timeout += by;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn polling_backs_off_but_adds_little_to_the_wait() {
        let poller = Poller::new(Duration::from_secs(3600), URGENT);
        let (mut polls, mut last) = (0, Duration::ZERO);
        while poller.wait().await {
            // The savepoint may have completed just after the last poll.
            let added = poller.elapsed() - last;
            assert!(
                added <= (last / 100).max(URGENT) + Duration::from_millis(1),
                "{added:?} at {last:?}"
            );
            (polls, last) = (polls + 1, poller.elapsed());
        }
        assert_eq!(last, Duration::from_secs(3600));
        assert!(polls < 2500, "{polls} polls");
    }
}
