//! A launch command that starts an application cluster in the model, and no process.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::json;
use tokio::process::Command;

use super::model::{Model, ModelRequest};
use crate::base::{JobId, Variables};
use crate::target::{CommandRunner, CommandStatus, LaunchStatus};

const LAUNCH_MS: u64 = 500;

pub struct ModelLauncher {
    pub process: usize,
    pub model: Rc<RefCell<Model>>,
    /// The job and the build that this process has launched last.
    pub last: RefCell<Option<(JobId, String)>>,
}

impl CommandRunner for ModelLauncher {
    /// Like a real command, it starts its cluster even if flinkup dies first.
    fn run(&self, job: &JobId, command: &mut Command) -> LaunchStatus {
        let variable = |name: &str| {
            let (_, value) = command.as_std().get_envs().find(|(key, _)| *key == name).unwrap();
            value.unwrap().to_str().unwrap().to_owned()
        };
        let build = variable("FLINKUP_ARGS");
        let body = json!({
            "jobId": variable("FLINKUP_NEW_JOB_ID"),
            "programArgsList": [build],
            "savepointPath": variable("FLINKUP_SAVEPOINT"),
            "restoreMode": variable("FLINKUP_CLAIM_MODE"),
            "allowNonRestoredState": !variable("FLINKUP_DROPS_STATE").is_empty(),
        });
        let (sender, method, path) = (self.process, "POST".into(), "/launch".into());
        let request = ModelRequest { sender, method, path, body: body.to_string() };
        if build != "unrestorable" {
            self.model.borrow_mut().deliver_late(request, LAUNCH_MS);
        }
        self.last.replace(Some((job.clone(), build)));
        LaunchStatus::InProgress("the launch command has been run".into())
    }

    fn status(&self, job: &JobId, _: &Variables) -> CommandStatus {
        match self.last.borrow().as_ref().filter(|(own, _)| own == job) {
            Some((_, build)) if build == "unrestorable" => {
                CommandStatus::Failed("cannot restore".into())
            }
            Some(_) => CommandStatus::Running,
            None => CommandStatus::NotRun,
        }
    }

    fn kill(&self) {
        self.model.borrow_mut().drop_requests_of(self.process);
    }
}
