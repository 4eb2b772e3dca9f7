//! Validation: the checks on a job that has just started.

pub mod change;
pub mod checkpoint;
pub mod operators;
pub mod restarts;
pub mod restored;
pub mod state_size;
pub mod steadiness;
pub mod tasks_running;
