//! Pure functions from evidence to verdicts.
//!
//! No evidence is never a pass, and a message sets what was observed beside its limit.

pub mod accept;
pub mod after;
pub mod before;
pub mod beside;
pub mod duplicates;
mod finding;
pub mod flow;
pub mod input;
pub mod kafka;
pub mod operator;
pub mod performance;
#[cfg(test)]
mod samples;
pub mod state;

pub use finding::{Check, Finding, Verdict};
