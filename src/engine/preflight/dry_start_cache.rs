//! Remembers the results of dry starts on this machine, so that `upgrade` need not repeat the dry
//! start that `plan` has just made. Nothing depends on the cache, so its errors are ignored.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::dry_start::{Place, Startable};
use crate::engine::Environment;
use crate::flink::Version;
use crate::graph::{self, DryStart, DryStartRequest, FlinkHome};

/// A library in the cluster's `lib` folder can change, and flinkup cannot see that.
const VALID_FOR: Duration = Duration::from_secs(24 * 3600);

/// One entry. The name of its file is a hash of everything that the result depends on.
pub struct Cache {
    folder: PathBuf,
    name: String,
}

impl Cache {
    pub fn of(
        env: &Environment,
        build: &Startable,
        flink: &Version,
        request: &DryStartRequest,
    ) -> Option<Self> {
        let place = match &build.place {
            Place::Cluster(cluster) => json!(cluster.address),
            Place::Home(FlinkHome { image: Some(image), .. }) => json!(image.digest),
            Place::Home(home) => json!(home.folder.to_string_lossy()),
        };
        let (operators, saved) = (&request.pack.fingerprint, request.saved_json());
        let (args, config) = (&build.program.args, &build.program.config);
        let inputs = json!([place, flink, build.jar.sha256, args, config, operators, saved]);
        let hash = Sha256::new().chain_update(graph::probe_jar()).chain_update(inputs.to_string());
        let folder = env.cache_folder.as_ref()?.join("dry-starts");
        Some(Self { folder, name: hex::encode(hash.finalize()) })
    }

    pub fn read(&self) -> Option<DryStart> {
        let file = Some(self.folder.join(&self.name)).filter(is_valid)?;
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    /// Also removes the entries that have expired.
    pub fn write(&self, answer: &DryStart) {
        let all = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for expired in all.map(|entry| entry.path()).filter(|file| !is_valid(file)) {
            let _ = fs::remove_file(expired);
        }
        let _ = fs::create_dir_all(&self.folder).and_then(|()| {
            let file = NamedTempFile::new_in(&self.folder)?;
            fs::write(&file, serde_json::to_vec(answer)?)?;
            Ok(file.persist(self.folder.join(&self.name))?)
        });
    }
}

fn is_valid(file: &impl AsRef<std::path::Path>) -> bool {
    let written = fs::metadata(file).and_then(|file| file.modified());
    written.is_ok_and(|time| time.elapsed().unwrap_or_default() < VALID_FOR)
}
