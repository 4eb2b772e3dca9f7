//! Checks for secrets that are written in plain text.
//!
//! A run records a build's arguments and options in the journal, so that it can start that build
//! again. A plain-text secret would be recorded with them.

use crate::checks::{Check, Finding};
use crate::runbook::BuildOptions;

/// `side` is `to` or `from`.
pub fn judge(side: &str, options: &BuildOptions) -> Vec<Finding> {
    let fix = if options.spec.is_some() {
        "move the value to a Kubernetes Secret"
    } else {
        "write the value as `${secret:VARIABLE}`"
    };
    let finding = |(place, _)| {
        Check::PlainSecret
            .fail(format!(
                "{place} of `{side}` looks like a secret, and the journal would store it in plain \
                 text"
            ))
            .about(format!("{side}.{place}"))
            .hint(format!("{fix}. If it is not a secret, add `plain-secret` to `accept`"))
    };
    options.plain_secrets().into_iter().map(finding).collect()
}
