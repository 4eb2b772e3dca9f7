//! The parts of preflight that the commands share.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use super::reading::{Reader, Reading, check_job_manager};
use super::{Draft, ExecutionPlan, Proposal};
use crate::base::{JobId, Result, RunId, words};
use crate::checks::before::{backpressure, checkpoint_retained, job, savepoint, state_backend};
use crate::checks::performance::Measurement;
use crate::checks::{Check, Finding, Verdict, accept};
use crate::engine::cluster::{Cluster, ObservedJob, examine};
use crate::engine::job_context::JobContext;
use crate::engine::sampler;
use crate::flink::{ClusterFacts, JobSummary, SavepointMode, StateSize};
use crate::graph::{FlinkHome, GraphRequest};
use crate::journal::{Build, ClusterMove, Cutover, NewJob, OldJob, Plan, SideBySide, StopMethod};
use crate::kubernetes;
use crate::runbook::{Address, Hook, ResourceKind, RunValues};

/// Flink's default, for a job that shows none.
pub const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Preflight<'a> {
    pub site: &'a JobContext<'a>,
    pub run: RunId,
    pub plan: Plan,
    /// Where the outgoing job is.
    pub here: Side,
    /// Where the incoming one starts: the same, except in a move.
    pub there: Side,
    pub home: Option<FlinkHome>,
    pub findings: Vec<Finding>,
    pub beside: Option<SideBySide>,
    pub baseline: Option<Measurement>,
    /// The build that is to start has run before, so less may stand in its way.
    pub is_rollback: bool,
    checked_job_managers: Vec<Address>,
}

/// A cluster, as it was when preflight began.
#[derive(Clone)]
pub struct Side {
    pub cluster: Rc<Cluster>,
    pub facts: ClusterFacts,
    pub jobs: Vec<JobSummary>,
}

impl Side {
    async fn survey(site: &JobContext<'_>, cluster: Rc<Cluster>) -> Result<Self> {
        let (mut facts, mut jobs) =
            tokio::try_join!(cluster.flink().cluster(), cluster.flink().jobs())?;
        let is_session_job =
            cluster.target.operator().is_some_and(|it| it.kind() == ResourceKind::SessionJob);
        facts.grows_on_demand |= cluster.target.starter().is_some() && !is_session_job;
        jobs.retain(|job| !site.history.is_rehearsal(&job.id));
        Ok(Self { cluster, facts, jobs })
    }
}

/// The runbook's settings, with the commands that run at these moments.
pub fn read_plan(site: &JobContext, moments: &[Hook]) -> Result<Plan> {
    let runbook = site.context.runbook;
    Ok(Plan {
        cluster: site.here.address.clone(),
        selector: runbook.selector()?,
        other_jobs: Vec::new(),
        savepoints: runbook.savepoints()?,
        limits: runbook.limits()?,
        commands: runbook.commands(moments)?,
        accepted: runbook.accepted()?,
        sinks: runbook.sinks()?,
        on_failure: runbook.on_failure()?,
        dropped_on_rollback: Vec::new(),
        undoes: None,
    })
}

impl<'a> Preflight<'a> {
    pub async fn begin(site: &'a JobContext<'a>, plan: Plan) -> Result<Self> {
        let mut preflight = Self::within(site, &site.context.run, plan, site.here.clone()).await?;
        preflight.add_all(site.silence.as_deref().map(job::elsewhere));
        Ok(preflight)
    }

    /// For a run that is under way.
    pub async fn within(
        site: &'a JobContext<'a>,
        run: &RunId,
        mut plan: Plan,
        cluster: Rc<Cluster>,
    ) -> Result<Self> {
        // The operator takes a savepoint only where the running job's own options say.
        if let Some(operator) = cluster.target.operator() {
            plan.savepoints.dir =
                kubernetes::spec::savepoint_dir(operator.resource().await?.spec());
        }
        let (here, run) = (Side::survey(site, cluster).await?, run.clone());
        let (home, findings, beside, baseline, is_rollback, checked_job_managers) =
            Default::default();
        Ok(Self {
            site,
            run,
            plan,
            there: here.clone(),
            here,
            home,
            findings,
            beside,
            baseline,
            is_rollback,
            checked_job_managers,
        })
    }

    /// Has the incoming job start on this cluster.
    pub async fn head_for(&mut self, address: Option<&Address>) -> Result<()> {
        let Some(address) = address.filter(|to| **to != self.here.cluster.address) else {
            return Ok(());
        };
        let there = Side::survey(self.site, self.site.cluster(address)?).await?;
        let is_here = |job: &JobSummary| {
            self.here.jobs.iter().any(|own| own.id == job.id && own.start_time == job.start_time)
        };
        // Two addresses can lead to one cluster, but only one of them may take jars.
        if !there.jobs.iter().any(is_here) || self.here.cluster.target.starter().is_some() {
            let mut others = self.site.candidates(&self.plan.selector, &there.jobs);
            others.retain(|job| !self.plan.other_jobs.contains(&job.id));
            self.add(job::absent_there(&self.plan.selector, &others));
            self.there = there;
        }
        Ok(())
    }

    /// The incoming job's id. Whoever else replaces the same job at the same time comes to the same
    /// one, with no state shared, and Flink admits only one job under it.
    pub fn next_job(&self, old: Option<&JobId>) -> JobId {
        let is_kin = |job: &&JobSummary| {
            self.plan.selector.matches(&job.name) && !self.plan.other_jobs.contains(&job.id)
        };
        let last = old.or(self.here.jobs.iter().find(is_kin).map(|job| &job.id));
        // An id names a folder of checkpoints, so it must not come up again in another hour or on
        // another cluster.
        let seed = match (last, &self.there.facts.job_manager_tmp_dir) {
            (Some(last), job_manager_tmp_dir) => format!("{last} {job_manager_tmp_dir:?}"),
            (None, Some(job_manager_tmp_dir)) => {
                format!(
                    "{} {} {job_manager_tmp_dir:?}",
                    self.plan.selector,
                    Timestamp::now().as_second() / 3600
                )
            }
            (None, None) => return JobId::random(),
        };
        let mut id = JobId::derived(&seed);
        while self.there.jobs.iter().any(|job| job.id == id)
            || self.site.history.start_of(&id).is_some()
        {
            id = id.next();
        }
        id
    }

    pub fn is_move(&self) -> bool {
        self.here.cluster.address != self.there.cluster.address
    }

    pub fn add_all(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| self.add(finding));
    }

    /// Leaves out a finding that an earlier reading has made too, such as one about the cluster.
    pub fn add_new(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            let is_known_fault = self.is_rollback && finding.id == Check::SingleJob;
            let finding = if is_known_fault { finding.as_warning() } else { finding };
            let finding = accept::apply(&self.plan.accepted, finding);
            let is_about_graph = matches!(finding.id, Check::NewGraph | Check::OldGraph);
            if is_about_graph || !self.findings.contains(&finding) {
                self.findings.push(finding);
            }
        }
    }

    pub fn add(&mut self, finding: Finding) {
        self.findings.push(accept::apply(&self.plan.accepted, finding));
    }

    pub fn candidates(&self) -> Vec<JobSummary> {
        self.site.candidates(&self.plan.selector, &self.here.jobs).into_iter().cloned().collect()
    }

    /// Picks the one job that is meant, and notes the others.
    pub async fn find(
        &mut self,
        candidates: &[JobSummary],
        wanted: Option<&JobId>,
    ) -> Result<Option<ObservedJob>> {
        let candidates: Vec<_> = candidates.iter().collect();
        let (found, finding) =
            job::found(&self.plan.selector, &candidates, &self.here.jobs, wanted);
        self.add(finding);
        let Some(found) = found else { return Ok(None) };
        let others = candidates.iter().filter(|job| job.id != found.id);
        self.plan.other_jobs.extend(others.map(|job| job.id.clone()));
        examine(self.here.cluster.flink(), found).await.map(Some)
    }

    /// Builds the graph for the cluster that would start it. `classes` are those in the state.
    pub async fn read(
        &mut self,
        check: Check,
        side: &Side,
        build: &Build,
        (job, savepoint): (&JobId, Option<&str>),
        classes: &BTreeSet<String>,
    ) -> Result<Option<Reading>> {
        let (site, values) = (self.site, RunValues::new(&self.run, job, savepoint));
        let program = &site.context.program(build, values)?;
        let question = GraphRequest { program, savepoint, classes };
        let Some(jar) = build.jar.as_ref().filter(|_| side.cluster.target.starter().is_none())
        else {
            return self.read_here(check, side, build, question).await;
        };
        let reader = match &self.home {
            Some(home) if home.version.line() == side.facts.version.line() => {
                Reader::Home(home, Some(&side.facts.job_defaults))
            }
            home => {
                if let Some(FlinkHome { version, .. }) = home {
                    let (name, theirs) = (jar.name(), &side.facts.version);
                    site.warn(format!(
                        "`flink-home` is Flink {version}, so the JobManager reads {name} on {theirs}"
                    ));
                }
                Reader::JobManager(&side.cluster, &self.plan.accepted)
            }
        };
        // Wherever it is read, a jar that may have to start is in place before the stop.
        if site.lock.is_some() {
            side.cluster.stage(site.context, jar, site.file(jar)).await?;
        }
        let uses_cluster = site.lock.is_some() || matches!(reader, Reader::JobManager(..));
        let mut found = Vec::new();
        if uses_cluster && !self.checked_job_managers.contains(&side.cluster.address) {
            // The build's own upload goes first, since its failure has the better message.
            side.cluster.stage(site.context, jar, site.file(jar)).await?;
            found.extend(check_job_manager(&side.cluster, site.context).await?);
            self.checked_job_managers.push(side.cluster.address.clone());
        }
        let file = (jar, site.file(jar));
        let (reading, findings) = reader.read(site.context, check, file, &question).await?;
        found.extend(findings);
        self.add_new(found);
        Ok(reading)
    }

    /// Only a run has a use for it.
    pub async fn measure(&mut self, old: &ObservedJob) {
        if self.site.lock.is_some() && old.job.is_live() {
            self.baseline = Some(sampler::baseline(self.here.cluster.flink(), old).await);
        }
    }

    /// Of the job's last checkpoint.
    pub async fn state_size(&self, old: &ObservedJob) -> Result<Option<StateSize>> {
        let Some(latest) = &old.checkpoints.latest else { return Ok(None) };
        let flink = self.here.cluster.flink();
        Ok(Some(flink.state_size(&old.job.id, latest, &old.details.graph).await?))
    }

    /// How the job is to end: with a savepoint in this run's own subdirectory, or by a cancel.
    pub fn outgoing(&mut self, old: &ObservedJob, mode: Option<SavepointMode>) -> OldJob {
        let end = mode.map_or(StopMethod::Cancel, |mode| {
            self.add(savepoint::directory(self.savepoint_dir()));
            self.choose_format(old);
            StopMethod::Savepoint { mode, directory: self.own_directory().unwrap_or_default() }
        });
        OldJob {
            job: old.job.id.clone(),
            build: self.site.history.start_of(&old.job.id).map(|(_, build)| build.clone()),
            end,
            format: Some(self.plan.savepoints.format),
            uses_changelog: old.uses_changelog(),
            checkpoint: checkpoint_retained::latest_path(&old.checkpoints).map(Into::into),
            timeout: self.savepoint_timeout(old),
        }
    }

    /// Settles on a format of savepoint that the job's backend can write.
    pub fn choose_format(&mut self, old: &ObservedJob) {
        let (Some(settings), savepoints) = (&old.settings, &mut self.plan.savepoints) else {
            return;
        };
        let (wanted, is_stated) = (savepoints.format, savepoints.is_format_stated);
        savepoints.format = settings.savepoint_format(wanted);
        if savepoints.format != wanted && is_stated && !self.is_rollback {
            self.add(state_backend::lacks_format(wanted));
        }
    }

    /// For a job that is to be stopped with a savepoint.
    pub async fn check_backpressure(&mut self, old: &ObservedJob) {
        if !old.job.is_up() {
            return;
        }
        let share = sampler::backpressure(self.here.cluster.flink(), old).await;
        let mut finding =
            backpressure::judge(&old.job, old.settings.as_ref(), &old.checkpoints, share);
        if self.is_rollback {
            // It names a flag of `upgrade`.
            finding.hints.clear();
        }
        self.add(finding);
    }

    pub fn savepoint_dir(&self) -> Option<&str> {
        self.plan.savepoints.dir.as_deref().or(self.here.facts.savepoint_dir.as_deref())
    }

    pub fn own_directory(&self) -> Option<String> {
        Some(format!("{}/{}", self.savepoint_dir()?.trim_end_matches('/'), self.run))
    }

    /// Beyond Flink's own timeout, so that Flink decides a slow savepoint and we hear the result.
    pub fn savepoint_timeout(&self, old: &ObservedJob) -> Duration {
        let flinks = old.settings.as_ref().map_or(CHECKPOINT_TIMEOUT, |settings| settings.timeout);
        self.plan.savepoints.timeout.unwrap_or(flinks.saturating_add(Duration::from_secs(60)))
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
                    Hook::OnSuccess | Hook::OnRollback => finding.as_warning(),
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
        self.add_all(missing);
    }

    pub fn refuse(self, running: Option<JobId>) -> Proposal {
        Proposal::New(Draft { findings: self.findings, running, route: None, rehearses: false })
    }

    pub fn draft(
        self,
        seen: Option<&ObservedJob>,
        old: Option<OldJob>,
        new: Option<NewJob>,
    ) -> Draft {
        let cluster_move = self.is_move().then(|| ClusterMove {
            from: self.here.cluster.address.clone(),
            to: self.there.cluster.address.clone(),
            job_manager_tmp_dir: self.there.facts.job_manager_tmp_dir.clone(),
        });
        let is_backpressured =
            |it: &Finding| it.id == Check::Backpressure && it.verdict == Verdict::Warn;
        let downtime = seen
            .filter(|_| {
                new.is_some()
                    && !self.findings.iter().any(is_backpressured)
                    && self.beside.is_none()
                    && self.there.cluster.target.starter().is_none()
            })
            .map(estimate_downtime);
        let running = seen.filter(|seen| seen.job.is_live()).map(|seen| seen.job.id.clone());
        let route = ExecutionPlan {
            plan: self.plan,
            cutover: Cutover {
                old,
                new,
                cluster_move,
                beside: self.beside,
                baseline: self.baseline,
            },
            flink_version: [&self.here, &self.there]
                .into_iter()
                .map(|side| side.facts.version.to_string())
                .find(|it| !it.is_empty()),
            downtime,
            replay: None,
            changes: Vec::new(),
        };
        Draft { findings: self.findings, running, route: Some(Box::new(route)), rehearses: false }
    }
}

/// A second to stop and start, and the state written once and read once. A guide, not a promise.
pub fn estimate_downtime(old: &ObservedJob) -> Duration {
    const BYTES_PER_MS_AND_SUBTASK: u64 = 50_000;
    let transfer_ms = old.checkpoints.latest.as_ref().map_or(0, |checkpoint| {
        let rate = BYTES_PER_MS_AND_SUBTASK * u64::from(old.details.parallelism.max(1));
        let once = checkpoint.size.state() / rate;
        once.max(checkpoint.end_to_end_duration) + once
    });
    Duration::from_millis(1000 + transfer_ms)
}
