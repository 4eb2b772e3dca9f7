//! Flink's snapshot formats: bytes in, plain values out.
//!
//! No input can make these parsers panic, and they allocate only for bytes that are there, never
//! for a count. They import nothing from the rest of the crate, so the fuzzer builds them alone.

pub mod copy;
pub mod head;
mod id;
mod input;
pub mod kafka;
pub mod metadata;
mod serializer;

pub use id::OperatorId;
pub use input::Malformed;
pub use serializer::{Field, Serializer};
