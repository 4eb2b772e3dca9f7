//! Checks whether the job started from the savepoint that it was given.
//!
//! Flink 1.20 and later ignore a request field that they do not know. The job then starts with no
//! state, and Flink reports no error.

use crate::checks::{Check, Finding};
use crate::flink::{Checkpoints, JobSummary};
use crate::runbook::ClaimMode;
use crate::savepoint;

pub fn judge(expected: Option<&str>, job: &JobSummary, checkpoints: &Checkpoints) -> Finding {
    let check = Check::Restored;
    let actual =
        checkpoints.restored.as_ref().and_then(|restored| restored.external_path.as_deref());
    match (expected, actual) {
        (Some(expected), Some(actual)) if savepoint::same(expected, actual) => {
            check.pass(format!("the job restored its state from {actual}"))
        }
        _ if is_overwritten(job, checkpoints) => check.inconclusive(
            "the job has restarted, so Flink no longer shows the job's first restore",
        ),
        (Some(expected), Some(actual)) => check
            .fail(format!("the job restored its state from {actual}, instead of from {expected}")),
        (None, Some(actual)) => check.fail(format!(
            "the job restored its state from {actual}, but it should have started empty"
        )),
        // Flink's cached statistics may be older than the restore. They are known to be newer only
        // once they show a checkpoint.
        (_, None) if checkpoints.completed + checkpoints.in_progress == 0 => {
            check.inconclusive("Flink has not reported a restore yet")
        }
        (Some(expected), None) => check
            .fail(format!("the job started empty, instead of restoring its state from {expected}")),
        (None, None) => check.pass("the job started empty, as asked"),
    }
}

/// After a restart, the job restores its own checkpoint, and Flink shows only that latest restore.
pub fn is_overwritten(job: &JobSummary, checkpoints: &Checkpoints) -> bool {
    let restored = checkpoints.restored.as_ref();
    restored.is_some_and(|restored| checkpoints.restores > 1 || restored.is_checkpoint_of(&job.id))
}

/// Call this only for a restore that has passed `judge`. Returns `None` if this Flink version does
/// not report whether it claimed the savepoint.
pub fn claim_mode(asked: ClaimMode, checkpoints: &Checkpoints) -> Option<Finding> {
    let check = Check::ClaimMode;
    Some(match (checkpoints.restored.as_ref()?.is_unclaimed?, asked) {
        (true, _) => check.pass("Flink has not claimed the savepoint"),
        (false, ClaimMode::Claim) => check.pass("Flink has claimed the savepoint, as asked"),
        (false, _) => check
            .fail(format!(
                "the job has restored with CLAIM instead of {}. Flink will delete the savepoint, \
                 so a rollback to that savepoint is not possible",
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
    fn only_the_expected_savepoint_passes() {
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
