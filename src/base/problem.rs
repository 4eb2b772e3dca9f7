//! The one type for every error that a person reads.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// What happened, the evidence, and what to do about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub details: Vec<String>,
    pub hints: Vec<String>,
    #[serde(skip)]
    pub outage: Option<Outage>,
}

/// A cause of failure that may be gone at the next try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// The cluster has exited with its job.
    Gone,
    /// The cluster gave no answer.
    Silent,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// Returns a function for `map_err` that says "cannot `verb` `path`: cause".
    pub fn io(verb: &str, path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::new(format!("cannot {verb} {}: {error}", path.display()))
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Puts a new headline on top. The old one becomes the first detail.
    pub fn under(mut self, headline: impl Into<String>) -> Self {
        self.details.insert(0, std::mem::replace(&mut self.message, headline.into()));
        self
    }
}
