//! Checks whether a launch command, YARN or the Kubernetes operator could start a build.

use super::arguments;
use crate::checks::{Check, Finding};
use crate::flink::{Program, Version};
use crate::target::LaunchEvidence;

/// Whether the program that starts the build is on this machine.
pub fn program(evidence: &LaunchEvidence, build: &str) -> Option<Finding> {
    Some(match evidence.program.as_ref()? {
        Ok(program) => Check::LaunchReady.pass(format!("{program} will start {build}")),
        Err(problem) => {
            let message = format!("{build} cannot be started: {}", problem.message);
            Finding { hints: problem.hints.clone(), ..Check::LaunchReady.fail(message) }
        }
    })
}

/// Whether each argument and option reaches the job unchanged. `running` is the old build's
/// program.
pub fn arguments(
    evidence: &LaunchEvidence,
    (build, flink): (&str, &Version),
    program: &Program,
    running: Option<&Program>,
) -> Option<Finding> {
    if evidence.uses_old_config_file && flink.line().is_some_and(|(major, _)| major < 2) {
        return Some(arguments::judge(
            build,
            flink,
            &arguments::cut_by_old_format(program, running),
        ));
    }
    let too_long = evidence.uses_command_line.then(|| arguments::on_command_line(program));
    let changed = evidence.changed.as_ref().map(|changed| arguments::judge(build, flink, changed));
    too_long.flatten().or(changed)
}
