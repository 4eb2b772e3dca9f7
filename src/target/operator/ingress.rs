//! Reaches the JobManager at the runbook's `cluster.url`, where an Ingress usually answers.

use std::rc::Rc;

use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Request, Response};

use super::server::ResourceClient;
use crate::flink::{ShortLivedTransport, Transport, TransportError};
use crate::runbook::ResourceKind;

pub struct Ingress {
    direct: ShortLivedTransport,
    server: Rc<ResourceClient>,
}

impl Ingress {
    pub fn new(http: reqwest::Client, server: Rc<ResourceClient>) -> Self {
        Self { direct: ShortLivedTransport(http), server }
    }
}

#[async_trait(?Send)]
impl Transport for Ingress {
    fn http(&self) -> &reqwest::Client {
        self.direct.http()
    }

    /// An Ingress gives the same reply for a JobManager that it cannot reach and for one that does
    /// not exist. The resource says which it is.
    async fn send_request(&self, request: Request) -> Result<Response, TransportError> {
        let reply = self.direct.send_request(request).await?;
        let content_type = reply.headers().get(CONTENT_TYPE);
        let is_json = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
        let (status, kind) = (reply.status(), self.server.place.kind);
        if (matches!(status.as_u16(), 502..=504) || status == 404 && !is_json)
            && kind == ResourceKind::Deployment
            && !self.server.resource().await?.is_job_manager_ready()
        {
            return Err(TransportError::Absent(format!(
                "HTTP {status}, and no JobManager is ready"
            )));
        }
        Ok(reply)
    }
}
