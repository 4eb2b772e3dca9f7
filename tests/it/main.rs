//! The real binary, as users run it. All but `offline` run against real Flink.

mod commands;
mod finding_the_job;
mod harness;
mod interrupted;
mod lifecycle;
mod offline;
mod preflight;
mod rollback;
mod stopping;
mod terminal;
mod validation;
mod versions;
