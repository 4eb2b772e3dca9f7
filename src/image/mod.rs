//! Pulls a container image from its registry, and unpacks the files that a Flink job needs. No
//! Docker daemon is involved.

mod cache;
mod layer;
#[cfg_attr(not(feature = "kubernetes"), path = "unbuilt.rs")]
mod registry;
mod tree;
mod unpacked;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::cache::LayerCache;
pub use self::registry::Repository;
pub use self::tree::FileTree;
pub use self::unpacked::Unpacked;

/// The limit for an image as its registry stores it, and for one layer once it is unpacked.
const LARGEST_BYTES: u64 = 16 << 30;

/// An image's name, and the content that the name stood for at some time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageId {
    pub name: String,
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FetchError {
    /// The server has confirmed it.
    #[error("it does not exist")]
    Missing,
    #[error("{0}")]
    Unavailable(String),
}

/// How this machine may log in to a registry. It holds secrets in plain text, so it has no `Debug`.
#[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
pub struct Logins {
    pub docker_config: Option<PathBuf>,
    /// The content of each pull secret, in the format of Docker's configuration.
    pub pull_secrets: Vec<Value>,
    /// Certificates to trust, besides those that this machine trusts.
    pub ca_file: Option<PathBuf>,
}

pub struct Manifest {
    /// The digest that the name stands for. It can be that of an index of several platforms.
    pub digest: String,
    /// The digest of the manifest of one platform. A node can report either.
    pub platform_digest: String,
    pub layers: Vec<LayerId>,
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct LayerId {
    pub digest: String,
    pub media_type: String,
    pub bytes: u64,
}

impl ImageId {
    /// A name that stands for this content, whatever has become of the tag.
    pub fn pinned(&self) -> String {
        format!("{}@{}", self.name.split('@').next().unwrap_or_default(), self.digest)
    }
}

impl Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pinned())
    }
}

impl Manifest {
    pub fn has_digest(&self, digest: &str) -> bool {
        self.digest == digest || self.platform_digest == digest
    }
}

impl From<std::io::Error> for FetchError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
