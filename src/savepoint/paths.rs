//! Which savepoint a path names, and whether it is there.

use std::path::Path;

use jiff::Timestamp;

use super::format::metadata::MAGIC;
use super::{ReadDepth, read};
use crate::base::JobId;
use crate::storage::{Location, Storage, StorageError};

pub(super) const METADATA: &str = "_metadata";

/// Whether this machine can see a savepoint's files.
#[derive(Debug, PartialEq)]
pub enum SavepointPresence {
    Present {
        written: Option<Timestamp>,
    },
    Missing,
    NotASavepoint,
    /// This machine cannot tell, for this reason.
    Unreadable(String),
}

/// Flink accepts the path of the folder and the path of its `_metadata` alike.
pub(super) fn folder(path: &str) -> Location {
    let location = Location::parse(path);
    if location.name() == METADATA { location.parent() } else { location }
}

/// The path of `_metadata`. It keeps the scheme as typed, since that picks the cluster's plugin.
pub fn metadata_file(path: &str) -> String {
    let path = path.trim_end_matches('/');
    if Location::parse(path).name() == METADATA {
        path.into()
    } else {
        format!("{path}/{METADATA}")
    }
}

/// Whether two spellings name the same savepoint.
pub fn same(left: &str, right: &str) -> bool {
    folder(left).is(&folder(right))
}

/// Whether `path` is a savepoint of `job` in a run's own `directory`. Only the last names count,
/// since Flink takes an entropy marker out of the others.
pub fn is_of(path: &str, job: &JobId, directory: &str) -> bool {
    let folder = folder(path);
    folder.name().starts_with(&job.savepoint_prefix())
        && folder.parent().name() == Location::parse(directory).name()
}

/// Whether this is the path of a savepoint, and not of a checkpoint.
pub fn is_savepoint(path: &str) -> bool {
    !folder(path).name().starts_with("chk-")
}

/// Flink puts the job's id into the path of a checkpoint, and six digits of it into a savepoint's.
pub fn is_written_by(path: &str, job: &JobId) -> bool {
    folder(path).name().starts_with(&job.savepoint_prefix()) || path.contains(&format!("/{job}/"))
}

/// The last complete checkpoint of a job that has ended, given the path of an earlier one.
pub async fn last_checkpoint(storage: &Storage, earlier: &str) -> Option<String> {
    let (directory, _) = earlier.trim_end_matches('/').rsplit_once("/chk-")?;
    let names = storage.list(&Location::parse(directory)).await.ok()?;
    let mut ids: Vec<u64> =
        names.iter().filter_map(|name| name.strip_prefix("chk-")?.parse().ok()).collect();
    ids.sort_unstable();
    for path in ids.iter().rev().map(|id| format!("{directory}/chk-{id}")) {
        if read(storage, &path, ReadDepth::Operators).await.is_ok() {
            return Some(path);
        }
    }
    None
}

pub fn is_local(path: &str) -> bool {
    Location::parse(path).on_disk().is_some()
}

/// If this machine cannot see the JobManager's temporary directory, then a local path that is
/// missing here may still exist on the cluster, for example inside a container.
pub async fn look(
    storage: &Storage,
    path: &str,
    job_manager_tmp_dir: Option<&Path>,
) -> SavepointPresence {
    let folder = folder(path);
    let metadata = folder.join(METADATA);
    let presence = async {
        let stat = match storage.stat(&metadata).await {
            Err(StorageError::Missing) => {
                return absence(storage, &folder, job_manager_tmp_dir).await;
            }
            stat => stat?,
        };
        let is_whole = stat.bytes >= 4 && storage.read(&metadata, 0..4).await?.bytes == MAGIC;
        Ok(match is_whole {
            true => SavepointPresence::Present { written: stat.modified },
            false => SavepointPresence::NotASavepoint,
        })
    };
    presence.await.unwrap_or_else(|error| SavepointPresence::Unreadable(error.to_string()))
}

async fn absence(
    storage: &Storage,
    folder: &Location,
    job_manager_tmp_dir: Option<&Path>,
) -> Result<SavepointPresence, StorageError> {
    if storage.stat(folder).await.is_ok() || !storage.list(folder).await?.is_empty() {
        return Ok(SavepointPresence::NotASavepoint);
    }
    Ok(match folder.on_disk() {
        Some(_) if job_manager_tmp_dir.is_some_and(Path::exists) => SavepointPresence::Missing,
        Some(_) => SavepointPresence::Unreadable("it is on the cluster's own disk".into()),
        // The cluster may use another endpoint, with a bucket of the same name.
        None if storage.list(&folder.parent().parent()).await?.is_empty() => {
            SavepointPresence::Unreadable(
                "this machine sees no files near that path in the store".into(),
            )
        }
        None => SavepointPresence::Missing,
    })
}

/// The last complete savepoint of `job` in a run's own directory, if this machine can see it. There
/// are two where a new JobManager recovered the job and it had to be stopped again.
pub async fn find(storage: &Storage, directory: &str, job: &JobId) -> Option<String> {
    let mut found = Vec::new();
    for name in storage.list(&Location::parse(directory)).await.ok()? {
        let path = format!("{directory}/{name}");
        if is_of(&path, job, directory)
            && let Ok(snapshot) = read(storage, &path, ReadDepth::Operators).await
        {
            found.push((snapshot.checkpoint_id, path));
        }
    }
    found.into_iter().max().map(|(_, path)| path)
}
