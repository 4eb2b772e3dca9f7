//! The real binary, as users run it. All but `offline` run against real Flink.

mod commands;
mod damage;
mod drop_state;
mod finding_the_job;
mod harness;
mod interrupted;
mod lifecycle;
mod moves;
mod offline;
mod preflight;
mod reader;
mod rollback;
mod state;
mod state_unread;
mod stopping;
mod stores;
mod terminal;
mod trial;
mod validation;
mod versions;
