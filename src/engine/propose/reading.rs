//! Looking into a build with the graph probe, on a JobManager or under `flink-home`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::{Problem, Result};
use crate::checks::before::graph;
use crate::checks::{Check, Finding};
use crate::engine::Context;
use crate::engine::cluster::Cluster;
use crate::flink::{Error, Graph, Launch};
use crate::graph::{Answer, Blueprint, Home, Question};
use crate::journal::Jar;

pub struct Reading {
    pub graph: Graph,
    /// Or why the probe failed, which leaves only what a plain plan shows.
    pub blueprint: Result<Blueprint, String>,
}

pub enum Reader<'a> {
    JobManager(&'a Cluster),
    /// With the cluster's options for jobs, if there is a cluster.
    Home(&'a Home, Option<&'a BTreeMap<String, String>>),
}

impl Reader<'_> {
    /// Runs `main()` up to `execute()`. There is no reading if that throws, and `check` then fails.
    pub async fn read(
        &self,
        context: &Context<'_>,
        check: Check,
        (jar, file): (&Jar, impl Future<Output = Result<PathBuf>>),
        question: &Question<'_>,
    ) -> Result<(Option<Reading>, Finding)> {
        let name = jar.name();
        let title = format!("Build the graph of {name}");
        let (step, reading) = match *self {
            Self::JobManager(cluster) => {
                let jar = cluster.stage(context, jar, file).await?;
                let launch = Launch { jar, program: question.program.clone() };
                (context.step(title), on_cluster(context, cluster, &launch, question).await?)
            }
            Self::Home(home, defaults) => {
                let step = context.step(format!("{title}, under `flink-home`"));
                match home.describe(&file.await?, question, defaults, &context.variables).await? {
                    Answer::Graph(blueprint) => (step, Ok(Reading::from(*blueprint))),
                    Answer::Threw(cause) => (step, Err(cause)),
                    Answer::Unprobed(cause) => {
                        let message = format!("cannot read {name} under `flink-home`");
                        return Err(Problem::new(message).detail(cause));
                    }
                }
            }
        };
        if reading.is_ok() {
            step.done("");
        }
        let finding = graph::builds(check, &name, reading.as_ref().map(|reading| &reading.graph));
        Ok((reading.ok(), finding))
    }
}

async fn on_cluster(
    context: &Context<'_>,
    cluster: &Cluster,
    launch: &Launch,
    question: &Question<'_>,
) -> Result<Result<Reading, String>> {
    let answer = match cluster.ask(question.on_cluster(&launch.jar)).await {
        Ok(text) => Answer::parse(&text, &context.variables),
        Err(error @ (Error::Flink { .. } | Error::Local(_))) => Answer::Unprobed(error.to_string()),
        Err(error) => return Err(error.into()),
    };
    match answer {
        Answer::Graph(blueprint) => Ok(Ok(Reading::from(*blueprint))),
        Answer::Threw(cause) => Ok(Err(cause)),
        Answer::Unprobed(why) => match cluster.flink().plan(launch).await {
            Ok(graph) => Ok(Ok(Reading { graph, blueprint: Err(why) })),
            Err(Error::Flink { cause, .. }) => Ok(Err(cause)),
            Err(error) => Err(error.into()),
        },
    }
}

impl From<Blueprint> for Reading {
    fn from(blueprint: Blueprint) -> Self {
        Self { graph: blueprint.graph(), blueprint: Ok(blueprint) }
    }
}
