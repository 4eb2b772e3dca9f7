//! The lock that allows only one run at a time on a job.
//!
//! On disk, the operating system holds the lock and frees it when the holder's process ends. In an
//! object store, the lock is a lease. The lock is never taken away from a holder that is alive.
//! Another process can ask for the lock, and the holder releases it once the job is not down.

use std::fmt::{self, Display};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Store;
use super::lease::{self, Lease};
use crate::base::{Problem, Result, RunId, words};
use crate::storage::{Location, StorageError};

/// How often the holder renews its lease, and checks whether someone has asked for the lock.
pub const RENEWAL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LockHolder {
    /// The id of the run that the process would begin, or `None` if it is not known.
    pub id: Option<RunId>,
    pub by: String,
    pub process: u32,
    pub since: Timestamp,
}

pub struct Lock {
    holder: LockHolder,
    handle: LockHandle,
    /// The id of the previous holder, if that holder ended without releasing the lock.
    pub predecessor: Option<RunId>,
}

enum LockHandle {
    File(File),
    Lease(Box<Lease>),
}

pub enum LockStatus {
    Held,
    /// This person has asked for the lock, to run a rollback.
    Wanted(String),
    Lost,
}

/// A request that a specific holder releases the lock.
#[derive(Serialize, Deserialize)]
struct TakeOverRequest {
    of: Option<RunId>,
    by: String,
}

impl Store {
    /// Takes the lock, or returns who holds it.
    pub async fn lock(&self, holder: &LockHolder) -> Result<Result<Lock, LockHolder>> {
        let file = self.lock_file();
        let taken = match file.on_disk() {
            Some(path) => take_file(&path, holder).await.map_err(Problem::io("lock", &path))?,
            None => {
                let taken = Lease::take(&self.storage, &file, holder).await;
                let taken = taken.map_err(StorageError::of("lock", &file))?;
                taken.map(|(lease, predecessor)| (LockHandle::Lease(lease.into()), predecessor))
            }
        };
        Ok(taken.map(|(handle, predecessor)| Lock { holder: holder.clone(), handle, predecessor }))
    }

    /// Who holds the lock now.
    pub async fn holder(&self) -> Result<Option<LockHolder>> {
        let file = self.lock_file();
        let Some(path) = file.on_disk() else {
            return lease::holder(&self.storage, &file)
                .await
                .map_err(StorageError::of("read", &file));
        };
        let is_held = |file: &File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        Ok(File::open(&path).ok().filter(is_held).map(|_| holder_in_file(&path)))
    }

    /// Watches the lock for a while. Returns true if the holder has stopped renewing it, and it is
    /// now free.
    pub async fn free_if_dead(&self) -> Result<bool> {
        let file = self.lock_file();
        if file.on_disk().is_some() {
            return Ok(false);
        }
        lease::free_if_not_renewed(&self.storage, &file)
            .await
            .map_err(StorageError::of("unlock", &file))
    }

    pub async fn ask_for_lock(&self, holder: &LockHolder, by: &str) -> Result<()> {
        let (file, request) =
            (self.request_file(), TakeOverRequest { of: holder.id.clone(), by: by.into() });
        self.storage.write(&file, json(&request)).await.map_err(StorageError::of("write", &file))
    }

    /// Renews a lease. An error means that it is unknown whether the lock is still ours.
    pub async fn renew(&self, lock: &Lock) -> Result<LockStatus> {
        if let LockHandle::Lease(lease) = &lock.handle
            && !lease.renew().await.map_err(StorageError::of("renew", &self.lock_file()))?
        {
            return Ok(LockStatus::Lost);
        }
        let bytes = self.storage.read_whole(&self.request_file()).await.unwrap_or_default();
        Ok(match serde_json::from_slice(&bytes) {
            Ok(TakeOverRequest { of, by }) if of == lock.holder.id => LockStatus::Wanted(by),
            _ => LockStatus::Held,
        })
    }

    pub async fn release(&self, lock: &Lock) -> Result<()> {
        let file = self.lock_file();
        match &lock.handle {
            LockHandle::File(held) => {
                held.set_len(0).and_then(|()| held.unlock()).map_err(StorageError::from)
            }
            LockHandle::Lease(lease) => lease.release().await,
        }
        .map_err(StorageError::of("unlock", &file))
    }

    fn lock_file(&self) -> Location {
        self.root.join("lock")
    }

    fn request_file(&self) -> Location {
        self.root.join("lock.wanted")
    }
}

async fn take_file(
    path: &Path,
    holder: &LockHolder,
) -> io::Result<Result<(LockHandle, Option<RunId>), LockHolder>> {
    fs::create_dir_all(path.parent().expect("a file in the store"))?;
    let mut file = File::options().append(true).create(true).open(path)?;
    // Several tries are needed, because `Store::holder` takes the lock briefly to see whether it is
    // free.
    for _ in 0..10 {
        match file.try_lock() {
            Ok(()) => {
                let predecessor = holder_in_file(path).id;
                file.set_len(0)?;
                // The content only tells others who holds the lock, so a full disk must not make
                // locking fail.
                let _ = file.write_all(&json(holder));
                return Ok(Ok((LockHandle::File(file), predecessor)));
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(Err(holder_in_file(path)))
}

fn holder_in_file(path: &Path) -> LockHolder {
    serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
}

pub(super) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data")
}

impl Display for LockHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id: Some(_), by, process, since } = self else {
            return f.write_str("an unknown process");
        };
        write!(f, "{by} (process {process}) since {}", words::moment(*since))
    }
}
