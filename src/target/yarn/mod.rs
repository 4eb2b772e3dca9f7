//! A session or an application on YARN. An application is started by the user's own `bin/flink`.

mod manager;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use self::manager::{Application, Manager};
use super::command::{CommandRunner, CommandStatus, LaunchCommand};
use super::launch::as_flags;
use super::session::Session;
use super::{Capabilities, LaunchEvidence, LaunchRequest, LaunchStatus, PreparedArtifact, Target};
use crate::base::{self, JobId, Problem, Variables, process, words};
use crate::flink::{Client, JobState, Result};
use crate::graph::FlinkHome;
use crate::runbook::{self, Address};

/// How long an application gets to shut down once its job has ended. After that it is killed.
const SHUTDOWN_TIME: Duration = Duration::from_secs(20);

struct YarnTarget {
    flink: Client,
    manager: Rc<Manager>,
    variables: Rc<Variables>,
    command: LaunchCommand,
    waiting_since: Cell<Option<Instant>>,
}

/// A session on YARN is like any other session, once YARN has told where its JobManager is.
pub fn open(
    address: &Address,
    place: &runbook::Yarn,
    variables: &Rc<Variables>,
    folder: &Path,
) -> base::Result<Box<dyn Target>> {
    let manager = Rc::new(Manager::new(address, place, variables, folder)?);
    let name = format!("YARN application `{}`", place.application);
    let flink = Client::named(manager.clone(), name, variables.clone());
    if place.is_session {
        return Ok(Box::new(Session(flink)));
    }
    let (variables, command, waiting_since) =
        (variables.clone(), Default::default(), Cell::default());
    Ok(Box::new(YarnTarget { flink, manager, variables, command, waiting_since }))
}

impl YarnTarget {
    async fn started_as(&self, job: &JobId) -> Result<Option<Application>> {
        let all = self.manager.list(("applicationTags", &tag(job))).await;
        Ok(all
            .map_err(|miss| self.flink.transport_error(miss))?
            .into_iter()
            .max_by_key(Application::is_live))
    }

    async fn kill(&self, application: &Application) -> Result<()> {
        self.manager.kill(application).await.map_err(|miss| self.flink.transport_error(miss))
    }
}

fn client_and_jar<'a>(request: &'a LaunchRequest) -> base::Result<(&'a FlinkHome, &'a str)> {
    match &request.artifact {
        PreparedArtifact::Jar { file, home: Some(home) }
            if home.folder.join("bin/flink").is_file() =>
        {
            Ok((home, file))
        }
        _ => Err(Problem::new(
            "a YARN application needs Flink on this machine, in the build's own version",
        )
        .hint("set `flink-home` to the path of the folder that holds that Flink distribution")),
    }
}

/// After a crash, `resume` finds the application again by this tag.
fn tag(job: &JobId) -> String {
    format!("flinkup-{job}")
}

#[async_trait(?Send)]
impl Target for YarnTarget {
    fn flink(&self) -> &Client {
        &self.flink
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { ends_with_job: true, ..Default::default() }
    }

    async fn try_out(&self, request: &LaunchRequest<'_>) -> base::Result<LaunchEvidence> {
        let client = client_and_jar(request).map(|(home, _)| home);
        let changed = match &client {
            Ok(home) => Some(home.changed_arguments(&request.program, &self.variables).await?),
            Err(_) => None,
        };
        let program = Some(client.map(|home| format!("the client of Flink {}", home.version)));
        Ok(LaunchEvidence { program, uses_command_line: true, changed, ..Default::default() })
    }

    async fn is_ready_to_start(&self) -> Result<bool> {
        let live = self.manager.live().await.map_err(|miss| self.flink.transport_error(miss))?;
        let since = self.waiting_since.take().unwrap_or_else(Instant::now);
        let Some(application) = live.first() else { return Ok(true) };
        self.waiting_since.set(Some(since));
        if since.elapsed() > SHUTDOWN_TIME {
            let jobs = self.flink.jobs().await?;
            if !jobs.is_empty() && jobs.iter().all(|job| !job.is_live()) {
                self.kill(application).await?;
            }
        }
        Ok(false)
    }

    async fn start(&self, request: &LaunchRequest<'_>) -> Result<LaunchStatus> {
        let (home, jar) = match client_and_jar(request) {
            Ok(found) => found,
            Err(problem) => return Ok(LaunchStatus::Failed(problem.message)),
        };
        let mut options = request.options();
        let tags = options
            .remove("yarn.tags")
            .into_iter()
            .chain([tag(request.job), self.manager.successor_tag()]);
        options.insert("yarn.tags".into(), tags.collect::<Vec<_>>().join(","));
        options
            .entry("yarn.application.name".into())
            .or_insert(self.manager.place.application.clone());
        let verb = if home.version.line() < Some((2, 0)) { "run-application" } else { "run" };
        let mut command = process::command("bin/flink", &home.folder);
        command.args([verb, "-t", "yarn-application"]).args(as_flags(options));
        command.envs(request.program.locale());
        command.args(request.program.entry_class.iter().flat_map(|class| ["-c", class]));
        // The client lets these flags override the options of the same meaning.
        if let Some(restore) = request.restore {
            command
                .args(["-s", restore.path, "-rm", restore.claim_mode.in_flink()])
                .args(restore.drops_state.then_some("-n"));
        }
        Ok(self.command.run(request.job, command.arg(jar).args(&request.program.args)))
    }

    async fn launch_status(&self, job: &JobId) -> Result<LaunchStatus> {
        // This is read first. Otherwise a client that ends meanwhile would seem to have done
        // nothing.
        let status = self.command.status(job, &self.variables);
        let Some(application @ Application { id, state, diagnostics, .. }) =
            &self.started_as(job).await?
        else {
            return Ok(match status {
                CommandStatus::NotRun => LaunchStatus::Unknown { keeps_history: true },
                CommandStatus::Running => {
                    LaunchStatus::InProgress("Flink's client is still running".into())
                }
                CommandStatus::Done => LaunchStatus::Failed(
                    "Flink's client has ended, and this YARN has no such application".into(),
                ),
                CommandStatus::Failed(account) => LaunchStatus::Failed(account),
            });
        };
        if !application.is_live() {
            // If the JobManager died before it could say why, they only describe its container.
            let cause = words::clipped(&self.flink.root_cause(diagnostics), 300);
            return Ok(match &*application.final_status {
                status @ ("SUCCEEDED" | "KILLED") => {
                    LaunchStatus::Stopped(format!("{id} has ended as {status}"))
                }
                _ => LaunchStatus::Failed(format!(
                    "{id} is {state}: {cause}. For more: yarn logs -applicationId {id}"
                )),
            });
        }
        let listed = if state == "RUNNING" { self.flink.jobs().await? } else { Vec::new() };
        Ok(match listed.into_iter().find(|job| job.state != JobState::Initializing) {
            Some(job) => LaunchStatus::Started { job: job.id, from: None },
            None => LaunchStatus::InProgress(format!("{id} is {state}, and has no job yet")),
        })
    }

    async fn abandon_launch(&self, job: &JobId) -> Result<()> {
        self.command.kill();
        match self.started_as(job).await?.filter(Application::is_live) {
            Some(application) => self.kill(&application).await,
            None => Ok(()),
        }
    }
}
