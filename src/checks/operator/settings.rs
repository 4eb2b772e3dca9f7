//! Checks for options that make the Kubernetes operator interfere with an upgrade. Of its own
//! defaults, flinkup sees only those that it passes on to Flink.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::checks::{Check, Finding};
use crate::flink::CLAIM_MODES;
use crate::kubernetes::{Resource, spec};
use crate::runbook::ClaimMode;
use crate::savepoint;

const CLEAN_UP: &str = "kubernetes.operator.savepoint.cleanup.enabled";
/// The options that `protect_savepoint` can add.
pub const PROTECTIONS: [&str; 3] = [CLEAN_UP, CLAIM_MODES[0], CLAIM_MODES[1]];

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
    const DRAIN: &str = "kubernetes.operator.job.drain-on-savepoint-deletion";
    let check = Check::OperatorSettings;
    let hint = |key: &str| format!("set `{key}: false` in the runbook's `to.config`");
    let drain = spec::has_option(spec, DRAIN, "true").then(|| {
        let message = "the Kubernetes operator drains the job at every stop, even in an upgrade";
        check.fail(message).about("drain").hint(hint(DRAIN))
    });
    let clean_up = if spec::has_option(spec, CLEAN_UP, "false") {
        check.pass("savepoint clean-up is off, so the Kubernetes operator deletes no savepoint")
    } else if disposes(spec) {
        check
            .fail("the Kubernetes operator's clean-up would delete the savepoint that a rollback needs")
            .hint(hint(CLEAN_UP))
    } else {
        let message = "savepoint clean-up is on. Depending on its own defaults, the Kubernetes \
             operator may delete the savepoint that a rollback needs";
        check.warn(message).hint(hint(CLEAN_UP))
    };
    drain.into_iter().chain([clean_up.about("clean-up")]).collect()
}

/// Whether the clean-up, if it is on, deletes the files of a savepoint.
fn disposes(spec: &Value) -> bool {
    spec::has_option(spec, "kubernetes.operator.savepoint.dispose-on-delete", "true")
        || spec::has_option(spec, "kubernetes.operator.snapshot.resource.enabled", "false")
}

/// `in_effect` has the claim modes of the running JobManager. One that the `old` spec does not state
/// is a default of the Kubernetes operator.
pub fn claim(old: &Value, new: &Value, in_effect: &BTreeMap<String, String>) -> Option<Finding> {
    let (before, stated) = (spec::config(old), spec::config(new));
    let default = |key| in_effect.get(key).filter(|_| !before.contains_key(key));
    let (key, mode) =
        CLAIM_MODES.into_iter().find_map(|key| Some((key, stated.get(key).or(default(key))?)))?;
    let place =
        if stated.contains_key(key) { "" } else { " in the Kubernetes operator's defaults" };
    mode.trim().eq_ignore_ascii_case("CLAIM").then(|| {
        Check::OperatorSettings
            .fail(format!(
                "`{key}` is CLAIM{place}, which lets the new job delete the savepoint that a \
                 rollback needs"
            ))
            .about("claim")
            .hint(format!(
                "set `{key}: NO_CLAIM` under `spec.flinkConfiguration` in the runbook's `to.patch`"
            ))
    })
}

/// Refuses a new `job.parallelism` that would have no effect.
pub fn parallelism(old: &Value, new: &Value) -> Option<Finding> {
    let [before, stated] = [old, new].map(|it| spec::deployment(it)["job"]["parallelism"].as_u64());
    let (stated, actual) = (stated?, spec::parallelism_of_replicas(new)?);
    (Some(stated) != before && stated != actual).then(|| {
        Check::OperatorSettings
            .fail(format!(
                "`taskManager.replicas` gives the job a parallelism of {actual}, and the Kubernetes \
                 operator ignores the new `job.parallelism` of {stated}"
            ))
            .about("parallelism")
            .hint("change or remove `taskManager.replicas` in the runbook's `to.patch`")
    })
}

/// Changes an old spec so that its return cannot delete the savepoint that it restores, and says
/// what was changed.
pub fn protect_savepoint(old: &mut Value, live: &Resource, path: &str) -> Vec<Finding> {
    let (mut findings, stated, current) =
        (Vec::new(), spec::config(old), spec::config(live.spec()));
    let is_exposed = disposes(old) || live.has_in_history(|own| savepoint::same(own, path));
    let clean_up = (is_exposed && !spec::has_option(old, CLEAN_UP, "false")).then_some((
        "clean-up",
        CLEAN_UP,
        "false",
        "the Kubernetes operator's clean-up",
    ));
    // The upgrade may have had to state this mode, to override a default.
    let key = CLAIM_MODES.into_iter().find(|key| current.contains_key(*key));
    let claim = key
        .filter(|key| !stated.contains_key(*key) && spec::has_option(live.spec(), key, "NO_CLAIM"));
    let claim = claim.map(|key| ("claim", key, "NO_CLAIM", "a job that claims it"));
    for (subject, key, value, danger) in clean_up.into_iter().chain(claim) {
        spec::merge(spec::deployment_mut(old), &json!({"flinkConfiguration": {key: value}}));
        let message = format!(
            "flinkup adds `{key}: {value}` to the old spec, to keep the savepoint from {danger}"
        );
        findings.push(Check::OperatorSettings.warn(message).about(subject));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_is_found_in_nested_and_flat_form() {
        let failures = |config| {
            let spec = json!({"flinkConfiguration": config});
            let findings = judge(&spec).into_iter().chain(claim(&spec, &spec, &BTreeMap::new()));
            findings.filter(Finding::failed).filter_map(|it| it.subject).collect::<Vec<_>>()
        };
        assert_eq!(failures(json!({})), [""; 0]);
        let nested = json!({"kubernetes": {"operator.job.drain-on-savepoint-deletion": true}});
        assert_eq!(failures(nested), ["drain"]);
        let others = json!({
            "kubernetes.operator.deployment.rollback.enabled": "True",
            "kubernetes.operator.snapshot.resource.enabled": "False",
            "execution.state-recovery.claim-mode": "CLAIM",
        });
        assert_eq!(failures(others), ["clean-up", "claim"]);
    }

    #[test]
    fn a_default_under_the_newer_key_overrides_the_older_key_of_the_spec() {
        let [newer, older] = CLAIM_MODES;
        let defaults = BTreeMap::from([(newer.into(), "CLAIM".into())]);
        let stating = |key: &str| json!({"flinkConfiguration": {key: "NO_CLAIM"}});
        assert!(claim(&json!({}), &stating(older), &defaults).is_some());
        assert!(claim(&json!({}), &stating(newer), &defaults).is_none());
    }
}
