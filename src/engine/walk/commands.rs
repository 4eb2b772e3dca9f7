//! The runbook's hooks and business checks. No shell reads their arguments.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Halt, Walk, Walker};
use crate::base::{JobId, Problem, Result, words};
use crate::checks::{Check, Finding, accept};
use crate::journal::Stop;
use crate::runbook::{Command, Moment, RunValues};

const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 3;

impl Walker<'_> {
    pub(super) async fn before_stop(&self) -> Walk {
        if !matches!(self.run().leg().stop, Stop::NotAsked) {
            return Ok(());
        }
        let mut findings = Vec::new();
        self.run_until_failure(Moment::BeforeStop, &mut findings).await;
        let problem = Finding::problem(
            "a `before-stop` hook failed",
            findings.iter().filter(|f| f.is_against()),
        );
        self.record_findings(findings);
        if problem.details.is_empty() { Ok(()) } else { Err(Halt::Refused(problem)) }
    }

    /// Hooks whose failure only warns.
    pub(super) async fn notify(&self, when: Moment) {
        let mut findings = Vec::new();
        for command in self.commands_at(when) {
            findings.push(self.judge(command).await.softened());
        }
        self.record_findings(findings);
    }

    /// `None` if one did not pass.
    pub(super) async fn run_until_failure(
        &self,
        when: Moment,
        findings: &mut Vec<Finding>,
    ) -> Option<()> {
        for command in self.commands_at(when) {
            let finding = accept::apply(&self.plan.accepted, self.judge(command).await);
            let is_against = finding.is_against();
            findings.push(finding);
            if is_against {
                return None;
            }
        }
        Some(())
    }

    /// A finding for each command of validation that has none.
    pub(super) fn not_run(&self, findings: &[Finding]) -> Vec<Finding> {
        (self.commands_at(Moment::AfterStart).chain(self.commands_at(Moment::Validate)))
            .map(|command| {
                check_of(command).skipped("validation ended before it").about(&command.name)
            })
            .filter(|skipped| findings.iter().all(|finding| finding.key() != skipped.key()))
            .collect()
    }

    /// The others are about the new build, so the way back has only `on-rollback`.
    pub(super) fn commands_at(&self, when: Moment) -> impl Iterator<Item = &Command> {
        let applies = self.run().is_going_back() == (when == Moment::OnRollback);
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
        let leg = run.leg();
        let old_job = leg.old_job().or(run.first.old_job()).or(leg.parent());
        let new_job = leg.job().or(leg.course.new.as_ref().map(|new| &new.job));
        let colour = leg.new_build().map(|build| build.colour).unwrap_or_default();
        let values =
            RunValues { id: Some(&run.id), job: new_job, savepoint: run.savepoint(), colour };
        let args: Vec<_> =
            command.args.iter().map(|arg| arg.fill(variables, values)).collect::<Result<_>>()?;
        let id = |job: Option<&JobId>| job.map(JobId::to_string).unwrap_or_default();
        let program = match command.program.contains('/') {
            true => command.folder.join(&command.program),
            false => command.program.clone().into(),
        };
        let cannot_run = Problem::io("run", &program);
        let cluster =
            if command.when == Moment::BeforeStop { self.source() } else { self.destination() };

        // A file and not a pipe, which a process that the command leaves behind would hold open.
        let mut output = tempfile::tempfile().map_err(&cannot_run)?;
        let mut child = tokio::process::Command::new(&program)
            .args(args)
            .current_dir(&command.folder)
            .env("FLINKUP_RUN", run.id.to_string())
            .env("FLINKUP_URL", cluster.address.url.fill(variables, values)?)
            .env("FLINKUP_COLOUR", words::name_of(colour))
            .env("FLINKUP_OLD_JOB_ID", id(old_job))
            .env("FLINKUP_NEW_JOB_ID", id(new_job))
            .env("FLINKUP_SAVEPOINT", run.savepoint().unwrap_or_default())
            .stdin(Stdio::null())
            .stdout(output.try_clone().map_err(&cannot_run)?)
            .stderr(output.try_clone().map_err(&cannot_run)?)
            .process_group(0)
            .spawn()
            .map_err(&cannot_run)?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let status = tokio::time::timeout(command.timeout, child.wait())
            .await
            .map_err(|_| {
                Problem::new(format!("no result within {}", words::duration(command.timeout)))
            })?
            .map_err(&cannot_run)?;
        group.0 = None;

        let text = variables.mask(&tail(&mut output).map_err(&cannot_run)?);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last = lines[lines.len().saturating_sub(TAIL_LINES)..].join(" | ");
        let ending =
            status.code().map_or_else(|| status.to_string(), |code| format!("exit status {code}"));
        let account = if last.is_empty() {
            ending
        } else {
            format!("{ending}: {}", words::clipped(&last, 600))
        };
        Ok((status.success(), account))
    }
}

fn check_of(command: &Command) -> Check {
    match command.when {
        Moment::BeforeStop => Check::BeforeStop,
        Moment::AfterStart => Check::AfterStart,
        Moment::Validate => Check::Command,
        Moment::OnSuccess => Check::OnSuccess,
        Moment::OnRollback => Check::OnRollback,
    }
}

/// Ends a command that is given up, together with its children.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // An error means that they have all ended.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// The last whole lines. A cut one could begin in the middle of a secret, where no mask finds it.
fn tail(file: &mut File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(if start == 0 { &text } else { text.split_once('\n').unwrap_or_default().1 }.to_owned())
}
