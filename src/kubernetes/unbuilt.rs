//! Replaces `api.rs` in a build without the feature `kubernetes`. Every request fails.

use http::{Method, Response};

use crate::flink::TransportError;
use crate::runbook::Kubernetes;

pub struct Api;

impl Api {
    pub fn new(_: &Kubernetes) -> Self {
        Self
    }

    pub async fn send(
        &self,
        _: Method,
        _: &str,
        _: &str,
        _: Vec<u8>,
    ) -> Result<Response<Vec<u8>>, TransportError> {
        Err(TransportError::Denied(
            "this flinkup was built without the feature `kubernetes`".into(),
        ))
    }
}
