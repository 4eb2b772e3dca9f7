//! The commands that read state and judge nothing: `inspect` and `init`.

use std::rc::Rc;

use serde::Serialize;

use super::Summary;
use super::cluster;
use super::discovery::{self, Operated, Scope};
use crate::base::{JobId, Problem, Result, Variables, words};
use crate::checks::before::job;
use crate::flink::{ClusterFacts, Settings, VertexGraph};
use crate::journal::Outcome;
use crate::planning::ObservedJob;
use crate::runbook::{Address, JobSelector};
use crate::savepoint::{self, ReadDepth, Snapshot};
use crate::storage::Storage;

/// What `init` knows about a running job.
pub struct JobOutline {
    pub address: Address,
    pub name: String,
    /// The spec of the job's resource, if it has one.
    pub spec: Option<serde_json::Value>,
    pub job: JobId,
    pub cluster: ClusterFacts,
    pub graph: VertexGraph,
    pub parallelism: u32,
    pub settings: Option<Settings>,
    /// The job's latest state, or the reason why it could not be read.
    pub snapshot: Result<Snapshot, String>,
}

#[derive(Default, Serialize)]
pub struct InspectResult {
    pub savepoint: Option<String>,
    #[serde(flatten)]
    pub snapshot: Option<Snapshot>,
}

pub async fn inspect(path: &str, variables: &Rc<Variables>) -> Result<Summary<InspectResult>> {
    let snapshot =
        savepoint::read(&Storage::new(variables.clone()), path, ReadDepth::States).await?;
    let summary = match snapshot.unread() {
        Some(cause) => Problem::new("some of the state could not be read").detail(cause).into(),
        None => {
            Summary::new(Outcome::Done, words::count(snapshot.operators.len() as u64, "operator"))
        }
    };
    Ok(summary.with(InspectResult { savepoint: Some(path.to_owned()), snapshot: Some(snapshot) }))
}

pub async fn outline(
    scope: &Scope,
    name: &str,
    wanted: Option<&JobId>,
    variables: &Rc<Variables>,
) -> Result<JobOutline> {
    let (address, name, wanted, spec) = match scope {
        Scope::Cluster(address) => ((**address).clone(), name.to_owned(), wanted.cloned(), None),
        Scope::Namespace { namespace, context } => {
            let found =
                Operated::named(Operated::all_in(namespace, context, variables).await?, name)?;
            let no_job = |cause| Problem::new(format!("{} runs no job: {cause}", found.name()));
            let job = found.job.as_ref().map_err(no_job)?;
            let spec = Some(found.resource.spec().clone());
            (discovery::address_of(&found.place), job.name.clone(), Some(job.id.clone()), spec)
        }
    };
    let target = discovery::open(&address, variables)?;
    let flink = target.flink();
    let (cluster, all) = tokio::try_join!(flink.cluster(), flink.jobs())?;
    let candidates: Vec<_> = all.iter().filter(|job| job.is_live() && job.name == name).collect();
    let (job, finding) =
        job::found(&JobSelector::Name(name.clone()), &candidates, &all, wanted.as_ref());
    let job = job.ok_or(Problem { hints: finding.hints, ..Problem::new(finding.message) })?;
    let seen = cluster::observe(flink, job).await?;
    let snapshot = latest_state(&Storage::new(variables.clone()), &seen).await;
    let ObservedJob { details, settings, .. } = seen;
    Ok(JobOutline {
        address,
        name,
        spec,
        job: job.id.clone(),
        cluster,
        graph: details.graph,
        parallelism: details.parallelism,
        settings,
        snapshot: snapshot.unwrap_or(Err("the job has no checkpoint on storage".into())),
    })
}

/// The job's latest checkpoint, or the reason why it cannot be read. If the job has no checkpoint,
/// this is its latest savepoint, provided that can be read.
pub(super) async fn latest_state(
    storage: &Storage,
    job: &ObservedJob,
) -> Option<Result<Snapshot, String>> {
    if let Some(path) = job.checkpoints.latest.as_ref().and_then(|latest| latest.path()) {
        let read = savepoint::read_latest(storage, path).await;
        return Some(read.map_err(|problem| format!("this machine {}", problem.message)));
    }
    let path = job.checkpoints.latest_savepoint.as_ref()?.path()?;
    savepoint::read(storage, path, ReadDepth::States).await.ok().map(Ok)
}
