//! Checks whether every task is running, or has finished its bounded input.

use crate::checks::{Check, Finding};
use crate::flink::{JobState, JobSummary, Tasks};

/// `cause` is the job's latest failure.
pub fn judge(job: &JobSummary, cause: Option<&str>) -> Finding {
    let check = Check::TasksRunning;
    let Tasks { total, running, finished } = job.tasks;
    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    match job.state {
        JobState::Failed | JobState::Canceled => {
            check.fail(format!("the job is {}{cause}", job.state))
        }
        JobState::Finished => check.inconclusive("the whole job has finished, or has been stopped"),
        _ if !job.is_up() => check.inconclusive(format!(
            "the job is {}, with {} of {total} tasks up{cause}",
            job.state,
            job.tasks.up(),
        )),
        _ if finished > 0 => {
            check.pass(format!("{running} of {total} tasks are running, and {finished} finished"))
        }
        _ => check.pass(format!("{running} of {total} tasks are running")),
    }
}
