//! The commands that read state and judge nothing: `inspect` and `init`.

use std::rc::Rc;

use super::Summary;
use super::cluster::{self, ObservedJob};
use crate::base::{JobId, Problem, Result, Variables, words};
use crate::checks::before::job;
use crate::flink::{Client, ClusterFacts, Settings, VertexGraph};
use crate::journal::Outcome;
use crate::runbook::{Address, JobSelector};
use crate::savepoint::{self, ReadDepth, Snapshot};
use crate::storage::Storage;

/// What a runbook for a running job can start from.
pub struct JobOutline {
    pub job: JobId,
    pub cluster: ClusterFacts,
    pub graph: VertexGraph,
    pub parallelism: u32,
    pub settings: Option<Settings>,
    /// Or why there is none.
    pub snapshot: Result<Snapshot, String>,
}

pub async fn inspect(path: &str, variables: &Rc<Variables>) -> Result<Summary> {
    let snapshot =
        savepoint::read(&Storage::new(variables.clone()), path, ReadDepth::States).await?;
    let summary = match snapshot.unread() {
        Some(cause) => {
            Summary::of(Outcome::Error, Problem::new("some state is unread").detail(cause))
        }
        None => {
            Summary::says(Outcome::Done, words::count(snapshot.operators.len() as u64, "operator"))
        }
    };
    Ok(Summary { savepoint: Some(path.to_owned()), snapshot: Some(snapshot), ..summary })
}

pub async fn outline(
    address: &Address,
    name: &str,
    wanted: Option<&JobId>,
    variables: &Rc<Variables>,
) -> Result<JobOutline> {
    let flink = Client::connect(address, variables)?;
    let (cluster, all) = tokio::try_join!(flink.cluster(), flink.jobs())?;
    let candidates: Vec<_> = all.iter().filter(|job| job.is_live() && job.name == name).collect();
    let (job, finding) = job::found(&JobSelector::Name(name.into()), &candidates, &all, wanted);
    let job = job.ok_or(Problem { hints: finding.hints, ..Problem::new(finding.message) })?;
    let seen = cluster::examine(&flink, job).await?;
    let snapshot = latest_state(&Storage::new(variables.clone()), &seen).await;
    let ObservedJob { details, settings, .. } = seen;
    Ok(JobOutline {
        job: job.id.clone(),
        cluster,
        graph: details.graph,
        parallelism: details.parallelism,
        settings,
        snapshot: snapshot.unwrap_or(Err("the job has no checkpoint on storage".into())),
    })
}

/// The job's latest checkpoint, or why it cannot be read. With none, a savepoint of it that can be.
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
