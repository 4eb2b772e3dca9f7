//! An application cluster that the runbook's own command starts, at a fixed address.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::launch::{CommandStatus, LaunchCommand, as_flags};
use super::{LaunchRequest, LaunchStatus, Starter, Target};
use crate::base::{self, JobId, Variables, process, words};
use crate::flink::{self, Client, Error, JobState, Result, ShortLivedTransport};
use crate::runbook::Address;

/// For a cluster to go once its job has ended. The command has to replace one that stays.
const LINGERING: Duration = Duration::from_secs(30);
/// A JobManager that is being restarted is back by then.
const GONE: Duration = Duration::from_secs(15);

pub struct Launched {
    flink: Client,
    variables: Rc<Variables>,
    folder: PathBuf,
    errand: LaunchCommand,
    waiting_since: Cell<Option<Instant>>,
    has_come_up: Cell<bool>,
}

impl Launched {
    pub fn new(address: &Address, variables: &Rc<Variables>, folder: &Path) -> base::Result<Self> {
        let (http, url) = flink::connect(address, variables)?;
        let flink = Client::over(Rc::new(ShortLivedTransport(http)), url, variables.clone());
        let (errand, waiting_since, has_come_up) = Default::default();
        Ok(Self {
            flink,
            variables: variables.clone(),
            folder: folder.into(),
            errand,
            waiting_since,
            has_come_up,
        })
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

impl Target for Launched {
    fn flink(&self) -> &Client {
        &self.flink
    }

    fn starter(&self) -> Option<&dyn Starter> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Starter for Launched {
    async fn make_room(&self) -> Result<bool> {
        if self.has_come_up.take() {
            self.waiting_since.set(None);
        }
        Ok(self.is_absent().await || self.has_waited(LINGERING))
    }

    async fn start(&self, order: &LaunchRequest<'_>) -> Result<()> {
        let (program, args) =
            order.launch.split_first().ok_or(Error::Local("this build has no `launch`".into()))?;
        let quoted = |all: Vec<String>| {
            all.iter().map(|it| words::shell_word(it)).collect::<Vec<_>>().join(" ")
        };
        let mut command = process::command(program, &self.folder);
        command.args(args).envs([
            ("FLINKUP_RUN", order.run.to_string()),
            ("FLINKUP_NEW_JOB_ID", order.job.to_string()),
            ("FLINKUP_SAVEPOINT", order.restore.map(|it| it.path).unwrap_or_default().into()),
            (
                "FLINKUP_CLAIM_MODE",
                order.restore.map(|it| it.claim_mode).unwrap_or_default().in_flink().into(),
            ),
            (
                "FLINKUP_DROPS_STATE",
                if order.restore.is_some_and(|it| it.drops_state) { "true" } else { "" }.into(),
            ),
            ("FLINKUP_JAR", order.jar.clone().unwrap_or_default()),
            ("FLINKUP_ENTRY_CLASS", order.program.entry_class.clone().unwrap_or_default()),
            ("FLINKUP_OPTIONS", quoted(as_flags(order.options()).collect())),
            ("FLINKUP_ARGS", quoted(order.program.args.clone())),
        ]);
        command.envs(order.program.locale());
        self.waiting_since.set(None);
        self.errand.run(order.job, &mut command)
    }

    async fn arrival(&self, job: &JobId) -> Result<LaunchStatus> {
        let jobs = self.flink.jobs().await;
        let standing = self.errand.standing(job, &self.variables);
        let found = jobs.iter().flatten().find(|it| it.id == *job || it.is_live());
        if found.is_some() {
            self.has_come_up.set(true);
            self.waiting_since.set(None);
        }
        Ok(match (found, standing) {
            (Some(found), _)
                if matches!(found.state, JobState::Initializing | JobState::Created) =>
            {
                LaunchStatus::Underway(format!("the job is {}", found.state))
            }
            (Some(found), _) if found.id == *job => {
                LaunchStatus::There { job: job.clone(), from: None }
            }
            (Some(found), _) => LaunchStatus::Other(found.id.clone()),
            (None, CommandStatus::Failed(account)) => LaunchStatus::Failed(account),
            (None, _) if self.has_come_up.get() && jobs.is_ok() && self.has_waited(GONE) => {
                LaunchStatus::Failed(
                    "its cluster came up and has gone. The cause is in the JobManager's log".into(),
                )
            }
            (None, CommandStatus::NotRun) => LaunchStatus::Unseen { is_remembered: false },
            (None, _) => LaunchStatus::Underway(format!("{} shows no job", self.flink.address())),
        })
    }

    async fn abandon(&self, _: &JobId) -> Result<()> {
        self.errand.kill();
        Ok(())
    }
}
