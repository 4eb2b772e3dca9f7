//! The reasons to stop early: a signal such as Ctrl-C, or the loss of the lock.

use tokio::sync::watch;

use crate::base::{Problem, Result};

#[derive(Clone, Default)]
pub struct Interrupt(watch::Sender<InterruptCauses>);

#[derive(Default)]
struct InterruptCauses {
    signals: u32,
    /// Why this run may no longer keep the lock.
    lock_lost: Option<String>,
}

impl Interrupt {
    pub fn raise(&self) {
        self.0.send_modify(|causes| causes.signals += 1);
    }

    pub(super) fn revoke_lock(&self, reason: String) {
        self.0.send_modify(|causes| causes.lock_lost = Some(reason));
    }

    pub(super) fn has_lost_lock(&self) -> bool {
        self.0.borrow().lock_lost.is_some()
    }

    /// Resolves, with the reason, once the run should end at its next safe point.
    pub(super) async fn raised(&self) -> Problem {
        self.until(|causes| causes.signals > 0 || causes.lock_lost.is_some()).await;
        Problem::new(self.0.borrow().lock_lost.as_deref().unwrap_or("interrupted"))
    }

    /// Resolves at the second signal, which ends the run even while the job is down.
    pub(super) async fn raised_twice(&self) {
        self.until(|causes| causes.signals > 1).await;
    }

    /// Runs work that is safe to abandon at any point.
    pub async fn unless_raised<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.raised() => Err(reason),
            result = work => result,
        }
    }

    async fn until(&self, condition: fn(&InterruptCauses) -> bool) {
        self.0.subscribe().wait_for(condition).await.expect("self is a sender");
    }
}
