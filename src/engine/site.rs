//! One job's surroundings: its cluster, its store and its history.

use std::cell::RefCell;
use std::collections::HashMap;

use jiff::Timestamp;

use super::events::Step;
use super::{Context, Event};
use crate::base::{JobId, Problem, Result, RunId, words};
use crate::flink::{
    self, CheckpointSettings, Checkpoints, Client, Failure, JarId, JobDetails, JobSummary, Launch,
};
use crate::journal::{Build, History, Jar, Run, Store};
use crate::runbook::{RunValues, Selector, Template};
use crate::target::{self, Target};

pub struct Site<'a> {
    pub context: &'a Context<'a>,
    pub cluster: Template,
    pub target: Box<dyn Target>,
    pub store: Store,
    pub history: History,
    /// The id that a new run gets.
    pub run: RunId,
    /// Only the lock's holder writes to the store.
    pub holds_lock: bool,
    /// By SHA-256.
    uploads: RefCell<HashMap<String, JarId>>,
}

/// What the cluster shows of one job.
pub struct Examined {
    pub job: JobSummary,
    pub details: JobDetails,
    pub checkpoints: Checkpoints,
    pub settings: Option<CheckpointSettings>,
    pub failures: Vec<Failure>,
}

impl<'a> Site<'a> {
    pub fn open(context: &'a Context<'a>, cluster: Template) -> Result<Self> {
        let store = context.store()?;
        let history = store.history()?;
        // A recorded build may use secrets that the runbook no longer names.
        let legs = history.runs().iter().flat_map(Run::legs);
        let builds = legs.flat_map(|leg| [leg.old_build(), leg.new_build()]).flatten();
        for name in builds.flat_map(Build::templates).flat_map(Template::secret_names) {
            context.variables.secret(name);
        }
        Ok(Self {
            context,
            target: target::at(&cluster, &context.variables)?,
            cluster,
            store,
            history,
            run: RunId::new(Timestamp::now()),
            holds_lock: false,
            uploads: RefCell::default(),
        })
    }

    /// The cluster on which a run began. The runbook's address is used if the run's jobs are there,
    /// since a JobManager can move. Otherwise the recorded one is, since a runbook can change.
    pub async fn for_run(context: &'a Context<'a>, run: &Run) -> Result<Self> {
        let recorded = run.plan.as_ref().expect("an unfinished run has a plan").cluster.clone();
        if let Ok(current) = context.runbook.cluster()
            && current != recorded
        {
            let site = Self::open(context, current)?;
            let jobs = site.flink().jobs().await.unwrap_or_default();
            if jobs.iter().any(|job| run.involves(&job.id)) {
                return Ok(site);
            }
        }
        Self::open(context, recorded)
    }

    pub fn flink(&self) -> &Client {
        self.target.flink()
    }

    pub fn step(&self, title: impl AsRef<str>) -> Step<'a> {
        Step::begin(self.context.observer, title)
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        self.context.observer.event(Event::Warning(message.as_ref()));
    }

    /// The live jobs that could be this one. A new build may have renamed it, so the journal's ids
    /// count as well as the name.
    pub fn candidates<'j>(
        &self,
        selector: &Selector,
        jobs: &'j [JobSummary],
    ) -> Vec<&'j JobSummary> {
        let is_ours = |job: &JobSummary| selector.matches(&job.name) || self.history.knows(&job.id);
        jobs.iter().filter(|job| job.is_live() && is_ours(job)).collect()
    }

    /// Live jobs that someone has started behind this run's back.
    pub fn strangers<'j>(&self, run: &Run, jobs: &'j [JobSummary]) -> Vec<&'j JobSummary> {
        let Some(plan) = &run.plan else { return Vec::new() };
        let mut candidates = self.candidates(&plan.selector, jobs);
        candidates.retain(|job| !run.involves(&job.id) && !plan.bystanders.contains(&job.id));
        candidates
    }

    pub async fn listed(&self, job: &JobId) -> flink::Result<Option<JobSummary>> {
        Ok(self.flink().jobs().await?.into_iter().find(|listed| listed.id == *job))
    }

    pub async fn examine(&self, job: &JobSummary) -> Result<Examined> {
        let (flink, id) = (self.flink(), &job.id);
        let (details, checkpoints, settings, failures) = tokio::try_join!(
            flink.job_details(id),
            flink.checkpoints(id),
            flink.checkpoint_settings(id),
            flink.failures(id),
        )?;
        Ok(Examined { job: job.clone(), details, checkpoints, settings, failures })
    }

    /// Uploads the jar, once.
    pub async fn stage(&self, jar: &Jar) -> Result<JarId> {
        if let Some(id) = self.uploads.borrow().get(&jar.sha256) {
            return Ok(id.clone());
        }
        let name = jar.name();
        let step = self.step(format!("Upload {name}"));
        let file =
            if self.holds_lock { self.store.keep_jar(jar)? } else { self.store.find_jar(jar)? };
        let progress =
            |bytes| self.context.observer.event(Event::Uploaded { bytes, total: jar.bytes });
        let id = (self.target.stage(&file, &name, &progress).await).map_err(|error| {
            Problem::new(error.to_string()).under(format!("cannot upload {name}"))
        })?;
        step.done(words::size(jar.bytes));
        self.uploads.borrow_mut().insert(jar.sha256.clone(), id.clone());
        Ok(id)
    }

    /// The cluster has lost its uploads, so `stage` has to send them again.
    pub fn forget_uploads(&self) {
        self.uploads.take();
    }

    /// A running job has its own copy of its jar.
    pub async fn unstage(&self) {
        for jar in self.uploads.take().into_values() {
            if let Err(error) = self.target.unstage(&jar).await {
                self.warn(format!("an uploaded jar is left on the cluster: {error}"));
            }
        }
    }

    pub async fn launch(&self, build: &Build, values: RunValues<'_>) -> Result<Launch> {
        let fill = |template: &Template| template.fill(&self.context.variables, values);
        let entry = |(key, value): (&String, _)| Ok((key.clone(), fill(value)?));
        Ok(Launch {
            entry_class: build.options.entry_class.clone(),
            args: build.options.args.iter().map(fill).collect::<Result<_>>()?,
            config: build.options.config.iter().map(entry).collect::<Result<_>>()?,
            parallelism: build.parallelism,
            jar: self.stage(&build.jar).await?,
        })
    }
}
