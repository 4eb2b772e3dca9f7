//! Checks for a job that runs side by side with the live job: whether the two jobs are isolated
//! from each other, and how their results compare.

pub mod caught_up;
pub mod isolation;
pub mod outputs;
