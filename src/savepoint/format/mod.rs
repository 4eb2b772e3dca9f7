//! Parsers for Flink's snapshot formats.
//!
//! No input can make these parsers panic. They allocate memory only for bytes that are present, and
//! never based on a count in the input. They import nothing from the rest of the crate, so that the
//! fuzzer can build them separately.

pub mod copy;
pub mod head;
mod id;
mod input;
pub mod kafka;
pub mod metadata;
mod serializer;

pub use id::OperatorId;
pub use input::Malformed;
pub use serializer::{Field, Serializer, SnapshotBytes};
