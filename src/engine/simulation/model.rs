//! A model of a Flink cluster, on the test's clock. It notes each of flinkup's promises that a
//! request breaks.
//!
//! A job reads one record a millisecond, and commits with each checkpoint and with its stop. Its
//! build is its first argument: `unrestorable` is refused, and `crashing` restarts again and again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::base::JobId;
use crate::savepoint;

/// How the job is run and upgraded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Session,
    BlueGreen,
    /// An application cluster, which a launch command starts and which exits after its job.
    Launched,
}

const EXIT_MS: u64 = 1000;
const CHECKPOINT_MS: u64 = 1000;
const CRASH_MS: u64 = 1500;
const SAVEPOINT_MS: u64 = 300;

#[derive(Clone)]
pub struct ModelRequest {
    /// The process that sent it.
    pub sender: usize,
    pub method: String,
    pub path: String,
    pub body: String,
}

pub type Reply = (u16, Value);

pub struct ModelJob {
    pub id: String,
    pub build: String,
    pub submitter: usize,
    /// The number of its first record.
    pub first: u64,
    /// The index of the job whose snapshot it started from.
    author: usize,
    state: &'static str,
    pub started: u64,
    ended: Option<u64>,
    /// Its stop's savepoint, with all that came before it committed.
    saved: Option<(String, u64)>,
    restored: Option<String>,
    /// When the present JobManager took it over. That one's statistics begin there.
    recovered: u64,
    is_listed: bool,
    /// The number of the checkpoint that is in the bucket.
    stored: u64,
}

enum ModelSavepoint {
    Due(u64, ModelRequest),
    Done(Value),
}

pub struct Model {
    pub setup: Setup,
    pub is_highly_available: bool,
    /// Oldest first.
    pub jobs: Vec<ModelJob>,
    pub uploads: BTreeSet<String>,
    /// If this is false, every build has something that only a plain submit can do.
    pub prepares_graphs: bool,
    /// While this is set, no submit arrives, and each is kept here.
    pub withheld_submits: Option<Vec<ModelRequest>>,
    /// When each process first asked the probe something.
    pub first_question: BTreeMap<usize, u64>,
    /// The build of each prepared graph, by the name of its file among the uploads.
    graphs: BTreeMap<String, String>,
    pub broken_promises: Vec<String>,
    /// The processes that have ended or started a job.
    pub actors: BTreeSet<usize>,
    pub fails_savepoints: bool,
    pub files: Arc<InMemory>,
    /// By job and trigger.
    operations: BTreeMap<[String; 2], ModelSavepoint>,
    /// The first record after each snapshot.
    snapshots: Vec<(String, u64)>,
    in_flight: Vec<(u64, ModelRequest)>,
    epoch: Instant,
    now: u64,
    leader: u32,
    serial: u32,
}

impl ModelJob {
    pub fn is_live(&self) -> bool {
        self.ended.is_none()
    }

    fn age(&self, now: u64) -> u64 {
        self.ended.map_or(now, |ended| ended.min(now)) - self.started
    }

    fn checkpoints(&self, now: u64) -> u64 {
        self.age(now) / CHECKPOINT_MS
    }

    fn committed(&self, now: u64) -> u64 {
        self.saved
            .as_ref()
            .map_or(self.first + self.checkpoints(now) * CHECKPOINT_MS, |(_, at)| *at)
    }

    fn checkpoint_path(&self, now: u64) -> String {
        format!("s3://bucket/checkpoints/{}/chk-{}", self.id, self.checkpoints(now))
    }

    fn statistics(&self, now: u64) -> Value {
        let (id, count) =
            (self.checkpoints(now), self.checkpoints(now) - self.checkpoints(self.recovered));
        let snapshot = |id: u64, path| json!({"id": id, "trigger_timestamp": self.started + id * CHECKPOINT_MS, "end_to_end_duration": 1, "state_size": 1, "external_path": path});
        json!({
            "counts": {"completed": count + u64::from(self.saved.is_some()), "in_progress": 0, "restored": 1},
            "latest": {
                "completed": (count > 0).then(|| snapshot(id, self.checkpoint_path(now))),
                "savepoint": self.saved.clone().map(|(path, _)| snapshot(id + 1, path)),
                "restored": self.restored.as_ref().map(|path| json!({"external_path": path})),
            },
        })
    }
}

impl Model {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            is_highly_available: true,
            jobs: Vec::new(),
            uploads: BTreeSet::new(),
            prepares_graphs: true,
            withheld_submits: None,
            first_question: BTreeMap::new(),
            graphs: BTreeMap::new(),
            broken_promises: Vec::new(),
            actors: BTreeSet::new(),
            fails_savepoints: false,
            files: Arc::default(),
            operations: BTreeMap::new(),
            snapshots: Vec::new(),
            in_flight: Vec::new(),
            epoch: Instant::now(),
            now: 0,
            leader: 0,
            serial: 0,
        }
    }

    pub fn start(
        &mut self,
        id: String,
        build: &str,
        submitter: usize,
        origin: Option<(String, u64)>,
    ) {
        // Green starts from a copy of a savepoint. A job that is recovered needs no permission.
        let is_green = origin.as_ref().is_some_and(|(path, _)| path.ends_with("-copy"));
        let may_overlap = is_green || self.setup == Setup::BlueGreen && submitter == 0;
        if let Some(live) = self.jobs.iter().filter(|job| job.is_live()).nth(may_overlap.into()) {
            self.broken_promises.push(format!("{build} starts next to {}", live.build));
        }
        let (restored, first) = origin.map_or((None, 0), |(path, first)| (Some(path), first));
        if self.jobs.iter().any(|job| restored.is_none() && job.state != "FAILED") {
            self.broken_promises.push(format!("{build} starts with no state"));
        }
        // A savepoint that did not stop its job holds output that is committed on restore.
        let is_of_running_job = restored.as_ref().is_some_and(|path| path.contains("-fork"));
        if first > self.committed_by(&self.jobs) && !is_of_running_job {
            self.broken_promises.push(format!("{build} skips records"));
        }
        let is_author =
            |job: &ModelJob| restored.as_ref().is_some_and(|it| it.contains(&job.id[..6]));
        let author = self.jobs.iter().position(is_author).unwrap_or(0);
        let (build, started) = (build.to_owned(), self.now);
        let (state, ended, saved, is_listed) = ("RUNNING", None, None, true);
        self.jobs.push(ModelJob {
            id,
            build,
            submitter,
            first,
            author,
            state,
            started,
            ended,
            saved,
            restored,
            recovered: started,
            is_listed,
            stored: 0,
        });
    }

    /// Whether the job writes records that its snapshot's author or a later job has committed. What
    /// the author itself had yet to catch up with belongs to the run that started the author.
    pub fn repeats_output(&self, job: &JobId) -> bool {
        let index = self.jobs.iter().rposition(|own| own.id == job.to_string()).expect("a job");
        let ModelJob { first, author, .. } = self.jobs[index];
        first < self.committed_by(&self.jobs[author..index])
    }

    fn committed_by(&self, jobs: &[ModelJob]) -> u64 {
        jobs.iter().map(|job| job.committed(self.now)).max().unwrap_or(0)
    }

    /// A new JobManager knows only the running job, and one that had only just ended. It restores
    /// them from their last checkpoints, and counts their checkpoints from 0.
    pub fn fail_over(&mut self) {
        self.advance();
        self.leader += 1;
        self.uploads.clear();
        self.operations.clear();
        if !self.is_highly_available {
            for job in &mut self.jobs {
                job.is_listed = false;
                job.ended.get_or_insert(self.now);
            }
            return;
        }
        for job in &mut self.jobs {
            (job.is_listed, job.recovered) = (job.is_live(), self.now);
            if job.checkpoints(self.now) > 0 {
                job.restored = Some(job.checkpoint_path(self.now));
            }
        }
        let is_unrecorded = |job: &&ModelJob| {
            job.state != "FAILED" && job.ended.is_some_and(|at| at + 10 > self.now)
        };
        if let Some(job) = self.jobs.last().filter(is_unrecorded) {
            let origin = (
                job.checkpoint_path(self.now),
                job.first + job.checkpoints(self.now) * CHECKPOINT_MS,
            );
            self.start(job.id.clone(), &job.build.clone(), 0, Some(origin));
        }
    }

    /// The oldest live job fails for good, and its checkpoint is retained.
    pub fn fail_oldest_job(&mut self) {
        self.advance();
        if let Some(job) = self.jobs.iter_mut().find(|job| job.is_live()) {
            (job.state, job.ended) = ("FAILED", Some(self.now));
        }
    }

    /// Someone starts `v1` again from the latest snapshot, without flinkup.
    pub fn restart_by_hand(&mut self) {
        self.advance();
        self.start(JobId::derived("by hand").to_string(), "v1", 0, self.snapshots.last().cloned());
    }

    /// Whether nothing listens at the cluster's address.
    pub fn has_exited(&mut self) -> bool {
        self.advance();
        let is_gone =
            |job: &ModelJob| !job.is_listed || job.ended.is_some_and(|at| at + EXIT_MS < self.now);
        self.setup == Setup::Launched && self.jobs.iter().all(is_gone)
    }

    pub fn drop_requests_of(&mut self, process: usize) {
        self.advance();
        self.in_flight
            .retain(|(_, request)| request.sender != process || request.path != "/launch");
    }

    /// The request arrives this much later, and nobody hears the reply.
    pub fn deliver_late(&mut self, request: ModelRequest, delay_ms: u64) {
        self.advance();
        self.in_flight.push((self.now + delay_ms, request));
    }

    /// Lets all that is due happen, in order.
    pub fn advance(&mut self) {
        let now = self.epoch.elapsed().as_millis() as u64;
        loop {
            let late = self.in_flight.iter().map(|(due, _)| *due);
            let operations = self.operations.values().filter_map(|operation| match operation {
                ModelSavepoint::Due(due, _) => Some(*due),
                ModelSavepoint::Done(_) => None,
            });
            let Some(due) = late.chain(operations).min().filter(|due| *due <= now) else { break };
            self.now = due;
            for key in Vec::from_iter(self.operations.keys().cloned()) {
                if let Some(ModelSavepoint::Due(_, request)) = self
                    .operations
                    .get(&key)
                    .filter(|op| matches!(op, ModelSavepoint::Due(at, _) if *at == due))
                {
                    let result = self.save(&key[0], &request.clone());
                    self.operations.insert(key, ModelSavepoint::Done(result));
                }
            }
            if let Some(index) = self.in_flight.iter().position(|(at, _)| *at == due) {
                let (_, request) = self.in_flight.remove(index);
                self.route(&request);
            }
        }
        self.now = now;
        self.store_checkpoints();
    }

    /// Each job has its latest checkpoint in the bucket.
    fn store_checkpoints(&mut self) {
        for index in 0..self.jobs.len() {
            let job = &mut self.jobs[index];
            let (earlier, latest) = (job.stored, job.checkpoints(self.now));
            if latest > earlier {
                job.stored = latest;
                let (path, position) =
                    (job.checkpoint_path(self.now), job.first + latest * CHECKPOINT_MS);
                let earlier =
                    metadata_key(&format!("s3://bucket/checkpoints/{}/chk-{earlier}", job.id));
                self.files.delete(&earlier).now_or_never().expect("memory").expect("memory");
                self.store_snapshot(path, position);
            }
        }
    }

    fn store_snapshot(&mut self, path: String, position: u64) {
        self.serial += 1;
        // This is a `_metadata` with no operator.
        let metadata =
            [&b"\x49\x60\x67\x2d\0\0\0\x03\0\0\0\0"[..], &self.serial.to_be_bytes(), &[0; 8]];
        self.files
            .put(&metadata_key(&path), metadata.concat().into())
            .now_or_never()
            .expect("memory")
            .expect("memory");
        self.snapshots.push((path, position));
    }

    pub fn handle(&mut self, request: &ModelRequest) -> Reply {
        self.advance();
        self.route(request)
    }

    fn route(&mut self, request: &ModelRequest) -> Reply {
        let body = || serde_json::from_str::<Value>(&request.body).expect("JSON");
        let path: Vec<_> = request.path.split('/').skip(1).collect();
        let reply = match (&*request.method, &path[..]) {
            ("GET", ["overview"]) => json!({"flink-version": "1.20.5", "slots-available": 8}),
            ("GET", ["config"]) => json!({"flink-version": "1.20.5", "refresh-interval": 0}),
            ("GET", ["jobmanager", "config"]) => {
                json!([
                {"key": "web.tmpdir", "value": format!("/flink-web-{}", self.leader)},
                {"key": "high-availability.type", "value": if self.is_highly_available { "zookeeper" } else { "NONE" }},
                ])
            }
            ("GET", ["jobs", "overview"]) => self.overview(),
            (_, ["jobs", id, rest @ ..]) => return self.route_job(request, id, rest),
            ("GET", ["jars"]) => {
                let file =
                    |id: &String| json!({"id": id, "name": id.split_once('_').expect("an id").1});
                json!({"files": Vec::from_iter(self.uploads.iter().map(file))})
            }
            ("POST", ["jars", "upload"]) => {
                let name =
                    request.body.split("filename=\"").nth(1).and_then(|s| s.split('"').next());
                self.serial += 1;
                let id = format!("{}_{}", self.serial, name.expect("a file's name"));
                self.uploads.insert(id.clone());
                json!({"filename": format!("/uploads/{id}")})
            }
            (_, ["jars", id, ..]) if !self.uploads.contains(*id) => {
                return error(400, &format!("Jar file /uploads/{id} does not exist"));
            }
            ("DELETE", ["jars", id]) => json!(self.uploads.remove(*id)),
            ("POST", ["jars", _, "plan"]) => {
                self.first_question.entry(request.sender).or_insert(self.now);
                let question = body()["programArgsList"][0].take();
                let question = serde_json::from_str(question.as_str().expect("text"));
                json!({"plan": {"name": self.answer(&question.expect("JSON")).to_string()}})
            }
            ("POST", ["jars", _, "run"]) if let Some(withheld) = &mut self.withheld_submits => {
                withheld.push(request.clone());
                return (502, "Bad Gateway".into());
            }
            ("POST", ["jars", _, "run"]) => return self.run(request.sender, &body()),
            // A new application cluster knows no earlier job, and so it accepts any id.
            ("POST", ["launch"]) => {
                self.operations.clear();
                self.jobs.iter_mut().for_each(|job| job.is_listed = false);
                return self.run(request.sender, &body());
            }
            _ => json!({}),
        };
        (200, reply)
    }

    /// What the probe answers.
    fn answer(&mut self, question: &Value) -> Value {
        if let Some(earlier) = question["latest_beside"].as_str() {
            let job = self.jobs.iter().rfind(|job| earlier.contains(&job.id)).expect("a job");
            return json!({"folder": format!("chk-{}", job.checkpoints(self.now))});
        }
        if question["marker"].is_string() || question["upload_blobs"].is_string() {
            return json!({});
        }
        let mut main = json!({"jobs": ["orders"], "has_ended": true});
        if question["prepare"].is_object() {
            let obstacle = (!self.prepares_graphs).then_some("it has a listener");
            main["prepared"] = json!({"obstacle": obstacle});
        }
        if let Some(file) = question["prepare"]["file"].as_str().filter(|_| self.prepares_graphs) {
            self.uploads.insert(file.into());
            self.graphs.insert(file.into(), question["args"][0].as_str().expect("a build").into());
        }
        let chain =
            json!({"id": "0", "description": "Sink: out", "parallelism": 1, "slot_group": ""});
        // Blue/green needs a whole graph. Elsewhere the probe cannot look into the operators.
        match self.setup {
            Setup::BlueGreen => json!({
                "name": "orders",
                "chains": [chain],
                "main": main,
                "flink_version": "1.20.5",
                "settings": settings(),
                "operators": [],
                "exchanges": [],
                "options": {},
                "libraries": {},
                "classes": {},
            }),
            Setup::Session | Setup::Launched => json!({
                "name": "orders",
                "chains": [chain],
                "main": main,
                "probe_error": "java.lang.NoSuchMethodError",
            }),
        }
    }

    fn overview(&self) -> Value {
        let jobs = self.jobs.iter().filter(|job| job.is_listed).map(|job| {
            let (total, running) =
                (u32::from(job.ended != Some(job.started)), u32::from(job.is_live()));
            json!({
                "jid": job.id,
                "name": "orders",
                "state": job.state,
                "tasks": {"total": total, "running": running, "finished": 0},
                "start-time": job.recovered,
                "duration": job.ended.unwrap_or(self.now) - job.recovered,
                "last-modification": job.recovered,
            })
        });
        json!({"jobs": Vec::from_iter(jobs.rev())})
    }

    fn route_job(&mut self, request: &ModelRequest, id: &str, rest: &[&str]) -> Reply {
        let now = self.now;
        match (&*request.method, rest) {
            ("POST", ["stop" | "savepoints"]) => {
                let body: Value = serde_json::from_str(&request.body).expect("JSON");
                if body["drain"] == true {
                    self.broken_promises.push("a job is drained".into());
                }
                let key = [id, body["triggerId"].as_str().expect("a trigger")].map(String::from);
                self.operations
                    .entry(key)
                    .or_insert(ModelSavepoint::Due(now + SAVEPOINT_MS, request.clone()));
                return (202, json!({}));
            }
            ("GET", ["savepoints", trigger]) => {
                return match self.operations.get(&[id, trigger].map(String::from)) {
                    Some(ModelSavepoint::Done(result)) => (200, json!({"operation": result})),
                    Some(ModelSavepoint::Due(..)) => (200, json!({})),
                    None => error(404, "There is no savepoint operation"),
                };
            }
            _ => {}
        }
        let Some(job) = self.jobs.iter_mut().find(|job| job.is_listed && job.id == id) else {
            return error(404, "FlinkJobNotFoundException");
        };
        let reply = match (&*request.method, rest) {
            ("PATCH", []) if job.is_live() => {
                (job.state, job.ended) = ("CANCELED", Some(now));
                self.snapshots.push((job.checkpoint_path(now), job.committed(now)));
                self.actors.insert(request.sender);
                json!({})
            }
            ("GET", []) => {
                json!({"vertices": [{"id": "0", "name": "count", "parallelism": 1}], "plan": plan()})
            }
            ("GET", ["status"]) => json!({"status": job.state}),
            ("GET", ["exceptions"]) => {
                let crashes = if job.build == "crashing" { job.age(now) / CRASH_MS } else { 0 };
                let entry =
                    |n| json!({"timestamp": job.started + n * CRASH_MS, "stacktrace": "Boom"});
                json!({"exceptionHistory": {"entries": Vec::from_iter((1..=crashes).rev().take(3).map(entry))}})
            }
            ("GET", ["checkpoints"]) => job.statistics(now),
            ("GET", ["checkpoints", "config"]) => settings(),
            ("GET", ["vertices", _, "subtasks", "metrics"]) if self.setup == Setup::BlueGreen => {
                json!([{"id": "Source__in.pendingRecords", "min": 0, "max": 0, "sum": 0}])
            }
            ("GET", ["checkpoints", "details", _]) => json!({"tasks": {}}),
            _ => json!({}),
        };
        (200, reply)
    }

    fn save(&mut self, id: &str, request: &ModelRequest) -> Value {
        let body: Value = serde_json::from_str(&request.body).expect("JSON");
        let directory = body["targetDirectory"].as_str().or(body["target-directory"].as_str());
        let failure = |cause: &str| json!({"failure-cause": {"stack-trace": cause}});
        let Some(job) = self.jobs.iter_mut().find(|job| job.is_live() && job.id == id) else {
            return failure("the job is not running");
        };
        let directory = directory.expect("a directory");
        if self.fails_savepoints || !directory.starts_with("s3://") {
            return failure(&format!("cannot write to {directory}"));
        }
        self.serial += 1;
        let path = format!("{directory}/savepoint-{}-{}", &id[..6], self.serial);
        let position = job.first + job.age(self.now);
        if request.path.ends_with("/stop") {
            (job.state, job.ended, job.saved) =
                ("FINISHED", Some(self.now), Some((path.clone(), position)));
            self.actors.insert(request.sender);
        }
        self.store_snapshot(path.clone(), position);
        json!({"location": path})
    }

    fn run(&mut self, sender: usize, body: &Value) -> Reply {
        let text = |value: &Value| value.as_str().expect("text").to_owned();
        let (id, mut build) = (text(&body["jobId"]), text(&body["programArgsList"][0]));
        if body["entryClass"] == "flinkup.Launcher" {
            let request: Value = serde_json::from_str(&build).expect("JSON");
            let jar = text(request.get("prepared").unwrap_or(&request["jar"]));
            if !self.uploads.contains(&jar) {
                return error(400, &format!("Jar file /uploads/{jar} does not exist"));
            }
            build = self.graphs.get(&jar).cloned().unwrap_or_else(|| text(&request["args"][0]));
        }
        if self.jobs.iter().any(|job| job.is_listed && job.id == id) {
            return error(400, "DuplicateJobSubmissionException");
        }
        let path = body["savepointPath"].as_str();
        if body["allowNonRestoredState"] != false
            || path.is_some() && body["restoreMode"] != "NO_CLAIM"
        {
            self.broken_promises.push(format!("{build} may drop or claim state"));
        }
        // The copy for green holds the latest savepoint in the directory of the same name.
        let is_it = |own: &str, path: &str| match path.strip_suffix("-copy") {
            Some(directory) => own.starts_with(directory),
            None => savepoint::same(own, path),
        };
        let origin = path.map(|path| {
            let (_, position) = self.snapshots.iter().rfind(|(own, _)| is_it(own, path))?;
            Some((path.to_owned(), *position))
        });
        if build == "unrestorable" || origin == Some(None) {
            let (started, ended, state) = (self.now, Some(self.now), "FAILED");
            let (submitter, first, saved, restored, is_listed) = (sender, 0, None, None, true);
            self.jobs.push(ModelJob {
                id,
                build,
                submitter,
                first,
                author: 0,
                state,
                started,
                ended,
                saved,
                restored,
                recovered: started,
                is_listed,
                stored: 0,
            });
            return error(400, "java.lang.IllegalStateException: cannot restore");
        }
        self.actors.insert(sender);
        self.start(id.clone(), &build, sender, origin.flatten());
        (200, json!({"jobid": id}))
    }
}

fn metadata_key(snapshot: &str) -> object_store::path::Path {
    format!("{}/_metadata", snapshot.trim_start_matches("s3://bucket/")).into()
}

fn settings() -> Value {
    json!({
        "interval": CHECKPOINT_MS,
        "timeout": 10_000,
        "min_pause": 0,
        "mode": "exactly_once",
        "unaligned_checkpoints": false,
        "state_backend": "hashmap",
        "externalization": {"enabled": true},
    })
}

fn plan() -> Value {
    json!({"name": "orders", "nodes": [{"id": "0", "parallelism": 1, "description": "Sink: out"}]})
}

fn error(status: u16, trace: &str) -> Reply {
    (status, json!({"errors": [trace]}))
}
