//! Lists and deletes folders recursively.

use futures_util::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Location, Result, Storage, StorageError};

/// No sink nests its buckets this deeply, so only a loop of symbolic links reaches this limit.
const MAX_DEPTH: usize = 40;

pub struct Listed {
    pub file: Location,
    pub bytes: u64,
    /// In an object store, this is the object's version, or its entity tag if it has no version.
    pub version: Option<String>,
}

impl Storage {
    /// Lists all files under the folder `root` in sorted order, or only `root` if it is a file.
    /// Names that start with `.` or `_` are skipped, as in Flink and Hadoop, because such files are
    /// unfinished or are markers.
    pub async fn tree(&self, root: &Location) -> Result<Vec<Listed>> {
        let mut files = Vec::new();
        if root.on_disk().is_some() {
            list_on_disk(root.clone(), MAX_DEPTH, &mut files)?;
        } else {
            let listed = |object: ObjectMeta| {
                let segments = object.location.as_ref().split('/').map(Into::into).collect();
                let file = Location { segments, ..root.clone() };
                Listed { file, bytes: object.size, version: object.version.or(object.e_tag) }
            };
            let list = async |store: &dyn object_store::ObjectStore, key: &_| {
                store.list(Some(key)).map_ok(listed).try_collect().await
            };
            files = match self.request(root, list).await {
                Err(StorageError::Missing) => Vec::new(),
                files => files?,
            };
            if files.is_empty() {
                files.push(listed(
                    self.request(root, async |store, key| store.head(key).await).await?,
                ));
            }
            let depth = root.segments.len();
            files.retain(|listed| {
                !listed.file.segments.iter().skip(depth).any(|name| is_hidden(name))
            });
        }
        files.sort_by(|a, b| a.file.segments.cmp(&b.file.segments));
        Ok(files)
    }

    /// Deletes a folder and everything in it. Succeeds if the folder does not exist.
    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        let delete = async |store: &dyn object_store::ObjectStore, key: &_| {
            let objects: Vec<ObjectMeta> = store.list(Some(key)).try_collect().await?;
            let keys = futures_util::stream::iter(objects).map(|object| Ok(object.location));
            store.delete_stream(keys.boxed()).try_for_each(async |_| Ok(())).await
        };
        let deleted = match folder.on_disk() {
            Some(path) => std::fs::remove_dir_all(path).map_err(StorageError::from),
            None => self.request(folder, delete).await,
        };
        deleted.or_else(
            |error| if matches!(error, StorageError::Missing) { Ok(()) } else { Err(error) },
        )
    }
}

fn list_on_disk(file: Location, depth: usize, files: &mut Vec<Listed>) -> Result<()> {
    let path = file.on_disk().expect("a local path");
    let refuse = |cause| Err(StorageError::Unreachable(format!("{file} {cause}")));
    match std::fs::metadata(&path)? {
        found if found.is_file() => files.push(Listed { file, bytes: found.len(), version: None }),
        found if !found.is_dir() => return refuse("is not a regular file"),
        _ if depth == 0 => return refuse("is nested in too many folders"),
        _ => {
            for entry in std::fs::read_dir(path)? {
                let name = entry?.file_name().display().to_string();
                if !is_hidden(&name) {
                    list_on_disk(file.join(&name), depth - 1, files)?;
                }
            }
        }
    }
    Ok(())
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}
