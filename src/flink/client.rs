//! Sends a request to Flink, retries it where that is safe, and classifies the reply.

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
/// The delays between retries, which cover only a brief outage. The caller has a deadline, and
/// handles longer outages.
const RETRY_DELAYS_MS: [u64; 4] = [100, 400, 1000, 2000];
/// A failure that lasts this long no longer counts as a brief outage.
const BRIEF_OUTAGE: Duration = Duration::from_secs(10);

pub struct Client {
    transport: Rc<dyn Transport>,
    base: Url,
    /// The name to show instead of `base`, if the transport replaces that URL.
    name: Option<String>,
    variables: Rc<Variables>,
    denied_since: Cell<Option<Instant>>,
}

impl Client {
    pub fn connect(address: &Address, variables: &Rc<Variables>) -> base::Result<Self> {
        let (http, base) = transport::connect(address, variables)?;
        Ok(Self::over(Rc::new(http), base, variables.clone()))
    }

    pub fn over(transport: Rc<dyn Transport>, base: Url, variables: Rc<Variables>) -> Self {
        Self { transport, base, name: None, variables, denied_since: Cell::default() }
    }

    /// Creates a client for a transport that finds the JobManager by itself.
    pub fn named(transport: Rc<dyn Transport>, name: String, variables: Rc<Variables>) -> Self {
        let base = "http://jobmanager.invalid".parse().expect("a valid URL");
        Self { name: Some(name), ..Self::over(transport, base, variables) }
    }

    pub fn location(&self) -> Option<Url> {
        self.transport.location()
    }

    /// Converts a transport's error. It is public for requests that go to a server other than
    /// Flink.
    pub fn transport_error(&self, error: TransportError) -> Error {
        match error {
            TransportError::NoAnswer(cause) => self.no_answer(&cause),
            TransportError::Absent(cause) => {
                Error::Absent { url: self.address(), cause: self.mask(&cause) }
            }
            TransportError::Denied(reply) => self.denied(self.mask(&reply)),
        }
    }

    /// The cluster's address without credentials, so that it is safe to show.
    pub fn address(&self) -> String {
        let path = self.base.path().trim_end_matches('/');
        let url = || format!("{}{path}", self.base.origin().ascii_serialization());
        self.mask(&self.name.clone().unwrap_or_else(url))
    }

    pub fn mask(&self, text: &str) -> String {
        self.variables.mask(text)
    }

    pub fn root_cause(&self, trace: &str) -> String {
        // The trace is masked before it is shortened. Otherwise a part of a secret could stay
        // visible.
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
        self.transport.http().request(method, url)
    }

    /// Retries `attempt` if there is no answer. Use this only for a request that is safe to repeat.
    pub(super) async fn with_retries<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let (began, mut delays) = (Instant::now(), RETRY_DELAYS_MS.into_iter());
        loop {
            match (attempt().await, delays.next()) {
                (Err(Error::NoAnswer { .. }), Some(ms)) if began.elapsed() < BRIEF_OUTAGE => {
                    tokio::time::sleep(Duration::from_millis(ms)).await;
                }
                (reply, _) => return reply,
            }
        }
    }

    /// Repeats the request once after "not found", because a standby JobManager behind the same
    /// address gives that answer to every request.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let attempt =
            async || self.send(self.request(Method::GET, path).timeout(REPLY_TIMEOUT)).await;
        match self.with_retries(attempt).await {
            Err(error) if error.is_not_found() => self.with_retries(attempt).await,
            reply => reply,
        }
    }

    /// Returns `None` only if Flink itself says that the resource does not exist, or the cluster is
    /// gone.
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
        let mut response = self
            .transport
            .send_request(request)
            .await
            .map_err(|error| self.transport_error(error))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                let limit = words::size(MAX_REPLY_BYTES as u64);
                return Err(
                    self.unexpected_reply(format!("it is larger than the limit of {limit}"))
                );
            }
            body.extend_from_slice(&chunk);
        }
        if !response.status().is_success() {
            return Err(self.error_for_status(response.status(), &body));
        }
        serde_json::from_slice(&body).map_err(|error| {
            if body.trim_ascii_start().starts_with(b"<") {
                self.denied("the reply is a web page instead of JSON, probably a login page".into())
            } else {
                self.unexpected_reply(format!("this is not Flink's REST API ({error})"))
            }
        })
    }

    fn error_for_status(&self, status: StatusCode, body: &[u8]) -> Error {
        #[derive(serde::Deserialize)]
        struct Errors {
            errors: Vec<String>,
        }
        let reply = format!("HTTP {status}");
        let from_flink = serde_json::from_slice(body).ok().and_then(|mut b: Errors| b.errors.pop());
        match (status.as_u16(), from_flink) {
            (401 | 403 | 407, _) => self.denied(reply),
            (300..=399, _) => self.denied(format!(
                "{reply}, a redirect that probably leads to a login page or to https"
            )),
            (408 | 429 | 502..=504, _) => self.no_answer(&reply),
            (status, Some(trace)) => {
                let cause = self.root_cause(trace.trim_start_matches("<Exception on server side:"));
                // The JobManager timed out while it waited for one of its own components, which may
                // still carry out the request. Or that component is gone, as the JobManager exits.
                let signs =
                    ["AskTimeoutException", "ActorNotFound", "RecipientUnreachableException"];
                if signs.iter().any(|sign| cause.starts_with(sign)) {
                    return self.no_answer(&cause);
                }
                Error::Flink { status, cause }
            }
            (413, None) => {
                self.unexpected_reply(format!("{reply}: a gateway limits the size of a request"))
            }
            (_, None) => self.unexpected_reply(format!("{reply}, which did not come from Flink")),
        }
    }

    pub(super) fn no_answer(&self, cause: &str) -> Error {
        Error::NoAnswer { url: self.address(), cause: self.mask(cause) }
    }

    fn denied(&self, reply: String) -> Error {
        let since = self.denied_since.get().unwrap_or_else(Instant::now);
        self.denied_since.set(Some(since));
        Error::Denied { url: self.address(), reply, is_lasting: since.elapsed() >= BRIEF_OUTAGE }
    }

    fn unexpected_reply(&self, reply: String) -> Error {
        Error::UnexpectedReply { url: self.address(), reply: self.mask(&reply) }
    }
}
