//! Where a job runs: on a session cluster, under a launch command, on YARN or under the Kubernetes
//! operator.
//!
//! A target does everything that changes a job. Each call is one try: waiting, retrying and judging
//! are left to the engine. Reading is the same on every target, through Flink's REST API. The
//! engine never asks which kind of target it has, only what that target can do.

mod command;
mod launch;
mod launched;
mod local_cluster;
mod operator;
mod session;
mod yarn;

use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
use serde_json::Value;

use self::command::LaunchCommand;
#[cfg(test)]
pub use self::command::{CommandRunner, CommandStatus};
pub use self::launch::{LaunchEvidence, LaunchRequest, LaunchStatus, PreparedArtifact};
pub use self::launched::Launched;
pub use self::local_cluster::LocalCluster;
use self::operator::KubernetesOperator;
pub use self::operator::{PodEvidence, ResourceState, TransitionStatus};
pub use self::session::Session;
use crate::base::{self, JobId, Variables};
use crate::flink::{self, Client, Result, SavepointRequest, SavepointStatus, ShortLivedTransport};
use crate::kubernetes::Resource;
use crate::runbook::{Address, Kubernetes, Place};

/// The ways in which targets differ.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// The JobManager takes uploaded jars, so flinkup's probe and launcher can run there.
    pub takes_uploads: bool,
    /// A job id is accepted only once, so it is safe to repeat a submit that got no answer.
    pub has_idempotent_submits: bool,
    /// The cluster is created for one job, with that job's Flink, and it ends when the job ends.
    pub ends_with_job: bool,
    /// A start deletes the cluster of the job before it, so that job cannot come back afterwards.
    pub replaces_cluster: bool,
    /// A stop is a suspension: it stays in force until it has succeeded or has been withdrawn, and
    /// its savepoint goes to the directory that the job's own options name.
    pub stops_by_suspension: bool,
    /// After a stop with a savepoint, the next job can start only from that very savepoint.
    pub restores_only_its_own_stop: bool,
    /// The target itself starts the new job next to the old one, and deletes the old one later.
    pub replaces_by_transition: bool,
}

/// By default, the methods that stop a job send Flink's own request of the same name.
#[async_trait(?Send)]
pub trait Target {
    /// The client for the JobManager's REST API.
    fn flink(&self) -> &Client;

    fn capabilities(&self) -> Capabilities;

    /// The resource that describes the job, if the target has one.
    async fn resource(&self) -> Result<Option<ResourceState>> {
        Ok(None)
    }

    /// What is known about the pods that run, or would run, this spec of the resource.
    async fn pods(&self, _spec: &Value) -> Result<PodEvidence> {
        Ok(PodEvidence::default())
    }

    /// Finds out for preflight whether this request could be sent, and changes nothing.
    async fn try_out(&self, _request: &LaunchRequest<'_>) -> base::Result<LaunchEvidence> {
        Ok(LaunchEvidence::default())
    }

    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.flink().request_savepoint(request).await
    }

    /// Keeps a request that has not arrived yet from taking effect later.
    async fn withdraw_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.flink().withdraw_savepoint(request).await
    }

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<SavepointStatus> {
        self.flink().savepoint_result(request).await
    }

    async fn cancel(&self, job: &JobId) -> Result<()> {
        self.flink().cancel(job).await
    }

    /// This is false while the cluster of the previous job is still shutting down.
    async fn is_ready_to_start(&self) -> Result<bool> {
        Ok(true)
    }

    /// An error means that the request may or may not have arrived.
    async fn start(&self, request: &LaunchRequest<'_>) -> Result<LaunchStatus>;

    /// What has become of the launch request for this job id, whichever process sent it.
    async fn launch_status(&self, job: &JobId) -> Result<LaunchStatus>;

    /// What has become of the resource's spec, whoever wrote it. Other targets cannot tell.
    async fn rollout_status(&self) -> Result<Option<LaunchStatus>> {
        Ok(None)
    }

    /// Keeps that request from starting a job later, as far as the target can.
    async fn abandon_launch(&self, _job: &JobId) -> Result<()> {
        Ok(())
    }

    /// A target that does not replace jobs by a transition never has one in progress.
    async fn transition_status(&self) -> Result<TransitionStatus> {
        Ok(TransitionStatus::Done)
    }

    /// Removes what the target needed only for this run. With `has_restored`, the last job that was
    /// started no longer depends on its savepoint.
    async fn end_run(&self, _has_restored: bool) -> Result<()> {
        Ok(())
    }
}

/// Sends nothing yet. `folder` holds the runbook.
pub fn open(
    address: &Address,
    variables: &Rc<Variables>,
    folder: &Path,
) -> base::Result<Box<dyn Target>> {
    Ok(match &address.place {
        Place::Session => Box::new(Session(Client::connect(address, variables)?)),
        Place::Launched => {
            let (flink, runner) =
                (short_lived(address, variables)?, Box::<LaunchCommand>::default());
            Box::new(Launched::new(flink, runner, variables, folder))
        }
        Place::Yarn(place) => yarn::open(address, place, variables, folder)?,
        Place::Kubernetes(place) => Box::new(KubernetesOperator::new(address, place, variables)?),
    })
}

/// The resources of this kind in this namespace, whatever their names are.
pub async fn resources_like(
    place: &Kubernetes,
    variables: &Rc<Variables>,
) -> base::Result<Vec<Resource>> {
    Ok(KubernetesOperator::new(&"".into(), place, variables)?.list().await?)
}

/// The client for a cluster that ends with its job. To it, a refused connection means "no job".
fn short_lived(address: &Address, variables: &Rc<Variables>) -> base::Result<Client> {
    let (http, url) = flink::connect(address, variables)?;
    Ok(Client::over(Rc::new(ShortLivedTransport(http)), url, variables.clone()))
}
