//! Whole folders.

use futures_util::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Error, Location, Result, Storage};

/// Deeper than any sink's buckets, so only a link that leads back up gets here.
const DEEPEST: usize = 40;

pub struct Listed {
    pub file: Location,
    pub bytes: u64,
    /// In an object store: its version, or else its entity tag.
    pub version: Option<String>,
}

impl Storage {
    /// The file itself, or all those under the folder, in order. Names that start with `.` or `_`
    /// are passed over, as Flink and Hadoop do: they are in progress, or markers.
    pub async fn tree(&self, root: &Location) -> Result<Vec<Listed>> {
        let mut files = Vec::new();
        if root.on_disk().is_some() {
            on_disk(root.clone(), DEEPEST, &mut files)?;
        } else {
            let listed = |object: ObjectMeta| {
                let segments = object.location.as_ref().split('/').map(Into::into).collect();
                let file = Location { segments, ..root.clone() };
                Listed { file, bytes: object.size, version: object.version.or(object.e_tag) }
            };
            let list = async |store: &dyn object_store::ObjectStore, key: &_| {
                store.list(Some(key)).map_ok(listed).try_collect().await
            };
            files = match self.ask(root, list).await {
                Err(Error::Missing) => Vec::new(),
                files => files?,
            };
            if files.is_empty() {
                files.push(listed(self.ask(root, async |store, key| store.head(key).await).await?));
            }
            let depth = root.segments.len();
            files.retain(|listed| {
                !listed.file.segments.iter().skip(depth).any(|name| is_hidden(name))
            });
        }
        files.sort_by(|a, b| a.file.segments.cmp(&b.file.segments));
        Ok(files)
    }

    /// With all that is in it. One that is not there counts as deleted.
    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        let delete = async |store: &dyn object_store::ObjectStore, key: &_| {
            let objects: Vec<ObjectMeta> = store.list(Some(key)).try_collect().await?;
            let keys = futures_util::stream::iter(objects).map(|object| Ok(object.location));
            store.delete_stream(keys.boxed()).try_for_each(async |_| Ok(())).await
        };
        let deleted = match folder.on_disk() {
            Some(path) => std::fs::remove_dir_all(path).map_err(Error::from),
            None => self.ask(folder, delete).await,
        };
        deleted.or_else(|error| if matches!(error, Error::Missing) { Ok(()) } else { Err(error) })
    }
}

fn on_disk(file: Location, depth: usize, files: &mut Vec<Listed>) -> Result<()> {
    let path = file.on_disk().expect("a local path");
    let refuse = |cause| Err(Error::Unreachable(format!("{file} {cause}")));
    match std::fs::metadata(&path)? {
        found if found.is_file() => files.push(Listed { file, bytes: found.len(), version: None }),
        found if !found.is_dir() => return refuse("is not a plain file"),
        _ if depth == 0 => return refuse("lies too deep"),
        _ => {
            for entry in std::fs::read_dir(path)? {
                let name = entry?.file_name().display().to_string();
                if !is_hidden(&name) {
                    on_disk(file.join(&name), depth - 1, files)?;
                }
            }
        }
    }
    Ok(())
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}
