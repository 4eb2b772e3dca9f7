//! One flinkup process: the real engine, with the model for a cluster and memory for a bucket.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::faults::{Bucket, Faults, Line, Weather};
use super::model::Model;
use crate::base::{RunId, Variables};
use crate::engine::{
    self, Context, Event, Interrupt, Observer, Request, RollbackOptions, Summary, UpgradeOptions,
};
use crate::flink::Client;
use crate::runbook::{Address, Runbook};
use crate::storage::Storage;

pub struct World {
    pub model: Rc<RefCell<Model>>,
    /// All that the processes have said, for a failure's message.
    pub log: RefCell<Vec<String>>,
    pub seed: u64,
    processes: Cell<usize>,
}

/// Upgrades `v1` to `build`. Runbooks with the same `team` share their state.
pub fn runbook(folder: &Path, team: &str, build: &str) -> Runbook {
    let path = folder.join(format!("{team}-{build}.yaml"));
    let text = format!(
        "{{version: 1, job: orders, cluster: {{url: 'http://model'}}, state: 's3://bucket/{team}', \
         savepoints: {{dir: 's3://bucket/savepoints'}}, sinks: {{out: transactional}}, \
         from: {{jar: v1.jar, args: [v1]}}, to: {{jar: {build}.jar, args: [{build}]}}, \
         validate: {{observe: 2s, timeout: 20s}}}}"
    );
    fs::write(&path, text).unwrap();
    for name in ["v1", build] {
        fs::write(folder.join(format!("{name}.jar")), name).unwrap();
    }
    Runbook::load(&path, Rc::default()).unwrap()
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            model: Rc::new(Model::new().into()),
            log: RefCell::default(),
            seed,
            processes: Cell::new(0),
        }
    }

    pub fn client(&self, process: usize, faults: Arc<Faults>) -> Client {
        let line = Rc::new(Line::new(process, self.model.clone(), faults));
        Client::over(line, "http://model".parse().unwrap(), Rc::default())
    }

    /// `line` is a command and its flags. Returns the process's number, and no summary if it dies.
    pub async fn run(
        &self,
        runbook: &Runbook,
        line: &str,
        weather: Weather,
    ) -> (usize, Option<Summary>) {
        self.processes.set(self.processes.get() + 1);
        let process = self.processes.get();
        let (faults, variables) =
            (Faults::new(weather, self.seed << 8 | process as u64), Rc::<Variables>::default());
        let bucket = Bucket { files: self.model.borrow().files.clone(), faults: faults.clone() };
        let voice = Voice { process, log: &self.log };
        let context = Context {
            runbook,
            storage: Rc::new(
                Storage::new(variables.clone()).with_bucket("bucket", Arc::new(bucket)),
            ),
            variables,
            connect: &|_: &Address| Ok(self.client(process, faults.clone())),
            observer: &voice,
            interrupt: &Interrupt::default(),
            warnings: Rc::default(),
            run: RunId::new(Timestamp::now()),
            by: format!("process {process}"),
            is_ci: false,
        };
        voice.say(format!("$ {line}, under {weather:?}"));
        let summary = tokio::select! {
            biased;
            () = faults.killed.notified() => None,
            summary = Box::pin(command(&context, line)) => Some(summary),
        };
        voice.say(match &summary {
            Some(summary) => {
                format!("{}: {:?} {:?}", summary.outcome, summary.account, summary.state)
            }
            None => "killed".into(),
        });
        (process, summary)
    }
}

async fn command(context: &Context<'_>, line: &str) -> Summary {
    let words: Vec<_> = line.split(' ').collect();
    let has = |flag| words.contains(&flag);
    let value = |flag| Some(words[words.iter().position(|word| *word == flag)? + 1].to_owned());
    let (savepoint, job) = (value("--savepoint"), value("--job-id").map(|id| id.parse().unwrap()));
    let request = match words[0] {
        "resume" => return engine::resume(context).await,
        "unlock" => return engine::unlock(context).await,
        "status" => return engine::status(context, None).await,
        "deploy" => Request::Deploy { savepoint },
        "upgrade" => Request::Upgrade(UpgradeOptions {
            from_checkpoint: has("--from-checkpoint"),
            ..Default::default()
        }),
        "rollback" => {
            let (cancel, take_over) = (has("--cancel"), has("--take-over"));
            Request::Rollback(RollbackOptions {
                keep_progress: None,
                job,
                run: value("--run"),
                savepoint,
                cancel,
                take_over,
                accept_replay: false,
            })
        }
        other => panic!("no command is called {other}"),
    };
    engine::execute(context, &request).await
}

struct Voice<'a> {
    process: usize,
    log: &'a RefCell<Vec<String>>,
}

impl Voice<'_> {
    fn say(&self, text: String) {
        self.log.borrow_mut().push(format!("[{}] {text}", self.process));
    }
}

#[async_trait(?Send)]
impl Observer for Voice<'_> {
    fn event(&self, event: Event) {
        match event {
            Event::StepBegan(text) | Event::Warning(text) | Event::Savepoint(text) => {
                self.say(text.into())
            }
            _ => {}
        }
    }

    async fn confirm(&self, _: &str) -> bool {
        true
    }
}
