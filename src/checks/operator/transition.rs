//! Checks the transition of a FlinkBlueGreenDeployment. flinkup cannot pause a transition once it
//! has begun, so all of these checks run beforehand.

use std::time::Duration;

use serde_json::Value;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink;
use crate::kubernetes::{BlueGreenDeployments, Quota, difference, needs, options, spec};

/// The time that the pods of a new cluster need to start.
const STARTUP: Duration = Duration::from_secs(120);
const SLOW_BYTES_PER_SECOND: u64 = 10_000_000;

pub struct Transition<'a> {
    pub old: &'a Value,
    pub new: &'a Value,
    pub colours: &'a BlueGreenDeployments,
    pub quotas: Option<Vec<Quota>>,
    pub observe: Duration,
    pub state_bytes: u64,
    /// Whether the state holds a sink's transactions. `None` if the state cannot be read.
    pub has_transactions: Option<bool>,
    pub accepts_duplicates: bool,
    pub is_forced: bool,
    pub has_begun_deletion_delay: bool,
}

pub fn deletion_delay(spec: &Value) -> Duration {
    option(spec, "deployment-deletion.delay").unwrap_or_default()
}

pub fn grace_period(spec: &Value) -> Duration {
    option(spec, "abort.grace-period").unwrap_or(Duration::from_secs(600))
}

fn option(spec: &Value, key: &str) -> Option<Duration> {
    flink::duration(
        options::flatten(&spec["configuration"])
            .get(&format!("kubernetes.operator.bluegreen.{key}"))?,
    )
}

impl Transition<'_> {
    pub fn judge(&self) -> Vec<Finding> {
        let check = Check::Transition;
        let mut findings = vec![
            self.delay().about("delay"),
            self.grace().about("grace"),
            self.room().about("room"),
        ];
        findings.push(
            match self.has_transactions {
                Some(false) => check.pass("no Kafka sink has transactions in the state"),
                Some(true) => check
                    .fail(
                        "the new job would restore the sinks' state, and would then abort the old \
                         job's Kafka transactions, even with a different prefix, because both \
                         jobs run at once in a transition",
                    )
                    .hint("use a FlinkDeployment, or a sink without transactions"),
                None => check.inconclusive(
                    "the state cannot be read, so flinkup cannot tell whether the state holds a \
                     Kafka sink's transactions",
                ),
            }
            .about("prefix"),
        );
        findings.extend(self.colours.other.as_ref().map(|child| {
            let message = format!(
                "the child resource {} is left over, and would resume from its own old state",
                child.name()
            );
            check
                .fail(message)
                .about("leftover")
                .hint("find out why that resource is still there, and then delete it")
        }));
        findings.extend((difference::is_in_place(self.old, self.new) && !self.is_forced).then(|| {
            let message =
                "the Kubernetes operator would make this change in place, without a transition to \
                 a new job";
            check
                .fail(message)
                .about("in-place")
                .hint("apply the change with kubectl, or add `--force` to start a new job")
        }));
        findings.extend(
            spec::fixed_job_id(self.new)
                .filter(|id| Some(id) == spec::fixed_job_id(self.old).as_ref())
                .map(|_| {
                    check
                .fail("both jobs would have the same id, and so the same checkpoint directory")
                .about("job-id")
                .hint("remove `$internal.pipeline.job-id` from the spec")
                }),
        );
        let message = "both jobs write to the same sinks until the Kubernetes operator deletes the \
             old job's resource";
        findings.push(match self.accepts_duplicates {
            true => Check::Overlap
                .warn(format!("{message}, and a replayed upsert can overwrite a newer value")),
            false => Check::Overlap
                .fail(message)
                .hint("to allow duplicates, set `blue-green.duplicates: accept`"),
        });
        findings
    }

    fn delay(&self) -> Finding {
        let (delay, minimum) =
            (deletion_delay(self.new), (2 * self.observe).max(Duration::from_secs(1)));
        let [shown, limit] = [delay, minimum].map(words::duration);
        let message = format!(
            "the old job's resource is deleted {shown} after the new job starts running (the \
             checks after the start need at least {limit})"
        );
        match delay >= minimum {
            true if self.has_begun_deletion_delay => Check::Transition
                .fail(
                    "the timer for the deletion delay is still running from an aborted \
                     transition, so the old job's resource would be deleted at once",
                )
                .hint(
                    "remove `status.deploymentReadyTimestamp`, or upgrade the Kubernetes operator \
                     to 1.16",
                ),
            true => Check::Transition.pass(message),
            false => Check::Transition.fail(message).hint(
                "raise `kubernetes.operator.bluegreen.deployment-deletion.delay` in \
                 `spec.configuration`",
            ),
        }
    }

    /// The grace period starts when the savepoint has completed.
    fn grace(&self) -> Finding {
        let (grace, minimum) = (
            grace_period(self.new),
            STARTUP + Duration::from_secs(self.state_bytes / SLOW_BYTES_PER_SECOND),
        );
        let [shown, limit] = [grace, minimum].map(words::duration);
        let message = format!(
            "the Kubernetes operator aborts the transition if the new job is not running within \
             {shown} (recommended: {limit} or more)"
        );
        if grace >= minimum {
            Check::Transition.pass(message)
        } else {
            Check::Transition.warn(message)
        }
    }

    fn room(&self) -> Finding {
        let quotas = self.quotas.iter().flatten();
        let known: Vec<_> =
            quotas.filter_map(|quota| Some((quota, needs(self.new, &quota.resource)?))).collect();
        match known.iter().find(|(quota, need)| *need > quota.left) {
            Some((Quota { resource, left }, need)) => Check::Transition.fail(format!(
                "a second cluster needs {need} of `{resource}`, but the namespace's quota has only \
                 {left} left"
            )),
            None if known.is_empty() => Check::Transition.inconclusive(
                "flinkup found no resource quota that shows whether a second cluster fits",
            ),
            None => Check::Transition.pass("the namespace's quota has room for a second cluster"),
        }
    }
}
