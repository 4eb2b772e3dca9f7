//! A lock in an object store: one small file, which only conditional writes change.
//!
//! No two machines' clocks are compared. An age is read off the store's own clock, and a silence is
//! timed by whoever watches it.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::lock::{LockHolder, RENEWAL, json};
use crate::base::{RunId, words};
use crate::storage::{Condition, Error, Location, Result, Storage, Version};

/// With no renewal for this long, anyone may take it.
const EXPIRY: Duration = Duration::from_secs(60);
/// With none for this long, a person may.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Lease {
    storage: Rc<Storage>,
    file: Location,
    seen: Mutex<Seen>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Content {
    holder: LockHolder,
    state: LeaseState,
    /// A version is a hash of the content, so each write has to differ.
    writes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum LeaseState {
    Held,
    Released,
    /// By someone who found the holder dead.
    Freed,
}

struct Seen {
    content: Content,
    version: Version,
    modified: Timestamp,
}

impl Lease {
    /// Also returns the last owner, if that never let go. The inner error is who holds it.
    pub async fn take(
        storage: &Rc<Storage>,
        file: &Location,
        holder: &LockHolder,
    ) -> Result<std::result::Result<(Self, Option<RunId>), LockHolder>> {
        let (condition, predecessor) = match look(storage, file).await? {
            None => (Condition::Absent, None),
            Some(seen)
                if seen.content.state == LeaseState::Held
                    && !has_expired(storage, file, &seen).await? =>
            {
                return Ok(Err(seen.content.holder));
            }
            Some(Seen { content: Content { holder, state, .. }, version, .. }) => {
                (Condition::Unchanged(version), holder.id.filter(|_| state != LeaseState::Released))
            }
        };
        let content = Content { holder: holder.clone(), state: LeaseState::Held, writes: 0 };
        match storage.put_if(file, json(&content), condition).await {
            // The conflict may be with a repeat of this very write.
            Ok(_) | Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
        let seen = look(storage, file).await?.ok_or(Error::Missing)?;
        if seen.content.holder != *holder {
            return Ok(Err(seen.content.holder));
        }
        // Some S3 servers accept a condition and ignore it. Two runs could then both hold this.
        let released = Content { state: LeaseState::Released, ..content };
        if storage.put_if(file, json(&released), Condition::Absent).await.is_ok() {
            return Err(Error::Unreachable("this store ignores conditional writes".into()));
        }
        Ok(Ok((
            Self { storage: storage.clone(), file: file.clone(), seen: seen.into() },
            predecessor,
        )))
    }

    /// Whether it is still ours.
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
                    Content { state, writes: seen.content.writes + 1, ..seen.content.clone() };
                let condition = Condition::Unchanged(seen.version.clone());
                match self.storage.put_if(&self.file, json(&content), condition).await {
                    Ok(version) => {
                        (seen.content, seen.version) = (content, version);
                        return Ok(true);
                    }
                    Err(Error::Conflict) => match look(&self.storage, &self.file).await? {
                        // An own write has landed after all.
                        Some(now)
                            if now.content.holder == content.holder
                                && now.content.state == LeaseState::Held =>
                        {
                            *seen = now;
                        }
                        _ => return Ok(false),
                    },
                    Err(error) => return Err(error),
                }
            }
        };
        // One request that hangs must not cost the lease.
        let patience = 2 * RENEWAL;
        let late = Error::Unreachable(format!("no answer in {}", words::duration(patience)));
        tokio::time::timeout(patience, attempt).await.unwrap_or(Err(late))
    }
}

/// For someone who only looks, and may have no leave to write. It goes by this machine's clock.
pub async fn holder(storage: &Storage, file: &Location) -> Result<Option<LockHolder>> {
    let is_held = |seen: &Seen| {
        seen.content.state == LeaseState::Held
            && words::between(seen.modified, Timestamp::now()) < EXPIRY
    };
    Ok(look(storage, file).await?.filter(is_held).map(|seen| seen.content.holder))
}

/// Returns false as soon as the lease changes.
pub async fn free_if_silent(storage: &Storage, file: &Location) -> Result<bool> {
    let Some(first) =
        look(storage, file).await?.filter(|seen| seen.content.state == LeaseState::Held)
    else {
        return Ok(false);
    };
    let began = Instant::now();
    while began.elapsed() < SILENCE {
        tokio::time::sleep(RENEWAL / 4).await;
        if look(storage, file).await?.is_none_or(|now| now.version != first.version) {
            return Ok(false);
        }
    }
    let content = Content { state: LeaseState::Freed, ..first.content };
    match storage.put_if(file, json(&content), Condition::Unchanged(first.version)).await {
        Err(Error::Conflict) => Ok(false),
        put => put.map(|_| true),
    }
}

async fn has_expired(storage: &Storage, file: &Location, seen: &Seen) -> Result<bool> {
    let clock = file.parent().join("lock.clock");
    storage.write(&clock, Vec::from("the time of this file is the store's")).await?;
    let now = storage.stat(&clock).await?.modified;
    Ok(now.is_some_and(|now| words::between(seen.modified, now) > EXPIRY))
}

async fn look(storage: &Storage, file: &Location) -> Result<Option<Seen>> {
    let stored = match storage.get(file).await {
        Err(Error::Missing) => return Ok(None),
        stored => stored?,
    };
    // As a folder that was copied from disk has it. It expires like any other.
    let unknown = Content { holder: LockHolder::default(), state: LeaseState::Held, writes: 0 };
    let content = serde_json::from_slice(&stored.bytes).unwrap_or(unknown);
    Ok(Some(Seen { content, version: stored.version, modified: stored.modified }))
}
