//! Checks how a build that uses the changelog state backend can restore.
//!
//! That backend cannot restore with NO_CLAIM, because NO_CLAIM begins with a forced full
//! checkpoint, which the backend does not support. LEGACY needs no full checkpoint, and it does not
//! delete the snapshot either.

use std::collections::BTreeMap;

use crate::checks::{Check, Finding};

/// Whether the options turn the changelog backend on, for a build that the probe cannot inspect.
/// Returns `None` if the options do not set it.
pub fn is_enabled_by(config: &BTreeMap<String, String>) -> Option<bool> {
    let keys = ["state.changelog.enabled", "state.backend.changelog.enabled"];
    keys.iter().find_map(|key| config.get(*key)).map(|it| it.trim().eq_ignore_ascii_case("true"))
}

/// Judges a start with LEGACY. `is_canonical` is true if the job restores a canonical savepoint.
pub fn judge(jar: &str, has_legacy_mode: bool, is_canonical: bool) -> Finding {
    let (check, reason) = (Check::Changelog, cannot_restore(jar));
    if !has_legacy_mode {
        return check.fail(format!("{reason}, and this Flink has no LEGACY mode")).hint(
            "set `state.changelog.enabled: false` in the runbook's `to.config`, or set \
             `claim-mode: claim` and lose the rollback point",
        );
    }
    let message = format!(
        "{reason}. flinkup starts the job in the claim mode LEGACY, which does not delete the \
         snapshot"
    );
    match is_canonical {
        true => check.pass(message),
        false => check
            .warn(format!(
                "{message}. Do not delete that snapshot yourself: the job's checkpoints can refer \
                 to the files of any snapshot other than a canonical savepoint"
            ))
            .hint(
                "use a canonical savepoint if you can. After a native savepoint, the job may be \
                 unable to checkpoint, or its checkpoints may refer to files that do not exist",
            ),
    }
}

/// The failure for a runbook that asks for a native savepoint of an old job with no changelog, when
/// the new build uses the changelog backend.
pub fn needs_canonical(jar: &str) -> Finding {
    Check::Changelog
        .fail(format!(
            "{jar} uses the changelog backend, which cannot checkpoint reliably after a native \
             savepoint"
        ))
        .hint("remove `savepoints.format` from the runbook")
}

/// The Kubernetes operator takes the claim mode from the resource's spec, and flinkup does not
/// change that setting, so the user has to.
pub fn needs_mode_in_spec(jar: &str) -> Finding {
    Check::Changelog
        .fail(format!("{}, and the resource's spec sets no other claim mode", cannot_restore(jar)))
        .hint("set `execution.savepoint-restore-mode: LEGACY` on the resource, and then upgrade")
}

fn cannot_restore(jar: &str) -> String {
    format!("{jar} uses the changelog backend, which cannot restore with NO_CLAIM")
}
