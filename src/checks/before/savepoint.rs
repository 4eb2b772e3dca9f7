//! Where a savepoint goes, and whether one that is to be restored is there and recent.

use std::time::Duration;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::{self, SavepointPresence};

const OLDEST: Duration = Duration::from_secs(24 * 3600);

pub fn directory(dir: Option<&str>) -> Finding {
    match dir {
        None => Check::SavepointDir
            .fail("neither the runbook nor the cluster names a savepoint directory")
            .hint("set `savepoints.dir` to a directory that every TaskManager can reach"),
        Some(dir) if savepoint::is_local(dir) => Check::SavepointDir
            .warn(format!("{dir} is local disk: it works only if every node mounts it")),
        Some(dir) => Check::SavepointDir.pass(format!("savepoints go to {dir}")),
    }
}

/// What a cluster made of a file: the outer error if it could not be asked, the inner if it failed.
pub type ProbeResult<T = ()> = Result<Result<T, String>, String>;

/// The old cluster has written a file in `dir`, and the one that restores has read it.
pub fn access(dir: &str, written: &ProbeResult, read: Option<&ProbeResult>) -> Finding {
    let check = Check::SavepointAccess;
    match (written, read) {
        (Ok(Err(cause)), _) => check
            .fail(format!("the job's cluster cannot write to {dir}: {cause}"))
            .hint("check `savepoints.dir`, and the cluster's file system plugins and credentials"),
        (_, Some(Ok(Err(cause)))) => check
            .fail(format!("the cluster that is to restore cannot read from {dir}: {cause}"))
            .hint("choose a `savepoints.dir` that it can reach too, with its own credentials"),
        (Err(cause), _) | (_, Some(Err(cause))) => {
            check.inconclusive(format!("the cluster could not be asked: {cause}"))
        }
        _ => check.pass("Flink wrote a file there, and read it where the new job will run"),
    }
}

/// `read` is the attempt of the cluster that is to restore it. `is_claimed`: a job has been given
/// leave to delete it.
pub fn exists(
    path: &str,
    presence: &SavepointPresence,
    read: &ProbeResult,
    is_claimed: bool,
) -> Finding {
    let check = Check::SavepointExists;
    match presence {
        _ if is_claimed => check.fail(format!("{path} was claimed, so Flink deletes it")),
        // The cluster has the last word, since this machine's view of a path may not be its own.
        SavepointPresence::Missing if *read == Ok(Ok(())) => check.pass(format!("{path} is there")),
        SavepointPresence::Missing => check.fail(format!("{path} does not exist")),
        SavepointPresence::NotASavepoint => check
            .fail(format!("{path} is not a savepoint: it has no valid `_metadata`"))
            .hint("give the folder whose name starts with `savepoint-` or `chk-`"),
        _ if let Ok(Err(cause)) = read => {
            check.fail(format!("the cluster cannot read {path}: {cause}"))
        }
        SavepointPresence::OutOfSight(reason) if read.is_err() => {
            check.inconclusive(format!("{path} cannot be checked from here: {reason}"))
        }
        SavepointPresence::Present { .. } | SavepointPresence::OutOfSight(_) => {
            check.pass(format!("{path} is there"))
        }
    }
}

/// `is_replayable`: every source is known to be able to read its input again.
pub fn age(age: Option<Duration>, is_replayable: bool, is_accepted: bool) -> Finding {
    let Some(age) = age else {
        return Check::SavepointAge.inconclusive("the savepoint's age is unknown");
    };
    let message = match is_replayable {
        true => format!("{} of input will be read again", words::duration(age)),
        false => format!("the job goes back by {}", words::duration(age)),
    };
    if age <= OLDEST {
        Check::SavepointAge.pass(format!("{message} (limit: a day)"))
    } else if is_accepted {
        Check::SavepointAge.warn(format!("{message}, as `--accept-replay` allows"))
    } else {
        Check::SavepointAge
            .fail(format!("the savepoint is over a day old: {message}"))
            .hint("to go back that far, give `flinkup rollback` the flag `--accept-replay`")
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
