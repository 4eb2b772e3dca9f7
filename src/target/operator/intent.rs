//! What flinkup has last asked of the operator. It is written with the spec, as an annotation, so
//! that any later process can tell whether a request arrived, and which generation it made.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::JobId;
use crate::kubernetes::{ErrorKind, Resource, spec};

const ANNOTATION: &str = "flinkup/intent";

#[derive(Serialize, Deserialize)]
pub struct Intent {
    /// A trigger's id, or the job id in a launch request.
    pub token: String,
    pub generation: u64,
    /// A digest of the error that the status had before. That error is not about this request.
    pub stale_error: Option<JobId>,
    pub act: Act,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Act {
    /// `undo` is the merge patch that takes back all but the suspension itself.
    Suspend {
        undo: Value,
    },
    Withdraw {
        cause: String,
    },
    Start {
        /// The token of the suspension that came before it.
        after: Option<String>,
        from: Option<String>,
        /// The jobs that are not the new one.
        before: Vec<JobId>,
    },
}

impl Intent {
    pub fn of(resource: &Resource) -> Option<Self> {
        serde_json::from_str(resource.0["metadata"]["annotations"][ANNOTATION].as_str()?).ok()
    }

    /// The resource with this spec and this intent.
    pub fn applied(token: String, act: Act, live: &Resource, spec: Value) -> Resource {
        let generation = live.generation() + u64::from(spec != *live.spec());
        Self { token, generation, stale_error: digest(live), act }.written_to(live, spec)
    }

    /// The resource with a spec that starts no other job, so the last request stays in force.
    pub fn kept(live: &Resource, spec: Value) -> Resource {
        match Self::of(live).filter(|intent| intent.generation == live.generation()) {
            Some(Self { token, act, .. }) => Self::applied(token, act, live, spec),
            None => live.with_spec(spec),
        }
    }

    fn written_to(&self, live: &Resource, spec: Value) -> Resource {
        let mut resource = live.with_spec(spec);
        resource.0["metadata"]["annotations"][ANNOTATION] =
            serde_json::json!(self).to_string().into();
        resource
    }

    /// The error that this request has caused. The Kubernetes operator clears the error when it
    /// takes up a spec, so a later one is new even if it has the same text. Until then, an error
    /// can still be about the previous job, unless it is a new rejection.
    pub fn answer(&self, resource: &Resource) -> Option<(ErrorKind, String)> {
        let kind = resource.error_kind()?;
        let is_own = resource.has_observed(self.generation)
            || resource.has_taken_up_spec()
            || kind == ErrorKind::Rejection && digest(resource) != self.stale_error;
        Some(kind).zip(resource.error()).filter(|_| is_own)
    }
}

/// The spec as it was before flinkup suspended it.
pub fn own_spec(resource: &Resource) -> Value {
    let mut own = resource.spec().clone();
    if let Some(Intent { act: Act::Suspend { undo }, generation, .. }) = Intent::of(resource)
        && generation == resource.generation()
    {
        spec::merge(spec::deployment_mut(&mut own), &undo);
    }
    own
}

/// The spec as a build, without what flinkup has set for one stop or one start.
pub fn stated_spec(resource: &Resource) -> Value {
    spec::normalized(own_spec(resource))
}

fn digest(resource: &Resource) -> Option<JobId> {
    resource.text("/status/error").map(JobId::derived)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_of_the_job_before_is_no_answer() {
        let with = |observed: u64, kind: &str| {
            let error = json!({"type": kind, "message": "no"}).to_string();
            Resource(
                json!({"metadata": {"generation": 5}, "status": {"observedGeneration": observed, "error": error}}),
            )
        };
        let act = Act::Withdraw { cause: String::new() };
        let written =
            Intent::applied("token".into(), act, &with(4, "UpgradeFailureException"), json!({}));
        let is_answer = |resource| Intent::of(&written).unwrap().answer(&resource).is_some();
        assert!(
            !is_answer(with(4, "UpgradeFailureException"))
                && !is_answer(with(4, "SerializedThrowable"))
        );
        assert!(
            is_answer(with(4, "ValidationException")) && is_answer(with(6, "SerializedThrowable"))
        );
    }
}
