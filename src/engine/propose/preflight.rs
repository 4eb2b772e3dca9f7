//! The parts of preflight that the commands share.

use std::time::Duration;

use super::{Draft, Proposal, Route};
use crate::base::{JobId, Result, RunId, words};
use crate::checks::before::{graph, job, savepoint};
use crate::checks::{Check, Finding, accept};
use crate::engine::site::{Examined, Site};
use crate::flink::{ClusterFacts, Error, Graph, JobSummary, SavepointMode};
use crate::journal::{Build, Course, End, Jar, Outgoing, Plan};
use crate::runbook::{BuildSpec, Moment, RunValues};

/// Flink's default, for a job that shows none.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Preflight<'a> {
    pub site: &'a Site<'a>,
    pub run: RunId,
    pub plan: Plan,
    pub cluster: ClusterFacts,
    pub jobs: Vec<JobSummary>,
    pub findings: Vec<Finding>,
}

/// The runbook's settings, with the commands that run at these moments.
pub fn read_plan(site: &Site, moments: &[Moment]) -> Result<Plan> {
    let runbook = site.context.runbook;
    Ok(Plan {
        cluster: site.cluster.clone(),
        selector: runbook.selector()?,
        bystanders: Vec::new(),
        savepoints: runbook.savepoints()?,
        limits: runbook.limits()?,
        commands: runbook.commands(moments)?,
        accepted: runbook.accepted()?,
        sinks: runbook.sinks()?,
        on_failure: runbook.on_failure()?,
        undoes: None,
    })
}

/// Hashes the jar. A build that states no parallelism runs at 1 until it inherits one.
pub fn read_build(spec: &BuildSpec) -> Result<Build> {
    Ok(Build {
        jar: Jar::read(&spec.jar, spec.sha256.as_deref())?,
        options: spec.options.clone(),
        parallelism: spec.options.parallelism.unwrap_or(1),
    })
}

impl<'a> Preflight<'a> {
    pub async fn begin(site: &'a Site<'a>, run: &RunId, plan: Plan) -> Result<Self> {
        let (cluster, jobs) = tokio::try_join!(site.flink().cluster(), site.flink().jobs())?;
        Ok(Self { site, run: run.clone(), plan, cluster, jobs, findings: Vec::new() })
    }

    pub fn add(&mut self, finding: Finding) {
        self.findings.push(accept::apply(&self.plan.accepted, finding));
    }

    pub fn candidates(&self) -> Vec<JobSummary> {
        self.site.candidates(&self.plan.selector, &self.jobs).into_iter().cloned().collect()
    }

    /// Picks the one job that is meant, and notes the others.
    pub async fn find(
        &mut self,
        candidates: &[JobSummary],
        wanted: Option<&JobId>,
    ) -> Result<Option<Examined>> {
        let candidates: Vec<_> = candidates.iter().collect();
        let (found, finding) = job::found(&self.plan.selector, &candidates, &self.jobs, wanted);
        self.add(finding);
        let Some(found) = found else { return Ok(None) };
        let others = candidates.iter().filter(|job| job.id != found.id);
        self.plan.bystanders.extend(others.map(|job| job.id.clone()));
        self.site.examine(found).await.map(Some)
    }

    /// Uploads the jar, and has the JobManager run its `main()` up to `execute()`.
    pub async fn graph(
        &mut self,
        check: Check,
        build: &Build,
        job: &JobId,
        savepoint: Option<&str>,
    ) -> Result<Option<Graph>> {
        let values = RunValues { id: Some(&self.run), job: Some(job), savepoint };
        let launch = self.site.launch(build, values).await?;
        let name = build.jar.name();
        let step = self.site.step(format!("Build the graph of {name}"));
        let graph = match self.site.target.graph(&launch).await {
            Ok(graph) => Ok(graph),
            Err(Error::Flink { cause, .. }) => Err(cause),
            Err(error) => return Err(error.into()),
        };
        if graph.is_ok() {
            step.done("");
        }
        self.add(graph::builds(check, &name, &graph));
        Ok(graph.ok())
    }

    /// How the job is to end: with a savepoint in this run's own subdirectory, or by a cancel.
    pub fn outgoing(&mut self, old: &Examined, mode: Option<SavepointMode>) -> Outgoing {
        let end = mode.map_or(End::Cancel, |mode| {
            let base = self.plan.savepoints.dir.clone().or(self.cluster.savepoint_dir.clone());
            self.add(savepoint::directory(base.as_deref()));
            let base = base.unwrap_or_default();
            End::Savepoint {
                mode,
                directory: format!("{}/{}", base.trim_end_matches('/'), self.run),
            }
        });
        // Beyond Flink's own timeout, so that Flink decides a slow savepoint and we hear the result.
        let flinks = old.settings.as_ref().map_or(CHECKPOINT_TIMEOUT, |settings| settings.timeout);
        Outgoing {
            job: old.job.id.clone(),
            build: self.site.history.start_of(&old.job.id).map(|(_, build)| build.clone()),
            end,
            timeout: (self.plan.savepoints.timeout)
                .unwrap_or(flinks.saturating_add(Duration::from_secs(60))),
        }
    }

    /// A mistyped business check would otherwise show only once the job has been replaced.
    pub fn commands(&mut self) {
        let path = self.site.context.variables.get("PATH");
        let mut missing = Vec::new();
        for command in &self.plan.commands {
            if which::which_in(&command.program, path, &command.folder).is_err() {
                let message = format!("`{}` is missing or not executable", command.program);
                let finding = Check::CommandsReady.fail(message).about(&command.name);
                missing.push(match command.when {
                    Moment::OnSuccess | Moment::OnRollback => finding.softened(),
                    _ if command.program.contains(' ') => {
                        finding.hint("no shell splits `run`: make each argument an item of its own")
                    }
                    _ => finding,
                });
            }
        }
        if missing.is_empty() && !self.plan.commands.is_empty() {
            let commands = words::count(self.plan.commands.len() as u64, "command");
            self.add(Check::CommandsReady.pass(format!("{commands} found")));
        }
        missing.into_iter().for_each(|finding| self.add(finding));
    }

    pub fn refuse(self, running: Option<JobId>) -> Proposal {
        Proposal::New(Draft { findings: self.findings, running, route: None })
    }

    pub fn draft(self, course: Course, old: Option<&Examined>) -> Draft {
        let downtime = old.filter(|_| course.new.is_some()).map(estimate_downtime);
        let running = old.filter(|old| old.job.is_live()).map(|old| old.job.id.clone());
        let flink_version = self.cluster.version;
        let route = Route { plan: self.plan, course, flink_version, downtime, replay: None };
        Draft { findings: self.findings, running, route: Some(Box::new(route)) }
    }
}

/// A second to stop and start, and the state written once and read once. A guide, not a promise.
fn estimate_downtime(old: &Examined) -> Duration {
    const BYTES_PER_MS_AND_SUBTASK: u64 = 50_000;
    let transfer_ms = old.checkpoints.latest.as_ref().map_or(0, |checkpoint| {
        let rate = BYTES_PER_MS_AND_SUBTASK * u64::from(old.details.parallelism.max(1));
        let once = checkpoint.state_size / rate;
        once.max(checkpoint.end_to_end_duration) + once
    });
    Duration::from_millis(1000 + transfer_ms)
}
