//! One job's surroundings: its clusters, its store and its history.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use super::cluster::Cluster;
use super::events::StepProgress;
use super::{Context, lock};
use crate::base::{Problem, Result};
use crate::flink::{self, JobSummary, Launch};
use crate::graph::FlinkHome;
use crate::journal::{Build, History, Jar, Journal, Lock, Run, RunKind, Store};
use crate::kafka::{self, Broker};
use crate::runbook::{Address, JobSelector, RunValues};

pub struct JobContext<'a> {
    pub context: &'a Context<'a>,
    /// Where the job runs, or last ran.
    pub here: Rc<Cluster>,
    /// Why another cluster, on which the job could be, gave no answer.
    pub silence: Option<String>,
    pub store: Store,
    pub history: History,
    /// Only its holder writes to the store.
    pub lock: Option<&'a Lock>,
    /// Every one that has been opened.
    clusters: RefCell<Vec<Rc<Cluster>>>,
    /// The new run's, if preflight has begun it.
    attempt: RefCell<Option<Journal>>,
    broker: OnceCell<Option<kafka::Result<Box<dyn Broker>>>>,
}

impl<'a> JobContext<'a> {
    fn new(
        context: &'a Context<'a>,
        lock: Option<&'a Lock>,
        (store, history): (Store, History),
        here: Cluster,
    ) -> Self {
        let attempts = history.runs().iter().flat_map(Run::attempts);
        let builds =
            attempts.flat_map(|attempt| [attempt.old_build(), attempt.new_build()]).flatten();
        builds.for_each(|build| build.hide_secrets(&context.variables));
        let here = Rc::new(here);
        let (clusters, attempt) = (RefCell::new(vec![here.clone()]), RefCell::default());
        Self {
            context,
            here,
            silence: None,
            store,
            history,
            lock,
            clusters,
            attempt,
            broker: OnceCell::new(),
        }
    }

    /// Finds the job, which a move may have taken from the runbook's cluster. The runbook can then
    /// stay as it is, or name the new cluster alone.
    pub async fn locate(context: &'a Context<'a>, lock: Option<&'a Lock>) -> Result<Self> {
        let (store, here) =
            (context.store()?, Cluster::open(context, &context.runbook.cluster()?)?);
        let history = store.history().await?;
        let mut site = Self::new(context, lock, (store, history), here);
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

    /// For a rehearsal that needs no cluster but its own.
    pub async fn at(context: &'a Context<'a>, lock: &'a Lock, address: &Address) -> Result<Self> {
        let store = context.store()?;
        let history = store.history().await?;
        Ok(Self::new(context, Some(lock), (store, history), Cluster::open(context, address)?))
    }

    /// On the cluster of the unfinished run, if there is one. The runbook's address is used if the
    /// run's jobs are there, since a JobManager can move. Otherwise the recorded one is, since a
    /// runbook can change.
    pub async fn of_unfinished(context: &'a Context<'a>, lock: &'a Lock) -> Result<Option<Self>> {
        let store = context.store()?;
        let history = store.history().await?;
        let Some(run) = history.unfinished() else { return Ok(None) };
        let mut address = run.plan.as_ref().expect("an unfinished run has a plan").cluster.clone();
        if let Ok(current) = context.runbook.cluster()
            && current != address
        {
            let jobs = Cluster::open(context, &current)?.flink().jobs().await.unwrap_or_default();
            if jobs.iter().any(|job| run.involves(&job.id)) {
                address = current;
            }
        }
        Ok(Some(Self::new(
            context,
            Some(lock),
            (store, history),
            Cluster::open(context, &address)?,
        )))
    }

    pub fn cluster(&self, address: &Address) -> Result<Rc<Cluster>> {
        let mut clusters = self.clusters.borrow_mut();
        if let Some(cluster) = clusters.iter().find(|cluster| cluster.address == *address) {
            return Ok(cluster.clone());
        }
        let cluster = Rc::new(Cluster::open(self.context, address)?);
        clusters.push(cluster.clone());
        Ok(cluster)
    }

    /// Always the runbook's, since each machine has its own way in. What is wrong with that must not
    /// stand in the way of a rollback, so here it is only a reason for having no answer.
    pub fn broker(&self) -> Option<kafka::Result<&dyn Broker>> {
        let connect = || {
            let brokers = self.context.runbook.brokers().map_err(|problem| problem.message);
            let connect = |brokers| kafka::connect(brokers, &self.context.variables);
            Some(brokers.transpose()?.and_then(connect))
        };
        Some(self.broker.get_or_init(connect).as_ref()?.as_deref().map_err(Clone::clone))
    }

    /// Puts an upgrade on record before its checks. If it is killed in them, a `rollback` then has
    /// this attempt to undo, and leaves the release before it alone.
    pub async fn record_attempt(&self) -> Result<()> {
        if self.lock.is_some() {
            let journal = self.journal(RunKind::Upgrade).await?;
            self.attempt.replace(Some(journal));
        }
        Ok(())
    }

    /// The new run's journal.
    pub async fn journal(&self, kind: RunKind) -> Result<Journal> {
        if let Some(journal) = self.attempt.take() {
            return Ok(journal);
        }
        self.store.begin(self.context.run.clone(), kind, &self.context.by, &self.history).await
    }

    /// Makes sure that the lock is still this run's, and that nobody has asked for it.
    pub async fn confirm_lock(&self) -> Result<()> {
        lock::confirm(self.context, &self.store, self.lock.expect("only its holder acts")).await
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

    pub fn step(&self, title: impl AsRef<str>) -> StepProgress<'a> {
        self.context.step(title)
    }

    pub fn warn(&self, message: impl AsRef<str>) {
        self.context.warn(message);
    }

    /// The live jobs that could be this one. A new build may have renamed it, so the journal's ids
    /// count as well as the name.
    pub fn candidates<'j>(
        &self,
        selector: &JobSelector,
        jobs: &'j [JobSummary],
    ) -> Vec<&'j JobSummary> {
        let is_ours = |job: &JobSummary| selector.matches(&job.name) || self.history.knows(&job.id);
        jobs.iter()
            .filter(|job| job.is_live() && is_ours(job) && !self.history.is_rehearsal(&job.id))
            .collect()
    }

    /// Live jobs that someone has started behind this run's back.
    pub fn strangers<'j>(&self, run: &Run, jobs: &'j [JobSummary]) -> Vec<&'j JobSummary> {
        let Some(plan) = &run.plan else { return Vec::new() };
        let mut candidates = self.candidates(&plan.selector, jobs);
        candidates.retain(|job| !run.involves(&job.id) && !plan.other_jobs.contains(&job.id));
        candidates
    }

    /// A file with the jar's content. The lock's holder makes sure of a kept copy.
    pub async fn file(&self, jar: &Jar) -> Result<PathBuf> {
        match self.lock {
            Some(_) => self.store.keep_jar(jar).await,
            None => self.store.find_jar(jar).await,
        }
    }

    /// The same for a build, which may have no jar.
    pub async fn keep(&self, build: &Build) -> Result<Option<PathBuf>> {
        let Some(jar) = &build.jar else { return Ok(None) };
        self.file(jar).await.map(Some)
    }

    pub async fn launch(
        &self,
        cluster: &Cluster,
        build: &Build,
        values: RunValues<'_>,
    ) -> Result<Launch> {
        let program = self.context.program(build, values)?;
        let jar =
            build.jar.as_ref().ok_or(Problem::new("a session cluster needs the build's `jar`"))?;
        Ok(Launch { jar: cluster.stage(self.context, jar, self.file(jar)).await?, program })
    }

    /// The build's own Flink, wherever this machine has it.
    pub fn home(&self, build: &Build) -> Option<FlinkHome> {
        let own = build.home.as_ref()?;
        let folders = self.context.runbook.homes().into_iter().chain([own.folder.clone()]);
        folders
            .filter_map(|folder| FlinkHome::open(folder).ok())
            .find(|home| home.version == own.version)
    }

    pub async fn unstage(&self) {
        let clusters = self.clusters.borrow().clone();
        for cluster in clusters {
            cluster
                .unstage(self.context, self.lock.and_then(|lock| lock.predecessor.as_ref()))
                .await;
        }
    }
}
