//! Retries a series of reads if the cluster fails between two of them.
//!
//! A cluster that ends with its job exits just when that job fails or is cancelled, which is when
//! flinkup reads the most. The next try then finds that there is no job, and goes on from there.

use std::time::Duration;

use super::Environment;
use super::poller::{CALM, Poller};
use crate::base::{Outage, Problem, Result, words};

/// This is long enough for a new JobManager to come up.
const RETRY_TIME: Duration = Duration::from_secs(60);

/// Retries only if the cluster has exited. A person at a terminal should hear at once that a
/// cluster does not answer.
pub async fn retry_after_exit<T>(read: impl AsyncFn() -> Result<T>) -> Result<T> {
    repeat(read, |problem| problem.outage == Some(Outage::Gone)).await
}

/// Also retries while the cluster does not answer. This is for a run that has stopped the job.
pub async fn retry_until_answered<T>(
    env: &Environment<'_>,
    read: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let mut has_warned = false;
    let is_temporary = |problem: &Problem| {
        if problem.outage == Some(Outage::Silent) && !std::mem::replace(&mut has_warned, true) {
            let limit = words::duration(RETRY_TIME);
            env.warn(format!("{}. flinkup keeps trying for up to {limit}", problem.message));
        }
        problem.outage.is_some()
    };
    repeat(read, is_temporary).await
}

async fn repeat<T>(
    read: impl AsyncFn() -> Result<T>,
    mut is_temporary: impl FnMut(&Problem) -> bool,
) -> Result<T> {
    let poller = Poller::new(RETRY_TIME, CALM);
    loop {
        match read().await {
            Err(problem) if is_temporary(&problem) && poller.wait().await => {}
            result => return result,
        }
    }
}
