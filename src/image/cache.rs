//! Keeps unpacked layers on this machine, because two releases share most of theirs.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::{FetchError, FileTree, LARGEST_BYTES, LayerId, Manifest, Repository, layer};
use crate::base::hashing::off_thread;
use crate::base::words;

/// A folder of this age that has no index belongs to a process that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

pub struct LayerCache {
    pub folder: PathBuf,
    pub limit: u64,
}

impl LayerCache {
    /// Pulls the layers that are not here yet, and calls `on_pull` before each.
    pub async fn files_of(
        &self,
        (repository, manifest): &(Repository, Manifest),
        on_pull: impl Fn(&LayerId),
    ) -> Result<FileTree, FetchError> {
        let sizes = manifest.layers.iter().map(|layer| layer.bytes);
        if sizes.fold(0, u64::saturating_add) > LARGEST_BYTES {
            let limit = words::size(LARGEST_BYTES);
            return Err(FetchError::Unavailable(format!("it is over the limit of {limit}")));
        }
        fs::create_dir_all(&self.folder)?;
        let mut tree = FileTree::default();
        for id in &manifest.layers {
            // The digest is the registry's text, so it is not used as a name.
            let folder = self.folder.join(hex::encode(Sha256::digest(&id.digest)));
            if layer::read_index(&folder).is_err() {
                on_pull(id);
                self.pull(repository, id, folder.clone()).await?;
            }
            let _ = File::open(&folder).and_then(|used| used.set_modified(SystemTime::now()));
            tree.add_layer(layer::read_index(&folder)?, &folder);
        }
        Ok(tree)
    }

    async fn pull(
        &self,
        from: &Repository,
        id: &LayerId,
        folder: PathBuf,
    ) -> Result<(), FetchError> {
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let [blob, files] = ["blob", "files"].map(|name| scratch.path().join(name));
        from.download(id, &blob).await?;
        let media_type = id.media_type.clone();
        let unpack = move || {
            fs::create_dir(&files)?;
            layer::unpack(&blob, &media_type, &files)?;
            // Another process may have pulled the same layer meanwhile.
            if layer::read_index(&folder).is_err() {
                let _ = fs::remove_dir_all(&folder);
                let _ = fs::rename(&files, &folder);
            }
            Ok(())
        };
        off_thread(unpack).await
    }

    /// Removes the layers that were used longest ago, until the rest are within the limit.
    pub fn trim(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut all: Vec<_> = entries
            .filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())))
            .collect();
        all.sort_by_key(|(used, _)| Reverse(*used));
        let mut total = 0;
        for (used, folder) in all {
            let is_kept = match layer::read_index(&folder) {
                Ok(index) => {
                    total += index.bytes;
                    total <= self.limit
                }
                Err(_) => used.elapsed().unwrap_or_default() < ABANDONED,
            };
            if !is_kept {
                // Without its index, a layer that is only half removed is not used.
                let _ = fs::remove_file(folder.join(layer::INDEX));
                let _ = fs::remove_dir_all(folder);
            }
        }
    }
}
