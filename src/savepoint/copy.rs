//! Copies a savepoint without the state of its sinks.
//!
//! That state belongs to the running job. A sink that restored it would abort the running job's
//! transactions and continue to write to that job's files, even if the sink has a different prefix
//! and folder.

use super::format::{copy, metadata};
use super::paths::{METADATA, metadata_file};
use super::read::read_metadata;
use super::{OperatorId, ReadDepth, read};
use crate::base::{Problem, Result};
use crate::storage::{Location, Storage, StorageError};

/// The names of states that only a sink keeps. They are needed because the SQL file sink and the
/// Iceberg sink appear as plain operators in a job graph.
const SINK_STATES: [&str; 5] = [
    "writer_raw_states",
    "streaming_committer_raw_states",
    "bucket-states",
    "iceberg-files-committer-state",
    "commit_user_state",
];

/// Writes only a `_metadata` file in `target`, which refers to the original savepoint's files.
/// Returns the operators that were left out.
pub async fn copy_without_sinks(
    storage: &Storage,
    path: &str,
    sinks: &[OperatorId],
    target: &str,
) -> Result<Vec<OperatorId>> {
    let snapshot = read(storage, path, ReadDepth::States).await?;
    if let Some(cause) = snapshot.unread() {
        return Err(Problem::new(cause));
    }
    let left_out = snapshot.operators.iter().filter(|operator| {
        sinks.contains(&operator.id)
            || operator.states.iter().any(|it| SINK_STATES.contains(&&*it.name))
    });
    let left_out: Vec<_> = left_out.map(|operator| operator.id).collect();

    let original = metadata_file(path);
    let bytes = read_metadata(storage, &Location::parse(&original)).await?;
    let folder = original.trim_end_matches(METADATA).trim_end_matches('/');
    let copied =
        metadata::parse(&bytes).and_then(|parsed| copy::without(&parsed, &left_out, folder));
    let copied =
        copied.map_err(|error| Problem::new(format!("cannot copy {original}: {error}")))?;
    let file = Location::parse(target).join(METADATA);
    storage.write(&file, copied).await.map_err(StorageError::of("write", &file))?;
    Ok(left_out)
}
