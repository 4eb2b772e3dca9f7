//! Where a job runs.
//!
//! A target does the things that change a job. Each call is one attempt: waiting, repeating and
//! judging are the engine's. Reading is the same everywhere, through Flink's REST API.

mod private;
mod session;

use std::path::Path;

use async_trait::async_trait;

pub use self::private::Private;
use crate::base::JobId;
use crate::flink::{
    Client, Graph, JarId, Launch, Operation, Restore, Result, SavepointRequest, Submission,
};

#[async_trait(?Send)]
pub trait Target {
    /// The JobManager, for evidence.
    fn flink(&self) -> &Client;

    /// Puts a jar where a job can start from it at once.
    async fn stage(&self, file: &Path, name: &str, progress: &dyn Fn(u64)) -> Result<JarId>;

    /// What any flinkup has staged, each with the name that it gave.
    async fn staged(&self) -> Result<Vec<(JarId, String)>>;

    async fn unstage(&self, jar: &JarId) -> Result<()>;

    /// Builds the job's graph, and starts nothing.
    async fn graph(&self, launch: &Launch) -> Result<Graph>;

    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()>;

    /// Keeps a request that has not arrived from taking effect later.
    async fn withdraw_savepoint(&self, request: &SavepointRequest) -> Result<()>;

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<Operation>;

    async fn cancel(&self, job: &JobId) -> Result<()>;

    async fn submit(
        &self,
        launch: &Launch,
        job: &JobId,
        restore: Option<Restore<'_>>,
    ) -> Result<Submission>;
}

/// The target behind this JobManager.
pub fn at(flink: Client) -> Box<dyn Target> {
    Box::new(session::Session(flink))
}
