//! Where a job runs.
//!
//! A target does the things that change a job. Each call is one attempt: waiting, repeating and
//! judging are the engine's. Reading is the same everywhere, through Flink's REST API.

mod launch;
mod launched;
mod local_cluster;
mod operator;
mod yarn;

use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;

pub use self::launch::LaunchRequest;
pub use self::local_cluster::LocalCluster;
pub use self::operator::{KubernetesOperator, TransitionStatus};
use crate::base::{self, JobId, Variables};
use crate::flink::{Client, Operation, Result, SavepointRequest};
use crate::runbook::{Address, Place};

/// By default each of these is the request of Flink's that has its name.
#[async_trait(?Send)]
pub trait Target {
    /// The JobManager, for evidence.
    fn flink(&self) -> &Client;

    /// What starts a job, where that is not the JobManager itself, from an upload.
    fn starter(&self) -> Option<&dyn Starter> {
        None
    }

    fn operator(&self) -> Option<&KubernetesOperator> {
        None
    }

    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.flink().request_savepoint(request).await
    }

    /// Keeps a request that has not arrived from taking effect later.
    async fn withdraw_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.flink().withdraw_savepoint(request).await
    }

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<Operation> {
        self.flink().savepoint_result(request).await
    }

    async fn cancel(&self, job: &JobId) -> Result<()> {
        self.flink().cancel(job).await
    }
}

/// A start that takes a while, and whose outcome has to be looked for.
#[async_trait(?Send)]
pub trait Starter {
    /// Whether the cluster of the job before has gone, or at least has had its time.
    async fn make_room(&self) -> Result<bool> {
        Ok(true)
    }

    /// An `Error::Flink` or an `Error::Local` means that nothing has started.
    async fn start(&self, order: &LaunchRequest<'_>) -> Result<()>;

    /// What has become of the order for this id, whichever process gave it.
    async fn arrival(&self, job: &JobId) -> Result<LaunchStatus>;

    /// Keeps that order from bearing fruit later, as far as it can.
    async fn abandon(&self, job: &JobId) -> Result<()>;
}

pub enum LaunchStatus {
    /// It was not given.
    Never,
    /// Nothing shows it, but a command may be about to give it. `is_remembered`: a job that has come
    /// and gone would show.
    Unseen {
        is_remembered: bool,
    },
    /// What it is waiting for.
    Underway(String),
    /// The job's own id can be another. `from` is a savepoint that the operator has chosen.
    There {
        job: JobId,
        from: Option<String>,
    },
    /// The cluster has a job, but nothing shows whose.
    Other(JobId),
    Failed(String),
    /// It came up, and someone has since stopped or cancelled it.
    Stopped(String),
    /// Someone else has changed it since.
    Overridden(String),
}

struct Session(Client);

impl Target for Session {
    fn flink(&self) -> &Client {
        &self.0
    }
}

/// Sends nothing yet. `connect` reaches a session cluster, and `folder` is the runbook's.
pub fn open(
    address: &Address,
    connect: &dyn Fn(&Address) -> base::Result<Client>,
    variables: &Rc<Variables>,
    folder: &Path,
) -> base::Result<Box<dyn Target>> {
    Ok(match &address.place {
        Place::Session => Box::new(Session(connect(address)?)),
        Place::Launched => Box::new(launched::Launched::new(address, variables, folder)?),
        Place::Yarn(place) => Box::new(yarn::YarnTarget::new(address, place, variables, folder)?),
        Place::Kubernetes(place) => Box::new(KubernetesOperator::new(address, place, variables)?),
    })
}
