//! Checks a change that something other than flinkup has made: whether its job has started, and
//! from which state.

use crate::base::{JobId, RunId};
use crate::checks::{Check, Finding};
use crate::savepoint;

/// The state that a job has started with.
#[derive(Clone, Debug, PartialEq)]
pub enum FirstRestore {
    From(String),
    Empty,
    /// The job has continued from its own checkpoint, through high availability.
    LastState,
    /// The job has restarted since, and nothing else shows it.
    Forgotten,
}

/// What is known about the job that ran before the change.
pub struct Predecessor<'a> {
    pub job: &'a JobId,
    /// flinkup has seen that job run just now. A job from its records may have had a successor.
    pub is_certain: bool,
}

impl FirstRestore {
    pub fn path(&self) -> Option<&str> {
        if let Self::From(path) = self { Some(path) } else { None }
    }
}

pub fn not_started(cause: &str) -> Finding {
    Check::Change.fail(format!("no job runs the change: {cause}")).about("started")
}

/// `stale_since` is the run whose job has already made progress from the restored snapshot.
pub fn state(
    restore: &FirstRestore,
    before: Option<Predecessor>,
    stale_since: Option<&RunId>,
) -> Finding {
    let check = Check::Change;
    let finding = match (restore, &before) {
        (FirstRestore::LastState, _) => check.warn(
            "the job has continued from its last checkpoint. There is no savepoint, and so no \
             rollback point",
        ),
        (FirstRestore::Empty, None) => {
            check.warn("the job started with no state, and flinkup knows of no job before it")
        }
        (FirstRestore::Empty, Some(Predecessor { job, .. })) => {
            check.fail(format!("the job started with no state, although job {job} ran before it"))
        }
        (FirstRestore::Forgotten, _) => {
            let message = "the job has restarted, so Flink no longer shows which state it started with";
            if before.is_some() { check.inconclusive(message) } else { check.warn(message) }
        }
        (FirstRestore::From(path), _) if let Some(run) = stale_since => check.fail(format!(
            "the job restored {path}, from which the job of run {run} had already gone on, so it \
             writes that job's output again"
        )),
        (FirstRestore::From(path), Some(Predecessor { job, is_certain: true }))
            if !savepoint::is_written_by(path, job) =>
        {
            check.fail(format!("the job restored {path}, which job {job} before it did not write"))
        }
        (FirstRestore::From(path), _) if !savepoint::is_savepoint(path) => check.warn(format!(
            "the job restored the checkpoint {path}. There is no savepoint, and so no rollback point"
        )),
        (FirstRestore::From(path), Some(Predecessor { job, .. })) if savepoint::is_written_by(path, job) => {
            check.pass(format!("the job restored {path}, a savepoint of the job before it"))
        }
        (FirstRestore::From(path), _) => {
            check.warn(format!("the job restored {path}, a savepoint of a job that flinkup has no record of"))
        }
    }
    .about("state");
    match before.filter(|_| finding.is_blocking()) {
        Some(Predecessor { job, .. }) => finding
            .hint(format!(
                "to get the state back, find the last savepoint or retained checkpoint of job \
                 {job}, and give it to `flinkup rollback --savepoint`"
            ))
            .hint("if this was meant, add `change/state` to the runbook's `accept` section"),
        None => finding,
    }
}

pub fn goes_back(path: &str, undone: &RunId) -> Finding {
    Check::Change.pass(format!("the job restored {path}, which undoes run {undone}")).about("state")
}

/// For a session cluster, where flinkup has not seen the old job give way to this one.
pub fn assumed_build(job: &JobId, name: &str) -> Finding {
    let message =
        format!("Flink does not show which jar job {job} runs, and flinkup takes it to be {name}");
    Check::Change.warn(message).about("build")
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
    use crate::checks::Verdict::{Fail, Inconclusive, Pass, Warn};

    #[test]
    fn only_a_fresh_savepoint_of_the_job_before_passes() {
        let (job, run) = (JobId::random(), RunId::new(jiff::Timestamp::UNIX_EPOCH));
        let from = |name: &str| FirstRestore::From(format!("s3://state/{name}"));
        let own = from(&format!("{}0123", job.savepoint_prefix()));
        let verdict = |restore: &FirstRestore, is_certain, stale_since| {
            state(restore, Some(Predecessor { job: &job, is_certain }), stale_since).verdict
        };
        assert_eq!(verdict(&own, false, None), Pass);
        assert_eq!(verdict(&own, false, Some(&run)), Fail);
        assert_eq!(verdict(&FirstRestore::Empty, false, None), Fail);
        assert_eq!(verdict(&FirstRestore::Forgotten, false, None), Inconclusive);
        assert_eq!(verdict(&from("savepoint-zzzzzz-1"), true, None), Fail);
        assert_eq!(verdict(&from("savepoint-zzzzzz-1"), false, None), Warn);
        assert_eq!(verdict(&from(&format!("{job}/chk-7")), true, None), Warn);
    }
}
