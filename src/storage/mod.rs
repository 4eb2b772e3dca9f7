//! Files on local disk, S3, GCS, Azure and HDFS, as this machine can reach them.

mod location;
mod remote;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};

pub use self::location::Location;
use crate::base::{Variables, words};

/// For one request with its retries. HDFS's client has no deadline of its own.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store itself says so.
    #[error("it does not exist")]
    Missing,
    #[error("{0}")]
    Unreachable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Storage {
    variables: Rc<Variables>,
    /// By scheme and authority.
    stores: RefCell<HashMap<[String; 2], Arc<dyn ObjectStore>>>,
}

pub struct Stat {
    pub bytes: u64,
    pub modified: Option<Timestamp>,
}

/// A range of a file, which is shorter than asked for where the file ends first.
pub struct Part {
    pub bytes: Vec<u8>,
    pub file_bytes: u64,
}

impl Storage {
    pub fn new(variables: Rc<Variables>) -> Self {
        Self { variables, stores: RefCell::default() }
    }

    pub async fn stat(&self, file: &Location) -> Result<Stat> {
        if let Some(path) = file.on_disk() {
            let file = std::fs::metadata(path)?;
            let modified = file.modified().ok().and_then(|at| at.try_into().ok());
            return Ok(Stat { bytes: file.len(), modified });
        }
        let object = self.ask(file, async |store, key| store.head(key).await).await?;
        let modified = Timestamp::from_second(object.last_modified.timestamp()).ok();
        Ok(Stat { bytes: object.size, modified })
    }

    pub async fn read(&self, file: &Location, range: Range<u64>) -> Result<Part> {
        if let Some(path) = file.on_disk() {
            let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
            file.seek(SeekFrom::Start(range.start))?;
            (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
            return Ok(Part { bytes, file_bytes: file.metadata()?.len() });
        }
        self.ask(file, async |store, key| {
            let reply = store.get_opts(key, GetOptions::new().with_range(Some(range))).await?;
            Ok(Part { file_bytes: reply.meta.size, bytes: reply.bytes().await?.into() })
        })
        .await
    }

    /// The names of the files and the folders in a folder. One that does not exist has none.
    pub async fn list(&self, folder: &Location) -> Result<Vec<String>> {
        let names = async {
            if let Some(path) = folder.on_disk() {
                let name = |entry: io::Result<std::fs::DirEntry>| {
                    Ok(entry?.file_name().display().to_string())
                };
                return std::fs::read_dir(path)?.map(name).collect();
            }
            let list = async |store: &dyn ObjectStore, key: &Key| {
                store.list_with_delimiter(Some(key)).await
            };
            let list = self.ask(folder, list).await?;
            let keys = list.common_prefixes.iter().chain(list.objects.iter().map(|o| &o.location));
            Ok(keys.filter_map(Key::filename).map(Into::into).collect())
        };
        match names.await {
            Err(Error::Missing) => Ok(Vec::new()),
            names => names,
        }
    }

    async fn ask<T>(
        &self,
        location: &Location,
        request: impl AsyncFnOnce(&dyn ObjectStore, &Key) -> object_store::Result<T>,
    ) -> Result<T> {
        let answer = async {
            let key = Key::parse(location.segments.join("/")).map_err(object_store::Error::from)?;
            let store = self.store(location)?;
            match tokio::time::timeout(TIMEOUT, request(&*store, &key)).await {
                Ok(answer) => Ok(answer?),
                Err(_) => {
                    Err(Error::Unreachable(format!("no answer in {}", words::duration(TIMEOUT))))
                }
            }
        };
        answer.await.map_err(|error| match error {
            Error::Unreachable(cause) => {
                let cause = self.variables.mask(&remote::credentials(&self.variables).mask(&cause));
                let line = cause.split_whitespace().collect::<Vec<_>>().join(" ");
                Error::Unreachable(words::clipped(&line, 400))
            }
            missing => missing,
        })
    }

    fn store(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        let root = [location.scheme.clone(), location.authority.clone()];
        if let Some(store) = self.stores.borrow().get(&root) {
            return Ok(store.clone());
        }
        let store = remote::open(location, &self.variables)?;
        self.stores.borrow_mut().insert(root, store.clone());
        Ok(store)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Missing,
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::Missing,
            other => Self::Unreachable(other.to_string()),
        }
    }
}
