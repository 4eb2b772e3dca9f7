//! Uploads, plans, runs and removes jars on a cluster.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::io::{InspectReader, ReaderStream};

use super::graph::RestPlan;
use super::{Client, Error, Result, VertexGraph};
use crate::base::{JobId, TriggerId, words};
use crate::runbook::{ClaimMode, MAIN_TIMEOUT};

/// Flink reads a jar into one Java array, which can be no larger than this.
pub const LARGEST_JAR: u64 = 2 << 30;

/// Extra time for the work after `main()`: the launcher waits to see whether there is a second job,
/// and Flink does its own work.
const AFTER_MAIN: Duration = Duration::from_secs(60);
/// An upload fails only if it makes no progress for this long. Its total time has no limit.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const REMOVE_TIMEOUT: Duration = Duration::from_secs(5);
const UPLOAD_PREFIX: &str = "flinkup-";
const CHUNK_BYTES: usize = 256 << 10;

/// The cluster's name for an upload.
#[derive(Clone, Debug)]
pub struct JarId(String);

impl JarId {
    /// A new id, for a file that flinkup's own jar writes to the JobManager's folder of uploads.
    /// Flink then lists and deletes that file as if it had been uploaded with this name.
    pub fn beside_uploads(name: &str) -> Self {
        Self(format!("{}_{}", TriggerId::random(), upload_name(name)))
    }
}

impl Display for JarId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub struct Launch {
    pub jar: JarId,
    pub program: Program,
}

/// How `main()` is called. This type contains secrets in plain text, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Program {
    pub entry_class: Option<String>,
    pub args: Vec<String>,
    pub config: BTreeMap<String, String>,
    pub parallelism: u32,
    /// How long `main()` may take to reach `execute()`.
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub struct Restore<'a> {
    pub path: &'a str,
    pub claim_mode: ClaimMode,
    /// Allows non-restored state: Flink skips the state of every operator that is not in the new
    /// graph.
    pub drops_state: bool,
}

/// Flink's answer to a submit. If the submit returns an `Error` instead, the result is unknown and
/// the job may still appear.
#[derive(Debug)]
pub enum Submission {
    Accepted,
    /// A job with this id exists, or existed earlier.
    Duplicate,
    /// The JobManager has restarted, and lost the upload.
    JarGone,
    /// The launcher could not use the prepared graph, and has submitted nothing.
    GraphUnusable(String),
    Rejected(String),
}

impl Client {
    /// Streams the file, so memory use does not depend on its size. `progress` is called with the
    /// number of bytes sent so far.
    pub async fn upload(&self, file: &Path, name: &str, progress: &dyn Fn(u64)) -> Result<JarId> {
        self.with_retries(async || self.upload_once(file, name, progress).await).await
    }

    async fn upload_once(&self, file: &Path, name: &str, progress: &dyn Fn(u64)) -> Result<JarId> {
        #[derive(Deserialize)]
        struct Uploaded {
            filename: String,
        }
        let unreadable = |error| Error::Local(format!("cannot read {}: {error}", file.display()));
        let reader = tokio::fs::File::open(file).await.map_err(unreadable)?;
        let length = reader.metadata().await.map_err(unreadable)?.len();
        let sent = Arc::new(AtomicU64::new(0));
        let counter = sent.clone();
        let reader = InspectReader::new(reader, move |chunk: &[u8]| {
            counter.fetch_add(chunk.len() as u64, Ordering::Relaxed);
        });
        let body = Body::wrap_stream(ReaderStream::with_capacity(reader, CHUNK_BYTES));
        let part = Part::stream_with_length(body, length).file_name(upload_name(name));
        let request = self.request(Method::POST, &["jars", "upload"]);

        let stalled = async {
            let (mut last, mut moved) = (0, Instant::now());
            while moved.elapsed() < STALL_TIMEOUT {
                tokio::time::sleep(Duration::from_millis(50)).await;
                let now = sent.load(Ordering::Relaxed);
                if now != last {
                    (last, moved) = (now, Instant::now());
                    progress(now);
                }
            }
        };
        let Uploaded { filename } = tokio::select! {
            biased;
            reply = self.send(request.multipart(Form::new().part("jarfile", part))) => reply?,
            () = stalled => {
                let stall = words::duration(STALL_TIMEOUT);
                return Err(self.no_answer(&format!("the upload has not moved for {stall}")));
            }
        };
        Ok(JarId(filename.rsplit(['/', '\\']).next().unwrap_or_default().to_owned()))
    }

    /// Succeeds if the jar does not exist.
    pub async fn remove(&self, jar: &JarId) -> Result<()> {
        let request = || self.request(Method::DELETE, &["jars", &jar.0]).timeout(REMOVE_TIMEOUT);
        match self.with_retries(async || self.send::<IgnoredAny>(request()).await).await {
            Err(Error::Flink { cause, .. }) if cause.contains("does not exist") => Ok(()),
            reply => reply.map(drop),
        }
    }

    /// Lists the jars that any flinkup process has uploaded, each with the name that flinkup gave
    /// it.
    pub async fn uploads(&self) -> Result<Vec<(JarId, String)>> {
        #[derive(Deserialize)]
        struct JarListReply {
            files: Vec<ListedJar>,
        }
        #[derive(Deserialize)]
        struct ListedJar {
            id: String,
            name: String,
        }
        let JarListReply { files } = self.get(&["jars"]).await?;
        let own = |ListedJar { id, name }| {
            Some((JarId(id), name.strip_prefix(UPLOAD_PREFIX)?.to_owned()))
        };
        Ok(files.into_iter().filter_map(own).collect())
    }

    /// Runs `main()` up to `execute()` on the JobManager, and starts no job.
    pub async fn plan(&self, launch: &Launch) -> Result<VertexGraph> {
        #[derive(Deserialize)]
        struct Planned {
            plan: RestPlan,
        }
        let path = ["jars", &launch.jar.0, "plan"];
        let (body, timeout) = (launch.program.body(), launch.program.reply_timeout());
        let attempt = async || match self.post(&path, &body, timeout).await {
            // The request reached a different JobManager, so the error does not mean that the jar
            // is faulty.
            Err(Error::Flink { cause, .. }) if is_jar_gone(&cause) => Err(self.no_answer(&cause)),
            Err(error) if error.is_not_found() => Err(self.no_answer(&error.to_string())),
            reply => reply,
        };
        let Planned { plan } = self.with_retries(attempt).await?;
        Ok(self.graph(plan))
    }

    pub async fn run(
        &self,
        launch: &Launch,
        job: &JobId,
        restore: Option<Restore<'_>>,
    ) -> Result<Submission> {
        let mut body = launch.program.body();
        body["jobId"] = json!(job);
        // This is always sent, so that a default in the cluster's configuration cannot drop state.
        body["allowNonRestoredState"] = json!(restore.as_ref().is_some_and(|r| r.drops_state));
        if let Some(Restore { path, claim_mode, .. }) = restore {
            body["savepointPath"] = json!(path);
            // Flink 1.17 answers 400 to this field's newer name, `claimMode`.
            body["restoreMode"] = json!(claim_mode.in_flink());
        }
        #[derive(Deserialize)]
        struct Started {
            #[serde(rename = "jobid")]
            _job: JobId,
        }
        let path = ["jars", &launch.jar.0, "run"];
        match self.post::<Started>(&path, &body, launch.program.reply_timeout()).await {
            Ok(_) => Ok(Submission::Accepted),
            // Only a JobManager that is not the leader answers 404 to this request.
            Err(error @ Error::Flink { status: 404, .. }) => Err(error),
            Err(Error::Flink { cause, .. }) => Ok(rejection(cause)),
            Err(error) => Err(error),
        }
    }
}

impl Default for Program {
    fn default() -> Self {
        let (entry_class, args, config, parallelism) = Default::default();
        Self { entry_class, args, config, parallelism, timeout: MAIN_TIMEOUT }
    }
}

impl Program {
    /// Planning and running both wait for `main()`.
    pub fn reply_timeout(&self) -> Duration {
        self.timeout.saturating_add(AFTER_MAIN)
    }

    /// The environment variable that a JVM needs to read and write this program's text unchanged.
    /// Under the C locale, which a CI runner often has, Java turns everything outside ASCII into
    /// `?`.
    pub fn locale(&self) -> Option<(&'static str, &'static str)> {
        let is_ascii = self.args.iter().chain(self.config.values()).all(|text| text.is_ascii());
        (!is_ascii).then_some(("LC_ALL", "C.UTF-8"))
    }

    fn body(&self) -> Value {
        json!({
            "entryClass": self.entry_class,
            "programArgsList": self.args,
            "parallelism": self.parallelism,
            "flinkConfiguration": self.config,
        })
    }
}

fn rejection(cause: String) -> Submission {
    // Flink 2.3 uses the second name.
    let duplicates = ["DuplicateJobSubmissionException", "DuplicateApplicationSubmissionException"];
    if duplicates.iter().any(|class| cause.starts_with(class)) {
        Submission::Duplicate
    } else if is_jar_gone(&cause) {
        Submission::JarGone
    } else if let Some((_, why)) = cause.split_once("the prepared job graph cannot be used: ") {
        Submission::GraphUnusable(why.to_owned())
    } else {
        Submission::Rejected(cause)
    }
}

fn is_jar_gone(cause: &str) -> bool {
    cause.contains("Jar file ") && cause.ends_with(" does not exist")
}

/// Flink uses the name in a file name and in a URL, and requires it to end in `.jar`.
fn upload_name(name: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    let stem: String = name.trim_end_matches(".jar").chars().filter(is_plain).take(120).collect();
    format!("{UPLOAD_PREFIX}{stem}.jar")
}
