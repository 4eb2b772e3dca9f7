//! All that a `Starter` is told, and the command that it may run.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;
use tokio::process::Command;

use crate::base::process::{self, Process};
use crate::base::{JobId, RunId, Variables};
use crate::flink::{Error, Program, Restore, Result, root_cause};
use crate::graph::FlinkHome;

/// It holds secrets in the clear, so it has no `Debug`.
pub struct LaunchRequest<'a> {
    pub run: &'a RunId,
    pub job: &'a JobId,
    pub program: Program,
    pub restore: Option<Restore<'a>>,
    pub jar: Option<String>,
    pub home: Option<FlinkHome>,
    pub launch: Vec<String>,
    /// The resource's uid, and the spec that it is to have.
    pub resource: Option<(&'a str, &'a Value)>,
}

impl LaunchRequest<'_> {
    /// The build's options and flinkup's own. The restore settings have both of their names, since
    /// from Flink 1.20 on the newer one in a cluster's configuration would win over the older.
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

/// The command that this process has last run. It goes on if flinkup dies: the job is down.
#[derive(Default)]
pub(super) struct LaunchCommand(RefCell<Option<(JobId, Process)>>);

pub(super) enum CommandStatus {
    NotRun,
    Running,
    Done,
    Failed(String),
}

impl LaunchCommand {
    pub fn run(&self, job: &JobId, command: &mut Command) -> Result<()> {
        let process = Process::start(command).map_err(|error| {
            Error::Local(format!(
                "cannot run {}: {error}",
                command.as_std().get_program().display()
            ))
        })?;
        self.0.replace(Some((job.clone(), process)));
        Ok(())
    }

    pub fn standing(&self, job: &JobId, variables: &Variables) -> CommandStatus {
        let mut last = self.0.borrow_mut();
        let Some((_, process)) = last.as_mut().filter(|(own, _)| own == job) else {
            return CommandStatus::NotRun;
        };
        match process.child.try_wait() {
            Ok(None) | Err(_) => CommandStatus::Running,
            Ok(Some(status)) if status.success() => CommandStatus::Done,
            Ok(Some(status)) => {
                let said = process.tail(variables).unwrap_or_default();
                let said = if said.contains("\tat ") { root_cause(&said) } else { said };
                CommandStatus::Failed(format!(
                    "the launch ended with {}",
                    process::account(status, &said)
                ))
            }
        }
    }

    pub fn kill(&self) {
        self.0.borrow().iter().for_each(|(_, process)| process.kill());
    }
}
