//! Keeps flinkup's edits out of the moment in which the Kubernetes operator records a step.
//!
//! It writes each status three times, and remembers that status only afterwards. An edit between
//! those writes makes it fall back to the status before, as if it had never taken the step. The
//! repeated writes change nothing, so their end cannot be observed.

use std::cell::RefCell;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::kubernetes::Resource;

/// This is many times what two requests to the API server take, and it is part of the downtime.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// The Kubernetes operator's last step, and when flinkup first saw it.
#[derive(Default)]
pub struct Settling(RefCell<Option<(Value, Instant)>>);

impl Settling {
    /// The rest of the status is left out, because the Kubernetes operator would observe it again.
    pub fn note(&self, live: &Resource) {
        let step = json!([live.reconciled_spec(), live.reconciliation(), live.blue_green_state()]);
        let mut last = self.0.borrow_mut();
        if last.as_ref().is_none_or(|(known, _)| *known != step) {
            *last = Some((step, Instant::now()));
        }
    }

    pub async fn wait(&self) {
        let seen_at = self.0.borrow().as_ref().map(|(_, seen_at)| *seen_at);
        if let Some(seen_at) = seen_at {
            tokio::time::sleep_until(seen_at + SETTLING_TIME).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_edit_waits_only_after_a_new_step() {
        let settling = Settling::default();
        let wait_after = async |wanted: &str, observed: &str| {
            let spec = json!({"spec": {"job": {"state": wanted}}}).to_string();
            settling.note(&Resource(json!({"status": {
                "reconciliationStatus": {"state": "DEPLOYED", "lastReconciledSpec": spec},
                "jobStatus": {"state": observed},
            }})));
            let began = Instant::now();
            settling.wait().await;
            began.elapsed()
        };
        assert_eq!(wait_after("running", "CREATED").await, SETTLING_TIME);
        assert_eq!(wait_after("running", "RUNNING").await, Duration::ZERO);
        assert_eq!(wait_after("suspended", "FINISHED").await, SETTLING_TIME);
    }
}
