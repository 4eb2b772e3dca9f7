//! Checks whether a job is healthy enough to take a savepoint.
//!
//! The status RUNNING is not enough, because a job in a restart loop has that status about half of
//! the time.

use std::time::Duration;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, Failure, JobSummary};

/// Two failures within this time count as a restart loop.
const RESTART_LOOP_WINDOW: Duration = Duration::from_secs(60);
const WARNING_WINDOW: Duration = Duration::from_secs(600);

/// `failures` must be ordered newest first.
pub fn judge(job: &JobSummary, failures: &[Failure], checkpoints: &Checkpoints) -> Finding {
    let within = |span| failures.iter().filter(|failure| job.since(failure.time) < span).count();
    let last_failure = match failures.first() {
        Some(failure) if within(WARNING_WINDOW) > 0 => format!(
            ". It failed {} ago: {}",
            words::duration(job.since(failure.time)),
            failure.cause
        ),
        _ => String::new(),
    };
    let up = job.tasks.up();
    let tasks = format!("{}, with {up} of {} tasks up", job.state, job.tasks.total);
    if !job.is_up() {
        Check::JobHealthy.fail(format!("the job is {tasks}{last_failure}"))
    } else if within(RESTART_LOOP_WINDOW) > 1 {
        let times = within(RESTART_LOOP_WINDOW);
        Check::JobHealthy
            .fail(format!("the job has restarted {times} times in the last minute{last_failure}"))
    } else if !last_failure.is_empty() {
        Check::JobHealthy.warn(format!("the job is {tasks}{last_failure}"))
    } else if let (Some(cause), Some(_)) = (&checkpoints.failing, &checkpoints.latest) {
        // Before the first completed checkpoint, a failed one is normal, because the tasks were
        // still starting.
        Check::JobHealthy
            .warn(format!("the job is {tasks}, but its last checkpoint failed: {cause}"))
    } else {
        Check::JobHealthy.pass(format!("the job is {tasks}, and has not restarted recently"))
    }
}

/// Whether a savepoint of this job is likely to succeed. If not, a rollback cancels the job
/// instead.
pub fn is_steady(job: &JobSummary, failures: &[Failure], checkpoints: &Checkpoints) -> bool {
    job.is_up()
        && checkpoints.completed_by(&job.id) > 0
        && checkpoints.failing.is_none()
        && failures.iter().all(|failure| job.since(failure.time) >= RESTART_LOOP_WINDOW)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::{failure, job};
    use crate::flink::JobState;

    #[test]
    fn a_restart_loop_fails_and_a_single_recent_failure_warns() {
        let verdict = |state, ago: &[i64]| {
            let failures: Vec<_> = ago.iter().map(|&seconds| failure(seconds)).collect();
            judge(&job("orders", state), &failures, &Checkpoints::default()).verdict
        };
        assert_eq!(verdict(JobState::Running, &[]), Verdict::Pass);
        assert_eq!(verdict(JobState::Running, &[700, 701]), Verdict::Pass);
        assert_eq!(verdict(JobState::Running, &[5, 300]), Verdict::Warn);
        assert_eq!(verdict(JobState::Running, &[5, 9]), Verdict::Fail);
        assert_eq!(verdict(JobState::Restarting, &[]), Verdict::Fail);
    }
}
