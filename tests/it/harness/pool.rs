//! Tests that run at the same time share a server. The server ends when the last of them drops it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// Each kind of server has its own lock, so a slow start delays no test that needs another kind.
pub struct Pool<Kind, Server>(Mutex<BTreeMap<Kind, Arc<Mutex<Weak<Server>>>>>);

impl<Kind: Ord, Server> Pool<Kind, Server> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn share(&self, kind: Kind, start: impl FnOnce() -> Server) -> Arc<Server> {
        let slot = self.0.lock().unwrap().entry(kind).or_default().clone();
        let mut current = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let server = current.upgrade().unwrap_or_else(|| Arc::new(start()));
        *current = Arc::downgrade(&server);
        server
    }
}
