//! The real binary, as users run it. All but `offline` run against real Flink.

mod commands;
mod crashes;
mod damage;
mod drop_state;
mod failover;
mod finding_the_job;
mod harness;
mod interrupted;
mod lifecycle;
mod moves;
mod network;
mod offline;
mod preflight;
mod reader;
mod rollback;
mod secured;
mod state;
mod state_unread;
mod stopping;
mod stores;
mod team;
mod terminal;
mod trial;
mod validation;
mod versions;
