//! A run records a build's arguments and options, so that it can start that build again.

use crate::checks::{Check, Finding};
use crate::runbook::BuildOptions;

/// `side` is `to` or `from`.
pub fn judge(side: &str, options: &BuildOptions) -> Vec<Finding> {
    let cure = if options.spec.is_some() {
        "move it to a Kubernetes Secret"
    } else {
        "write it as `${secret:VARIABLE}`"
    };
    let finding = |(place, _)| {
        Check::PlainSecret
            .fail(format!("{place} of `{side}` looks like a secret, and the journal would hold it"))
            .about(format!("{side}.{place}"))
            .hint(format!("{cure}, or name `plain-secret` in `accept` if it is none"))
    };
    options.plain_secrets().into_iter().map(finding).collect()
}
