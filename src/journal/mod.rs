//! The append-only record of each run, its store and its lock.
//!
//! The journal is the truth. A step writes its intent, with the ids that it has chosen, syncs, acts,
//! and writes the outcome. A run's state is a fold over its records, by `Run::apply` alone, whether
//! the run is live or is being resumed.

mod history;
mod jars;
mod lease;
mod lock;
mod log;
mod plan;
mod prune;
mod record;
mod run;
mod store;
#[cfg(test)]
mod tests;

pub use history::History;
pub use jars::Jar;
pub use lock::{Lock, LockHolder, LockStatus, RENEWAL};
pub use log::Journal;
pub use plan::{
    Build, ClusterMove, Cutover, NewJob, OldJob, Plan, PrivateCluster, Purpose, SideBySide,
    StateSource, StopMethod,
};
pub use record::{Entry, Outcome, Overlap, Record, RecoveryTest, RunKind};
pub use run::{Attempt, Run, StartState, StopState};
pub use store::{Store, Transcript};
