//! Whether the job started from the savepoint that it was given.
//!
//! Flink 1.20 and later ignore a request field that they do not know, and start the job empty.

use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, JobSummary};
use crate::runbook::ClaimMode;
use crate::savepoint;

pub fn judge(expected: Option<&str>, job: &JobSummary, checkpoints: &Checkpoints) -> Finding {
    let check = Check::Restored;
    let actual =
        checkpoints.restored.as_ref().and_then(|restored| restored.external_path.as_deref());
    // A restart restores from the job's own checkpoint, and overwrites the record.
    let is_overwritten = (checkpoints.restored.as_ref())
        .is_some_and(|restored| checkpoints.restores > 1 || restored.is_checkpoint_of(&job.id));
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

/// Only for the restore that `judge` has passed. `None` where this Flink does not show it.
pub fn claim_mode(asked: ClaimMode, checkpoints: &Checkpoints) -> Option<Finding> {
    let check = Check::ClaimMode;
    Some(match (checkpoints.restored.as_ref()?.is_unclaimed?, asked) {
        (true, _) => check.pass("Flink has not claimed the savepoint"),
        (false, ClaimMode::Claim) => check.pass("Flink has claimed the savepoint, as asked"),
        (false, _) => check
            .fail(format!(
                "the job has restored with CLAIM, and not {}. Flink deletes the savepoint, so no \
                 rollback to it is possible",
                asked.in_flink()
            ))
            .hint(
                "find what sets the claim mode: the job's code, the launch command or the cluster",
            ),
    })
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
            let restored = actual
                .map(|path| Restored { external_path: Some(path.to_owned()), is_unclaimed: None });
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
