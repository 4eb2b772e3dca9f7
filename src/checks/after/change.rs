//! Checks a change that something other than flinkup has made: whether its job has started, and
//! from which state.

use crate::base::{JobId, RunId};
use crate::checks::{Check, Finding};
use crate::savepoint;

/// What is known about the job that ran before the change.
pub struct Predecessor<'a> {
    pub job: &'a JobId,
    /// flinkup has seen that job run just now. A job from its records may have had a successor.
    pub is_certain: bool,
}

pub fn not_started(cause: &str) -> Finding {
    Check::Change.fail(format!("no job runs the change: {cause}")).about("started")
}

/// `stale_since` is the run whose job has already made progress from the snapshot in `origin`.
pub fn state(
    origin: Option<&str>,
    before: Option<Predecessor>,
    stale_since: Option<&RunId>,
) -> Finding {
    let check = Check::Change;
    let hint = "if this was meant, add `change/state` to the runbook's `accept` section";
    match (origin, before) {
        (None, None) => check.warn("the job started with no state, and flinkup knows of no job before it"),
        (None, Some(Predecessor { job, .. })) => {
            check.fail(format!("the job started with no state, although job {job} ran before it")).hint(hint)
        }
        (Some(path), _) if let Some(run) = stale_since => check
            .fail(format!(
                "the job restored {path}, from which the job of run {run} had already gone on, so \
                 it writes that job's output again"
            ))
            .hint(hint),
        (Some(path), _) if !savepoint::is_savepoint(path) => check.warn(format!(
            "the job restored the checkpoint {path}. Flink deletes that, so there is no rollback point"
        )),
        (Some(path), Some(Predecessor { job, .. })) if savepoint::is_written_by(path, job) => {
            check.pass(format!("the job restored {path}, a savepoint of the job before it"))
        }
        (Some(path), Some(Predecessor { job, is_certain: true })) => check
            .fail(format!("the job restored {path}, which job {job} before it did not write"))
            .hint(hint),
        (Some(path), _) => {
            check.warn(format!("the job restored {path}, a savepoint of a job that flinkup has no record of"))
        }
    }
    .about("state")
}

pub fn goes_back(path: &str, undone: &RunId) -> Finding {
    Check::Change.pass(format!("the job restored {path}, which undoes run {undone}")).about("state")
}

pub fn rollback_ready(replaced: Option<&str>, is_proven: bool) -> Finding {
    let check = Check::RollbackReady;
    match replaced {
        Some(name) if is_proven => check.pass(format!("a rollback starts {name}, which ran before")),
        Some(name) => check.warn(format!(
            "a rollback starts {name}, but nothing shows that this build wrote the savepoint"
        )),
        None => check
            .warn("flinkup does not know which build ran before, so it cannot roll this change back")
            .hint("run `flinkup verify` after every change, or name the old build in the runbook's `from`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict::{Fail, Pass, Warn};

    #[test]
    fn only_a_fresh_savepoint_of_the_job_before_passes() {
        let (job, run) = (JobId::random(), RunId::new(jiff::Timestamp::UNIX_EPOCH));
        let own = format!("s3://state/{}0123", job.savepoint_prefix());
        let verdict = |origin, is_certain, stale_since| {
            state(origin, Some(Predecessor { job: &job, is_certain }), stale_since).verdict
        };
        assert_eq!(verdict(Some(&own), false, None), Pass);
        assert_eq!(verdict(Some(&own), false, Some(&run)), Fail);
        assert_eq!(verdict(None, false, None), Fail);
        assert_eq!(verdict(Some("s3://state/savepoint-zzzzzz-1"), true, None), Fail);
        assert_eq!(verdict(Some("s3://state/savepoint-zzzzzz-1"), false, None), Warn);
        assert_eq!(verdict(Some(&format!("s3://state/{job}/chk-7")), true, None), Warn);
    }
}
