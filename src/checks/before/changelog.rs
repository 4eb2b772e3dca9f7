//! The changelog backend cannot restore with NO_CLAIM, because it cannot be made to take the full
//! checkpoint that this mode begins with. LEGACY needs none, and does not delete the snapshot either.

use std::collections::BTreeMap;

use crate::checks::{Check, Finding};

/// For a build that the probe cannot look into. `None` if its options do not say.
pub fn is_enabled_by(config: &BTreeMap<String, String>) -> Option<bool> {
    let keys = ["state.changelog.enabled", "state.backend.changelog.enabled"];
    keys.iter().find_map(|key| config.get(*key)).map(|it| it.trim().eq_ignore_ascii_case("true"))
}

/// flinkup starts the job with LEGACY. `is_canonical` is about the snapshot that it restores.
pub fn judge(jar: &str, has_legacy_mode: bool, is_canonical: bool) -> Finding {
    let (check, reason) = (Check::Changelog, cannot_restore(jar));
    if !has_legacy_mode {
        return check.fail(format!("{reason}, and this Flink has no LEGACY mode")).hint(
            "set `state.changelog.enabled: false` in `to.config`, or give the rollback point up \
             with `claim-mode: claim`",
        );
    }
    let message = format!("{reason}. It starts with LEGACY, which leaves the snapshot in place");
    match is_canonical {
        true => check.pass(message),
        false => check
            .warn(format!(
                "{message}. Keep that snapshot: unless it is a canonical savepoint, the job's \
                 checkpoints can refer to its files"
            ))
            .hint(
                "prefer a canonical savepoint. After a native one, the job may be unable to \
                 checkpoint, or its checkpoints may name files that do not exist",
            ),
    }
}

/// The job that ends has no changelog, and the runbook asks for a native savepoint of it.
pub fn needs_canonical(jar: &str) -> Finding {
    Check::Changelog
        .fail(format!(
            "{jar} uses the changelog backend, which cannot checkpoint reliably after a native savepoint"
        ))
        .hint("remove `savepoints.format`")
}

/// The operator takes the claim mode from the resource, which flinkup does not change for this.
pub fn needs_mode_in_spec(jar: &str) -> Finding {
    Check::Changelog
        .fail(format!("{}, and its spec names no other claim mode", cannot_restore(jar)))
        .hint("set `execution.savepoint-restore-mode: LEGACY` on the resource, and then upgrade")
}

fn cannot_restore(jar: &str) -> String {
    format!("{jar} uses the changelog backend, which cannot restore with NO_CLAIM")
}
