//! Checks whether the job keeps running without restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Failure;
use crate::runbook::Limits;

/// A job's restarts, collected over many polls, because Flink keeps only a short history.
#[derive(Default)]
pub struct RestartCounter {
    failures: BTreeMap<i64, Failure>,
    /// The number of restores after the first. It includes restarts for which Flink recorded no
    /// exception.
    later_restores: u32,
    ignored: u32,
    /// The adaptive scheduler restores a job for each rescale, and records no exception for that.
    may_rescale: bool,
}

impl RestartCounter {
    pub fn new(may_rescale: bool) -> Self {
        Self { may_rescale, ..Self::default() }
    }

    pub fn add(&mut self, failures: Vec<Failure>, restores: u32) {
        self.failures.extend(failures.into_iter().map(|failure| (failure.time, failure)));
        self.later_restores = self.later_restores.max(restores.saturating_sub(1));
    }

    /// The number of all restarts, whatever their cause.
    pub fn total(&self) -> u32 {
        self.later_restores.max(self.failures.len() as u32)
    }

    /// Stops counting the restarts so far against the limit.
    pub fn reset_count(&mut self) {
        self.ignored += self.counted();
    }

    pub fn latest_cause(&self) -> Option<&str> {
        self.failures.values().next_back().map(|failure| failure.cause.as_str())
    }

    fn caused_by_cluster(&self) -> u32 {
        self.failures.values().filter(|failure| failure.is_cluster_fault).count() as u32
    }

    fn rescales(&self) -> u32 {
        if self.may_rescale { self.total() - self.failures.len() as u32 } else { 0 }
    }

    fn counted(&self) -> u32 {
        self.total().saturating_sub(self.caused_by_cluster() + self.rescales() + self.ignored)
    }
}

/// `steady` is how long the job is known to have run without a restart.
pub fn judge(tally: &RestartCounter, steady: Option<Duration>, limits: &Limits) -> Finding {
    let restarts = words::count(tally.counted(), "restart");
    let mut message = format!("the job has had {restarts} (limit: {})", limits.max_restarts);
    if tally.caused_by_cluster() > 0 {
        message += &format!(
            ", and {} more after a lost TaskManager or JobManager",
            tally.caused_by_cluster()
        );
    }
    if tally.rescales() > 0 {
        message += &format!(", and {}", words::count(tally.rescales(), "rescale"));
    }
    let observe = words::duration(limits.observe);
    if tally.counted() > limits.max_restarts {
        let last_job_failure = tally.failures.values().rfind(|failure| !failure.is_cluster_fault);
        let cause = last_job_failure.map_or("Flink recorded no cause", |failure| &failure.cause);
        Check::Restarts.fail(format!("{message}: {cause}"))
    } else if steady >= Some(limits.observe) {
        Check::Restarts.pass(format!("{message}, and has run steadily for {observe}"))
    } else {
        let steady = Duration::from_secs(steady.unwrap_or_default().as_secs());
        let steady = words::duration(steady);
        Check::Restarts
            .inconclusive(format!("{message}, and has run steadily for {steady} of {observe}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::failure;

    fn verdict(tally: &RestartCounter, steady_seconds: u64) -> Verdict {
        judge(tally, Some(Duration::from_secs(steady_seconds)), &Limits::default()).verdict
    }

    #[test]
    fn a_pass_needs_the_whole_observation_and_a_fail_does_not() {
        let mut tally = RestartCounter::default();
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
        let mut tally = RestartCounter::default();
        tally.add(vec![Failure { is_cluster_fault: true, ..failure(40) }], 2);
        assert_eq!(verdict(&tally, 30), Verdict::Pass);
    }

    #[test]
    fn a_restart_with_no_exception_counts() {
        let mut tally = RestartCounter::default();
        tally.add(Vec::new(), 2);
        assert_eq!(verdict(&tally, 30), Verdict::Fail);
    }

    #[test]
    fn a_rescale_does_not_count_but_a_later_failure_does() {
        let mut tally = RestartCounter::new(true);
        tally.add(Vec::new(), 2);
        assert_eq!(verdict(&tally, 30), Verdict::Pass);
        tally.add(vec![failure(1)], 3);
        assert_eq!(verdict(&tally, 30), Verdict::Fail);
    }

    #[test]
    fn a_failure_seen_twice_counts_once() {
        let mut tally = RestartCounter::default();
        tally.add(vec![failure(9)], 2);
        tally.add(vec![failure(3), failure(9)], 3);
        assert_eq!(tally.total(), 2);
    }
}
