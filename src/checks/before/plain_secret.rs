//! Checks for secrets that are written in plain text.
//!
//! A run records a build's arguments and options in the journal, so that it can start that build
//! again. A plain-text secret would be recorded with them.

use crate::checks::{Check, Finding};

/// `side` is the runbook's key for the build. `secrets` has the place and the value of each one.
pub fn judge(side: &str, secrets: Vec<(String, &str)>, is_in_spec: bool) -> Vec<Finding> {
    let fix = if is_in_spec {
        "move the value to a Kubernetes Secret"
    } else {
        "write the value as `${secret:VARIABLE}`"
    };
    let finding = |(place, _)| {
        Check::PlainSecret
            .fail(format!(
                "{place} of the runbook's `{side}` looks like a secret, and flinkup's records \
                 would store it in plain text"
            ))
            .about(format!("{side}.{place}"))
            .hint(format!(
                "{fix}. If the value is not a secret, add `plain-secret` to the runbook's \
                 `accept` section"
            ))
    };
    secrets.into_iter().map(finding).collect()
}
