//! Reads and writes the resource, and reaches its JobManager through the API server's proxy.

use std::cell::RefCell;

use async_trait::async_trait;
use reqwest::{Method, Request, Response};
use serde_json::{Value, json};

use super::settling::Settling;
use crate::base::JobId;
use crate::flink::{Transport, TransportError};
use crate::kubernetes::{Api, BlueGreenDeployments, Resource, spec};
use crate::runbook::{Kubernetes, ResourceKind};

const GROUP: &str = "apis/flink.apache.org/v1beta1";
const FIELD_MANAGER: &str = "flinkup";

pub struct ResourceClient {
    pub place: Kubernetes,
    api: Api,
    http: reqwest::Client,
    /// The route to the active cluster comes first.
    routes: RefCell<Vec<ServiceRoute>>,
    settling: Settling,
}

#[derive(Clone)]
struct ServiceRoute {
    /// The form is the one that the proxy takes: `scheme:name:port`.
    service: String,
    job: Option<JobId>,
}

/// The HTTP status and the message with which the API server has refused a request.
pub type ApiRejection = (u16, String);

impl ResourceClient {
    pub fn new(place: &Kubernetes, http: reqwest::Client) -> Self {
        let (routes, settling) = Default::default();
        Self { place: place.clone(), api: Api::new(place), http, routes, settling }
    }

    pub async fn resource(&self) -> Result<Resource, TransportError> {
        let found = self.find(self.place.kind, &self.place.name).await?;
        found
            .inspect(|live| self.settling.note(live))
            .ok_or_else(|| TransportError::NoAnswer("the API server has no such resource".into()))
    }

    pub async fn colours(&self, parent: &Resource) -> Result<BlueGreenDeployments, TransportError> {
        let child = async |colour| {
            self.find(ResourceKind::Deployment, &format!("{}-{colour}", parent.name())).await
        };
        let [active, other] = parent.colours();
        Ok(BlueGreenDeployments { active: child(active).await?, other: child(other).await? })
    }

    /// This succeeds only if nobody has written the resource since it was read. A field that the
    /// schema lacks is an error.
    pub async fn replace(
        &self,
        resource: &Resource,
        is_dry_run: bool,
    ) -> Result<Result<Value, ApiRejection>, TransportError> {
        if !is_dry_run {
            self.settling.wait().await;
        }
        let (kind, dry_run) =
            (self.place.kind.singular(), if is_dry_run { "&dryRun=All" } else { "" });
        let path = format!(
            "{kind}s/{}?fieldManager={FIELD_MANAGER}&fieldValidation=Strict{dry_run}",
            self.place.name
        );
        self.ask(Method::PUT, GROUP, &path, resource.0.to_string().into()).await
    }

    pub async fn quotas(&self) -> Option<Value> {
        self.core("resourcequotas").await
    }

    /// Reads an object of Kubernetes itself. flinkup's role need not allow that.
    pub async fn core(&self, path: &str) -> Option<Value> {
        self.ask(Method::GET, "api/v1", path, Vec::new()).await.ok()?.ok()
    }

    /// The resources of this client's kind. Older versions do not define every kind.
    pub async fn list(&self) -> Result<Vec<Resource>, TransportError> {
        let path = format!("{}s", self.place.kind.singular());
        let list = self.ask(Method::GET, GROUP, &path, Vec::new()).await?.unwrap_or_default();
        Ok(list["items"].as_array().into_iter().flatten().cloned().map(Resource).collect())
    }

    async fn find(
        &self,
        kind: ResourceKind,
        name: &str,
    ) -> Result<Option<Resource>, TransportError> {
        match self
            .ask(Method::GET, GROUP, &format!("{}s/{name}", kind.singular()), Vec::new())
            .await?
        {
            Ok(json) => Ok(Some(Resource(json))),
            Err((404, _)) => Ok(None),
            Err((_, message)) => Err(TransportError::NoAnswer(message)),
        }
    }

    async fn ask(
        &self,
        method: Method,
        group: &str,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Result<Value, ApiRejection>, TransportError> {
        let reply = self.api.send(method, group, path, body).await?;
        let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let message =
            || json["message"].as_str().map_or(format!("HTTP {}", reply.status()), Into::into);
        match reply.status().as_u16() {
            200..=299 if json.is_object() => Ok(Ok(json)),
            401 => Err(TransportError::Denied(message())),
            // An admission webhook says 403 as well.
            403 if message().contains(" cannot ") => Err(TransportError::Denied(message())),
            status @ (400 | 403 | 404 | 409 | 422) => Ok(Err((status, message()))),
            _ => Err(TransportError::NoAnswer(format!("the API server: {}", message()))),
        }
    }

    /// The FlinkDeployments whose clusters can run the job. The active one comes first.
    pub async fn clusters(&self) -> Result<Vec<Resource>, TransportError> {
        let own = self.resource().await?;
        Ok(match (self.place.kind, own.text("/spec/deploymentName")) {
            (ResourceKind::BlueGreen, _) => {
                let BlueGreenDeployments { active, other } = self.colours(&own).await?;
                active.into_iter().chain(other).collect()
            }
            (_, Some(session)) => {
                Vec::from_iter(self.find(ResourceKind::Deployment, session).await?)
            }
            _ => vec![own],
        })
    }

    async fn reroute(&self) -> Result<Vec<ServiceRoute>, TransportError> {
        let route = |cluster: &Resource| {
            let config = spec::config(cluster.spec());
            let is_on = |key| config.get(key).map(|value: &String| value == "true");
            let has_tls =
                is_on("security.ssl.rest.enabled").or(is_on("security.ssl.enabled")) == Some(true);
            let service =
                format!("{}:{}-rest:rest", if has_tls { "https" } else { "http" }, cluster.name());
            ServiceRoute { service, job: cluster.job() }
        };
        let routes: Vec<_> = self.clusters().await?.iter().map(route).collect();
        self.routes.replace(routes.clone());
        Ok(routes)
    }

    async fn forward(
        &self,
        route: &ServiceRoute,
        request: &Request,
    ) -> Result<http::Response<Vec<u8>>, TransportError> {
        let path = format!(
            "services/{}/proxy{}",
            route.service,
            &request.url()[url::Position::BeforePath..]
        );
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default().to_vec();
        let reply = self.api.send(request.method().clone(), "api/v1", &path, body).await?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let Some(message) = json["message"].as_str().filter(|_| json["kind"] == "Status") else {
            return Ok(reply);
        };
        let is_refused = message.contains("no endpoints") || message.contains("connection refused");
        Err(match reply.status().as_u16() {
            401 | 403 => TransportError::Denied(message.into()),
            status if status == 404 || is_refused => TransportError::Absent(message.into()),
            _ => TransportError::NoAnswer(message.into()),
        })
    }

    /// The jobs of both colours, as if they were one cluster's.
    async fn overview(&self, request: &Request) -> Result<http::Response<Vec<u8>>, TransportError> {
        let mut jobs = Vec::new();
        for route in self.reroute().await? {
            match self.forward(&route, request).await {
                Ok(reply) if reply.status().is_success() => {
                    let mut json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
                    jobs.extend(
                        json.get_mut("jobs")
                            .and_then(Value::as_array_mut)
                            .map(std::mem::take)
                            .unwrap_or_default(),
                    );
                }
                Err(TransportError::Absent(_)) => {}
                other => return other,
            }
        }
        Ok(http::Response::new(json!({"jobs": jobs}).to_string().into()))
    }
}

/// The resource without the record of the fields that flinkup has written, if it has one. With
/// that record, the owner's next server-side apply would fail with a conflict.
pub fn without_own_fields(live: &Resource) -> Option<Resource> {
    let mut changed = live.clone();
    let managers = changed.0.pointer_mut("/metadata/managedFields")?.as_array_mut()?;
    managers.retain(|it| it["manager"] != FIELD_MANAGER);
    (changed.0 != live.0).then_some(changed)
}

#[async_trait(?Send)]
impl Transport for ResourceClient {
    fn http(&self) -> &reqwest::Client {
        &self.http
    }

    async fn send_request(&self, request: Request) -> Result<Response, TransportError> {
        let path = request.url().path();
        if self.place.kind == ResourceKind::BlueGreen && path == "/jobs/overview" {
            return self.overview(&request).await.map(Into::into);
        }
        let known = Some(self.routes.borrow().clone()).filter(|routes| !routes.is_empty());
        let routes = match known {
            Some(routes) => routes,
            None => self.reroute().await?,
        };
        let own = routes
            .iter()
            .find(|route| route.job.as_ref().is_some_and(|job| path.contains(&job.to_string())));
        let route = own
            .or(routes.first())
            .ok_or(TransportError::Absent("it has no FlinkDeployment".into()))?;
        let reply = self.forward(route, &request).await;
        reply.map(Into::into).inspect_err(|_| drop(self.routes.take()))
    }
}
