//! Where a job runs.
//!
//! A target does the things that change a job. Each call is one attempt: waiting, repeating and
//! judging are the engine's. Reading is the same everywhere, through Flink's REST API.

mod session;

use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;

use crate::base::{self, JobId, Variables};
use crate::flink::{
    Client, Graph, JarId, Launch, Operation, Restore, Result, SavepointRequest, Submission,
};
use crate::runbook::{self, RunValues, Template};

#[async_trait(?Send)]
pub trait Target {
    /// The JobManager, for evidence.
    fn flink(&self) -> &Client;

    /// Puts a jar where a job can start from it at once.
    async fn stage(&self, file: &Path, name: &str, progress: &dyn Fn(u64)) -> Result<JarId>;

    async fn unstage(&self, jar: &JarId) -> Result<()>;

    /// Builds the job's graph, and starts nothing.
    async fn graph(&self, launch: &Launch) -> Result<Graph>;

    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()>;

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<Operation>;

    async fn cancel(&self, job: &JobId) -> Result<()>;

    async fn submit(
        &self,
        launch: &Launch,
        job: &JobId,
        restore: Option<Restore<'_>>,
    ) -> Result<Submission>;
}

/// The target at a REST address. Nothing is sent yet.
pub fn at(url: &Template, variables: &Rc<Variables>) -> base::Result<Box<dyn Target>> {
    let url = runbook::rest_url(&url.fill(variables, RunValues::default())?)?;
    Ok(Box::new(session::Session(Client::new(url, variables.clone())?)))
}
