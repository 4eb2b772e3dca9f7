//! One cluster, and what this process has uploaded to it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::{Context, Event};
use crate::base::{JobId, Problem, Result, Variables, words};
use crate::checks::before::savepoint::Attempt;
use crate::flink::{
    self, Checkpoints, Client, Failure, JarId, JobDetails, JobSummary, Launch, Program, Settings,
};
use crate::graph::{self, Touch};
use crate::journal::Jar;
use crate::runbook::Template;
use crate::target::{self, Target};

const PROBE: &str = "probe";

pub struct Cluster {
    variables: Rc<Variables>,
    pub address: Template,
    pub target: Box<dyn Target>,
    /// By SHA-256, and the probe.
    uploads: RefCell<HashMap<String, JarId>>,
}

/// What the cluster shows of one job.
pub struct Examined {
    pub job: JobSummary,
    pub details: JobDetails,
    pub checkpoints: Checkpoints,
    pub settings: Option<Settings>,
    pub failures: Vec<Failure>,
}

pub async fn examine(flink: &Client, job: &JobSummary) -> Result<Examined> {
    let (details, checkpoints, settings, failures) = tokio::try_join!(
        flink.job_details(&job.id),
        flink.checkpoints(&job.id),
        flink.settings(&job.id),
        flink.failures(&job.id),
    )?;
    Ok(Examined { job: job.clone(), details, checkpoints, settings, failures })
}

impl Cluster {
    /// Sends nothing yet.
    pub fn open(context: &Context, address: Template) -> Result<Self> {
        let target = target::at(&address, &context.variables)?;
        Ok(Self {
            variables: context.variables.clone(),
            address,
            target,
            uploads: RefCell::default(),
        })
    }

    pub fn flink(&self) -> &Client {
        self.target.flink()
    }

    pub async fn listed(&self, job: &JobId) -> flink::Result<Option<JobSummary>> {
        Ok(self.flink().jobs().await?.into_iter().find(|listed| listed.id == *job))
    }

    /// Uploads the jar, once. `file` finds its content.
    pub async fn stage(
        &self,
        context: &Context<'_>,
        jar: &Jar,
        file: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<JarId> {
        if let Some(id) = self.uploads.borrow().get(&jar.sha256) {
            return Ok(id.clone());
        }
        let name = jar.name();
        let step = context.step(format!("Upload {name}"));
        let progress = |bytes| context.observer.event(Event::Uploaded { bytes, total: jar.bytes });
        let id = (self.target.stage(&file()?, &name, &progress).await).map_err(|error| {
            Problem::new(error.to_string()).under(format!("cannot upload {name}"))
        })?;
        step.done(words::size(jar.bytes));
        self.uploads.borrow_mut().insert(jar.sha256.clone(), id.clone());
        Ok(id)
    }

    /// Uploads the probe, once.
    pub async fn probe(&self, program: Program) -> flink::Result<Launch> {
        if let Some(jar) = self.uploads.borrow().get(PROBE).cloned() {
            return Ok(Launch { jar, program });
        }
        let file = tempfile::NamedTempFile::new()
            .and_then(|file| std::fs::write(&file, graph::probe_jar()).map(|()| file))
            .map_err(|error| flink::Error::Local(format!("cannot write the probe: {error}")))?;
        let jar = self.target.stage(file.path(), PROBE, &drop).await?;
        self.uploads.borrow_mut().insert(PROBE.to_owned(), jar.clone());
        Ok(Launch { jar, program })
    }

    /// The probe's answer.
    pub async fn ask(&self, question: Program) -> flink::Result<String> {
        Ok(self.target.graph(&self.probe(question).await?).await?.job_name)
    }

    /// Has the JobManager touch a file, which this machine may have no way to reach.
    pub async fn touch(&self, file: &str, action: Touch) -> Attempt {
        let answer = self.ask(graph::touching(file, action)).await.map_err(|e| e.to_string())?;
        Ok(graph::outcome(&answer, &self.variables))
    }

    /// The cluster has lost its uploads, so `stage` has to send them again.
    pub fn forget_uploads(&self) {
        self.uploads.take();
    }

    /// A running job has its own copy of its jar.
    pub async fn unstage(&self, context: &Context<'_>) {
        for jar in self.uploads.take().into_values() {
            if let Err(error) = self.target.unstage(&jar).await {
                context.warn(format!("an uploaded jar is left on the cluster: {error}"));
            }
        }
    }
}
