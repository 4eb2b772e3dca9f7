//! Checks that the runbook's hooks and business checks exist. Otherwise a mistyped one would show
//! only after the job has been replaced.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::runbook::{Command, Hook};

/// `missing` are the programs that were not found.
pub fn judge(commands: &[Command], missing: &[String]) -> Vec<Finding> {
    if commands.is_empty() {
        return Vec::new();
    }
    let objections = commands.iter().filter(|it| missing.contains(&it.program)).map(|command| {
        let message = format!("`{}` is missing or not executable", command.program);
        let finding = Check::CommandsReady.fail(message).about(&command.name);
        match command.when {
            Hook::OnSuccess | Hook::OnRollback => finding.into_warning(),
            _ if command.program.contains(' ') => finding.hint(
                "no shell splits the command's `run` key, so make each argument an item of its own",
            ),
            _ => finding,
        }
    });
    let count = words::count(commands.len() as u64, "command");
    Check::CommandsReady
        .unless(objections.collect(), format!("the runbook has {count}, and each can be run"))
}
