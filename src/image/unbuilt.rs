//! Replaces `registry.rs` in a build without the feature `kubernetes`. No image can be pulled.

use std::path::Path;

use super::{FetchError, LayerId, Logins, Manifest};
use crate::base::Variables;

pub enum Repository {}

impl Repository {
    pub async fn find(_: &str, _: &Logins, _: &Variables) -> Result<(Self, Manifest), FetchError> {
        Err(FetchError::Unavailable(
            "this flinkup was built without the feature `kubernetes`".into(),
        ))
    }

    pub async fn download(&self, _: &LayerId, _: &Path) -> Result<(), FetchError> {
        match *self {}
    }
}
