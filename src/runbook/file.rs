//! The runbook's keys. The doc comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Template;
use super::beside::{BlueGreen, Rehearsal};
use super::limits::Validate;
use super::place::{KubernetesKeys, YarnKeys};
use super::scalar::{Choice, Scalar};
use super::values::{ClaimMode, OnFailure, Pattern, SavepointFormat, SinkKind};

/// How flinkup upgrades one Flink job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "flinkup runbook")]
pub struct File {
    /// The runbook's format: 1.
    pub version: Scalar<NonZeroU32>,
    /// Keys the journal and the lock. Default: the job's name.
    pub name: Option<Scalar<String>>,
    /// The running job's exact name.
    pub job: Option<Scalar<String>>,
    /// In place of `job`: a regular expression that matches the whole name. Needs `name`.
    pub job_pattern: Option<Scalar<Pattern>>,
    /// Where the job runs.
    pub cluster: Option<Cluster>,
    /// A Flink distribution, with which jars are read on this machine and not on the JobManager.
    pub flink_home: Option<Scalar<String>>,
    /// How long a jar's main() may take to reach execute(). Default: 3m.
    pub main_timeout: Option<Scalar<Duration>>,
    /// Where and how savepoints are taken.
    pub savepoints: Option<Savepoints>,
    /// What runs now: the way back. Optional once flinkup has started the running job.
    pub from: Option<Build>,
    /// What should run.
    pub to: Option<Build>,
    /// Check id, or id/subject, and a reason. Turns that finding into a recorded warning.
    pub accept: Option<BTreeMap<String, Scalar<String>>>,
    /// Each sink's guarantee, by the sink's name. Decides what a replay writes twice.
    pub sinks: Option<BTreeMap<String, Scalar<SinkKind>>>,
    /// What the new job has to show.
    pub validate: Option<Validate>,
    /// What follows a failed validation. Default: rollback.
    pub on_failure: Option<Scalar<OnFailure>>,
    /// How the new job replaces the old one.
    pub strategy: Option<Scalar<Strategy>>,
    /// Commands to run at moments of a run.
    pub hooks: Option<Hooks>,
    /// Where runs, jars and the lock are kept: a folder, or s3://, gs:// or az://. Default: .flinkup beside the runbook.
    pub state: Option<Scalar<String>>,
    /// How `strategy: blue-green` goes about it.
    pub blue_green: Option<BlueGreen>,
    /// Has each upgrade tried first, beside the running job and cut off from its output.
    pub rehearsal: Option<Rehearsal>,
    /// The brokers of the job's topics, for the checks that ask them.
    pub kafka: Option<Kafka>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Kafka {
    /// `host:port`, with commas between.
    pub bootstrap_servers: Scalar<String>,
    /// `security.protocol`, `sasl.*` and `ssl.*`, as a Kafka client takes them.
    pub properties: Option<BTreeMap<String, Scalar<Template>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cluster {
    /// The JobManager's REST address. Beside `kubernetes`, it replaces the API server's proxy.
    pub url: Option<Scalar<Template>>,
    /// Sent with every request. A bearer token goes here, as `Authorization`.
    pub headers: Option<BTreeMap<String, Scalar<Template>>>,
    pub basic_auth: Option<BasicAuth>,
    /// PEM certificates to trust, in place of the machine's own.
    pub ca_file: Option<Scalar<String>>,
    /// A PEM certificate chain, for a cluster that asks for one.
    pub client_cert: Option<Scalar<String>>,
    /// Its PEM key, unencrypted. Default: the one in `client-cert`.
    pub client_key: Option<Scalar<String>>,
    /// Finds the JobManager through YARN.
    pub yarn: Option<YarnKeys>,
    /// The Flink Kubernetes Operator runs the job.
    pub kubernetes: Option<KubernetesKeys>,
    /// How long a cluster that is made for the job may take to come up. Default: 5m.
    pub start_timeout: Option<Scalar<Duration>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    #[serde(alias = "username")]
    pub user: Scalar<Template>,
    pub password: Scalar<Template>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Savepoints {
    /// A directory as the cluster sees it. Each run gets a subdirectory. Default: the cluster's.
    pub dir: Option<Scalar<String>>,
    /// Default: canonical, or native for a job on ForSt, which has no other.
    pub format: Option<Scalar<SavepointFormat>>,
    /// How long to wait for a savepoint. Default: a minute beyond the job's checkpoint timeout.
    pub timeout: Option<Scalar<Duration>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Build {
    /// A path from the runbook's folder, or a URL: https or an object store. With `launch` or `kubernetes` it is optional, and feeds the checks.
    pub jar: Option<Scalar<Template>>,
    /// The jar's SHA-256. Any other content is refused.
    pub sha256: Option<Scalar<String>>,
    /// Default: the one in the jar's manifest.
    pub entry_class: Option<Scalar<String>>,
    /// The arguments of main(), exactly as typed.
    pub args: Option<Vec<Scalar<Template>>>,
    /// Flink options for this job.
    pub config: Option<BTreeMap<String, Scalar<Template>>>,
    /// Default: the running job's, never the cluster's.
    pub parallelism: Option<Scalar<NonZeroU32>>,
    /// Default: no-claim. `claim` gives up the way back, so `accept` has to name rollback-ready.
    pub claim_mode: Option<Scalar<ClaimMode>>,
    /// Only in `to`: moves the job to this cluster, which may run a later Flink.
    pub cluster: Option<Cluster>,
    /// Uids or ids of operators that this build lacks, and whose state is abandoned on purpose.
    pub drop_state: Option<Vec<Scalar<String>>>,
    /// Application mode: the program that starts the job's cluster, and its arguments.
    pub launch: Option<Vec<Scalar<Template>>>,
    /// Where a cluster is made for the job: this build's Flink. Default: the runbook's `flink-home`.
    pub flink_home: Option<Scalar<String>>,
    /// Kubernetes: `spec.image`.
    pub image: Option<Scalar<String>>,
    /// Kubernetes: `spec.job.jarURI`.
    pub jar_uri: Option<Scalar<String>>,
    /// Kubernetes: `spec.flinkVersion`, like `v1_20`.
    pub flink_version: Option<Scalar<String>>,
    /// Kubernetes: a merge patch, with the one key `spec`.
    pub patch: Option<Map<String, Value>>,
    /// Kubernetes: a YAML file with the whole resource, of which `spec` is used.
    pub manifest: Option<Scalar<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Hooks {
    /// A failure refuses the upgrade.
    pub before_stop: Option<Vec<Command>>,
    /// Once the new job's tasks run. A failure fails validation.
    pub after_start: Option<Vec<Command>>,
    /// A failure only warns.
    pub on_success: Option<Vec<Command>>,
    /// A failure only warns.
    pub on_rollback: Option<Vec<Command>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// Shown in the findings.
    pub name: Scalar<String>,
    /// The program and its arguments. No shell reads them.
    pub run: Vec<Scalar<Template>>,
    /// Default: 5m.
    pub timeout: Option<Scalar<Duration>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    StopRestore,
    BlueGreen,
}

impl Choice for Strategy {}
