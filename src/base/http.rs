//! Settings and helpers that all of flinkup's HTTP clients share. Proxies are read from
//! `HTTPS_PROXY` and the related environment variables.

use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder};

use super::{Problem, Result};

pub fn builder() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("flinkup/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
}

pub fn certificates(path: &Path) -> Result<Vec<Certificate>> {
    let bytes = std::fs::read(path).map_err(Problem::io("read", path))?;
    let found = Certificate::from_pem_bundle(&bytes).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| {
        Problem::new(format!("{} holds no PEM certificate", path.display())).hint(
            "to export a certificate from a Java trust store: \
             keytool -exportcert -rfc -keystore FILE -alias NAME",
        )
    })
}

/// Returns the innermost cause, because the outer layers of an HTTP error only say "error sending
/// request".
pub fn cause(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}

pub fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
