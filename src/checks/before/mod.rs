//! Preflight: the checks that run while the job is still untouched.

pub mod checkpoint_retained;
pub mod graph;
pub mod job;
pub mod job_healthy;
pub mod max_parallelism;
pub mod rollback_ready;
pub mod savepoint;
pub mod slots;
