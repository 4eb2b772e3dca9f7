//! Whether each file that a snapshot names exists, and is as long as the snapshot records.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::format::{Malformed, metadata};
use super::last_checkpoint;
use super::paths::{METADATA, folder};
use super::read::{READS_AT_ONCE, read_metadata};
use crate::storage::{Error, Location, Storage};

const CHECKPOINT_TRIES: usize = 10;

/// The probe gives the same, for a snapshot that only the cluster can reach.
#[derive(Debug, Deserialize)]
pub struct Inventory {
    /// How many it names, apart from `_metadata`.
    pub files: u64,
    pub damaged: Vec<Damage>,
}

#[derive(Debug, Deserialize)]
pub struct Damage {
    pub file: String,
    /// Unknown for `_metadata` itself.
    pub expected: Option<u64>,
    /// `None` if the file does not exist.
    pub found: Option<u64>,
}

/// An error says why this machine cannot tell.
pub async fn inventory(storage: &Storage, path: &str) -> Result<Inventory, String> {
    let (folder, own) = (folder(path), folder(path).join(METADATA));
    let bytes = read_metadata(storage, &own).await.map_err(|problem| problem.message)?;
    let metadata = match metadata::parse(&bytes) {
        Err(Malformed::Truncated) => {
            let damage =
                Damage { file: own.to_string(), expected: None, found: Some(bytes.len() as u64) };
            return Ok(Inventory { files: 0, damaged: vec![damage] });
        }
        parsed => parsed.map_err(|error| format!("cannot read {own}: {error}"))?,
    };
    let mut files = BTreeMap::new();
    for file in metadata.operators.iter().flat_map(|operator| &operator.files) {
        let longest = files.entry((&file.path, file.is_relative)).or_insert(file);
        *longest = if file.end > longest.end { file } else { longest };
    }
    let check = async |file: &metadata::File| {
        let place =
            if file.is_relative { folder.join(&file.path) } else { Location::parse(&file.path) };
        let found = match storage.stat(&place).await {
            Ok(stat) => Some(stat.bytes),
            Err(Error::Missing) => None,
            Err(error) => return Err(format!("cannot read {place}: {error}")),
        };
        let is_whole = found >= Some(file.end);
        Ok((!is_whole).then(|| Damage { file: place.to_string(), expected: Some(file.end), found }))
    };
    let checked = stream::iter(files.values().copied()).map(check).buffered(READS_AT_ONCE);
    let damaged = checked.try_filter_map(async |damage| Ok(damage)).try_collect().await?;
    Ok(Inventory { files: files.len() as u64, damaged })
}

/// For a running job, which deletes each checkpoint's files once the next has completed, in any order.
/// So a file counts as damaged only if the checkpoint that is the latest afterwards still names it.
pub async fn inventory_of_latest(storage: &Storage, path: &str) -> Result<Inventory, String> {
    let mut cause = "each checkpoint was replaced before it could be checked".to_owned();
    let mut suspects = BTreeSet::new();
    for _ in 0..CHECKPOINT_TRIES {
        let latest = last_checkpoint(storage, path).await.unwrap_or(path.to_owned());
        match inventory(storage, &latest).await {
            Ok(found) if found.damaged.is_empty() => return Ok(found),
            Ok(Inventory { files, damaged }) => {
                let (damaged, new): (Vec<_>, _) =
                    damaged.into_iter().partition(|it| suspects.contains(&it.file));
                if !damaged.is_empty() {
                    return Ok(Inventory { files, damaged });
                }
                suspects.extend(new.into_iter().map(|it| it.file));
            }
            Err(error) => cause = error,
        }
    }
    Err(cause)
}
