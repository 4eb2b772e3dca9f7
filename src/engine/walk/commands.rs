//! The runbook's hooks and business checks. No shell reads their arguments.

use super::{Executor, Halt, Walk};
use crate::base::process::{self, Process};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::{Check, Finding, accept};
use crate::journal::StopState;
use crate::runbook::{Command, Hook, RunValues};

impl Executor<'_> {
    pub(super) async fn before_stop(&self) -> Walk {
        if !matches!(self.run().attempt().stop, StopState::NotAsked) {
            return Ok(());
        }
        let mut findings = Vec::new();
        self.run_until_failure(Hook::BeforeStop, &mut findings).await;
        let problem = Finding::problem(
            "a `before-stop` hook failed",
            findings.iter().filter(|f| f.is_blocking()),
        );
        self.record_findings(findings);
        if problem.details.is_empty() { Ok(()) } else { Err(Halt::Refused(problem)) }
    }

    /// Hooks whose failure only warns.
    pub(super) async fn notify(&self, when: Hook) {
        let mut findings = Vec::new();
        for command in self.commands_at(when) {
            findings.push(self.judge(command).await.as_warning());
        }
        self.record_findings(findings);
    }

    /// `None` if one did not pass.
    pub(super) async fn run_until_failure(
        &self,
        when: Hook,
        findings: &mut Vec<Finding>,
    ) -> Option<()> {
        for command in self.commands_at(when) {
            let finding = accept::apply(&self.plan.accepted, self.judge(command).await);
            let is_blocking = finding.is_blocking();
            findings.push(finding);
            if is_blocking {
                return None;
            }
        }
        Some(())
    }

    /// A finding for each command of validation that has none.
    pub(super) fn not_run(&self, findings: &[Finding]) -> Vec<Finding> {
        (self.commands_at(Hook::AfterStart).chain(self.commands_at(Hook::Validate)))
            .map(|command| {
                check_of(command).skipped("validation ended before it").about(&command.name)
            })
            .filter(|skipped| findings.iter().all(|finding| finding.key() != skipped.key()))
            .collect()
    }

    /// The others are about the new build, so the way back has only `on-rollback`.
    pub(super) fn commands_at(&self, when: Hook) -> impl Iterator<Item = &Command> {
        let applies = self.run().is_rolling_back() == (when == Hook::OnRollback);
        self.plan.commands.iter().filter(move |command| applies && command.when == when)
    }

    async fn judge(&self, command: &Command) -> Finding {
        let check = check_of(command);
        let step = self.site.step(format!("Run `{}`", command.name));
        let finding = match self.execute(command).await {
            Ok((true, _)) => {
                step.done("");
                check.pass("exit status 0")
            }
            Ok((false, account)) => check.fail(account),
            Err(problem) => check.inconclusive(problem.message),
        };
        finding.about(&command.name)
    }

    /// Whether it passed, and how it ended. An error means that it gave no answer.
    async fn execute(&self, command: &Command) -> Result<(bool, String)> {
        let (run, variables) = (self.run(), &self.site.context.variables);
        let attempt = run.attempt();
        let old_job = attempt.old_job().or(run.first.old_job()).or(attempt.parent());
        let new_job = attempt.job().or(attempt.cutover.new.as_ref().map(|new| &new.job));
        let colour = attempt.new_build().map(|build| build.colour).unwrap_or_default();
        let values = RunValues {
            id: Some(&run.id),
            job: new_job,
            savepoint: run.savepoint(),
            colour,
            ..RunValues::default()
        };
        let args: Vec<_> =
            command.args.iter().map(|arg| arg.fill(variables, values)).collect::<Result<_>>()?;
        let id = |job: Option<&JobId>| job.map(JobId::to_string).unwrap_or_default();
        let cannot_run = Problem::io("run", command.program.as_ref());
        let cluster =
            if command.when == Hook::BeforeStop { self.source() } else { self.destination() };

        let url = match cluster.flink().location() {
            Some(found) => found.origin().ascii_serialization(),
            None => cluster.address.url.fill(variables, values)?,
        };

        let mut process = process::command(&command.program, &command.folder);
        process
            .args(args)
            .env("FLINKUP_RUN", run.id.to_string())
            .env("FLINKUP_URL", url)
            .env("FLINKUP_COLOUR", words::name_of(colour))
            .env("FLINKUP_OLD_JOB_ID", id(old_job))
            .env("FLINKUP_NEW_JOB_ID", id(new_job))
            .env("FLINKUP_SAVEPOINT", run.savepoint().unwrap_or_default());
        let mut process = Bounded(Process::start(&mut process).map_err(&cannot_run)?);
        let status = tokio::time::timeout(command.timeout, process.0.child.wait())
            .await
            .map_err(|_| {
                Problem::new(format!("no result within {}", words::duration(command.timeout)))
            })?
            .map_err(&cannot_run)?;
        let said = process.0.tail(variables).map_err(&cannot_run)?;
        Ok((status.success(), process::account(status, &said)))
    }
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

/// Ends a command that is given up, together with its children.
struct Bounded(Process);

impl Drop for Bounded {
    fn drop(&mut self) {
        self.0.kill();
    }
}
