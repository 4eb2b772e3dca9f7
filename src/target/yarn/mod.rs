//! A session or an application on YARN. An application is started by the user's own `bin/flink`.

mod manager;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use self::manager::{Application, Manager};
use super::launch::{CommandStatus, LaunchCommand, as_flags};
use super::{LaunchRequest, LaunchStatus, Starter, Target};
use crate::base::{self, JobId, Variables, process, words};
use crate::flink::{Client, Error, JobState, Result};
use crate::runbook::{self, Address};

/// For an application to go once its job has ended. After that it is killed.
const LINGERING: Duration = Duration::from_secs(20);

pub struct YarnTarget {
    flink: Client,
    manager: Rc<Manager>,
    variables: Rc<Variables>,
    errand: LaunchCommand,
    waiting_since: Cell<Option<Instant>>,
}

impl YarnTarget {
    pub fn new(
        address: &Address,
        place: &runbook::Yarn,
        variables: &Rc<Variables>,
        folder: &Path,
    ) -> base::Result<Self> {
        let manager = Rc::new(Manager::new(address, place, variables, folder)?);
        let name = format!("YARN application `{}`", place.application);
        let flink = Client::named(manager.clone(), name, variables.clone());
        Ok(Self {
            flink,
            manager,
            variables: variables.clone(),
            errand: LaunchCommand::default(),
            waiting_since: Cell::default(),
        })
    }

    async fn started_as(&self, job: &JobId) -> Result<Option<Application>> {
        let all = self.manager.list(("applicationTags", &tag(job))).await;
        Ok(all
            .map_err(|miss| self.flink.missed(miss))?
            .into_iter()
            .max_by_key(Application::is_live))
    }

    async fn kill(&self, application: &Application) -> Result<()> {
        self.manager.kill(application).await.map_err(|miss| self.flink.missed(miss))
    }
}

/// By which a run that has crashed finds the application again.
fn tag(job: &JobId) -> String {
    format!("flinkup-{job}")
}

impl Target for YarnTarget {
    fn flink(&self) -> &Client {
        &self.flink
    }

    fn starter(&self) -> Option<&dyn Starter> {
        (!self.manager.place.is_session).then_some(self)
    }
}

#[async_trait(?Send)]
impl Starter for YarnTarget {
    async fn make_room(&self) -> Result<bool> {
        let live = self.manager.live().await.map_err(|miss| self.flink.missed(miss))?;
        let since = self.waiting_since.take().unwrap_or_else(Instant::now);
        let Some(application) = live.first() else { return Ok(true) };
        self.waiting_since.set(Some(since));
        if since.elapsed() > LINGERING {
            let jobs = self.flink.jobs().await?;
            if !jobs.is_empty() && jobs.iter().all(|job| !job.is_live()) {
                self.kill(application).await?;
            }
        }
        Ok(false)
    }

    async fn start(&self, order: &LaunchRequest<'_>) -> Result<()> {
        let (Some(home), Some(jar)) = (&order.home, &order.jar) else {
            return Err(Error::Local("a YARN application needs `jar` and `flink-home`".into()));
        };
        let mut options = order.options();
        let tags =
            options.remove("yarn.tags").into_iter().chain([tag(order.job), self.manager.lineage()]);
        options.insert("yarn.tags".into(), tags.collect::<Vec<_>>().join(","));
        options
            .entry("yarn.application.name".into())
            .or_insert(self.manager.place.application.clone());
        let verb = if home.version.line() < Some((2, 0)) { "run-application" } else { "run" };
        let mut command = process::command("bin/flink", &home.folder);
        command.args([verb, "-t", "yarn-application"]).args(as_flags(options));
        command.envs(order.program.locale());
        command.args(order.program.entry_class.iter().flat_map(|class| ["-c", class]));
        // The client puts these over the options of the same meaning.
        if let Some(restore) = order.restore {
            command
                .args(["-s", restore.path, "-rm", restore.claim_mode.in_flink()])
                .args(restore.drops_state.then_some("-n"));
        }
        self.errand.run(order.job, command.arg(jar).args(&order.program.args))
    }

    async fn arrival(&self, job: &JobId) -> Result<LaunchStatus> {
        // First, so that a client which ends meanwhile is not taken for one that has done nothing.
        let standing = self.errand.standing(job, &self.variables);
        let Some(application @ Application { id, state, diagnostics, .. }) =
            &self.started_as(job).await?
        else {
            return Ok(match standing {
                CommandStatus::NotRun => LaunchStatus::Unseen { is_remembered: true },
                CommandStatus::Running => {
                    LaunchStatus::Underway("Flink's client is at work".into())
                }
                CommandStatus::Done => LaunchStatus::Failed(
                    "Flink's client has ended, and this YARN has no such application".into(),
                ),
                CommandStatus::Failed(account) => LaunchStatus::Failed(account),
            });
        };
        if !application.is_live() {
            // Where the JobManager has died before it could say why, they are only about its container.
            let said = words::clipped(&self.flink.root_cause(diagnostics), 300);
            return Ok(match &*application.final_status {
                status @ ("SUCCEEDED" | "KILLED") => {
                    LaunchStatus::Stopped(format!("{id} has ended as {status}"))
                }
                _ => LaunchStatus::Failed(format!(
                    "{id} is {state}: {said}. For more: yarn logs -applicationId {id}"
                )),
            });
        }
        let listed = if state == "RUNNING" { self.flink.jobs().await? } else { Vec::new() };
        Ok(match listed.into_iter().find(|job| job.state != JobState::Initializing) {
            Some(job) => LaunchStatus::There { job: job.id, from: None },
            None => LaunchStatus::Underway(format!("{id} is {state}, and has no job yet")),
        })
    }

    async fn abandon(&self, job: &JobId) -> Result<()> {
        self.errand.kill();
        match self.started_as(job).await?.filter(Application::is_live) {
            Some(application) => self.kill(&application).await,
            None => Ok(()),
        }
    }
}
