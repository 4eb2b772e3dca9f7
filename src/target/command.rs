//! The command on this machine that starts a cluster: a launch command, or Flink's client.

use std::cell::RefCell;

use tokio::process::Command;

use super::LaunchStatus;
use crate::base::process::{self, Process};
use crate::base::{JobId, Variables};
use crate::flink::root_cause;

/// The command that this process ran last. It keeps running if flinkup dies, because the job is
/// down until the command has done its work.
#[derive(Default)]
pub(super) struct LaunchCommand(RefCell<Option<(JobId, Process)>>);

/// The simulation has a runner of its own, which starts no process.
pub trait CommandRunner {
    fn run(&self, job: &JobId, command: &mut Command) -> LaunchStatus;

    fn status(&self, job: &JobId, variables: &Variables) -> CommandStatus;

    fn kill(&self);
}

pub enum CommandStatus {
    NotRun,
    Running,
    Done,
    Failed(String),
}

impl CommandRunner for LaunchCommand {
    fn run(&self, job: &JobId, command: &mut Command) -> LaunchStatus {
        match Process::start(command) {
            Ok(process) => {
                self.0.replace(Some((job.clone(), process)));
                LaunchStatus::InProgress("the launch command has been run".into())
            }
            Err(error) => {
                let program = command.as_std().get_program().display();
                LaunchStatus::Failed(format!("cannot run {program}: {error}"))
            }
        }
    }

    fn status(&self, job: &JobId, variables: &Variables) -> CommandStatus {
        let mut last = self.0.borrow_mut();
        let Some((_, process)) = last.as_mut().filter(|(own, _)| own == job) else {
            return CommandStatus::NotRun;
        };
        match process.child.try_wait() {
            Ok(None) | Err(_) => CommandStatus::Running,
            Ok(Some(status)) if status.success() => CommandStatus::Done,
            Ok(Some(status)) => {
                let output = process.tail(variables).unwrap_or_default();
                let output = if output.contains("\tat ") { root_cause(&output) } else { output };
                CommandStatus::Failed(format!(
                    "the launch ended with {}",
                    process::describe_exit(status, &output)
                ))
            }
        }
    }

    fn kill(&self) {
        self.0.borrow().iter().for_each(|(_, process)| process.kill());
    }
}
