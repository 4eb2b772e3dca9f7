//! Runs the runbook's hooks and business checks. Their arguments never pass through a shell.

use super::{Executor, Halt, StepResult, blue_green};
use crate::base::process::{self, Process};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::{Check, Finding, accept};
use crate::runbook::{Command, Hook, RunValues};

pub async fn before_stop(executor: &Executor<'_>) -> StepResult {
    let mut findings = Vec::new();
    let has_passed = run_until_failure(executor, Hook::BeforeStop, &mut findings).await;
    let problem = Finding::problem("a `before-stop` hook failed", findings.last());
    executor.record_findings(findings);
    has_passed.ok_or_else(|| blue_green::fail_promotion(executor, Halt::Refused(problem)))
}

/// Runs `on-success` or `on-rollback`. The run is over by then, so a failure only warns.
pub async fn at_the_end(executor: &Executor<'_>) -> StepResult {
    let (run, mut findings) = (executor.run(), Vec::new());
    for command in run.commands_at(Hook::OnSuccess).chain(run.commands_at(Hook::OnRollback)) {
        findings.push(judge(executor, command).await.into_warning());
    }
    executor.record_findings(findings);
    Ok(())
}

/// Returns `None` at the first command that does not pass.
pub async fn run_until_failure(
    executor: &Executor<'_>,
    hook: Hook,
    findings: &mut Vec<Finding>,
) -> Option<()> {
    for command in executor.run().commands_at(hook) {
        findings.push(accept::apply(&executor.plan.accepted, judge(executor, command).await));
        findings.last().filter(|finding| !finding.is_blocking())?;
    }
    Some(())
}

/// A finding for each command of validation that has none in `findings`.
pub fn not_run(executor: &Executor, findings: &[Finding]) -> Vec<Finding> {
    let run = executor.run();
    (run.commands_at(Hook::AfterStart).chain(run.commands_at(Hook::Validate)))
        .map(|it| {
            check_of(it)
                .skipped("the checks after the start ended before this command was run")
                .about(&it.name)
        })
        .filter(|skipped| findings.iter().all(|finding| finding.key() != skipped.key()))
        .collect()
}

async fn judge(executor: &Executor<'_>, command: &Command) -> Finding {
    let (check, step) = (check_of(command), executor.env.step(format!("Run `{}`", command.name)));
    let finding = match execute(executor, command).await {
        Ok(None) => {
            step.done("");
            check.pass("the command ended with exit status 0")
        }
        Ok(Some(failure)) => check.fail(failure),
        Err(problem) => check.inconclusive(problem.message),
    };
    finding.about(&command.name)
}

/// Returns how the command failed, if it did. An error means that it gave no result.
async fn execute(executor: &Executor<'_>, command: &Command) -> Result<Option<String>> {
    let (run, variables) = (executor.run(), &executor.env.variables);
    let attempt = run.attempt();
    let old_job = attempt.old_job().or(run.first.old_job()).or(attempt.live_job());
    let job = attempt.job().or(attempt.cutover.new.as_ref().map(|new| &new.job));
    let colour = attempt.new_build().map(|build| build.colour).unwrap_or_default();
    let values = RunValues {
        id: Some(&run.id),
        job,
        savepoint: run.savepoint(),
        colour,
        ..Default::default()
    };
    let args: Vec<_> =
        command.args.iter().map(|arg| arg.fill(variables, values)).collect::<Result<_>>()?;
    let cluster =
        if command.when == Hook::BeforeStop { executor.source() } else { executor.destination() };
    let url = match cluster.flink().location() {
        Some(found) => found.origin().ascii_serialization(),
        None => cluster.address.url.fill(variables, values)?,
    };
    let id = |job: Option<&JobId>| job.map(JobId::to_string).unwrap_or_default();
    let mut process = process::command(&command.program, &command.folder);
    process
        .args(args)
        .env("FLINKUP_RUN", run.id.to_string())
        .env("FLINKUP_URL", url)
        .env("FLINKUP_COLOUR", words::name_of(colour))
        .env("FLINKUP_OLD_JOB_ID", id(old_job))
        .env("FLINKUP_NEW_JOB_ID", id(job))
        .env("FLINKUP_SAVEPOINT", run.savepoint().unwrap_or_default());
    let cannot_run = Problem::io("run", command.program.as_ref());
    let mut process = KillOnDrop(Process::start(&mut process).map_err(&cannot_run)?);
    let too_slow = |_| {
        Problem::new(format!(
            "the command gave no result within {}",
            words::duration(command.timeout)
        ))
    };
    let status = tokio::time::timeout(command.timeout, process.0.child.wait()).await;
    let status = status.map_err(too_slow)?.map_err(&cannot_run)?;
    let output = process.0.tail(variables).map_err(&cannot_run)?;
    Ok((!status.success()).then(|| process::describe_exit(status, &output)))
}

fn check_of(command: &Command) -> Check {
    match command.when {
        Hook::BeforeStop => Check::BeforeStop,
        Hook::AfterStart => Check::AfterStart,
        Hook::Validate => Check::Command,
        Hook::OnSuccess => Check::OnSuccess,
        Hook::OnRollback => Check::OnRollback,
    }
}

/// Ends a command that flinkup no longer waits for, together with its children.
struct KillOnDrop(Process);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}
