//! What a run set out to do: all that `resume` needs, with no runbook.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Jar;
use crate::base::{JobId, RunId, Variables};
use crate::checks::duplicates::Written;
use crate::checks::input::InputReplay;
use crate::checks::kafka::KafkaOperators;
use crate::checks::kafka::replay::Range;
use crate::checks::performance::Measurement;
use crate::checks::state::StateMapping;
use crate::flink::{SavepointMode, StateSize};
use crate::graph::FlinkHome;
use crate::kubernetes::spec;
use crate::runbook::{
    Accepted, Address, BuildOptions, ClaimMode, Colour, Command, Comparison, JobSelector, Limits,
    OnFailure, SavepointFormat, Savepoints, Sinks, Switchover, Template,
};
use crate::savepoint::OperatorId;

/// The settings that hold for a whole run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Where the job was when the run began.
    pub cluster: Address,
    pub selector: JobSelector,
    /// Running jobs of the same name that `--job-id` passed over.
    #[serde(rename = "bystanders")]
    pub other_jobs: Vec<JobId>,
    pub savepoints: Savepoints,
    pub limits: Limits,
    pub commands: Vec<Command>,
    pub accepted: Accepted,
    pub sinks: Sinks,
    pub on_failure: OnFailure,
    /// `from.drop-state`.
    #[serde(rename = "dropped_on_return")]
    pub dropped_on_rollback: Vec<String>,
    /// For a rollback: the earliest upgrade that it undoes.
    pub undoes: Option<RunId>,
}

/// One job ends, and another starts. A deploy has only the second half, and a retirement the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cutover {
    pub old: Option<OldJob>,
    pub new: Option<NewJob>,
    /// Missing where both jobs are on the plan's cluster.
    #[serde(rename = "crossing")]
    pub cluster_move: Option<ClusterMove>,
    pub beside: Option<SideBySide>,
    /// The running job, as preflight measured it.
    pub baseline: Option<Measurement>,
}

/// The incoming job starts beside the running one, from a copy of a savepoint without sink state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SideBySide {
    /// Only a rehearsal can have none.
    pub live: Option<JobId>,
    /// Without one, the live job takes one.
    pub savepoint: Option<String>,
    /// The run's own, for that savepoint and a rehearsal's checkpoints.
    pub directory: String,
    /// The copy's folder. It is apart from that one, which Flink's own user may have made.
    pub copy: String,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub sinks: Vec<OperatorId>,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Green { switchover: Switchover, shares_output: bool },
    Rehearsal { diff: Option<Box<Comparison>>, private: Option<PrivateCluster> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrivateCluster {
    pub folder: PathBuf,
    pub slots: u32,
}

/// The outgoing job is on one cluster, and the incoming one starts on another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterMove {
    pub from: Address,
    pub to: Address,
    /// Of the second cluster's JobManager. While it stands, that has not restarted and forgotten.
    #[serde(rename = "landmark")]
    pub job_manager_tmp_dir: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OldJob {
    pub job: JobId,
    pub build: Option<Build>,
    pub end: StopMethod,
    /// That of its savepoint. Format 1 has none, and means the plan's.
    pub format: Option<SavepointFormat>,
    /// Its build cannot be started again with NO_CLAIM.
    #[serde(default)]
    pub uses_changelog: bool,
    /// One that it had in preflight. Its last is beside that, should its cluster go with it.
    pub checkpoint: Option<String>,
    /// How long its savepoint, and then its end, may take.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopMethod {
    Savepoint {
        mode: SavepointMode,
        directory: String,
    },
    Cancel,
    /// The operator takes a savepoint, starts the next job beside this one, and then deletes it.
    Transition,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewJob {
    /// The id for the first submit.
    pub job: JobId,
    /// An earlier submit under this id got no answer, and may still land. Flink admits only one of
    /// the two, so a job with this id is ours only if Flink says that it accepted ours.
    pub is_contested: bool,
    pub build: Build,
    pub origin: StateSource,
    pub claim_mode: ClaimMode,
    /// The last checkpoint of the job whose state it takes over.
    pub expected_size: Option<StateSize>,
    #[serde(rename = "inheritance")]
    pub state_mapping: StateMapping,
    /// If it goes back in time: what is already known to have been written since.
    pub replays: Option<Written>,
    /// And from which input, as preflight saw it.
    pub ranges: Vec<Range>,
    pub streams: KafkaOperators,
    /// For a plain rollback, and for the upgrade that one would undo.
    pub input: Option<InputReplay>,
}

/// Where a job's state comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StateSource {
    /// The savepoint with which the outgoing job stops.
    Stop,
    /// The outgoing job's latest checkpoint, once it has been cancelled.
    LastCheckpoint,
    Savepoint(String),
    /// That of `Cutover::beside`.
    Copy,
    Empty,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// A container image or a launch command can hold it instead.
    pub jar: Option<Jar>,
    pub options: BuildOptions,
    /// The stated parallelism, or else the one taken over from the job before.
    pub parallelism: u32,
    pub colour: Colour,
    /// Its own Flink, where a cluster is made for it.
    pub home: Option<FlinkHome>,
    /// The uid of the resource that `options.spec` is for.
    pub resource: Option<String>,
}

impl OldJob {
    pub fn cancelled(job: JobId, timeout: Duration) -> Self {
        Self {
            job,
            build: None,
            end: StopMethod::Cancel,
            format: None,
            uses_changelog: false,
            checkpoint: None,
            timeout,
        }
    }
}

impl NewJob {
    /// As it is before preflight has learnt anything of it.
    pub fn new(job: JobId, build: Build, origin: StateSource) -> Self {
        Self {
            job,
            is_contested: false,
            build,
            origin,
            claim_mode: ClaimMode::NoClaim,
            expected_size: None,
            state_mapping: StateMapping::default(),
            replays: None,
            ranges: Vec::new(),
            streams: KafkaOperators::default(),
            input: None,
        }
    }
}

impl Build {
    /// Compares fingerprints: the jar's hash, entry class, arguments, config and stated parallelism.
    pub fn is(&self, other: &Self) -> bool {
        let rest = |build: &Self| {
            // Only YARN runs the job on that Flink, and a spec names its own jar.
            let home = build.home.as_ref().filter(|_| build.options.launch.is_empty());
            let rest = (
                build.jar.as_ref().map(|jar| jar.sha256.clone()),
                home.map(|it| it.version.clone()),
            );
            build.options.spec.is_none().then_some(rest)
        };
        self.options == other.options && rest(self) == rest(other)
    }

    /// By which people know it.
    pub fn name(&self) -> String {
        match (
            self.options.spec.as_ref().and_then(spec::name),
            &self.jar,
            self.options.launch.first(),
        ) {
            (Some(name), ..) => name,
            (_, Some(jar), _) => jar.name(),
            (.., Some(program)) => format!("the build of `{program}`"),
            _ => "the resource's build".to_owned(),
        }
    }

    /// Takes over the parallelism of the job before it, unless it states its own.
    pub fn inheriting(self, parallelism: u32) -> Self {
        Self { parallelism: self.options.parallelism.unwrap_or(parallelism), ..self }
    }

    /// Masks its secrets from now on. The runbook may no longer name them.
    pub fn hide_secrets(&self, variables: &Variables) {
        for name in self.templates().flat_map(Template::secret_names) {
            variables.secret(name);
        }
        self.options.plain_secrets().iter().for_each(|(_, secret)| variables.hide(secret));
    }

    /// Every value that can hold a secret.
    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.options.args.iter().chain(self.options.config.values()).chain(&self.options.launch)
    }
}
