//! Whether there is a way back, before the stop.

use crate::base::{Problem, RunId};
use crate::checks::{Check, Finding};
use crate::runbook::ClaimMode;

/// How flinkup knows the build that runs now. REST never shows a job's jar or arguments.
pub enum OldBuildSource<'a> {
    /// This run started the job.
    Journal {
        run: &'a RunId,
        jar: &'a str,
    },
    /// The runbook's `from` says so.
    Runbook {
        jar: &'a str,
    },
    /// The resource says so.
    Resource,
    /// The build is known, but cannot be started.
    Unusable(Problem),
    None,
}

pub fn judge(knowledge: OldBuildSource, claim_mode: ClaimMode) -> Finding {
    let check = Check::RollbackReady;
    let or_accept = "to go on with no way back, name `rollback-ready` in `accept`";
    match knowledge {
        _ if claim_mode == ClaimMode::Claim => check
            .fail(
                "`claim-mode: claim` lets the new job delete the savepoint, which is the way back",
            )
            .hint(or_accept),
        OldBuildSource::None => check
            .fail("flinkup did not start this job, and the runbook has no `from`")
            .hint("add `from`, with the jar and the arguments that run now")
            .hint(or_accept),
        OldBuildSource::Unusable(Problem { message, hints, .. }) => {
            Finding { hints, ..check.fail(message) }.hint(or_accept)
        }
        OldBuildSource::Journal { run, jar } => {
            check.pass(format!("run {run} started this job from {jar}, and kept that build"))
        }
        OldBuildSource::Resource => check
            .pass("the run records the spec. Its image and its jar have to stay where they are"),
        OldBuildSource::Runbook { jar } => {
            check.pass(format!("`from` names {jar}, and a run keeps it"))
        }
    }
}
