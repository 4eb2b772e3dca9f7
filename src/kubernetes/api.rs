//! Sends requests to the Kubernetes API server, with the credentials that kubectl would use.

use std::time::Duration;

use http::{Method, Request, Response};
use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use tokio::sync::OnceCell;

use crate::base::http::innermost;
use crate::flink::TransportError;
use crate::runbook::Kubernetes;

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Api {
    place: Kubernetes,
    client: OnceCell<Client>,
}

impl Api {
    pub fn new(place: &Kubernetes) -> Self {
        Self { place: place.clone(), client: OnceCell::new() }
    }

    /// `group` is the part of the path before the namespace, and `rest` is the part after it.
    pub async fn send(
        &self,
        method: Method,
        group: &str,
        rest: &str,
        body: Vec<u8>,
    ) -> Result<Response<Vec<u8>>, TransportError> {
        let client =
            self.client.get_or_try_init(|| self.connect()).await.map_err(TransportError::Denied)?;
        let namespace = self.place.namespace.as_deref().unwrap_or(client.default_namespace());
        let request = Request::builder()
            .method(method)
            .uri(format!("/{group}/namespaces/{namespace}/{rest}"));
        let request = request.header("content-type", "application/json").body(body.into());
        let request = request.map_err(|error| TransportError::NoAnswer(error.to_string()))?;
        let exchange = async {
            let (head, body) = client.send(request).await?.into_parts();
            Ok(Response::from_parts(head, body.collect_bytes().await?.to_vec()))
        };
        match tokio::time::timeout(REPLY_TIMEOUT, exchange).await {
            Ok(Ok(reply)) => Ok(reply),
            // The error's text is left out, because it can contain what a credential plugin has
            // printed.
            Ok(Err(kube::Error::Auth(_))) => {
                Err(TransportError::Denied("the kubeconfig gives no credentials".into()))
            }
            Ok(Err(error)) => {
                Err(TransportError::NoAnswer(format!("the API server: {}", innermost(&error))))
            }
            Err(_) => Err(TransportError::NoAnswer("the API server has timed out".into())),
        }
    }

    async fn connect(&self) -> Result<Client, String> {
        let options =
            KubeConfigOptions { context: self.place.context.clone(), ..Default::default() };
        let mut config = match Config::from_kubeconfig(&options).await {
            Ok(config) => config,
            Err(error) => (options.context.is_none().then(Config::incluster).and_then(Result::ok))
                .ok_or_else(|| {
                    format!(
                        "cannot use the kubeconfig: {}",
                        error.to_string().lines().next().unwrap_or_default()
                    )
                })?,
        };
        // A 503 is not retried, because here it means that the service has no JobManager.
        config.default_retry = false;
        Client::try_from(config).map_err(|error| match error {
            kube::Error::Auth(_) => {
                "the kubeconfig gives no credentials; run kubectl to see the cause".into()
            }
            error => format!("cannot use the kubeconfig: {}", innermost(&error)),
        })
    }
}
