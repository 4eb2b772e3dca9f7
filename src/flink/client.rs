//! One request, and what its reply proves.

use std::rc::Rc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{Error, Result, trace};
use crate::base::{Variables, words};

const MAX_REPLY_BYTES: usize = 32 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// Rides out a blip. Longer outages are for the caller, who has a deadline.
const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

pub struct Client {
    http: reqwest::Client,
    base: Url,
    variables: Rc<Variables>,
}

impl Client {
    pub fn new(base: Url, variables: Rc<Variables>) -> Result<Self> {
        if let Some(password) = base.password() {
            variables.hide(&percent_encoding::percent_decode_str(password).decode_utf8_lossy());
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("flinkup/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // Flink never redirects. A gateway that does is sending us to its login page.
            .redirect(reqwest::redirect::Policy::none());
        if base.scheme() == "http" {
            // A slim container has no trust store, and plain HTTP needs none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| Error::Local(innermost(&error)))?;
        Ok(Self { http, base, variables })
    }

    /// The cluster's address, fit to show.
    pub fn address(&self) -> String {
        let path = self.base.path().trim_end_matches('/');
        self.mask(&format!("{}{path}", self.base.origin().ascii_serialization()))
    }

    pub(super) fn mask(&self, text: &str) -> String {
        self.variables.mask(text)
    }

    pub(super) fn root_cause(&self, trace: &str) -> String {
        // Masked before it is clipped, or half a secret could be left.
        trace::root_cause(&self.mask(trace))
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(path);
        self.http.request(method, url)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let mut delays = READ_RETRY_DELAYS.into_iter();
        loop {
            let reply = self.send(self.request(Method::GET, path).timeout(REPLY_TIMEOUT)).await;
            match (reply, delays.next()) {
                (Err(Error::NoAnswer { .. }), Some(delay)) => tokio::time::sleep(delay).await,
                (reply, _) => return reply,
            }
        }
    }

    /// `None` only where Flink itself says that there is no such thing.
    pub(super) async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        match self.get(path).await {
            Err(Error::Flink { status: 404, .. }) => Ok(None),
            // `/status` answers 500 for a job that it does not know.
            Err(Error::Flink { cause, .. }) if cause.starts_with("FlinkJobNotFoundException") => {
                Ok(None)
            }
            reply => reply.map(Some),
        }
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &Value,
        timeout: Duration,
    ) -> Result<T> {
        self.send(self.request(Method::POST, path).json(body).timeout(timeout)).await
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let broken = |error: reqwest::Error| self.no_answer(&innermost(&error.without_url()));
        let mut response = request.send().await.map_err(broken)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                let limit = words::size(MAX_REPLY_BYTES as u64);
                return Err(self.strange(format!("it is larger than the limit of {limit}")));
            }
            body.extend_from_slice(&chunk);
        }
        if !response.status().is_success() {
            return Err(self.refusal(response.status(), &body));
        }
        serde_json::from_slice(&body).map_err(|error| {
            if body.trim_ascii_start().starts_with(b"<") {
                self.denied(
                    "a web page came in place of JSON, which is probably a login page".into(),
                )
            } else {
                self.strange(format!("this is not Flink's REST API ({error})"))
            }
        })
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        #[derive(serde::Deserialize)]
        struct Errors {
            errors: Vec<String>,
        }
        let reply = format!("HTTP {status}");
        let from_flink = serde_json::from_slice(body).ok().and_then(|mut b: Errors| b.errors.pop());
        match (status.as_u16(), from_flink) {
            (401 | 403 | 407, _) => self.denied(reply),
            (300..=399, _) => {
                self.denied(format!("{reply}, a redirect as to a login page or to https"))
            }
            (408 | 429 | 502..=504, _) => self.no_answer(&reply),
            (status, Some(trace)) => {
                let cause = self.root_cause(trace.trim_start_matches("<Exception on server side:"));
                // The JobManager gave up waiting for one of its own parts, which may still act.
                if cause.starts_with("AskTimeoutException") {
                    return self.no_answer(&cause);
                }
                Error::Flink { status, cause }
            }
            (413, None) => self.strange(format!("{reply}: a gateway limits the size of a request")),
            (_, None) => self.strange(format!("{reply}, and not from Flink")),
        }
    }

    pub(super) fn no_answer(&self, cause: &str) -> Error {
        Error::NoAnswer { url: self.address(), cause: self.mask(cause) }
    }

    fn denied(&self, reply: String) -> Error {
        Error::Denied { url: self.address(), reply }
    }

    fn strange(&self, reply: String) -> Error {
        Error::Strange { url: self.address(), reply: self.mask(&reply) }
    }
}

/// The outer layers of an HTTP error only say "error sending request".
fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
