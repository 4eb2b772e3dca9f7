//! The request to start a job, and what can become of it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::{self, JobId, RunId};
use crate::flink::{self, Launch, Program, Restore};
use crate::graph::{ChangedArguments, FlinkHome};
use crate::kubernetes::Quota;

/// This holds secrets in plain text, so it has no `Debug`.
pub struct LaunchRequest<'a> {
    pub run: &'a RunId,
    pub job: &'a JobId,
    pub artifact: PreparedArtifact<'a>,
    pub program: Program,
    pub restore: Option<Restore<'a>>,
}

/// A build's artifact, in the form in which a target can start it.
pub enum PreparedArtifact<'a> {
    /// The jar has been uploaded to the JobManager.
    Uploaded(Launch),
    /// The path of a jar on this machine, and the build's Flink if this machine has that.
    Jar {
        file: String,
        home: Option<FlinkHome>,
    },
    Command {
        words: Vec<String>,
        jar: Option<String>,
    },
    Resource {
        uid: &'a str,
        spec: &'a Value,
    },
}

pub enum LaunchStatus {
    /// The target has not received the request, so it is safe to send it.
    NotReceived,
    /// Nothing shows the request, but a command of an earlier process may be about to send it.
    /// With `keeps_history`, a job that has started and has already ended would show.
    Unknown {
        keeps_history: bool,
    },
    /// The text says what the launch is waiting for.
    InProgress(String),
    /// The target may have given the job another id. `from` is a savepoint that the target chose.
    Started {
        job: JobId,
        from: Option<String>,
    },
    /// The job id has been used, but nothing shows by which request.
    IdTaken,
    /// The cluster runs a job with another id, and nothing shows who started it.
    OtherJob(JobId),
    /// The JobManager no longer has the uploaded jar.
    UploadLost,
    /// The prepared graph cannot be submitted, for this reason. No job has been created.
    GraphUnusable(String),
    /// The JobManager answered the submit with this error.
    Rejected(String),
    Failed(String),
    /// The job started, and someone has stopped or cancelled it since.
    Stopped(String),
    /// Someone else has changed the resource since the request.
    Overridden(String),
}

/// What a target can tell about a launch request before it is sent.
#[derive(Default)]
pub struct LaunchEvidence {
    /// The program on this machine that will start the job, or the reason why it cannot be run.
    pub program: Option<base::Result<String>>,
    /// The arguments and options have to fit on a command line.
    pub uses_command_line: bool,
    /// The arguments and options pass through `flink-conf.yaml` if the job runs on Flink 1.
    pub uses_old_config_file: bool,
    /// The arguments and options that Flink's client was seen to change.
    pub changed: Option<ChangedArguments>,
    /// The API server's objection to the spec in a dry run, if it had one.
    pub dry_run: Option<flink::Result<Option<String>>>,
    /// The quotas that limit a second cluster. They are missing if they cannot be listed.
    pub quotas: Option<Vec<Quota>>,
}

impl LaunchRequest<'_> {
    pub fn set_option(&mut self, key: &str, value: &str) {
        self.program.config.insert(key.into(), value.into());
        if let PreparedArtifact::Uploaded(launch) = &mut self.artifact {
            launch.program.config.insert(key.into(), value.into());
        }
    }

    /// The build's options and flinkup's own. Each restore setting is given under both of its
    /// names, because from Flink 1.20 on the newer name in a cluster's configuration would win.
    pub(super) fn options(&self) -> BTreeMap<String, String> {
        let mut own = vec![
            ("$internal.pipeline.job-id", self.job.to_string()),
            ("parallelism.default", self.program.parallelism.to_string()),
        ];
        if let Some(Restore { path, claim_mode, drops_state }) = self.restore {
            own.extend([
                ("execution.savepoint.path", path.to_owned()),
                ("execution.savepoint-restore-mode", claim_mode.in_flink().to_owned()),
                ("execution.savepoint.ignore-unclaimed-state", drops_state.to_string()),
                ("execution.state-recovery.path", path.to_owned()),
                ("execution.state-recovery.claim-mode", claim_mode.in_flink().to_owned()),
                ("execution.state-recovery.ignore-unclaimed-state", drops_state.to_string()),
            ]);
        }
        let mut options = self.program.config.clone();
        options.extend(own.into_iter().map(|(key, value)| (key.to_owned(), value)));
        options
    }
}

pub(super) fn as_flags(options: BTreeMap<String, String>) -> impl Iterator<Item = String> {
    options.into_iter().map(|(key, value)| format!("-D{key}={value}"))
}
