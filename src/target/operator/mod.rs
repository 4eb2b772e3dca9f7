//! A job that the Flink Kubernetes Operator runs.
//!
//! The job is stopped by suspending its resource, and started by a second write, so that the
//! savepoint is recorded in between.
//! The resource is never deleted, and Flink is never asked to end the job.

mod ingress;
mod intent;
mod pods;
mod rollout;
mod server;
mod settling;
mod start;
mod stop;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::ingress::Ingress;
use self::intent::Intent;
pub use self::pods::PodEvidence;
use self::server::ResourceClient;
pub use self::start::TransitionStatus;
use super::{Capabilities, LaunchEvidence, LaunchRequest, LaunchStatus, PreparedArtifact, Target};
use crate::base::{self, JobId, Variables};
use crate::flink::{self, Client, Error, Result, SavepointMode, SavepointRequest, SavepointStatus};
use crate::kubernetes::{BlueGreenDeployments, Quota, Resource, spec};
use crate::runbook::{Address, Kubernetes, ResourceKind};

/// The operator writes the status often, and each of its writes makes ours fail with a conflict.
const WRITE_ATTEMPTS: usize = 10;
/// The pause between two requests. The API server is shared, and the operator takes seconds anyway.
const REQUEST_PAUSE: Duration = Duration::from_millis(100);
/// The longest time for which an error is taken to be a passing one. Within it, the kubelet tries
/// three times to pull an image.
const LONGEST_PATIENCE: Duration = Duration::from_secs(60);

pub struct KubernetesOperator {
    flink: Client,
    server: Rc<ResourceClient>,
    variables: Rc<Variables>,
    /// For how long an error of the kind `ErrorKind::Retried` may last, and when it began.
    patience: Duration,
    retried_since: Cell<Option<Instant>>,
    /// When Flink last showed that the requested stop was in progress.
    stopping_at: Cell<Option<Instant>>,
}

/// A resource of the Kubernetes operator, as it was when it was read.
#[derive(Clone)]
pub struct ResourceState {
    pub resource: Resource,
    /// The two FlinkDeployments of a FlinkBlueGreenDeployment.
    pub colours: BlueGreenDeployments,
}

impl ResourceState {
    /// The resource whose job is the active one.
    pub fn runner(&self) -> &Resource {
        self.colours.active.as_ref().unwrap_or(&self.resource)
    }

    /// The spec that the runbook's edits are applied to.
    pub fn stated_spec(&self) -> Value {
        intent::stated_spec(&self.resource)
    }

    /// The spec that the job runs with. After an aborted transition, the resource states another.
    pub fn running_spec(&self) -> Value {
        let mut running = self.stated_spec();
        if let (Some(child), "FAILING") = (&self.colours.active, self.resource.job_state()) {
            let mut own = spec::normalized(child.spec().clone());
            // The operator puts the colour in front of a child's ingress.
            json_patch::merge(&mut own, &json!({"ingress": spec::deployment(&running)["ingress"]}));
            *spec::deployment_mut(&mut running) = own;
        }
        running
    }
}

#[async_trait(?Send)]
impl Target for KubernetesOperator {
    fn flink(&self) -> &Client {
        &self.flink
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            ends_with_job: self.kind() != ResourceKind::SessionJob,
            replaces_cluster: self.kind() == ResourceKind::Deployment,
            stops_by_suspension: true,
            restores_only_its_own_stop: self.kind() == ResourceKind::SessionJob,
            replaces_by_transition: self.kind() == ResourceKind::BlueGreen,
            ..Default::default()
        }
    }

    async fn resource(&self) -> Result<Option<ResourceState>> {
        let resource = self.read().await?;
        Ok(Some(ResourceState { colours: self.colours(&resource).await?, resource }))
    }

    async fn try_out(&self, request: &LaunchRequest<'_>) -> base::Result<LaunchEvidence> {
        let PreparedArtifact::Resource { spec, .. } = request.artifact else {
            return Err(base::Problem::new(start::NOT_A_RESOURCE));
        };
        let quotas = match self.kind() {
            ResourceKind::BlueGreen => self.server.quotas().await.as_ref().map(Quota::all_in),
            ResourceKind::Deployment | ResourceKind::SessionJob => None,
        };
        // A session job's arguments are sent by REST.
        let uses_old_config_file = self.kind() != ResourceKind::SessionJob;
        let dry_run = Some(self.dry_run(spec).await);
        Ok(LaunchEvidence { uses_old_config_file, dry_run, quotas, ..Default::default() })
    }

    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        match request.mode {
            SavepointMode::KeepRunning => self.flink.request_savepoint(request).await,
            SavepointMode::Stop | SavepointMode::Drain => {
                self.suspend_with_savepoint(request).await
            }
        }
    }

    async fn withdraw_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.withdraw_suspension(request).await
    }

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<SavepointStatus> {
        if request.mode == SavepointMode::KeepRunning {
            return self.flink.savepoint_result(request).await;
        }
        self.suspension_result(request).await
    }

    async fn cancel(&self, job: &JobId) -> Result<()> {
        self.suspend_with_cancel(job).await
    }

    async fn start(&self, request: &LaunchRequest<'_>) -> Result<LaunchStatus> {
        match self.write_spec(request).await {
            Ok(()) => Ok(LaunchStatus::InProgress("the new spec has been written".into())),
            Err(Error::Flink { cause, .. } | Error::Local(cause)) => {
                Ok(LaunchStatus::Failed(cause))
            }
            Err(error) => Err(error),
        }
    }

    async fn launch_status(&self, job: &JobId) -> Result<LaunchStatus> {
        self.status_of_spec(job).await
    }

    async fn transition_status(&self) -> Result<TransitionStatus> {
        self.status_of_transition().await
    }

    async fn rollout_status(&self) -> Result<Option<LaunchStatus>> {
        self.status_of_rollout().await.map(Some)
    }

    async fn pods(&self, spec: &Value) -> Result<PodEvidence> {
        self.server.pod_evidence(spec).await.map_err(|miss| self.flink.transport_error(miss))
    }

    async fn end_run(&self, has_restored: bool) -> Result<()> {
        // Otherwise every later upgrade could drop state without a word.
        let forbid_dropping = |live: &Resource| {
            let mut spec = live.spec().clone();
            let allows = &mut spec::deployment_mut(&mut spec)["job"]["allowNonRestoredState"];
            let is_due = has_restored && std::mem::replace(allows, false.into()) == true;
            Ok(is_due.then(|| Intent::kept(live, spec)))
        };
        self.write(false, forbid_dropping).await?;
        self.write(false, |live| Ok(server::without_own_fields(live))).await
    }
}

impl KubernetesOperator {
    pub(super) fn new(
        address: &Address,
        place: &Kubernetes,
        variables: &Rc<Variables>,
    ) -> base::Result<Self> {
        let server = Rc::new(ResourceClient::new(
            place,
            flink::connect(&"http://jobmanager.invalid".into(), variables)?.0,
        ));
        let flink = if address.url.as_text() == Some("") {
            Client::named(server.clone(), place.to_string(), variables.clone())
        } else {
            let (http, url) = flink::connect(address, variables)?;
            Client::over(Rc::new(Ingress::new(http, server.clone())), url, variables.clone())
        };
        let patience =
            address.start_timeout.map_or(LONGEST_PATIENCE, |it| LONGEST_PATIENCE.min(it / 4));
        let (retried_since, stopping_at) = Default::default();
        let variables = variables.clone();
        Ok(Self { flink, server, variables, patience, retried_since, stopping_at })
    }

    pub(super) async fn list(&self) -> Result<Vec<Resource>> {
        self.server.list().await.map_err(|miss| self.flink.transport_error(miss))
    }

    fn kind(&self) -> ResourceKind {
        self.server.place.kind
    }

    /// The secrets in the resource's spec are masked from now on.
    async fn read(&self) -> Result<Resource> {
        let resource =
            self.server.resource().await.map_err(|miss| self.flink.transport_error(miss))?;
        let (spec, options) = (resource.spec(), spec::options(resource.spec()));
        for (_, secret) in options.plain_secrets(&[], Some(spec)) {
            self.variables.hide(secret);
        }
        Ok(resource)
    }

    async fn colours(&self, resource: &Resource) -> Result<BlueGreenDeployments> {
        if self.kind() != ResourceKind::BlueGreen {
            return Ok(BlueGreenDeployments::default());
        }
        self.server.colours(resource).await.map_err(|miss| self.flink.transport_error(miss))
    }

    /// Has the API server and its webhooks judge a spec, and returns their objection.
    async fn dry_run(&self, spec: &Value) -> Result<Option<String>> {
        let change =
            |live: &Resource| Ok(Some(live.with_spec(start::with_current_nonces(spec, live))));
        match self.write(true, change).await {
            Err(Error::Flink { cause, .. }) => Ok(Some(cause)),
            result => result.map(|()| None),
        }
    }

    /// `change` gets the current resource. It returns the changed one, or `None` to write nothing.
    async fn write(
        &self,
        is_dry_run: bool,
        change: impl Fn(&Resource) -> Result<Option<Resource>>,
    ) -> Result<()> {
        for _ in 0..WRITE_ATTEMPTS {
            let Some(changed) = change(&self.read().await?)? else { return Ok(()) };
            match self
                .server
                .replace(&changed, is_dry_run)
                .await
                .map_err(|miss| self.flink.transport_error(miss))?
            {
                Ok(_) => return Ok(()),
                Err((409, _)) => tokio::time::sleep(REQUEST_PAUSE).await,
                Err((_, message)) => return Err(self.refusal(&message)),
            }
        }
        Err(self.flink.transport_error(flink::TransportError::NoAnswer(
            "the resource changes faster than it can be written".into(),
        )))
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::Flink { status: 400, cause: self.masked(cause) }
    }

    fn masked(&self, text: &str) -> String {
        base::words::clipped(&self.variables.mask(text), 600)
    }
}
