//! A thread that repeats its work until it is dropped.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub struct Repeating(Option<(Sender<()>, JoinHandle<()>)>);

impl Repeating {
    pub fn every(pause: Duration, mut work: impl FnMut() + Send + 'static) -> Self {
        let (sender, end) = mpsc::channel();
        let thread = thread::spawn(move || {
            while end.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                work();
            }
        });
        Self(Some((sender, thread)))
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        let (sender, thread) = self.0.take().unwrap();
        drop(sender);
        // If the thread has panicked, the panic has already been printed.
        let _ = thread.join();
    }
}
