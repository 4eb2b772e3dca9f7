//! Checks what the Flink Kubernetes Operator would do with a change.

pub mod image;
pub mod settings;
pub mod sync;
pub mod transition;

use serde_json::Value;

use super::{Check, Finding};
use crate::base::JobId;
use crate::kubernetes::{Resource, spec};

/// Checks that the Kubernetes operator has deployed the resource's current spec. If it has not, the
/// spec does not describe the running job, and a rollback cannot use it. `runner` is the resource
/// that runs the job: `resource` itself, or its child.
pub fn ready(resource: &Resource, runner: Option<&Resource>, job: &JobId) -> Finding {
    let check = Check::ResourceReady;
    let error = resource.error().map(|error| format!(". It reports: {error}")).unwrap_or_default();
    match runner {
        Some(runner) if runner.job().as_ref() != Some(job) => {
            check.fail(format!("job {job} does not belong to this resource"))
        }
        Some(runner) if runner.is_deployed() && runner.spec()["job"]["state"] != "suspended" => {
            check.pass(format!(
                "the Kubernetes operator has deployed the current spec (generation {})",
                runner.generation()
            ))
        }
        _ => check
            .fail(format!(
                "the Kubernetes operator has not deployed the current spec (generation {}){error}",
                resource.generation()
            ))
            .hint(
                "wait until the spec is deployed, or change it back to the spec of the running job",
            ),
    }
}

/// Checks that this is the resource that was upgraded. Two Kubernetes clusters can each have a
/// resource with this name, and the kubeconfig's current context decides which one flinkup sees.
pub fn same(recorded: Option<&str>, resource: &Resource) -> Option<Finding> {
    recorded.filter(|uid| *uid != resource.uid()).map(|_| {
        Check::SameResource
            .fail("this is not the resource that was upgraded: it has a different Kubernetes uid")
            .hint(
                "check the kubeconfig's context. If the resource was deleted and created again, \
                 add `same-resource` to the runbook's `accept` section",
            )
    })
}

pub fn valid(objection: Option<String>) -> Finding {
    match objection {
        Some(objection) => Check::SpecValid.fail(objection),
        None => Check::SpecValid.pass("the API server accepts the new spec in a dry run"),
    }
}

pub fn upgrade_mode(old: &Value, new: &Value) -> Finding {
    let (check, mode) = (Check::UpgradeMode, spec::upgrade_mode(new));
    let minor_versions =
        [old, new].map(|it| spec::flink_version(it).and_then(|version| version.line()));
    match mode {
        "stateless" => {
            check.fail("`upgradeMode` is stateless, so the new job starts with no state").hint(
                "set `upgradeMode` to `savepoint` in the runbook's `to.patch`, or add \
                 `upgrade-mode/stateless` to the runbook's `accept` section",
            )
        }
        "last-state" if minor_versions[0] != minor_versions[1] => check
            .fail("`upgradeMode` is last-state, which cannot move a job to another Flink version")
            .hint("set `upgradeMode` to `savepoint` in the runbook's `to.patch`"),
        _ => check.pass(format!(
            "`upgradeMode` is {mode}, and flinkup stops the job with a savepoint in every mode"
        )),
    }
    .about(mode)
}

pub fn gitops(resource: &Resource) -> Option<Finding> {
    resource.manager().map(|tool| {
        Check::Gitops
            .warn(format!(
                "{tool} manages this resource, and may undo flinkup's change to the spec"
            ))
            .hint("commit the change, and run `flinkup verify` after the sync. Or else pause the sync, and commit the spec that this run prints")
    })
}
