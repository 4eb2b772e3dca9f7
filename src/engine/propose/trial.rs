//! `plan --savepoint`: a build against a savepoint, with no job, no journal and perhaps no cluster.

use super::build::read_build;
use super::reading::Reader;
use super::restore::check_files;
use super::state::{against_savepoint, hand_over};
use crate::base::{JobId, Problem, Result};
use crate::checks::before::checkpointing;
use crate::checks::kafka::{KafkaOperators, timeout};
use crate::checks::state::{self, StateEvidence, from_consistent};
use crate::checks::{Check, Finding, accept};
use crate::engine::Context;
use crate::engine::cluster::Cluster;
use crate::graph::{FlinkHome, GraphRequest};
use crate::runbook::{BuildSpec, RunValues};
use crate::savepoint::{self, ReadDepth, Snapshot};

pub async fn trial(context: &Context<'_>, path: &str) -> Result<Vec<Finding>> {
    let runbook = context.runbook;
    let accepted = runbook.accepted()?;
    let read = savepoint::read(&context.storage, path, ReadDepth::States);
    let snapshot = context.interrupt.unless_raised(read).await?;

    let findings = if let Some(home) = runbook.flink_home()?.map(FlinkHome::open).transpose()? {
        let reader = Reader::Home(&home, None);
        context.interrupt.unless_raised(judge(context, path, &snapshot, &reader, &reader)).await
    } else {
        let here = Cluster::open(context, &runbook.cluster()?)?;
        let there = runbook.destination()?.map(|to| Cluster::open(context, &to)).transpose()?;
        let [old, new] = [&here, there.as_ref().unwrap_or(&here)]
            .map(|cluster| Reader::JobManager(cluster, &accepted));
        let findings = context.interrupt.unless_raised(judge(context, path, &snapshot, &old, &new));
        let findings = findings.await;
        for cluster in [&here].into_iter().chain(&there) {
            cluster.unstage(context, None).await;
        }
        findings
    };
    Ok(findings?.into_iter().map(|finding| accept::apply(&accepted, finding)).collect())
}

async fn judge(
    context: &Context<'_>,
    path: &str,
    snapshot: &Snapshot,
    old_reader: &Reader<'_>,
    new_reader: &Reader<'_>,
) -> Result<Vec<Finding>> {
    let (job, classes) = (JobId::random(), state::named_in(Some(snapshot)));
    let read = async |reader: &Reader, check, spec: &BuildSpec| {
        let build =
            read_build(context, spec).await?.inheriting(snapshot.usual_parallelism().unwrap_or(1));
        let values = RunValues::new(&context.run, &job, Some(path));
        let program = &context.program(&build, values)?;
        let question = GraphRequest { program, savepoint: Some(path), classes: &classes };
        let jar =
            build.jar.as_ref().ok_or(Problem::new("`--savepoint` needs the build's `jar`"))?;
        let file = (jar, async { Ok(jar.path.clone()) });
        let (reading, findings) = reader.read(context, check, file, &question).await?;
        Ok::<_, Problem>((jar.name(), reading, findings))
    };
    let to = context.runbook.to()?;
    let (_, new, mut findings) = read(new_reader, Check::NewGraph, &to).await?;
    let cluster =
        if let Reader::JobManager(cluster, _) = new_reader { Some(*cluster) } else { None };
    findings.push(check_files(Some(&context.storage), cluster, path, false).await);
    let Some(new) = new else { return Ok(findings) };

    // `from` only adds names and settings here, and a CI job often has no old jar.
    let mut evidence = StateEvidence { snapshot: Ok(snapshot), ..StateEvidence::none("") };
    let from = context.runbook.from().ok().flatten();
    let old = match &from {
        Some(from) => read(old_reader, Check::OldGraph, from).await.ok(),
        None => None,
    };
    if let (Some(from), Some((jar, Some(old), _))) = (&from, &old) {
        let job_graph = old.job_graph.as_ref().ok();
        let finding =
            from_consistent::judge(jar, &old.graph, job_graph, &from.drop_state, evidence);
        evidence.old = job_graph.filter(|_| !finding.failed());
        findings.push(finding.as_warning());
    }
    findings
        .extend(hand_over(evidence, &new, (&to.drop_state, "to.drop-state"), against_savepoint).0);
    let old_settings = evidence.old.map(|old| &old.settings);
    if let Ok(new) = &new.job_graph {
        findings.push(checkpointing::judge(old_settings, &new.settings));
        findings.extend(timeout::judge(
            &KafkaOperators::of(new),
            new.settings.interval.unwrap_or_default(),
            None,
        ));
    }
    Ok(findings)
}
