//! A Kafka cluster, as a bystander sees it.
//!
//! No request here writes, commits or joins a group, and none lets a broker create a topic. The
//! protocol is spoken directly, since no client library for Rust can ask when a transaction expires.

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod connection;
#[cfg(feature = "kafka")]
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::Variables;
use crate::runbook::Brokers;

/// The error is its cause, in a line.
pub type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub topic: String,
    #[serde(rename = "partition")]
    pub number: i32,
}

/// The next record to read, in each partition.
pub type Offsets = BTreeMap<Partition, i64>;

pub type Extents = BTreeMap<Partition, Extent>;

/// What the brokers show of some topics. A fault in one topic says nothing about the others.
#[derive(Clone, Debug, Default)]
pub struct Topics {
    pub extents: Extents,
    /// The broker says that these do not exist.
    pub missing: BTreeSet<String>,
    /// These have partitions that `extents` lacks, each with the cause.
    pub unanswered: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub start: i64,
    /// Where a `read_committed` consumer has to stop: at the oldest open transaction.
    pub stable: i64,
    pub end: i64,
}

/// What a cluster says of its own limits. It may not let everyone see them.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    /// By topic. `None` where it removes no record by age.
    pub retention: BTreeMap<String, Option<Duration>>,
    pub id_expiry: Option<Duration>,
    pub longest_transaction: Option<Duration>,
}

/// One that is open.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub id: String,
    pub began: Timestamp,
    pub expires: Timestamp,
    pub partitions: Vec<Partition>,
}

pub struct Message {
    pub offset: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

/// Committed messages, and the offset from which to go on. Either can skip many offsets.
pub struct Batch {
    pub messages: Vec<Message>,
    pub next: i64,
}

/// Each call has a deadline. The seam lets flinkup be built without Kafka.
#[async_trait(?Send)]
pub trait Broker {
    /// An error is about the whole cluster.
    async fn topics(&self, topics: &BTreeSet<String>) -> Result<Topics>;

    async fn policies(&self, topics: &BTreeSet<String>) -> Result<Policies>;

    async fn open_transactions(&self) -> Result<Vec<Transaction>>;

    /// As a `read_committed` consumer would get them.
    async fn fetch(&self, partition: &Partition, offset: i64) -> Result<Batch>;
}

/// Sends nothing yet.
#[cfg(feature = "kafka")]
pub fn connect(brokers: Brokers, variables: &Rc<Variables>) -> Result<Box<dyn Broker>> {
    Ok(Box::new(client::Client::new(brokers, variables.clone())?))
}

#[cfg(not(feature = "kafka"))]
pub fn connect(_: Brokers, _: &Rc<Variables>) -> Result<Box<dyn Broker>> {
    Err("this flinkup was built without its `kafka` feature".to_owned())
}

impl Topics {
    /// Each topic that is not shown whole, with a sentence that says why.
    pub fn faults(&self) -> impl Iterator<Item = (&String, String)> {
        let missing = self.missing.iter().map(|it| (it, format!("topic `{it}` does not exist")));
        missing.chain(self.unanswered.iter().map(|(it, why)| (it, format!("topic `{it}`: {why}"))))
    }

    /// Whether `extents` is the truth about this partition, be it there or not.
    pub fn speaks_for(&self, partition: &Partition) -> bool {
        self.extents.contains_key(partition) || !self.unanswered.contains_key(&partition.topic)
    }
}

impl Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.number)
    }
}
