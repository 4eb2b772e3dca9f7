//! One cluster, and what this process has uploaded to it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::de::{DeserializeOwned, IgnoredAny};
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;

use super::poller::{CALM, Poller, URGENT};
use super::{Context, Event};
use crate::base::{JobId, Problem, Result, RunId, Variables, words};
use crate::checks::before::savepoint::ProbeResult;
use crate::flink::{
    self, Checkpoints, Client, Failure, JarId, JobDetails, JobSummary, Launch, Operation, Program,
    Restore, SavepointRequest, Settings, Submission,
};
use crate::graph::{self, FileAction, ProbeFailure};
use crate::journal::Jar;
use crate::runbook::{Address, ClaimMode};
use crate::target::{self, Target};

const PROBE: &str = "probe";
const DISCARD_TIMEOUT: Duration = Duration::from_secs(60);
/// No run still needs an upload of this age, and one that does sends it again.
const ABANDONED: SignedDuration = SignedDuration::from_hours(24);

pub struct Cluster {
    variables: Rc<Variables>,
    pub address: Address,
    pub target: Box<dyn Target>,
    /// By SHA-256, and the probe.
    uploads: RefCell<HashMap<String, JarId>>,
    /// Begins each upload's name.
    run: RunId,
    has_uploaded: Cell<bool>,
    option_keys: OnceCell<Vec<String>>,
}

/// What the cluster shows of one job.
pub struct ObservedJob {
    pub job: JobSummary,
    pub details: JobDetails,
    pub checkpoints: Checkpoints,
    pub settings: Option<Settings>,
    pub failures: Vec<Failure>,
}

impl ObservedJob {
    pub fn uses_changelog(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.uses_changelog)
    }
}

pub async fn examine(flink: &Client, job: &JobSummary) -> Result<ObservedJob> {
    // These two come first, since a cluster that has gone reads as "none" to them, and fails the rest.
    let (checkpoints, settings) =
        tokio::try_join!(flink.checkpoints(&job.id), flink.settings(&job.id))?;
    let (details, failures) =
        tokio::try_join!(flink.job_details(&job.id), flink.failures(&job.id))?;
    Ok(ObservedJob { job: job.clone(), details, checkpoints, settings, failures })
}

pub fn probe_file() -> flink::Result<NamedTempFile> {
    NamedTempFile::new()
        .and_then(|file| std::fs::write(&file, graph::probe_jar()).map(|()| file))
        .map_err(|error| flink::Error::Local(format!("cannot write the probe: {error}")))
}

impl Cluster {
    /// Sends nothing yet.
    pub fn open(context: &Context, address: &Address) -> Result<Self> {
        let address = context.way_in(address);
        Ok(Self {
            variables: context.variables.clone(),
            target: target::open(
                &address,
                context.connect,
                &context.variables,
                context.runbook.folder(),
            )?,
            address: address.recordable(),
            uploads: RefCell::default(),
            run: context.run.clone(),
            has_uploaded: Cell::default(),
            option_keys: OnceCell::new(),
        })
    }

    pub fn flink(&self) -> &Client {
        self.target.flink()
    }

    pub async fn listed(&self, job: &JobId) -> flink::Result<Option<JobSummary>> {
        Ok(self.flink().jobs().await?.into_iter().find(|listed| listed.id == *job))
    }

    /// A savepoint with which the job runs on. The inner error is why there is none.
    pub async fn save(
        &self,
        request: &SavepointRequest,
        timeout: Duration,
    ) -> flink::Result<Result<String, String>> {
        self.target.request_savepoint(request).await?;
        let poller = Poller::new(timeout, URGENT);
        while poller.wait().await {
            match self.target.savepoint_result(request).await? {
                Operation::InProgress | Operation::Unknown => {}
                Operation::Written(path) | Operation::WrittenThenFailed { path, .. } => {
                    return Ok(Ok(path));
                }
                Operation::Failed(cause) => return Ok(Err(cause)),
            }
        }
        Ok(Err(format!("it did not complete in {}", words::duration(timeout))))
    }

    /// For a job that is no production's. Returns once it has ended.
    pub async fn discard(&self, job: &JobId) -> Result<()> {
        let poller = Poller::new(DISCARD_TIMEOUT, CALM);
        while let Some(state) = self.flink().job_state(job).await?.filter(|it| !it.has_ended()) {
            // It may have ended just now.
            let _ = self.target.cancel(job).await;
            if !poller.wait().await {
                return Err(Problem::new(format!("job {job} is still {state}")));
            }
        }
        Ok(())
    }

    /// Has a job that fails before it has a task take this id, so that no submit under way can.
    pub async fn use_up(&self, job: &JobId, run: &RunId) -> Result<Submission> {
        let launch = self.probe(graph::idling(&format!("flinkup fence of run {run}"))).await?;
        let path = &format!("/flinkup-fence-{job}");
        let restore = Restore { path, claim_mode: ClaimMode::NoClaim, drops_state: false };
        let answer = self.flink().run(&launch, job, Some(restore)).await?;
        let state = self.flink().job_state(job).await?;
        state.map(|_| answer).ok_or_else(|| Problem::new(format!("job {job} may still start")))
    }

    /// Uploads the jar, once. `file` finds its content.
    pub async fn stage(
        &self,
        context: &Context<'_>,
        jar: &Jar,
        file: impl Future<Output = Result<PathBuf>>,
    ) -> Result<JarId> {
        if let Some(id) = self.uploads.borrow().get(&jar.sha256) {
            return Ok(id.clone());
        }
        let name = jar.name();
        let step = context.step(format!("Upload {name}"));
        let progress = |bytes| context.observer.event(Event::Uploaded { bytes, total: jar.bytes });
        let id = (self.send(&file.await?, &name, &progress).await).map_err(|error| {
            Problem::new(error.to_string()).under(format!("cannot upload {name}"))
        })?;
        step.done(words::size(jar.bytes));
        self.uploads.borrow_mut().insert(jar.sha256.clone(), id.clone());
        Ok(id)
    }

    /// The keys of its own configuration. Asked once, since the next time may be in the pause.
    pub async fn option_keys(&self) -> flink::Result<&[String]> {
        let ask = async || Ok(self.flink().options().await?.into_keys().collect());
        self.option_keys.get_or_try_init(ask).await.map(Vec::as_slice)
    }

    /// Uploads the probe, once.
    pub async fn probe(&self, program: Program) -> flink::Result<Launch> {
        if let Some(jar) = self.uploads.borrow().get(PROBE).cloned() {
            return Ok(Launch { jar, program });
        }
        let jar = self.send(probe_file()?.path(), PROBE, &drop).await?;
        self.uploads.borrow_mut().insert(PROBE.to_owned(), jar.clone());
        Ok(Launch { jar, program })
    }

    async fn send(&self, file: &Path, name: &str, progress: &dyn Fn(u64)) -> flink::Result<JarId> {
        if self.target.starter().is_some() {
            return Err(flink::Error::Local("this kind of cluster takes no jars".into()));
        }
        self.has_uploaded.set(true);
        let uploaded = self.flink().upload(file, &format!("{}-{name}", self.run), progress).await;
        uploaded.map_err(|error| match error {
            flink::Error::Flink { status: 404, .. } => flink::Error::Local(
                "this cluster takes no jars: a session needs `web.submit.enable: true`, and an \
                 application needs `launch` or `cluster.yarn.mode`"
                    .into(),
            ),
            other => other,
        })
    }

    /// The probe's answer. Each request is a short one, so that the cluster can answer others too.
    pub async fn ask(&self, question: Program) -> flink::Result<String> {
        let timeout = question.reply_timeout();
        let (launch, poller) = (self.probe(question).await?, Poller::new(timeout, URGENT));
        loop {
            let answer = self.flink().plan(&launch).await?.job_name;
            if !graph::is_pending(&answer) {
                return Ok(answer);
            }
            if !poller.wait().await {
                let timeout = words::duration(timeout);
                return Err(flink::Error::Local(format!(
                    "the probe has no answer after {timeout}"
                )));
            }
        }
    }

    /// As `ask`. The outer error says why the probe could not run, and the inner one why it failed.
    pub async fn inquire<T: DeserializeOwned>(&self, question: Program) -> ProbeResult<T> {
        let answer = self.ask(question).await.map_err(|error| error.to_string())?;
        match graph::read(&answer, &self.variables) {
            Ok(answer) => Ok(Ok(answer)),
            Err(ProbeFailure::Failed(cause)) => Ok(Err(cause)),
            Err(ProbeFailure::Unprobed(cause)) => Err(cause),
        }
    }

    /// Has the JobManager touch a file, which this machine may have no way to reach.
    pub async fn touch(&self, file: &str, action: FileAction) -> ProbeResult {
        Ok(self.inquire::<IgnoredAny>(graph::touching(file, action)).await?.map(drop))
    }

    /// The cluster has lost its uploads, so `stage` has to send them again.
    pub fn forget_uploads(&self) {
        self.uploads.take();
    }

    /// Removes this process's uploads, and those of a `dead` one. A running job has its own copy of
    /// its jar. The cluster's list is what counts, since an upload can land with no reply.
    pub async fn unstage(&self, context: &Context<'_>, dead: Option<&RunId>) {
        self.forget_uploads();
        if !self.has_uploaded.take() && (dead.is_none() || self.target.starter().is_some()) {
            return;
        }
        let is_stale = |name: &str| {
            let is_old = |began| Timestamp::now().duration_since(began) > ABANDONED;
            [Some(&self.run), dead].iter().flatten().any(|run| name.starts_with(&format!("{run}-")))
                || RunId::time_in(name).is_some_and(is_old)
        };
        let removed = async {
            for (jar, _) in self.flink().uploads().await?.iter().filter(|(_, name)| is_stale(name))
            {
                self.flink().remove(jar).await?;
            }
            flink::Result::Ok(())
        };
        if let Err(error) = removed.await {
            context.warn(format!("an uploaded jar may be left on the cluster: {error}"));
        }
    }
}
