//! What the Flink Kubernetes Operator would do with a change.

pub mod settings;
pub mod transition;

use serde_json::Value;

use super::{Check, Finding};
use crate::base::JobId;
use crate::kubernetes::{Resource, spec};

/// Otherwise its spec is not what runs, and is no way back. `runner` is the resource, or its child.
pub fn ready(resource: &Resource, runner: Option<&Resource>, job: &JobId) -> Finding {
    let check = Check::ResourceReady;
    let error = resource.error().map(|error| format!(". It says: {error}")).unwrap_or_default();
    match runner {
        Some(runner) if runner.job().as_ref() != Some(job) => {
            check.fail(format!("job {job} is not the resource's"))
        }
        Some(runner) if runner.is_deployed() && runner.spec()["job"]["state"] != "suspended" => {
            check.pass(format!("the operator has deployed generation {}", runner.generation()))
        }
        _ => check
            .fail(format!(
                "the operator has not deployed generation {}{error}",
                resource.generation()
            ))
            .hint("wait for it, or put the spec that runs back"),
    }
}

/// Two clusters can have a resource of one name, and the current context decides between them.
pub fn same(recorded: Option<&str>, resource: &Resource) -> Option<Finding> {
    recorded.filter(|uid| *uid != resource.uid()).map(|_| {
        Check::SameResource.fail("this is another resource than the one that was upgraded").hint(
            "check the kubeconfig's context. If it has been made anew, accept `same-resource`",
        )
    })
}

pub fn valid(objection: Option<String>) -> Finding {
    match objection {
        Some(objection) => Check::SpecValid.fail(objection),
        None => Check::SpecValid.pass("the API server takes it, in a dry run"),
    }
}

pub fn upgrade_mode(old: &Value, new: &Value) -> Finding {
    let (check, mode) = (Check::UpgradeMode, spec::upgrade_mode(new));
    let lines = [old, new].map(|it| spec::flink_version(it).and_then(|version| version.line()));
    match mode {
        "stateless" => {
            check.fail("`upgradeMode` is stateless, so the new job starts with no state").hint(
                "set it to `savepoint` in `to.patch`, or name `upgrade-mode/stateless` in `accept`",
            )
        }
        "last-state" if lines[0] != lines[1] => check
            .fail("last-state does not carry a job to another Flink")
            .hint("set `upgradeMode` to `savepoint` in `to.patch`"),
        _ => check.pass(format!("it is {mode}. flinkup's own stop takes a savepoint")),
    }
    .about(mode)
}

pub fn gitops(resource: &Resource) -> Option<Finding> {
    resource.manager().map(|tool| {
        Check::Gitops
            .warn(format!("{tool} manages this resource, and may put its own spec back"))
            .hint("pause its sync, and commit the spec that this run prints")
    })
}
