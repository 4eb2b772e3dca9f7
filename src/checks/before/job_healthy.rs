//! Whether a job is well enough to take a savepoint.
//!
//! RUNNING proves little: a job in a restart loop shows it half of the time.

use std::time::Duration;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, Failure, JobSummary};

/// Two failures this close to now make a loop.
const LOOP: Duration = Duration::from_secs(60);
const WORTH_A_WARNING: Duration = Duration::from_secs(600);

/// `failures` come newest first.
pub fn judge(job: &JobSummary, failures: &[Failure], checkpoints: &Checkpoints) -> Finding {
    let within = |span| failures.iter().filter(|failure| job.since(failure.time) < span).count();
    let last = match failures.first() {
        Some(failure) if within(WORTH_A_WARNING) > 0 => {
            format!(
                ". It failed {} ago: {}",
                words::duration(job.since(failure.time)),
                failure.cause
            )
        }
        _ => String::new(),
    };
    let up = job.tasks.up();
    let tasks = format!("{}, with {up} of {} tasks up", job.state, job.tasks.total);
    if !job.is_up() {
        Check::JobHealthy.fail(format!("the job is {tasks}{last}"))
    } else if within(LOOP) > 1 {
        let times = within(LOOP);
        Check::JobHealthy.fail(format!("the job has restarted {times} times in a minute{last}"))
    } else if !last.is_empty() {
        Check::JobHealthy.warn(format!("{tasks}{last}"))
    } else if let (Some(cause), Some(_)) = (&checkpoints.failing, &checkpoints.latest) {
        // Before the first success, a failure is normal: the tasks were still starting.
        Check::JobHealthy.warn(format!("{tasks}, but its last checkpoint failed: {cause}"))
    } else {
        Check::JobHealthy.pass(format!("{tasks}, and no recent restart"))
    }
}

/// Whether a rollback can expect a savepoint of this job. If not, it cancels the job.
pub fn is_steady(job: &JobSummary, failures: &[Failure], checkpoints: &Checkpoints) -> bool {
    job.is_up()
        && checkpoints.completed_by(&job.id) > 0
        && checkpoints.failing.is_none()
        && failures.iter().all(|failure| job.since(failure.time) >= LOOP)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::{failure, job};
    use crate::flink::JobState;

    #[test]
    fn a_loop_fails_and_a_blip_warns() {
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
