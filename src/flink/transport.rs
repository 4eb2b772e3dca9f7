//! How a request gets to the JobManager: TLS, credentials and headers.

use std::fs;
use std::path::Path;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::HeaderMap;
use reqwest::{Identity, Request, Response};
use url::Url;

use crate::base::{Problem, Result, Variables, http};
use crate::runbook::{self, Address, RunValues, Template};

/// Finds the JobManager and sends each request to it. The engine's tests implement this trait with
/// a model of the cluster.
#[async_trait(?Send)]
pub trait Transport {
    /// The client with which requests are built.
    fn http(&self) -> &reqwest::Client;

    async fn send_request(&self, request: Request) -> Result<Response, TransportError>;

    /// The address at which the JobManager was last found, if that address can change.
    fn location(&self) -> Option<Url> {
        None
    }
}

/// Why no reply came.
pub enum TransportError {
    NoAnswer(String),
    /// There is no cluster, and so no job.
    Absent(String),
    /// The service through which the JobManager is found requires credentials.
    Denied(String),
}

#[async_trait(?Send)]
impl Transport for reqwest::Client {
    fn http(&self) -> &reqwest::Client {
        self
    }

    async fn send_request(&self, request: Request) -> Result<Response, TransportError> {
        self.execute(request).await.map_err(|error| TransportError::NoAnswer(http::cause(error)))
    }
}

/// The transport to a cluster that exists only while its job runs.
pub struct ShortLivedTransport(pub reqwest::Client);

#[async_trait(?Send)]
impl Transport for ShortLivedTransport {
    fn http(&self) -> &reqwest::Client {
        &self.0
    }

    async fn send_request(&self, request: Request) -> Result<Response, TransportError> {
        self.0.execute(request).await.map_err(|error| {
            let cause = format!("{error:?}");
            // A DNS error also counts, because a container's host name is removed with the
            // container.
            let is_absent = error.is_connect()
                && (cause.contains("ConnectionRefused") || cause.contains("dns error"));
            (if is_absent { TransportError::Absent } else { TransportError::NoAnswer })(
                http::cause(error),
            )
        })
    }
}

/// Creates the HTTP client, and sends no request yet. Every credential is masked from now on, in
/// case a server repeats it in a reply.
pub fn connect(address: &Address, variables: &Variables) -> Result<(reqwest::Client, Url)> {
    let fill = |template: &Template| template.fill(variables, RunValues::default());
    let mut url = runbook::rest_url(&fill(&address.url)?)?;
    // Redirects are not followed. Flink never redirects, so a redirect comes from a gateway and
    // leads to its login page.
    let mut builder = http::builder().redirect(reqwest::redirect::Policy::none());
    if let Some(path) = &address.ca_file {
        builder = builder.tls_certs_only(http::certificates(path)?);
    } else if url.scheme() == "http" {
        // A slim container has no trust store, and plain HTTP needs none.
        builder = builder.tls_certs_only([]);
    }
    if let Some(certificate) = &address.client_cert {
        builder = builder.identity(identity(certificate, address.client_key.as_deref())?);
    }

    let mut headers = HeaderMap::new();
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match &address.basic_auth {
        Some([user, password]) => Some((fill(user)?, fill(password)?)),
        None => url.password().map(|password| (decode(url.username()), decode(password))),
    };
    if let Some((user, password)) = login {
        variables.hide(&password);
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        headers.extend([runbook::header("authorization", &basic)?]);
        url.set_username("").and(url.set_password(None)).expect("an http URL has a host");
    }
    for (name, value) in &address.headers {
        headers.extend([runbook::header(name, &fill(value)?)?]);
    }
    for (_, value) in headers.iter().filter(|(name, _)| runbook::is_credential(name.as_str())) {
        // Only the token is masked, without the `Bearer` or `Basic` before it.
        variables
            .hide(String::from_utf8_lossy(value.as_bytes()).rsplit(' ').next().unwrap_or_default());
    }
    let client = builder.default_headers(headers).build();
    Ok((client.map_err(|error| Problem::new(http::cause(error)).under("cannot set up TLS"))?, url))
}

fn identity(certificate: &Path, key: Option<&Path>) -> Result<Identity> {
    let mut pem = Vec::new();
    for path in [certificate].into_iter().chain(key) {
        pem.extend(fs::read(path).map_err(Problem::io("read", path))?);
        pem.push(b'\n');
    }
    Identity::from_pem(&pem).map_err(|_| {
        Problem::new(
            "`client-cert` and `client-key` are not a PEM certificate and an unencrypted PEM key",
        )
        .hint("to convert a PKCS#12 key store: openssl pkcs12 -in FILE -noenc -out client.pem")
        .hint(
            "to convert a JKS key store to PKCS#12 first: \
             keytool -importkeystore -srckeystore FILE -destkeystore FILE.p12",
        )
    })
}
