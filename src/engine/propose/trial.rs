//! `plan --savepoint`: a build against a savepoint, with no job, no journal and perhaps no cluster.

use jiff::Timestamp;

use super::preflight::read_build;
use super::reading::Reader;
use super::state::{against_savepoint, hand_over};
use crate::base::{JobId, Result, RunId};
use crate::checks::before::checkpointing;
use crate::checks::state::{self, Evidence, from_consistent};
use crate::checks::{Check, Finding, accept};
use crate::engine::Context;
use crate::engine::cluster::Cluster;
use crate::graph::{Home, Question};
use crate::runbook::{BuildSpec, RunValues};
use crate::savepoint::{self, Depth, Snapshot};
use crate::storage::Storage;

pub async fn trial(context: &Context<'_>, path: &str) -> Result<Vec<Finding>> {
    let runbook = context.runbook;
    let (storage, accepted) = (Storage::new(context.variables.clone()), runbook.accepted()?);
    let read = savepoint::read(&storage, path, Depth::States);
    let snapshot = context.interrupt.unless_raised(read).await?;

    let findings = if let Some(home) = runbook.flink_home()?.map(Home::open).transpose()? {
        let reader = Reader::Home(&home, None);
        context.interrupt.unless_raised(judge(context, path, &snapshot, &reader, &reader)).await
    } else {
        let here = Cluster::open(context, runbook.cluster()?)?;
        let there = runbook.destination()?.map(|to| Cluster::open(context, to)).transpose()?;
        let [old, new] = [&here, there.as_ref().unwrap_or(&here)].map(Reader::JobManager);
        let findings = context.interrupt.unless_raised(judge(context, path, &snapshot, &old, &new));
        let findings = findings.await;
        for cluster in [&here].into_iter().chain(&there) {
            cluster.unstage(context).await;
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
    let (run, job) = (RunId::new(Timestamp::now()), JobId::random());
    let classes = state::named_in(Some(snapshot));
    let read = async |reader: &Reader, check, spec: &BuildSpec| {
        let build = read_build(spec)?.inheriting(snapshot.usual_parallelism().unwrap_or(1));
        let values = RunValues { id: Some(&run), job: Some(&job), savepoint: Some(path) };
        let question = Question { program: &context.program(&build, values)?, classes: &classes };
        reader.read(context, check, (&build.jar, || Ok(spec.jar.clone())), &question).await
    };
    let to = context.runbook.to()?;
    let (new, finding) = read(new_reader, Check::NewGraph, &to).await?;
    let mut findings = vec![finding];
    let Some(new) = new else { return Ok(findings) };

    // `from` only adds names and settings here, and a CI job often has no old jar.
    let mut evidence = Evidence { snapshot: Ok(snapshot), ..Evidence::none("") };
    let from = context.runbook.from().ok().flatten().filter(|from| from.jar.exists());
    let old = match &from {
        Some(from) => read(old_reader, Check::OldGraph, from).await.ok().and_then(|(old, _)| old),
        None => None,
    };
    if let Some((from, old)) = from.as_ref().zip(old.as_ref()) {
        let (jar, blueprint) =
            (from.jar.file_name().unwrap_or_default(), old.blueprint.as_ref().ok());
        let jar = jar.to_string_lossy();
        let finding =
            from_consistent::judge(&jar, &old.graph, blueprint, &from.drop_state, evidence);
        evidence.old = blueprint.filter(|_| !finding.failed());
        findings.push(finding.softened());
    }
    findings.extend(hand_over(evidence, &new, (&to.drop_state, "to"), against_savepoint).0);
    let old_settings = evidence.old.map(|old| &old.settings);
    findings
        .extend(new.blueprint.iter().map(|new| checkpointing::judge(old_settings, &new.settings)));
    Ok(findings)
}
