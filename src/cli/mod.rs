//! Arguments, prompts, output and exit codes. The only place that prints or reads the environment.

mod args;
mod diff;
#[cfg(test)]
mod generated;
mod progress;
mod render;
mod snapshot;
mod starter;
mod tables;
mod text;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use clap::{CommandFactory, Parser};
use tokio::signal::unix::{SignalKind, signal};

use self::args::{Cli, CliCommand, Format, PlanArgs, RollbackFlags};
use self::progress::Progress;
use self::text::{to_stderr, to_stdout};
use crate::base::{Problem, RunId, Variables};
use crate::diff::{Access, Rules};
use crate::engine::{self, Context, Interrupt, RehearseOptions, Request, Summary};
use crate::flink::Client;
use crate::journal::Outcome;
use crate::runbook::{self, Runbook};
use crate::storage::Storage;

/// Runs flinkup with this process's arguments and environment, and returns its exit code.
pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => return usage(&error, &args),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the operating system has an event queue");
    let format = cli.output;
    let work =
        AssertUnwindSafe(|| runtime.block_on(async { App::new(&cli).run(cli.command).await }));
    let code = std::panic::catch_unwind(work).unwrap_or_else(|_| crashed(format));
    // An interrupted prompt is still reading its line.
    runtime.shutdown_background();
    code.into()
}

fn exit_code(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Done | Outcome::Unchanged | Outcome::AwaitingPromotion => 0,
        Outcome::Refused => 1,
        Outcome::Error => 2,
        Outcome::RolledBack => 3,
        Outcome::NeedsAttention => 4,
    }
}

/// Even a bug keeps to the exit codes, and does not claim that nothing changed.
fn crashed(format: Format) -> u8 {
    let problem = Problem::new("flinkup has a bug, and stopped where it was")
        .hint("`flinkup status` shows what runs, and which command comes next");
    let summary = Summary::of(Outcome::NeedsAttention, problem);
    if format == Format::Json {
        to_stdout(&render::json(&summary, None));
    }
    to_stderr(&render::error(&summary));
    exit_code(summary.outcome)
}

/// A script that asked for JSON gets JSON, even for a command line that did not parse.
fn usage(error: &clap::Error, args: &[OsString]) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let wants_json = args
        .iter()
        .any(|arg| ["--output=json", "-o=json", "-ojson"].iter().any(|flag| arg == flag))
        || args
            .windows(2)
            .any(|pair| (pair[0] == "--output" || pair[0] == "-o") && pair[1] == "json");
    if wants_json {
        let text = error.to_string();
        let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let message = first.split_whitespace().collect::<Vec<_>>().join(" ");
        to_stdout(&render::json(&Summary::of(Outcome::Error, Problem::new(message)), None));
    }
    exit_code(Outcome::Error).into()
}

struct App {
    format: Format,
    can_confirm: bool,
    variables: Rc<Variables>,
    progress: Progress,
    interrupt: Interrupt,
    may_have_changed: Cell<bool>,
}

impl App {
    fn new(cli: &Cli) -> Self {
        let text = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let variables: Variables = std::env::vars_os().filter_map(text).collect();
        let is_terminal = io::stderr().is_terminal();
        Self {
            format: cli.output,
            can_confirm: cli.yes || is_terminal && io::stdin().is_terminal(),
            progress: Progress::new(is_terminal && variables.get("TERM") != Some("dumb"), cli.yes),
            variables: Rc::new(variables),
            interrupt: listen_for_signals(),
            may_have_changed: Cell::new(false),
        }
    }

    async fn run(&self, command: CliCommand) -> u8 {
        match command {
            CliCommand::Jobs { cluster } => {
                let jobs = async {
                    engine::jobs(&cluster.address(&self.variables)?, &self.variables).await
                };
                self.look(jobs, tables::jobs).await
            }
            CliCommand::Init { cluster, job, job_id } => {
                let summary = async {
                    let address = cluster.address(&self.variables)?;
                    let outline =
                        engine::outline(&address, &job, job_id.as_ref(), &self.variables).await?;
                    let yaml = Some(starter::runbook(&address, &job, &outline));
                    let summary = Summary::of(Outcome::Done, Problem::new("wrote a runbook"));
                    Ok(Summary { yaml, job_id: Some(outline.job), ..summary })
                };
                self.look(summary, |summary| summary.yaml.clone().unwrap_or_default()).await
            }
            CliCommand::Inspect { savepoint } => {
                self.look(engine::inspect(&savepoint, &self.variables), snapshot::show).await
            }
            CliCommand::Diff(diff) => {
                let summary =
                    self.diff(*diff).await.unwrap_or_else(|it| Summary::of(Outcome::Error, it));
                self.show(&summary, None, diff::show)
            }
            CliCommand::Plan(plan) => self.plan(plan).await,
            CliCommand::Upgrade { target, flags } => {
                self.execute(&target.runbook.path, flags.request(target.job_id)).await
            }
            CliCommand::Rollback { target, savepoint, take_over, flags } => {
                let request = flags.request(target.job_id, savepoint, take_over);
                self.execute(&target.runbook.path, request).await
            }
            CliCommand::Deploy { runbook, origin } => {
                self.execute(&runbook.path, Request::Deploy { savepoint: origin.savepoint }).await
            }
            CliCommand::Savepoint(target) => {
                self.execute(&target.runbook.path, Request::Savepoint { job: target.job_id }).await
            }
            CliCommand::Retire(target) => {
                self.execute(&target.runbook.path, Request::Retire { job: target.job_id }).await
            }
            CliCommand::Resume(runbook) => self.change(&runbook.path, true, engine::resume).await,
            CliCommand::Promote(runbook) => self.change(&runbook.path, true, engine::promote).await,
            CliCommand::Rehearse { target, savepoint } => {
                let options = RehearseOptions { job: target.job_id, savepoint };
                let rehearse = async |context: &Context| engine::rehearse(context, &options).await;
                self.change(&target.runbook.path, true, rehearse).await
            }
            CliCommand::Report { runbook, run, format } => {
                let report =
                    async |context: &Context| engine::report(context, run.as_deref()).await;
                let summary = self.with(&runbook.path, report).await;
                self.show(&summary, Some(&runbook.path), |summary| render::report(summary, format))
            }
            CliCommand::Status(targets) => {
                let status = async |context: &Context| {
                    engine::status(context, targets.job_id.as_ref()).await
                };
                self.each(&targets.paths, status, render::status, tables::statuses).await
            }
            CliCommand::History(runbook) => {
                let summary = self.with(&runbook.path, engine::history).await;
                self.show(&summary, Some(&runbook.path), tables::history)
            }
            CliCommand::Unlock(runbook) => {
                self.may_have_changed.set(true);
                let summary = self.with(&runbook.path, engine::unlock).await;
                self.show(&summary, Some(&runbook.path), render::run)
            }
            CliCommand::Prune { runbook, keep } => {
                self.change(&runbook.path, true, async |context| engine::prune(context, keep).await)
                    .await
            }
            CliCommand::Completions { shell } => self.print(&completions(shell), 0),
            CliCommand::Schema => self.print(&runbook::schema(), 0),
        }
    }

    /// For the commands that take no runbook.
    async fn look(
        &self,
        work: impl Future<Output = Result<Summary, Problem>>,
        as_text: fn(&Summary) -> String,
    ) -> u8 {
        let result = self.interrupt.unless_raised(work).await;
        self.show(
            &result.unwrap_or_else(|problem| Summary::of(Outcome::Error, problem)),
            None,
            as_text,
        )
    }

    async fn diff(&self, diff: diff::DiffArgs) -> Result<Summary, Problem> {
        let (comparison, kafka_properties, batch) = diff.read(&self.variables)?;
        let (storage, variables) = (&Storage::new(self.variables.clone()), &self.variables);
        let access = Access { storage, variables, brokers: None, kafka_properties };
        engine::diff(Rules::new(comparison)?, &access, batch, (&self.progress, &self.interrupt))
            .await
    }

    async fn plan(
        &self,
        PlanArgs { targets, strict, rollback, savepoint, upgrade, way_back }: PlanArgs,
    ) -> u8 {
        if !rollback && way_back != RollbackFlags::default() {
            let problem =
                Problem::new("`plan` takes the flags of a rollback only with `--rollback`");
            return self.show(&Summary::of(Outcome::Error, problem), None, render::plan);
        }
        let (request, trial) = match rollback {
            true => (way_back.request(targets.job_id, savepoint, false), None),
            false => (upgrade.request(targets.job_id), savepoint),
        };
        let plan = async |context: &Context| match &trial {
            Some(savepoint) => engine::plan_against(context, savepoint, strict).await,
            None => engine::plan(context, &request, strict).await,
        };
        self.each(&targets.paths, plan, render::plan, tables::plans).await
    }

    async fn execute(&self, path: &Path, request: Request) -> u8 {
        let asks = !matches!(request, Request::Savepoint { .. });
        self.change(path, asks, async |context| engine::execute(context, &request).await).await
    }

    async fn change(&self, path: &Path, asks: bool, work: impl AsyncFn(&Context) -> Summary) -> u8 {
        let confirmable = async |context: &Context| {
            if asks && !self.can_confirm {
                let problem = Problem::new("there is no terminal at which to confirm this")
                    .hint("add `--yes`. `flinkup plan` shows what would be done");
                return engine::could_not_start(context, problem).await;
            }
            self.may_have_changed.set(true);
            work(context).await
        };
        self.show(&self.with(path, confirmable).await, Some(path), render::run)
    }

    /// For the commands that take many runbooks.
    async fn each(
        &self,
        paths: &[PathBuf],
        work: impl AsyncFn(&Context) -> Summary,
        one: fn(&Summary) -> String,
        many: fn(&[(&Path, Summary)]) -> String,
    ) -> u8 {
        if let [path] = paths {
            return self.show(&self.with(path, work).await, Some(path), one);
        }
        let (mut code, mut rows) = (0, Vec::new());
        for path in paths {
            self.progress.heading(&path.display().to_string());
            let summary = self.with(path, &work).await;
            code = code.max(self.show(&summary, Some(path), |_| String::new()));
            rows.push((path.as_path(), summary));
        }
        if self.format == Format::Text { self.print(&many(&rows), code) } else { code }
    }

    async fn with(&self, path: &Path, work: impl AsyncFn(&Context) -> Summary) -> Summary {
        let runbook = match Runbook::load(path, self.variables.clone()) {
            Ok(runbook) => runbook,
            Err(problem) => return Summary::of(Outcome::Error, problem),
        };
        let variable = |name| self.variables.get(name).filter(|value| !value.is_empty());
        let user = variable("USER").or(variable("LOGNAME")).unwrap_or("unknown");
        let context = Context {
            runbook: &runbook,
            variables: self.variables.clone(),
            storage: Rc::new(Storage::new(self.variables.clone())),
            connect: &|address| Client::connect(address, &self.variables),
            run: RunId::new(jiff::Timestamp::now()),
            observer: &self.progress,
            interrupt: &self.interrupt,
            warnings: Rc::default(),
            by: format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy()),
            // Most services set the first. Jenkins, Azure Pipelines and TeamCity have their own.
            is_ci: ["CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION"]
                .into_iter()
                .filter_map(variable)
                .any(|value| value != "0" && !value.eq_ignore_ascii_case("false")),
        };
        work(&context).await
    }

    /// Returns the exit code. A lost result is an error, unless the command may have changed
    /// something: a script takes exit 2 to mean that nothing has.
    fn print(&self, result: &str, code: u8) -> u8 {
        let is_written = to_stdout(result);
        if is_written || self.may_have_changed.get() {
            code
        } else {
            code.max(exit_code(Outcome::Error))
        }
    }

    /// The result goes to stdout. What went wrong goes to stderr, last, where the eye falls.
    fn show(
        &self,
        summary: &Summary,
        runbook: Option<&Path>,
        as_text: impl FnOnce(&Summary) -> String,
    ) -> u8 {
        let result = match self.format {
            Format::Json => render::json(summary, runbook),
            Format::Text => as_text(summary),
        };
        let mut code = exit_code(summary.outcome);
        if !result.is_empty() {
            self.progress.gap();
            code = self.print(&result, code);
        }
        if exit_code(summary.outcome) != 0 {
            if !result.is_empty() || self.progress.has_printed() {
                to_stderr("\n");
            }
            to_stderr(&render::error(summary));
        }
        code
    }
}

/// A closed terminal is an interrupt like the others: it must not strand a stopped job.
fn listen_for_signals() -> Interrupt {
    let interrupt = Interrupt::default();
    let kinds = [
        (SignalKind::interrupt(), true),
        (SignalKind::terminate(), true),
        (SignalKind::hangup(), false),
    ];
    for (kind, can_insist) in kinds {
        let mut signals = signal(kind).expect("these signals can be handled");
        let interrupt = interrupt.clone();
        tokio::spawn(async move {
            // A shell passes a hangup on to its jobs, so it comes twice with nobody insisting.
            while signals.recv().await.is_some() {
                interrupt.raise();
                if !can_insist {
                    break;
                }
            }
        });
    }
    interrupt
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "flinkup", &mut script);
    String::from_utf8(script).expect("the help text is UTF-8")
}
