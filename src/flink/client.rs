//! One request, and what its reply proves.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::transport::{self, Transport, TransportError};
use super::{Error, Result, trace};
use crate::base::{self, Variables, http, words};
use crate::runbook::Address;

const MAX_REPLY_BYTES: usize = 32 << 20;
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// Rides out a blip. Longer outages are for the caller, who has a deadline.
const RETRY_DELAYS_MS: [u64; 4] = [100, 400, 1000, 2000];
/// A failure that lasts this long is no blip.
const BLIP: Duration = Duration::from_secs(10);

pub struct Client {
    wire: Rc<dyn Transport>,
    base: Url,
    /// Shown in place of a URL that the wire replaces.
    name: Option<String>,
    variables: Rc<Variables>,
    denied_since: Cell<Option<Instant>>,
}

impl Client {
    pub fn connect(address: &Address, variables: &Rc<Variables>) -> base::Result<Self> {
        let (http, base) = transport::connect(address, variables)?;
        Ok(Self::over(Rc::new(http), base, variables.clone()))
    }

    pub fn over(wire: Rc<dyn Transport>, base: Url, variables: Rc<Variables>) -> Self {
        Self { wire, base, name: None, variables, denied_since: Cell::default() }
    }

    /// For a wire that finds the JobManager by itself.
    pub fn named(wire: Rc<dyn Transport>, name: String, variables: Rc<Variables>) -> Self {
        let base = "http://jobmanager.invalid".parse().expect("a valid URL");
        Self { name: Some(name), ..Self::over(wire, base, variables) }
    }

    pub fn location(&self) -> Option<Url> {
        self.wire.location()
    }

    /// For a request that was not one to Flink.
    pub fn missed(&self, miss: TransportError) -> Error {
        match miss {
            TransportError::Silence(cause) => self.no_answer(&cause),
            TransportError::Absent(cause) => {
                Error::Absent { url: self.address(), cause: self.mask(&cause) }
            }
            TransportError::Denied(reply) => self.denied(self.mask(&reply)),
        }
    }

    /// The cluster's address, fit to show.
    pub fn address(&self) -> String {
        let path = self.base.path().trim_end_matches('/');
        let url = || format!("{}{path}", self.base.origin().ascii_serialization());
        self.mask(&self.name.clone().unwrap_or_else(url))
    }

    pub fn mask(&self, text: &str) -> String {
        self.variables.mask(text)
    }

    pub fn root_cause(&self, trace: &str) -> String {
        // Masked before it is clipped, or half a secret could be left.
        trace::root_cause(&self.mask(trace))
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request_with(method, path, &[])
    }

    pub(super) fn request_with(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.wire.http().request(method, url)
    }

    /// For a request that is safe to repeat.
    pub(super) async fn persist<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let (began, mut delays) = (Instant::now(), RETRY_DELAYS_MS.into_iter());
        loop {
            match (attempt().await, delays.next()) {
                (Err(Error::NoAnswer { .. }), Some(ms)) if began.elapsed() < BLIP => {
                    tokio::time::sleep(Duration::from_millis(ms)).await;
                }
                (reply, _) => return reply,
            }
        }
    }

    /// Asks twice before it believes that there is no such thing, since a standby JobManager behind
    /// the same address says that of everything.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let attempt =
            async || self.send(self.request(Method::GET, path).timeout(REPLY_TIMEOUT)).await;
        match self.persist(attempt).await {
            Err(error) if error.is_not_found() => self.persist(attempt).await,
            reply => reply,
        }
    }

    /// `None` only where Flink itself says that there is no such thing.
    pub(super) async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        match self.get(path).await {
            Err(error) if error.is_not_found() => Ok(None),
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
        let reply = self.exchange(request).await;
        if !matches!(reply, Err(Error::Denied { .. })) {
            self.denied_since.set(None);
        }
        reply
    }

    async fn exchange<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let broken = |error| self.no_answer(&http::cause(error));
        let request = request.build().map_err(|error| Error::Local(http::cause(error)))?;
        let mut response = self.wire.carry(request).await.map_err(|miss| self.missed(miss))?;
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
        let since = self.denied_since.get().unwrap_or_else(Instant::now);
        self.denied_since.set(Some(since));
        Error::Denied { url: self.address(), reply, is_lasting: since.elapsed() >= BLIP }
    }

    fn strange(&self, reply: String) -> Error {
        Error::Strange { url: self.address(), reply: self.mask(&reply) }
    }
}
