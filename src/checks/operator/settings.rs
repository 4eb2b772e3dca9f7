//! Checks for options that make the Kubernetes operator interfere with an upgrade. flinkup sees
//! only the options in the resource, and not the Kubernetes operator's own defaults.

use serde_json::Value;

use crate::checks::{Check, Finding};
use crate::kubernetes::{Resource, spec};
use crate::runbook::ClaimMode;

/// The newer key comes first, since it takes precedence.
const CLAIM_MODES: [&str; 2] =
    ["execution.state-recovery.claim-mode", "execution.savepoint-restore-mode"];

/// The claim mode with which the Kubernetes operator restores a job of this spec, unless its own
/// defaults set another mode.
pub fn claim_mode(spec: &Value) -> ClaimMode {
    let config = spec::config(spec);
    let stated = CLAIM_MODES.into_iter().find_map(|key| config.get(key));
    let is_stated =
        |mode: &ClaimMode| stated.is_some_and(|it| it.trim().eq_ignore_ascii_case(mode.in_flink()));
    [ClaimMode::Claim, ClaimMode::Legacy].into_iter().find(is_stated).unwrap_or_default()
}

/// If the Kubernetes operator is asked for a savepoint of a job that it does not see as running, it
/// falls back to last-state without reporting that.
pub fn fallback(runner: &Resource) -> Finding {
    let check = Check::OperatorSettings;
    match runner.job_state() {
        "RUNNING" => check
            .pass("the Kubernetes operator sees the job as RUNNING, so it will take a savepoint"),
        state => check
            .fail(format!(
                "the Kubernetes operator sees the job as {state}, so it would fall back to \
                 last-state or wait, instead of taking a savepoint"
            ))
            .hint(
                "the resource's status can be a minute old. Try again when the status says RUNNING",
            ),
    }
    .about("fallback")
}

pub fn judge(spec: &Value) -> Vec<Finding> {
    let (check, config) = (Check::OperatorSettings, spec::config(spec));
    let is = |key: &str, value: &str| {
        config.get(key).is_some_and(|own| own.trim().eq_ignore_ascii_case(value))
    };
    let is_set = |key: &str, value| is(&format!("kubernetes.operator.{key}"), value);
    let fix = |finding: Finding, key: &str| {
        finding.hint(format!("set `kubernetes.operator.{key}: false` in the runbook's `to.config`"))
    };
    let mut findings = Vec::new();
    for (subject, key, message) in [
        (
            "drain",
            "job.drain-on-savepoint-deletion",
            "the Kubernetes operator drains the job at every stop, even in an upgrade",
        ),
        (
            "rollback",
            "deployment.rollback.enabled",
            "the Kubernetes operator would roll back by itself, and would not use flinkup's \
             savepoint",
        ),
    ] {
        findings.extend(is_set(key, "true").then(|| fix(check.fail(message).about(subject), key)));
    }
    let disposes = is_set("savepoint.dispose-on-delete", "true")
        || is_set("snapshot.resource.enabled", "false");
    let clean_up = match is_set("savepoint.cleanup.enabled", "false") {
        true => {
            check.pass("savepoint clean-up is off, so the Kubernetes operator deletes no savepoint")
        }
        false if disposes => check.fail(
            "the Kubernetes operator's clean-up would delete the savepoint that a rollback needs",
        ),
        false => check.warn(
            "savepoint clean-up is on. Depending on its own defaults, the Kubernetes operator may \
             delete the savepoint that a rollback needs",
        ),
    };
    let is_off = is_set("savepoint.cleanup.enabled", "false");
    findings.push(
        if is_off { clean_up } else { fix(clean_up, "savepoint.cleanup.enabled") }
            .about("clean-up"),
    );
    let claims = CLAIM_MODES.into_iter().find(|key| is(key, "CLAIM"));
    findings.extend(claims.map(|key| {
        check
            .fail(format!(
                "`{key}` is CLAIM, which lets the new job delete the savepoint that a rollback \
                 needs"
            ))
            .about("claim")
    }));
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_setting_is_found_in_nested_and_flat_form() {
        let failures = |config| {
            let findings = judge(&json!({"flinkConfiguration": config}));
            findings
                .into_iter()
                .filter(Finding::failed)
                .filter_map(|it| it.subject)
                .collect::<Vec<_>>()
        };
        assert_eq!(failures(json!({})), [""; 0]);
        let nested = json!({"kubernetes": {"operator.job.drain-on-savepoint-deletion": true}});
        assert_eq!(failures(nested), ["drain"]);
        let others = json!({
            "kubernetes.operator.deployment.rollback.enabled": "True",
            "kubernetes.operator.snapshot.resource.enabled": "false",
            "execution.state-recovery.claim-mode": "CLAIM",
        });
        assert_eq!(failures(others), ["rollback", "clean-up", "claim"]);
    }
}
