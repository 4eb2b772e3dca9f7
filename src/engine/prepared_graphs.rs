//! The job graphs that this process has had a JobManager build, and keep for a later submit.
//!
//! A graph is submitted only for the very call of `main()` that has built it. Whatever is not found
//! here is started by running its `main()`, so forgetting a graph costs only time.

use std::cell::RefCell;

use crate::base::{JobId, RunId};
use crate::flink::{JarId, Program};
use crate::graph::GraphReuse;
use crate::journal::Jar;

#[derive(Default)]
pub struct PreparedGraphs(RefCell<Vec<PreparedGraph>>);

/// One run of a `main()`. It holds secrets in plain text, so it has no `Debug`.
#[derive(Clone)]
pub struct PreparedGraph {
    /// The file on the JobManager. It is missing if the graph cannot be submitted later.
    pub file: Option<JarId>,
    /// The probe's description of the graph.
    pub answer: String,
    sha256: String,
    program: Program,
    savepoint: Option<String>,
    has_savepoint_path: bool,
}

/// What `main()` is, or would be, called with.
#[derive(Clone, Copy)]
pub struct MainCall<'a> {
    pub jar: &'a Jar,
    pub program: &'a Program,
    /// Before the stop, another path stands in for that of the savepoint.
    pub savepoint: Option<&'a str>,
}

/// A new name for the file of this job's graph. As with an upload, it begins with the run's id.
pub fn file_for(run: &RunId, job: &JobId) -> JarId {
    JarId::beside_uploads(&format!("{run}-{}", name_for(job)))
}

/// Whether this upload is a graph for this job, whichever process has prepared it.
pub fn is_for(upload: &JarId, job: &JobId) -> bool {
    upload.to_string().contains(&name_for(job))
}

fn name_for(job: &JobId) -> String {
    format!("graph-of-{job}")
}

impl PreparedGraphs {
    pub fn add(&self, call: MainCall, file: JarId, reuse: &GraphReuse, answer: &str) {
        self.0.borrow_mut().push(PreparedGraph {
            file: Some(file).filter(|_| reuse.obstacle.is_none()),
            answer: answer.to_owned(),
            sha256: call.jar.sha256.clone(),
            program: call.program.clone(),
            savepoint: call.savepoint.map(Into::into),
            has_savepoint_path: reuse.has_savepoint_path,
        });
    }

    /// The latest graph that this call would build too.
    pub fn find(&self, call: MainCall) -> Option<PreparedGraph> {
        let is_of_call = |graph: &&PreparedGraph| {
            let is_same_restore = match graph.has_savepoint_path {
                true => graph.savepoint.as_deref() == call.savepoint,
                false => graph.savepoint.is_some() == call.savepoint.is_some(),
            };
            graph.sha256 == call.jar.sha256 && graph.program == *call.program && is_same_restore
        };
        self.0.borrow().iter().rfind(is_of_call).cloned()
    }

    pub fn forget_those_for(&self, job: &JobId) {
        self.0.borrow_mut().retain(|it| it.file.as_ref().is_none_or(|file| !is_for(file, job)));
    }

    pub fn forget_all(&self) {
        self.0.take();
    }
}
