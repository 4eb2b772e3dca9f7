//! What the engine relies on. The same requests are sent to the model and to real Flink.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use lab::{Cluster, Jar};

use super::faults::Faults;
use super::model::Setup;
use super::process::World;
use super::schedule::NO_FAULTS;
use crate::base::{JobId, TriggerId};
use crate::flink::{
    Client, JobState, Launch, Program, Restore, SavepointMode, SavepointRequest, SavepointStatus,
    Submission,
};
use crate::runbook::ClaimMode;
use crate::savepoint;

#[tokio::test(start_paused = true)]
async fn the_model_keeps_the_contract() {
    let (world, jar) = (World::new(Setup::Session, 0), tempfile::NamedTempFile::new().unwrap());
    contract(&world.client(1, Faults::new(NO_FAULTS, 0)), jar.path(), "s3://bucket/savepoints")
        .await;
}

async fn on_real_flink(version: &'static str) {
    let cluster = Cluster::start(version, &[("web.refresh-interval", "200")]);
    let jar = cluster.folder().join("job.jar");
    Jar::named("v1").write(version, &jar);
    let flink = Client::connect(&cluster.url.as_str().into(), &Rc::default()).unwrap();
    contract(&flink, &jar, cluster.folder().to_str().unwrap()).await;
}

#[tokio::test]
async fn real_flink_1_17_keeps_the_contract() {
    on_real_flink(lab::FLINK_1_17).await;
}

#[tokio::test]
async fn real_flink_2_3_keeps_the_contract() {
    on_real_flink(lab::FLINK_2_3).await;
}

async fn until<T>(probe: impl AsyncFn() -> Option<T>) -> T {
    for _ in 0..2000 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never happened");
}

async fn contract(flink: &Client, jar: &Path, directory: &str) {
    let program = Program {
        args: ["--out", "out"].map(String::from).into(),
        parallelism: 1,
        ..Program::default()
    };
    let launch = Launch { jar: flink.upload(jar, "job", &drop).await.unwrap(), program };
    let run = async |job, path: Option<&str>| {
        let restore =
            path.map(|path| Restore { path, claim_mode: ClaimMode::NoClaim, drops_state: false });
        flink.run(&launch, job, restore).await.unwrap()
    };
    let state = async |job| flink.job_state(job).await.unwrap();
    let checkpointed = async |job| {
        until(async || {
            Some(flink.checkpoints(job).await.unwrap()).filter(|seen| seen.latest.is_some())
        })
        .await
    };
    let result = async |request: &SavepointRequest| {
        let ask = async || flink.savepoint_result(request).await.unwrap();
        until(async || Some(ask().await).filter(|result| *result != SavepointStatus::InProgress))
            .await
    };
    let [first, second, third, fourth] = &[(); 4].map(|()| JobId::random());
    let stop = |attempt, directory: String| SavepointRequest {
        job: first.clone(),
        trigger: TriggerId::for_stop(first, attempt),
        directory,
        format: Default::default(),
        mode: SavepointMode::Stop,
    };

    // An id is admitted once.
    assert_eq!(state(first).await, None);
    assert!(matches!(run(first, None).await, Submission::Accepted));
    assert!(matches!(run(first, None).await, Submission::Duplicate));
    checkpointed(first).await;

    // A stop that has failed, or was withdrawn before it arrived, leaves the job running.
    let (failing, late) = (stop(0, "nowhere:///".into()), stop(1, format!("{directory}/late")));
    assert_eq!(result(&failing).await, SavepointStatus::Unknown);
    flink.request_savepoint(&failing).await.unwrap();
    assert!(matches!(result(&failing).await, SavepointStatus::Failed(_)));
    flink.withdraw_savepoint(&late).await.unwrap();
    flink.request_savepoint(&late).await.unwrap();
    assert_eq!(
        result(&late).await,
        SavepointStatus::Failed("the request never took effect".into())
    );
    assert_eq!(state(first).await, Some(JobState::Running));

    // Of all requests with one trigger id, the first counts.
    let (ours, theirs) =
        (stop(2, format!("{directory}/ours")), stop(2, format!("{directory}/theirs")));
    flink.request_savepoint(&ours).await.unwrap();
    flink.request_savepoint(&theirs).await.unwrap();
    flink.withdraw_savepoint(&ours).await.unwrap();
    let SavepointStatus::Written(path) = result(&theirs).await else { panic!("no savepoint") };
    assert!(savepoint::is_of(&path, first, &ours.directory));
    until(async || (state(first).await == Some(JobState::Finished)).then_some(())).await;
    let shown = until(async || flink.checkpoints(first).await.unwrap().latest_savepoint).await;
    assert_eq!(shown.path(), Some(&*path));

    // A refused restore makes its id unusable, and leaves a job that never had a task.
    let missing = format!("{directory}/missing");
    assert!(matches!(run(second, Some(&missing)).await, Submission::Rejected(_)));
    until(async || (state(second).await == Some(JobState::Failed)).then_some(())).await;
    assert!(matches!(run(second, Some(&path)).await, Submission::Duplicate));
    assert_eq!(
        flink.jobs().await.unwrap().iter().find(|job| job.id == *second).unwrap().tasks.total,
        0
    );

    // A restore shows its path, and a cancelled job keeps its id.
    assert!(matches!(run(third, Some(&path)).await, Submission::Accepted));
    assert!(savepoint::same(checkpointed(third).await.restored.unwrap().path().unwrap(), &path));
    flink.cancel(third).await.unwrap();
    until(async || (state(third).await == Some(JobState::Canceled)).then_some(())).await;
    assert!(matches!(run(third, Some(&path)).await, Submission::Duplicate));

    // A submit cannot succeed once its jar is removed.
    assert_eq!(flink.uploads().await.unwrap()[0].1, "job.jar");
    for _ in 0..2 {
        flink.remove(&launch.jar).await.unwrap();
    }
    assert!(matches!(run(fourth, Some(&path)).await, Submission::JarGone));
}
