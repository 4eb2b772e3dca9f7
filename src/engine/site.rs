//! One job's surroundings: its clusters, its store and its history.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use jiff::Timestamp;

use super::Context;
use super::cluster::Cluster;
use super::events::Step;
use crate::base::{Result, RunId};
use crate::flink::{self, JobSummary, Launch};
use crate::journal::{Build, History, Jar, Run, Store};
use crate::runbook::{RunValues, Selector, Template};
use crate::storage::Storage;

pub struct Site<'a> {
    pub context: &'a Context<'a>,
    /// Where the job runs, or last ran.
    pub here: Rc<Cluster>,
    /// Why another cluster, on which the job could be, gave no answer.
    pub silence: Option<String>,
    pub storage: Storage,
    pub store: Store,
    pub history: History,
    /// The id that a new run gets.
    pub run: RunId,
    /// Only the lock's holder writes to the store.
    pub holds_lock: bool,
    /// Every one that has been opened.
    clusters: RefCell<Vec<Rc<Cluster>>>,
}

impl<'a> Site<'a> {
    fn open(context: &'a Context<'a>, address: Template) -> Result<Self> {
        let store = context.store()?;
        let history = store.history()?;
        // A recorded build may use secrets that the runbook no longer names.
        let legs = history.runs().iter().flat_map(Run::legs);
        let builds = legs.flat_map(|leg| [leg.old_build(), leg.new_build()]).flatten();
        for name in builds.flat_map(Build::templates).flat_map(Template::secret_names) {
            context.variables.secret(name);
        }
        let here = Rc::new(Cluster::open(context, address)?);
        Ok(Self {
            context,
            clusters: RefCell::new(vec![here.clone()]),
            here,
            silence: None,
            storage: Storage::new(context.variables.clone()),
            store,
            history,
            run: RunId::new(Timestamp::now()),
            holds_lock: false,
        })
    }

    /// Finds the job, which a move may have taken from the runbook's cluster. The runbook can then
    /// stay as it is, or name the new cluster alone.
    pub async fn locate(context: &'a Context<'a>) -> Result<Self> {
        let mut site = Self::open(context, context.runbook.cluster()?)?;
        let recorded = site.history.place().cloned();
        // Only `upgrade` needs `to`, and it reports what is wrong there.
        for address in recorded.iter().chain(&context.runbook.destination().ok().flatten()) {
            site.cluster(address)?;
        }
        let clusters = site.clusters.borrow().clone();
        if clusters.len() == 1 {
            return Ok(site);
        }
        let selector = context.runbook.selector()?;
        for cluster in clusters {
            let is_recorded = recorded.as_ref() == Some(&cluster.address);
            match cluster.flink().jobs().await {
                Ok(jobs) if !site.candidates(&selector, &jobs).is_empty() => {
                    return Ok(Self { here: cluster, silence: None, ..site });
                }
                Ok(_) if is_recorded => site.here = cluster,
                Err(error) if is_recorded => site.silence = Some(error.to_string()),
                Ok(_) | Err(_) => {}
            }
        }
        Ok(site)
    }

    /// The cluster on which a run began. The runbook's address is used if the run's jobs are there,
    /// since a JobManager can move. Otherwise the recorded one is, since a runbook can change.
    pub async fn for_run(context: &'a Context<'a>, run: &Run) -> Result<Self> {
        let recorded = run.plan.as_ref().expect("an unfinished run has a plan").cluster.clone();
        if let Ok(current) = context.runbook.cluster()
            && current != recorded
        {
            let site = Self::open(context, current)?;
            let jobs = site.here.flink().jobs().await.unwrap_or_default();
            if jobs.iter().any(|job| run.involves(&job.id)) {
                return Ok(site);
            }
        }
        Self::open(context, recorded)
    }

    pub fn cluster(&self, address: &Template) -> Result<Rc<Cluster>> {
        let mut clusters = self.clusters.borrow_mut();
        if let Some(cluster) = clusters.iter().find(|cluster| cluster.address == *address) {
            return Ok(cluster.clone());
        }
        let cluster = Rc::new(Cluster::open(self.context, address.clone())?);
        clusters.push(cluster.clone());
        Ok(cluster)
    }

    /// The jobs of every cluster that has been opened, as far as they answer, and the first error.
    pub async fn all_jobs(&self) -> (Vec<JobSummary>, Option<flink::Error>) {
        let clusters = self.clusters.borrow().clone();
        let (mut all, mut failure) = (Vec::<JobSummary>::new(), None);
        for cluster in clusters {
            match cluster.flink().jobs().await {
                Ok(mut jobs) => {
                    // Two addresses can lead to one cluster.
                    jobs.retain(|job| all.iter().all(|seen| seen.id != job.id || !seen.is_live()));
                    all.append(&mut jobs);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        (all, failure)
    }

    pub fn step(&self, title: impl AsRef<str>) -> Step<'a> {
        self.context.step(title)
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        self.context.warn(message);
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

    /// A file with the jar's content. The lock's holder makes sure of a kept copy.
    pub fn file(&self, jar: &Jar) -> Result<PathBuf> {
        if self.holds_lock { self.store.keep_jar(jar) } else { self.store.find_jar(jar) }
    }

    pub async fn launch(
        &self,
        cluster: &Cluster,
        build: &Build,
        values: RunValues<'_>,
    ) -> Result<Launch> {
        let program = self.context.program(build, values)?;
        Ok(Launch {
            jar: cluster.stage(self.context, &build.jar, || self.file(&build.jar)).await?,
            program,
        })
    }

    pub async fn unstage(&self) {
        let clusters = self.clusters.borrow().clone();
        for cluster in clusters {
            cluster.unstage(self.context).await;
        }
    }
}
