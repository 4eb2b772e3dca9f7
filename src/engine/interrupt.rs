//! Reasons to stop early: Ctrl-C and its kin, counted, and the loss of the lock.

use tokio::sync::watch;

use crate::base::{Problem, Result};

#[derive(Clone, Default)]
pub struct Interrupt(watch::Sender<Causes>);

#[derive(Default)]
struct Causes {
    signals: u32,
    /// Why the lock is no longer this run's to keep.
    ousted: Option<String>,
}

impl Interrupt {
    pub fn raise(&self) {
        self.0.send_modify(|causes| causes.signals += 1);
    }

    pub(super) fn oust(&self, reason: String) {
        self.0.send_modify(|causes| causes.ousted = Some(reason));
    }

    pub(super) fn is_ousted(&self) -> bool {
        self.0.borrow().ousted.is_some()
    }

    /// Resolves, with the reason, once the run should end at its next safe point.
    pub(super) async fn raised(&self) -> Problem {
        self.until(|causes| causes.signals > 0 || causes.ousted.is_some()).await;
        Problem::new(self.0.borrow().ousted.as_deref().unwrap_or("interrupted"))
    }

    /// Resolves once a person wants it to end wherever it is.
    pub(super) async fn insisted(&self) {
        self.until(|causes| causes.signals > 1).await;
    }

    /// For work that is safe to leave at any point.
    pub async fn unless_raised<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.raised() => Err(reason),
            result = work => result,
        }
    }

    async fn until(&self, condition: fn(&Causes) -> bool) {
        self.0.subscribe().wait_for(condition).await.expect("self is a sender");
    }
}
