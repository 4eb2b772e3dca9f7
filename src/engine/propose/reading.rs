//! Looking into a build with the graph probe, on a JobManager or under `flink-home`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::{Problem, Result};
use crate::checks::before::{graph, main_method};
use crate::checks::{Check, Finding, accept};
use crate::engine::Context;
use crate::engine::cluster::Cluster;
use crate::flink::{Error, Launch, Program, VertexGraph};
use crate::graph::{
    self as probe, Answer, FlinkHome, GraphRequest, JobGraph, MainRun, PartialGraph, ProbeFailure,
};
use crate::journal::Jar;
use crate::runbook::Accepted;

pub struct Reading {
    pub graph: VertexGraph,
    /// Missing where `main()` ran without the probe.
    pub main: Option<MainRun>,
    /// Or why the probe failed, which leaves only what a plain plan shows.
    pub job_graph: Result<JobGraph, String>,
}

pub enum Reader<'a> {
    /// With the runbook's `accept`, which decides whether `main()` may run without the probe.
    JobManager(&'a Cluster, &'a Accepted),
    /// With the cluster's options for jobs, if there is a cluster.
    Home(&'a FlinkHome, Option<&'a BTreeMap<String, String>>),
}

impl Reader<'_> {
    /// Runs `main()`, and starts no job. If that fails there is no reading, and a finding says why.
    pub async fn read(
        &self,
        context: &Context<'_>,
        check: Check,
        (jar, file): (&Jar, impl Future<Output = Result<PathBuf>>),
        question: &GraphRequest<'_>,
    ) -> Result<(Option<Reading>, Vec<Finding>)> {
        let (name, mut findings) = (jar.name(), Vec::new());
        let title = format!("Build the graph of {name}");
        let (step, reading) = match *self {
            Self::JobManager(cluster, accepted) => {
                let jar = cluster.stage(context, jar, file).await?;
                let step = context.step(title);
                match on_cluster(
                    context,
                    cluster,
                    question.on_cluster(&jar, cluster.option_keys().await?),
                )
                .await?
                {
                    Err(ProbeFailure::Unprobed(cause)) => {
                        findings.push(accept::apply(accepted, main_method::unguarded(&cause)));
                        if findings.iter().any(Finding::failed) {
                            return Ok((None, findings));
                        }
                        let launch = Launch { jar, program: question.program.clone() };
                        (step, plain_plan(cluster, &launch, cause).await?)
                    }
                    Err(ProbeFailure::Failed(cause)) => (step, Err(cause)),
                    Ok(reading) => (step, Ok(reading)),
                }
            }
            Self::Home(home, defaults) => {
                let step = context.step(format!("{title}, under `flink-home`"));
                let answer =
                    home.describe(&file.await?, question, defaults, &context.variables).await?;
                match Reading::of(answer) {
                    Err(ProbeFailure::Unprobed(cause)) => {
                        let message = format!("cannot read {name} under `flink-home`");
                        return Err(Problem::new(message).detail(cause));
                    }
                    Err(ProbeFailure::Failed(cause)) => (step, Err(cause)),
                    Ok(reading) => (step, Ok(reading)),
                }
            }
        };
        if reading.is_ok() {
            step.done("");
        }
        findings.push(graph::builds(check, &name, reading.as_ref().map(|reading| &reading.graph)));
        let main = reading.as_ref().ok().and_then(|reading| reading.main.as_ref());
        findings.extend(main.and_then(|main| main_method::single_job(&name, main)));
        Ok((reading.ok(), findings))
    }
}

/// Whether this JobManager can run the launcher, and has room for a build's classes.
pub async fn check_job_manager(
    cluster: &Cluster,
    context: &Context<'_>,
) -> Result<Option<Finding>> {
    Ok(match cluster.ask(probe::measuring_metaspace()).await {
        Ok(text) => probe::read(&text, &context.variables).ok().map(main_method::metaspace),
        Err(error @ Error::Flink { .. }) => Some(main_method::unguarded(&error.to_string())),
        Err(error) => return Err(error.into()),
    })
}

async fn on_cluster(
    context: &Context<'_>,
    cluster: &Cluster,
    question: Program,
) -> Result<Result<Reading, ProbeFailure>> {
    match cluster.ask(question).await {
        Ok(text) => Ok(Reading::of(Answer::parse(&text, &context.variables))),
        Err(Error::Flink { cause, .. }) => Ok(Err(ProbeFailure::Unprobed(cause))),
        Err(error) => Err(error.into()),
    }
}

/// `why` says why the probe cannot be used.
async fn plain_plan(
    cluster: &Cluster,
    launch: &Launch,
    why: String,
) -> Result<Result<Reading, String>> {
    match cluster.flink().plan(launch).await {
        Ok(graph) => Ok(Ok(Reading { graph, main: None, job_graph: Err(why) })),
        Err(Error::Flink { cause, .. }) => Ok(Err(cause)),
        Err(error) => Err(error.into()),
    }
}

impl Reading {
    /// The graph with its operators, if the probe could look into them.
    pub fn seen(&self) -> Option<&JobGraph> {
        self.job_graph.as_ref().ok()
    }

    fn of(answer: Answer) -> Result<Self, ProbeFailure> {
        match answer {
            Answer::Graph(job_graph) => {
                let (graph, main) = (job_graph.graph(), Some(job_graph.main.clone()));
                Ok(Self { graph, main, job_graph: Ok(*job_graph) })
            }
            Answer::Outline(PartialGraph { graph, main, cause }) => {
                Ok(Self { graph, main: Some(main), job_graph: Err(cause) })
            }
            Answer::Refused(refusal) => Err(refusal),
        }
    }
}
