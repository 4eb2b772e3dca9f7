//! A cluster's address, and the credentials for it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Place, RunValues, Runbook, Template, file, secrets};
use crate::base::{Problem, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Address {
    /// This is empty if the JobManager is found through `place`.
    pub url: Template,
    pub place: Place,
    #[serde(with = "humantime_serde")]
    pub start_timeout: Option<Duration>,
    pub headers: BTreeMap<String, Template>,
    /// The user and the password.
    pub basic_auth: Option<[Template; 2]>,
    pub ca_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

/// Credentials and headers are not compared, because each person can use different ones for the
/// same cluster.
impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        let own = self.place.identity();
        own == other.place.identity() && (own.is_some() || self.url == other.url)
    }
}

impl From<&str> for Address {
    fn from(url: &str) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

impl Address {
    /// Returns a copy that is safe to record in the journal. It leaves out each credential that was
    /// written literally or came from a plain `${VARIABLE}`.
    pub fn recordable(&self) -> Self {
        let mut copy = self.clone();
        copy.headers.retain(|name, value| value.has_secret() || !secrets::is_credential(name));
        copy.basic_auth.take_if(|[_, password]| !password.has_secret());
        copy
    }
}

/// Checks a REST address. The error messages never quote the address, because it may contain a
/// password.
pub fn rest_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Problem::new("this is not an http or https URL")
            .hint("give the JobManager's REST address, as in http://localhost:8081")
    })?;
    if url.query().is_some() {
        return Err(Problem::new("a REST address cannot have a query (`?...`)"));
    }
    Ok(url)
}

/// Checks an HTTP header. The value is trimmed, because a token that was read from a file often
/// ends in a newline.
pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let name = name
        .parse()
        .map_err(|_| Problem::new(format!("`{name}` is not a valid HTTP header name")))?;
    let value = value.trim().parse();
    Ok((name, value.map_err(|_| Problem::new("a header cannot contain a control character"))?))
}

impl Runbook {
    pub(super) fn address(
        &self,
        keys: Option<&file::ClusterKeys>,
        key: &str,
        is_launched: bool,
    ) -> Result<Address> {
        let Some(keys) =
            keys.filter(|it| it.url.is_some() || it.yarn.is_some() || it.kubernetes.is_some())
        else {
            return Err(self.whole(Problem::new(format!("the key `{key}.url` is missing"))));
        };
        let fill = |template: &Template| template.fill(&self.variables, RunValues::default());
        let url = self.optional(&keys.url)?.unwrap_or_default();
        if let Some(scalar) = &keys.url {
            let parsed =
                fill(&url).and_then(|text| rest_url(&text)).map_err(|p| self.at(scalar, p))?;
            if parsed.password().is_some() && !url.has_secret() {
                let problem = Problem::new(
                    "this URL contains a password, which flinkup would store in its records",
                )
                .hint("write the password as `${secret:VARIABLE}`");
                return Err(self.at(scalar, problem));
            }
        }
        let headers = self.map(&keys.headers)?;
        for (name, scalar) in keys.headers.iter().flatten() {
            header(name, &fill(&headers[name])?).map_err(|problem| self.at(scalar, problem))?;
        }
        let basic_auth = match &keys.basic_auth {
            Some(auth) => Some([self.read(&auth.user)?, self.read(&auth.password)?]),
            None => None,
        };
        if let (None, Some(key)) = (&keys.client_cert, &keys.client_key) {
            return Err(self.at(key, Problem::new("`client-key` needs `client-cert`")));
        }
        let path =
            |scalar: &Option<_>| scalar.as_ref().map(|path| self.local_path(path)).transpose();
        Ok(Address {
            url,
            place: self.place(keys, is_launched)?,
            start_timeout: self.optional(&keys.start_timeout)?,
            headers,
            basic_auth,
            ca_file: path(&keys.ca_file)?,
            client_cert: path(&keys.client_cert)?,
            client_key: path(&keys.client_key)?,
        })
    }
}
