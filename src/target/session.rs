//! A session cluster, which does everything over REST.

use std::path::Path;

use async_trait::async_trait;

use super::Target;
use crate::base::JobId;
use crate::flink::{
    Client, Error, Graph, JarId, Launch, Operation, Restore, Result, SavepointRequest, Submission,
};

pub struct Session(pub Client);

#[async_trait(?Send)]
impl Target for Session {
    fn flink(&self) -> &Client {
        &self.0
    }

    async fn stage(&self, file: &Path, name: &str, progress: &dyn Fn(u64)) -> Result<JarId> {
        self.0.upload(file, name, progress).await.map_err(|error| match error {
            Error::Flink { status: 404, .. } => Error::Local(
                "this cluster takes no jars: it needs `web.submit.enable: true`".to_owned(),
            ),
            other => other,
        })
    }

    async fn staged(&self) -> Result<Vec<(JarId, String)>> {
        self.0.uploads().await
    }

    async fn unstage(&self, jar: &JarId) -> Result<()> {
        self.0.remove(jar).await
    }

    async fn graph(&self, launch: &Launch) -> Result<Graph> {
        self.0.plan(launch).await
    }

    async fn request_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.0.request_savepoint(request).await
    }

    async fn withdraw_savepoint(&self, request: &SavepointRequest) -> Result<()> {
        self.0.withdraw_savepoint(request).await
    }

    async fn savepoint_result(&self, request: &SavepointRequest) -> Result<Operation> {
        self.0.savepoint_result(request).await
    }

    async fn cancel(&self, job: &JobId) -> Result<()> {
        self.0.cancel(job).await
    }

    async fn submit(
        &self,
        launch: &Launch,
        job: &JobId,
        restore: Option<Restore<'_>>,
    ) -> Result<Submission> {
        self.0.run(launch, job, restore).await
    }
}
