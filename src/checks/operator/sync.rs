//! Checks what the Kubernetes operator would do if another tool applied a manifest as it is.

use serde_json::Value;

use crate::checks::{Check, Finding};
use crate::kubernetes::spec;

pub fn judge(manifest: &Value, live: &Value) -> Vec<Finding> {
    let [job, current] = [manifest, live].map(|it| &spec::deployment(it)["job"]);
    let (check, nonce) = (Check::Gitops, &job["savepointRedeployNonce"]);
    let redeploys = !nonce.is_null() && *nonce != current["savepointRedeployNonce"];
    let findings = [
        redeploys.then(|| {
            let path = job["initialSavepointPath"].as_str().unwrap_or("no savepoint");
            let message = format!(
                "`savepointRedeployNonce` differs from the resource's, so a sync discards the \
                 running job's state and starts from {path}"
            );
            check
                .warn(message)
                .about("redeploy")
                .hint("unless this change is a rollback, remove that key")
        }),
        (job["allowNonRestoredState"] == true).then(|| {
            let message = "`allowNonRestoredState` is true, so this sync and every later one can \
                 drop state without an error";
            check
                .warn(message)
                .about("non-restored-state")
                .hint("remove that key after this release")
        }),
        (spec::upgrade_mode(manifest) == "last-state" && !redeploys).then(|| {
            let message = "`upgradeMode` is last-state, so a sync takes no savepoint, and leaves \
                 nothing to roll back to";
            check.warn(message).about("last-state").hint("set `upgradeMode` to `savepoint`")
        }),
    ];
    findings.into_iter().flatten().collect()
}
