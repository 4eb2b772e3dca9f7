//! A session cluster, whose JobManager starts a job from an uploaded jar.

use async_trait::async_trait;

use super::{Capabilities, LaunchRequest, LaunchStatus, PreparedArtifact, Target};
use crate::base::JobId;
use crate::flink::{Client, Result, Submission};

pub struct Session(pub Client);

#[async_trait(?Send)]
impl Target for Session {
    fn flink(&self) -> &Client {
        &self.0
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { takes_uploads: true, has_idempotent_submits: true, ..Default::default() }
    }

    async fn start(&self, request: &LaunchRequest<'_>) -> Result<LaunchStatus> {
        let PreparedArtifact::Uploaded(launch) = &request.artifact else {
            return Ok(LaunchStatus::Failed("a session cluster needs the build's `jar`".into()));
        };
        Ok(match self.0.run(launch, request.job, request.restore).await? {
            Submission::Accepted => LaunchStatus::Started { job: request.job.clone(), from: None },
            Submission::Duplicate => LaunchStatus::IdTaken,
            Submission::JarGone => LaunchStatus::UploadLost,
            Submission::GraphUnusable(cause) => LaunchStatus::GraphUnusable(cause),
            Submission::Rejected(cause) => LaunchStatus::Rejected(cause),
        })
    }

    async fn launch_status(&self, job: &JobId) -> Result<LaunchStatus> {
        let state = self.0.job_state(job).await?;
        Ok(if state.is_some() { LaunchStatus::IdTaken } else { LaunchStatus::NotReceived })
    }
}
