//! An application cluster that the runbook's own command starts, at a fixed address.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::command::{CommandRunner, CommandStatus};
use super::launch::as_flags;
use super::{Capabilities, LaunchEvidence, LaunchRequest, LaunchStatus, PreparedArtifact, Target};
use crate::base::{self, JobId, Problem, Variables, process, words};
use crate::flink::{Client, Error, JobState, Result};

/// How long a cluster gets to shut down once its job has ended. If it is still there after that,
/// the launch command has to replace it.
const SHUTDOWN_TIME: Duration = Duration::from_secs(30);
/// A JobManager that is being restarted is back within this time.
const RESTART_TIME: Duration = Duration::from_secs(15);

pub struct Launched {
    flink: Client,
    variables: Rc<Variables>,
    folder: PathBuf,
    command: Box<dyn CommandRunner>,
    waiting_since: Cell<Option<Instant>>,
    has_come_up: Cell<bool>,
}

impl Launched {
    /// `flink` has to report a refused connection as a cluster that is absent.
    pub fn new(
        flink: Client,
        command: Box<dyn CommandRunner>,
        variables: &Rc<Variables>,
        folder: &Path,
    ) -> Self {
        let (waiting_since, has_come_up) = Default::default();
        Self {
            flink,
            variables: variables.clone(),
            folder: folder.into(),
            command,
            waiting_since,
            has_come_up,
        }
    }

    fn has_waited(&self, limit: Duration) -> bool {
        let since = self.waiting_since.get().unwrap_or_else(Instant::now);
        self.waiting_since.set(Some(since));
        since.elapsed() > limit
    }

    async fn is_absent(&self) -> bool {
        matches!(self.flink.runtime().await, Err(Error::Absent { .. }))
    }
}

#[async_trait(?Send)]
impl Target for Launched {
    fn flink(&self) -> &Client {
        &self.flink
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { ends_with_job: true, ..Default::default() }
    }

    async fn try_out(&self, request: &LaunchRequest<'_>) -> base::Result<LaunchEvidence> {
        let program = launch_command(request).and_then(|(program, ..)| {
            let found = which::which_in(program, self.variables.get("PATH"), &self.folder);
            let name = format!("`{}`", self.variables.mask(program));
            found.map_err(|_| Problem::new(format!("{name} is missing or not executable")))?;
            Ok(name)
        });
        Ok(LaunchEvidence { program: Some(program), uses_command_line: true, ..Default::default() })
    }

    async fn is_ready_to_start(&self) -> Result<bool> {
        if self.has_come_up.take() {
            self.waiting_since.set(None);
        }
        Ok(self.is_absent().await || self.has_waited(SHUTDOWN_TIME))
    }

    async fn start(&self, request: &LaunchRequest<'_>) -> Result<LaunchStatus> {
        let (program, args, jar) = match launch_command(request) {
            Ok(command) => command,
            Err(problem) => return Ok(LaunchStatus::Failed(problem.message)),
        };
        let quoted = |all: Vec<String>| {
            all.iter().map(|it| words::shell_word(it)).collect::<Vec<_>>().join(" ")
        };
        let mut command = process::command(program, &self.folder);
        command.args(args).envs([
            ("FLINKUP_RUN", request.run.to_string()),
            ("FLINKUP_NEW_JOB_ID", request.job.to_string()),
            ("FLINKUP_SAVEPOINT", request.restore.map(|it| it.path).unwrap_or_default().into()),
            (
                "FLINKUP_CLAIM_MODE",
                request.restore.map(|it| it.claim_mode).unwrap_or_default().in_flink().into(),
            ),
            (
                "FLINKUP_DROPS_STATE",
                if request.restore.is_some_and(|it| it.drops_state) { "true" } else { "" }.into(),
            ),
            ("FLINKUP_JAR", jar.unwrap_or_default().to_owned()),
            ("FLINKUP_ENTRY_CLASS", request.program.entry_class.clone().unwrap_or_default()),
            ("FLINKUP_OPTIONS", quoted(as_flags(request.options()).collect())),
            ("FLINKUP_ARGS", quoted(request.program.args.clone())),
        ]);
        command.envs(request.program.locale());
        self.waiting_since.set(None);
        Ok(self.command.run(request.job, &mut command))
    }

    async fn launch_status(&self, job: &JobId) -> Result<LaunchStatus> {
        let jobs = self.flink.jobs().await;
        let status = self.command.status(job, &self.variables);
        let found = jobs.iter().flatten().find(|it| it.id == *job || it.is_live());
        if found.is_some() {
            self.has_come_up.set(true);
            self.waiting_since.set(None);
        }
        Ok(match (found, status) {
            (Some(found), _)
                if matches!(found.state, JobState::Initializing | JobState::Created) =>
            {
                LaunchStatus::InProgress(format!("the job is {}", found.state))
            }
            (Some(found), _) if found.id == *job => {
                LaunchStatus::Started { job: job.clone(), from: None }
            }
            (Some(found), _) => LaunchStatus::OtherJob(found.id.clone()),
            (None, CommandStatus::Failed(account)) => LaunchStatus::Failed(account),
            (None, _)
                if self.has_come_up.get() && jobs.is_ok() && self.has_waited(RESTART_TIME) =>
            {
                LaunchStatus::Failed(
                    "the job's cluster started and then exited. The cause is in the \
                     JobManager's log"
                        .into(),
                )
            }
            (None, CommandStatus::NotRun) => LaunchStatus::Unknown { keeps_history: false },
            (None, _) => LaunchStatus::InProgress(format!("{} shows no job", self.flink.address())),
        })
    }

    async fn abandon_launch(&self, _: &JobId) -> Result<()> {
        self.command.kill();
        Ok(())
    }
}

/// The program, its arguments and the path of the jar.
fn launch_command<'a>(
    request: &'a LaunchRequest,
) -> base::Result<(&'a String, &'a [String], Option<&'a str>)> {
    match &request.artifact {
        PreparedArtifact::Command { words, jar } if let [program, args @ ..] = &words[..] => {
            Ok((program, args, jar.as_deref()))
        }
        _ => {
            Err(Problem::new("this cluster is started by a command, but the build has no `launch`"))
        }
    }
}
