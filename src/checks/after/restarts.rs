//! Whether the job stays up.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Failure;
use crate::runbook::Limits;

/// A job's restarts over many looks, since Flink's own history is short.
#[derive(Default)]
pub struct Tally {
    failures: BTreeMap<i64, Failure>,
    /// Restores after the first. They include restarts for which Flink recorded no exception.
    later_restores: u32,
    forgiven: u32,
    /// The adaptive scheduler restores a job for each rescale, and records no exception for that.
    may_rescale: bool,
}

impl Tally {
    pub fn new(may_rescale: bool) -> Self {
        Self { may_rescale, ..Self::default() }
    }

    pub fn add(&mut self, failures: Vec<Failure>, restores: u32) {
        self.failures.extend(failures.into_iter().map(|failure| (failure.time, failure)));
        self.later_restores = self.later_restores.max(restores.saturating_sub(1));
    }

    /// Every restart, whoever is to blame.
    pub fn total(&self) -> u32 {
        self.later_restores.max(self.failures.len() as u32)
    }

    /// Starts the count afresh.
    pub fn forgive(&mut self) {
        self.forgiven += self.counted();
    }

    pub fn latest_cause(&self) -> Option<&str> {
        self.failures.values().next_back().map(|failure| failure.cause.as_str())
    }

    fn excused(&self) -> u32 {
        self.failures.values().filter(|failure| failure.blames_the_cluster).count() as u32
    }

    fn rescales(&self) -> u32 {
        if self.may_rescale { self.total() - self.failures.len() as u32 } else { 0 }
    }

    fn counted(&self) -> u32 {
        self.total().saturating_sub(self.excused() + self.rescales() + self.forgiven)
    }
}

/// `steady` is how long the job is known to have been up with no restart.
pub fn judge(tally: &Tally, steady: Option<Duration>, limits: &Limits) -> Finding {
    let restarts = words::count(tally.counted(), "restart");
    let mut message = format!("{restarts} (limit: {})", limits.max_restarts);
    if tally.excused() > 0 {
        message += &format!(", and {} after a lost TaskManager or JobManager", tally.excused());
    }
    if tally.rescales() > 0 {
        message += &format!(", and {}", words::count(tally.rescales(), "rescale"));
    }
    let observe = words::duration(limits.observe);
    if tally.counted() > limits.max_restarts {
        let own = tally.failures.values().rfind(|failure| !failure.blames_the_cluster);
        let cause = own.map_or("Flink recorded no cause", |failure| &failure.cause);
        Check::Restarts.fail(format!("{message}: {cause}"))
    } else if steady >= Some(limits.observe) {
        Check::Restarts.pass(format!("{message}, and steady for {observe}"))
    } else {
        let steady = Duration::from_secs(steady.unwrap_or_default().as_secs());
        let steady = words::duration(steady);
        Check::Restarts.inconclusive(format!("{message}, and steady for {steady} of {observe}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::failure;

    fn verdict(tally: &Tally, steady_seconds: u64) -> Verdict {
        judge(tally, Some(Duration::from_secs(steady_seconds)), &Limits::default()).verdict
    }

    #[test]
    fn a_pass_needs_the_whole_observation_and_a_fail_does_not() {
        let mut tally = Tally::default();
        tally.add(Vec::new(), 1);
        assert_eq!(
            [verdict(&tally, 29), verdict(&tally, 30)],
            [Verdict::Inconclusive, Verdict::Pass]
        );
        tally.add(vec![failure(1)], 1);
        assert_eq!(verdict(&tally, 0), Verdict::Fail);
    }

    #[test]
    fn a_lost_task_manager_does_not_count() {
        let mut tally = Tally::default();
        tally.add(vec![Failure { blames_the_cluster: true, ..failure(40) }], 2);
        assert_eq!(verdict(&tally, 30), Verdict::Pass);
    }

    #[test]
    fn a_restart_with_no_exception_counts() {
        let mut tally = Tally::default();
        tally.add(Vec::new(), 2);
        assert_eq!(verdict(&tally, 30), Verdict::Fail);
    }

    #[test]
    fn a_rescale_does_not_count_but_a_failure_beside_it_does() {
        let mut tally = Tally::new(true);
        tally.add(Vec::new(), 2);
        assert_eq!(verdict(&tally, 30), Verdict::Pass);
        tally.add(vec![failure(1)], 3);
        assert_eq!(verdict(&tally, 30), Verdict::Fail);
    }

    #[test]
    fn a_failure_seen_twice_counts_once() {
        let mut tally = Tally::default();
        tally.add(vec![failure(9)], 2);
        tally.add(vec![failure(3), failure(9)], 3);
        assert_eq!(tally.total(), 2);
    }
}
