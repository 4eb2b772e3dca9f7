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
pub use lock::{Holder, Lock, RENEWAL, Standing};
pub use log::Journal;
pub use plan::{
    Beside, Build, Course, Crossing, End, Incoming, Origin, Outgoing, Plan, PrivateCluster, Purpose,
};
pub use record::{Drill, Entry, Kind, Outcome, Overlap, Record};
pub use run::{Leg, Run, Start, Stop};
pub use store::{Store, Transcript};
