//! A lock in an object store. It is one small file, which is changed only by conditional writes.
//!
//! Taking or freeing the lock never compares the clocks of two machines. The age of a lease is
//! measured with the store's clock. A process that watches for renewals measures the time with its
//! own clock.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::lock::{LockHolder, RENEWAL, json};
use crate::base::{RunId, words};
use crate::storage::{Condition, Location, ObjectVersion, Result, Storage, StorageError};

/// If the lease is not renewed for this long, any process may take it.
const EXPIRY: Duration = Duration::from_secs(60);
/// If the lease is not renewed for this long, it may be freed at a person's request.
const FORCED_EXPIRY: Duration = Duration::from_secs(10);

pub struct Lease {
    storage: Rc<Storage>,
    file: Location,
    seen: Mutex<ObservedLease>,
}

#[derive(Clone, Serialize, Deserialize)]
struct LeaseContent {
    holder: LockHolder,
    state: LeaseState,
    /// This counter makes each write different, because a store's version can be a hash of the
    /// content.
    writes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum LeaseState {
    Held,
    Released,
    /// Another process has freed the lease, because the holder had stopped renewing it.
    Freed,
}

struct ObservedLease {
    content: LeaseContent,
    version: ObjectVersion,
    modified: Timestamp,
}

impl Lease {
    /// Takes the lease. Also returns the id of the previous holder, if that holder never released
    /// the lease. If someone else holds the lease, the inner error says who.
    pub async fn take(
        storage: &Rc<Storage>,
        file: &Location,
        holder: &LockHolder,
    ) -> Result<std::result::Result<(Self, Option<RunId>), LockHolder>> {
        let (condition, predecessor) = match read_lease(storage, file).await? {
            None => (Condition::Absent, None),
            Some(seen)
                if seen.content.state == LeaseState::Held
                    && !has_expired(storage, file, &seen).await? =>
            {
                return Ok(Err(seen.content.holder));
            }
            Some(ObservedLease {
                content: LeaseContent { holder, state, .. }, version, ..
            }) => {
                (Condition::Unchanged(version), holder.id.filter(|_| state != LeaseState::Released))
            }
        };
        let content = LeaseContent { holder: holder.clone(), state: LeaseState::Held, writes: 0 };
        match storage.put_if(file, json(&content), condition).await {
            // The conflict may come from a retry of this same write, so the file is read back
            // below.
            Ok(_) | Err(StorageError::Conflict) => {}
            Err(error) => return Err(error),
        }
        let seen = read_lease(storage, file).await?.ok_or(StorageError::Missing)?;
        if seen.content.holder != *holder {
            return Ok(Err(seen.content.holder));
        }
        // Some S3 servers accept a condition and ignore it, so two runs could both hold the lease.
        // This write has to fail, because the file exists.
        let released = LeaseContent { state: LeaseState::Released, ..content };
        if storage.put_if(file, json(&released), Condition::Absent).await.is_ok() {
            return Err(StorageError::Unreachable("this store ignores conditional writes".into()));
        }
        Ok(Ok((
            Self { storage: storage.clone(), file: file.clone(), seen: seen.into() },
            predecessor,
        )))
    }

    /// Renews the lease, and returns whether this process still holds it.
    pub async fn renew(&self) -> Result<bool> {
        self.set(LeaseState::Held).await
    }

    pub async fn release(&self) -> Result<()> {
        self.set(LeaseState::Released).await.map(drop)
    }

    async fn set(&self, state: LeaseState) -> Result<bool> {
        let mut seen = self.seen.lock().await;
        let attempt = async {
            loop {
                let content =
                    LeaseContent { state, writes: seen.content.writes + 1, ..seen.content.clone() };
                let condition = Condition::Unchanged(seen.version.clone());
                match self.storage.put_if(&self.file, json(&content), condition).await {
                    Ok(version) => {
                        (seen.content, seen.version) = (content, version);
                        return Ok(true);
                    }
                    Err(StorageError::Conflict) => {
                        match read_lease(&self.storage, &self.file).await? {
                            // An earlier write of this process has succeeded, although its reply
                            // was lost.
                            Some(now)
                                if now.content.holder == content.holder
                                    && now.content.state == LeaseState::Held =>
                            {
                                *seen = now;
                            }
                            _ => return Ok(false),
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        // The time limit is short, so that one hanging request cannot make the lease expire.
        let limit = 2 * RENEWAL;
        let late = StorageError::Unreachable(format!("no answer in {}", words::duration(limit)));
        tokio::time::timeout(limit, attempt).await.unwrap_or(Err(late))
    }
}

/// Returns who holds the lease. The caller may have no permission to write, so the lease's age is
/// measured with this machine's clock.
pub async fn holder(storage: &Storage, file: &Location) -> Result<Option<LockHolder>> {
    let is_held = |seen: &ObservedLease| {
        seen.content.state == LeaseState::Held
            && words::between(seen.modified, Timestamp::now()) < EXPIRY
    };
    Ok(read_lease(storage, file).await?.filter(is_held).map(|seen| seen.content.holder))
}

/// Watches the lease, and frees it if it is not renewed. Returns false as soon as the lease
/// changes.
pub async fn free_if_not_renewed(storage: &Storage, file: &Location) -> Result<bool> {
    let Some(first) =
        read_lease(storage, file).await?.filter(|seen| seen.content.state == LeaseState::Held)
    else {
        return Ok(false);
    };
    let began = Instant::now();
    while began.elapsed() < FORCED_EXPIRY {
        tokio::time::sleep(RENEWAL / 4).await;
        if read_lease(storage, file).await?.is_none_or(|now| now.version != first.version) {
            return Ok(false);
        }
    }
    let content = LeaseContent { state: LeaseState::Freed, ..first.content };
    match storage.put_if(file, json(&content), Condition::Unchanged(first.version)).await {
        Err(StorageError::Conflict) => Ok(false),
        put => put.map(|_| true),
    }
}

async fn has_expired(storage: &Storage, file: &Location, seen: &ObservedLease) -> Result<bool> {
    let clock = file.parent().join("lock.clock");
    storage.write(&clock, Vec::from("flinkup writes this file to read the store's clock")).await?;
    let now = storage.stat(&clock).await?.modified;
    Ok(now.is_some_and(|now| words::between(seen.modified, now) > EXPIRY))
}

async fn read_lease(storage: &Storage, file: &Location) -> Result<Option<ObservedLease>> {
    let stored = match storage.get(file).await {
        Err(StorageError::Missing) => return Ok(None),
        stored => stored?,
    };
    // A lock file that was copied from disk has a different content. It counts as held, and expires
    // like any other lease.
    let unknown =
        LeaseContent { holder: LockHolder::default(), state: LeaseState::Held, writes: 0 };
    let content = serde_json::from_slice(&stored.bytes).unwrap_or(unknown);
    Ok(Some(ObservedLease { content, version: stored.version, modified: stored.modified }))
}
