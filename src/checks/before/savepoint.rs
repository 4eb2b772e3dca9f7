//! Checks the savepoint directory, and whether a savepoint that will be restored exists and is
//! recent.

use std::time::Duration;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::{self, SavepointPresence};

pub const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// Why a rollback may go back to a savepoint that is over a day old.
#[derive(Clone, Copy)]
pub enum AgeExemption {
    AcceptReplay,
    /// The job was down for most of that time, so it has to read that input with either build.
    NewJobIsRecent,
}

pub fn directory(dir: Option<&str>) -> Finding {
    match dir {
        None => Check::SavepointDir
            .fail("neither the runbook nor the cluster names a savepoint directory")
            .hint("set `savepoints.dir` to a directory that every TaskManager can reach"),
        Some(dir) if savepoint::is_local(dir) => Check::SavepointDir.warn(format!(
            "{dir} is on a local disk, which works only if every node mounts the same directory"
        )),
        Some(dir) => Check::SavepointDir.pass(format!("savepoints will be written to {dir}")),
    }
}

/// The result of asking a cluster to access a file. The outer error means that the cluster could
/// not be asked. The inner error means that the access failed.
pub type ProbeResult<T = ()> = Result<Result<T, String>, String>;

/// `written` is the result of the old job's cluster writing a file in `dir`. `read` is the result
/// of the new job's cluster reading that file.
pub fn access(dir: &str, written: &ProbeResult, read: Option<&ProbeResult>) -> Finding {
    let check = Check::SavepointAccess;
    match (written, read) {
        (Ok(Err(cause)), _) => check
            .fail(format!("the job's cluster cannot write to {dir}: {cause}"))
            .hint("check `savepoints.dir`, and the cluster's file system plugins and credentials"),
        (_, Some(Ok(Err(cause)))) => {
            check.fail(format!("the new job's cluster cannot read from {dir}: {cause}")).hint(
                "choose a `savepoints.dir` that the new job's cluster can also read, with its own \
                 credentials",
            )
        }
        (Err(cause), _) | (_, Some(Err(cause))) => check.inconclusive(format!(
            "flinkup could not ask the cluster to test the savepoint directory: {cause}"
        )),
        _ => check.pass(
            "the job's cluster can write to the savepoint directory, and the new job's cluster can \
             read from it",
        ),
    }
}

/// `read` is the result of the restoring cluster's attempt to read the savepoint. `is_claimed` is
/// true if a job has claimed the savepoint, which allows Flink to delete it.
pub fn exists(
    path: &str,
    presence: &SavepointPresence,
    read: &ProbeResult,
    is_claimed: bool,
) -> Finding {
    let check = Check::SavepointExists;
    match presence {
        _ if is_claimed => check.fail(format!(
            "{path} was claimed by a job, so Flink deletes this snapshot when that job no longer \
             needs it"
        )),
        // The cluster's answer decides, because the same path may refer to a different place on
        // this machine.
        SavepointPresence::Missing if *read == Ok(Ok(())) => {
            check.pass(format!("the savepoint {path} exists"))
        }
        SavepointPresence::Missing => check.fail(format!("{path} does not exist")),
        SavepointPresence::NotASavepoint => check
            .fail(format!("{path} is not a savepoint: it has no valid `_metadata`"))
            .hint("give the folder whose name starts with `savepoint-` or `chk-`"),
        _ if let Ok(Err(cause)) = read => {
            check.fail(format!("the cluster cannot read {path}: {cause}"))
        }
        SavepointPresence::Unreadable(reason) if read.is_err() => {
            check.inconclusive(format!("this machine cannot check whether {path} exists: {reason}"))
        }
        SavepointPresence::Present { .. } | SavepointPresence::Unreadable(_) => {
            check.pass(format!("the savepoint {path} exists"))
        }
    }
}

/// `is_replayable` is true if every source is known to be able to read its input again.
pub fn age(age: Option<Duration>, is_replayable: bool, exemption: Option<AgeExemption>) -> Finding {
    let Some(age) = age else {
        return Check::SavepointAge.inconclusive("the savepoint's age is unknown");
    };
    let message = match is_replayable {
        true => format!("{} of input will be read again", words::duration(age)),
        false => format!("the job's state goes back by {}", words::duration(age)),
    };
    let check = Check::SavepointAge;
    match exemption {
        _ if age <= MAX_AGE => check.pass(format!("{message} (limit: one day)")),
        Some(AgeExemption::AcceptReplay) => {
            check.warn(format!("{message}, as `--accept-replay` allows"))
        }
        Some(AgeExemption::NewJobIsRecent) => check.warn(format!(
            "the savepoint is {} old, but the new job has run for less than a day of that",
            words::duration(age)
        )),
        None => check
            .fail(format!("the savepoint is over a day old: {message}"))
            .hint("to go back that far, add `--accept-replay` to `flinkup rollback`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;

    #[test]
    fn only_local_disk_draws_a_warning() {
        let dirs = [None, Some("/sp"), Some("file:///sp"), Some("s3://b/sp"), Some("hdfs:///sp")];
        let expected = [Verdict::Fail, Verdict::Warn, Verdict::Warn, Verdict::Pass, Verdict::Pass];
        assert_eq!(dirs.map(|dir| directory(dir).verdict), expected);
    }
}
