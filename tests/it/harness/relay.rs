//! A project whose job reads and writes Kafka.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use lab::{Cluster, FLINK_1_20, Jar, Kafka, wait_for, wait_until};
use serde_json::{Value, json};

use super::pool::Pool;
use super::{FRESH, Project, QUICK, Settings};

pub fn broker() -> Arc<Kafka> {
    static BROKER: Pool<(), Kafka> = Pool::new();
    BROKER.share((), || Kafka::start(""))
}

pub struct Relay {
    project: Project,
    pub kafka: Arc<Kafka>,
    pub input: String,
    pub output: String,
    is_bundled: bool,
}

impl Relay {
    pub const USUAL: Settings = &[QUICK, FRESH, Cluster::WITH_KAFKA];

    pub fn new() -> Self {
        Self::on(FLINK_1_20, Self::USUAL, broker())
    }

    /// Starts to feed numbers into the input topic. No job runs yet. If the cluster has no Kafka
    /// connector of its own, the jars bundle the connector.
    pub fn on(version: &'static str, settings: Settings, kafka: Arc<Kafka>) -> Self {
        let project = Project::on(version, settings);
        // The topic names contain a dot, because Flink's metrics replace dots in names.
        let [input, output] = ["in", "out"].map(|end| format!("{}.{end}", project.name));
        let is_bundled = !settings.contains(&Cluster::WITH_KAFKA);
        let mut relay = Self { project, kafka, input, output, is_bundled };
        for topic in [&relay.input, &relay.output] {
            relay.kafka.create(topic, 2, -1);
        }
        relay.kafka.feed(&relay.input, 0);
        relay.build("v1", "");
        relay.build("v2", "");
        let (args, address) = (relay.args(&[]), relay.kafka.address.clone());
        relay.set(json!({
            "from": {"args": args},
            "to": {"args": args},
            "kafka": {"bootstrap-servers": address},
            "sinks": null,
        }));
        relay
    }

    pub fn build(&self, name: &str, traits: &str) {
        let traits = format!("kafka {traits} {}", if self.is_bundled { "bundled" } else { "" });
        self.jar(&format!("{name}.jar"), Jar::named(name).with(&traits));
    }

    pub fn args(&self, extra: &[&str]) -> Vec<String> {
        let (name, address) = (&*self.name, &*self.kafka.address);
        let topics = ["--brokers", address, "--in", &self.input, "--out", &self.output];
        self.project.args(&[extra, &topics, &["--group", name, "--prefix", name]].concat())
    }

    /// Gives `from` or `to` these arguments as well.
    pub fn set_args(&mut self, side: &str, extra: &[&str]) {
        let args = self.args(extra);
        self.set(json!({side: {"args": args}}));
    }

    /// Starts `v1`, and waits until Flink shows a checkpoint that has committed output.
    pub fn start(&self) -> String {
        let job = self.start_by_hand(json!({}));
        wait_until("output", || self.kafka.read(&self.output).len() > 20);
        self.await_checkpoints(&job, 1);
        job
    }

    /// Ends the input, and proves that a `read_committed` consumer sees every number with the
    /// correct count, and that `build` wrote the last numbers. Returns the duplicate records.
    #[track_caller]
    pub fn prove(&self, build: &str) -> Vec<Value> {
        assert_eq!(self.live_jobs().len(), 1);
        let fed = self.kafka.starve(&self.input).unwrap() + 10;
        (fed - 10..fed).for_each(|number| self.kafka.send(&self.input, number));
        let id = |record: &Value| record["id"].as_u64().unwrap();
        let mut records = wait_for("the last numbers", || {
            let records = self.kafka.read(&self.output);
            let last = records.iter().filter(|it| id(it) >= fed - 10 && it["build"] == build);
            (last.count() >= 10).then_some(records)
        });
        assert!(records.iter().all(|record| record["count"] == id(record) / 10 + 1));
        records.sort_by_key(|record| record["at"].as_u64());
        let mut seen = BTreeSet::new();
        records.retain(|record| !seen.insert(id(record)));
        assert_eq!(seen, (0..fed).collect());
        records
    }
}

impl Deref for Relay {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Relay {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.kafka.starve(&self.input);
    }
}
