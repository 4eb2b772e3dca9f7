//! Downloads a file from a web server.

use std::io::Write;
use std::time::Duration;

use reqwest::Certificate;
use url::Url;

use super::{Result, Storage, StorageError};
use crate::base::{http, words};

/// A download fails only if no data arrives for this long. Its total time has no limit.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

impl Storage {
    /// The certificates in `roots` are trusted in addition to those that this machine trusts.
    pub async fn download_url(
        &self,
        url: Url,
        roots: Vec<Certificate>,
        target: &mut impl Write,
        limit: u64,
    ) -> Result<()> {
        let failed = |error| StorageError::Unreachable(self.variables.mask(&http::cause(error)));
        // A redirect must not lead from https to http.
        let client =
            http::builder().https_only(url.scheme() == "https").read_timeout(STALL_TIMEOUT);
        let client = client.tls_certs_merge(roots).build().map_err(failed)?;
        let mut reply = client.get(url).send().await.map_err(failed)?;
        if reply.status() == 404 {
            return Err(StorageError::Missing);
        }
        if !reply.status().is_success() {
            return Err(StorageError::Unreachable(format!("HTTP {}", reply.status())));
        }
        let mut length = 0;
        while length.max(reply.content_length().unwrap_or(0)) <= limit {
            let Some(chunk) = reply.chunk().await.map_err(failed)? else { return Ok(()) };
            length += chunk.len() as u64;
            target.write_all(&chunk)?;
        }
        Err(too_large(limit))
    }
}

pub(super) fn too_large(limit: u64) -> StorageError {
    StorageError::Unreachable(format!("it is over the limit of {}", words::size(limit)))
}
