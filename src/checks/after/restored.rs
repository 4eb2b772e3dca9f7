//! Whether the job started from the savepoint that it was given.
//!
//! Flink 1.20 and later ignore a request field that they do not know, and start the job empty.

use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, JobSummary};
use crate::savepoint;

pub fn judge(expected: Option<&str>, job: &JobSummary, checkpoints: &Checkpoints) -> Finding {
    let check = Check::Restored;
    let actual =
        checkpoints.restored.as_ref().and_then(|restored| restored.external_path.as_deref());
    // A restart restores from the job's own checkpoint, and overwrites the record.
    let is_overwritten = actual.is_some_and(|path| {
        checkpoints.restores > 1 || path.starts_with('<') || path.contains(&job.id.to_string())
    });
    match (expected, actual) {
        (Some(expected), Some(actual)) if savepoint::same(expected, actual) => {
            check.pass(format!("from {actual}"))
        }
        _ if is_overwritten => {
            check.inconclusive("the job has restarted, so Flink no longer shows its first restore")
        }
        (Some(expected), Some(actual)) => check.fail(format!("from {actual}, and not {expected}")),
        (None, Some(actual)) => check.fail(format!("from {actual}, but it was to start empty")),
        // These statistics may be older than the restore. A checkpoint shows that they are not.
        (_, None) if checkpoints.completed + checkpoints.in_progress == 0 => {
            check.inconclusive("Flink shows no restore yet")
        }
        (Some(expected), None) => check.fail(format!("the job started empty, not from {expected}")),
        (None, None) => check.pass("the job started empty, as asked"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::job;
    use crate::flink::{JobState, Restored};

    #[test]
    fn only_that_very_savepoint_passes() {
        let job = job("orders", JobState::Running);
        let own = format!("file:/checkpoints/{}/chk-9", job.id);
        let verdict = |actual: Option<&str>, restores, completed| {
            let restored = actual.map(|path| Restored { external_path: Some(path.to_owned()) });
            let checkpoints = Checkpoints { restored, restores, completed, ..Default::default() };
            judge(Some("file:///sp/1"), &job, &checkpoints).verdict
        };
        assert_eq!(verdict(Some("file:/sp/1"), 3, 0), Verdict::Pass);
        assert_eq!(verdict(Some("file:/sp/2"), 1, 0), Verdict::Fail);
        assert_eq!(verdict(None, 0, 1), Verdict::Fail);
        assert_eq!(verdict(None, 0, 0), Verdict::Inconclusive);
        assert_eq!(verdict(Some(&own), 1, 0), Verdict::Inconclusive);
    }
}
