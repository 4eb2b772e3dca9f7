//! Ctrl-C and its kin, counted.

use tokio::sync::watch;

use crate::base::{Problem, Result};

#[derive(Clone, Default)]
pub struct Interrupt(watch::Sender<u32>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    /// Resolves once it has been raised this many times.
    pub(super) async fn raised(&self, times: u32) {
        self.0.subscribe().wait_for(|count| *count >= times).await.expect("self is a sender");
    }

    /// For work that is safe to leave at any point.
    pub async fn unless_raised<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.raised(1) => Err(Problem::new("interrupted")),
            result = work => result,
        }
    }
}
