//! Looking again when the cluster fails between two requests.
//!
//! A cluster that lives only as long as its job goes just when that job fails or is cancelled, which
//! is when flinkup looks hardest. The next look finds no job there, and goes on from that.

use std::time::Duration;

use super::Context;
use super::poller::{CALM, Poller};
use crate::base::{Outage, Problem, Result, words};

/// Long enough for a new JobManager to come up.
const PATIENCE: Duration = Duration::from_secs(60);

/// For someone who can ask again, and would rather hear of a silent cluster at once.
pub async fn despite_exit<T>(look: impl AsyncFn() -> Result<T>) -> Result<T> {
    repeat(look, |problem| problem.outage == Some(Outage::Gone)).await
}

/// For a run that has taken the job down, and may have nobody watching.
pub async fn despite_silence<T>(
    context: &Context<'_>,
    look: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let mut has_warned = false;
    let is_passing = |problem: &Problem| {
        if problem.outage == Some(Outage::Silent) && !std::mem::replace(&mut has_warned, true) {
            let patience = words::duration(PATIENCE);
            context.warn(format!("{}. flinkup tries for up to {patience}", problem.message));
        }
        problem.outage.is_some()
    };
    repeat(look, is_passing).await
}

async fn repeat<T>(
    look: impl AsyncFn() -> Result<T>,
    mut is_passing: impl FnMut(&Problem) -> bool,
) -> Result<T> {
    let poller = Poller::new(PATIENCE, CALM);
    loop {
        match look().await {
            Err(problem) if is_passing(&problem) && poller.wait().await => {}
            result => return result,
        }
    }
}
