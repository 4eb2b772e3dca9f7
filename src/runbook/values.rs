//! The validated values that a runbook yields. A run records them, so they are part of the
//! journal's format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ResourceEdit, Template};
use crate::storage::Location;

/// Picks the runbook's job by its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobSelector {
    Name(String),
    Pattern(Pattern),
}

impl JobSelector {
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Name(exact) => exact == name,
            Self::Pattern(pattern) => pattern.whole.is_match(name),
        }
    }
}

impl Display for JobSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "named `{name}`"),
            Self::Pattern(pattern) => write!(f, "matching `{}`", pattern.typed),
        }
    }
}

/// A regular expression that has to match a whole name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    typed: String,
    whole: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(typed: String) -> Result<Self, Self::Error> {
        // It is compiled alone first, because `a)|(b` would escape from the anchors below.
        Regex::new(&typed)?;
        Ok(Self { whole: Regex::new(&format!("^(?:{typed})$"))?, typed })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.typed
    }
}

#[derive(Clone, Debug)]
pub enum JarSource {
    /// The jar is on this machine's disk, or in an object store.
    Stored(Location),
    /// The URL may hold a password or a signature, so it is never shown or recorded.
    Web(url::Url),
}

/// The code of a build.
#[derive(Clone, Debug)]
pub enum Code {
    Jar(JarSource),
    Sql(PathBuf),
    Python(PathBuf),
}

/// The runbook's `from` or `to`, before its files have been read.
#[derive(Clone, Debug, Default)]
pub struct BuildSpec {
    pub code: Option<Code>,
    pub libraries: Vec<JarSource>,
    /// This is set only where the cluster takes no uploads.
    pub flink_home: Option<PathBuf>,
    /// The launch command and its arguments. It is empty if the build has none.
    pub launch: Vec<Template>,
    pub edit: Option<ResourceEdit>,
    pub sha256: Option<String>,
    pub options: BuildOptions,
    pub claim_mode: ClaimMode,
    pub drop_state: Vec<String>,
}

/// How a build's `main()` is called.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BuildOptions {
    pub entry_class: Option<String>,
    pub args: Vec<Template>,
    pub config: BTreeMap<String, Template>,
    pub parallelism: Option<u32>,
}

impl BuildOptions {
    /// The path in each `${file:...}`, as it was typed.
    pub fn files(&self) -> BTreeSet<&str> {
        self.args.iter().chain(self.config.values()).flat_map(Template::files).collect()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Savepoints {
    pub dir: Option<String>,
    pub format: SavepointFormat,
    /// What the runbook says about the format. Only preflight needs to know.
    #[serde(skip)]
    pub setting: Option<FormatSetting>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

/// A business check or a hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub when: Hook,
    pub program: String,
    pub args: Vec<Template>,
    pub folder: PathBuf,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

/// When a command runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    BeforeStop,
    AfterStart,
    Validate,
    OnSuccess,
    OnRollback,
}

impl Hook {
    pub const ALL: &[Self] =
        &[Self::BeforeStop, Self::AfterStart, Self::Validate, Self::OnSuccess, Self::OnRollback];
}

/// The runbook's `accept`: a reason for each check id or `id/subject`.
pub type Accepted = BTreeMap<String, String>;

/// The runbook's `sinks`: the delivery guarantee of each named sink.
pub type Sinks = BTreeMap<String, SinkKind>;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FormatSetting {
    Canonical,
    Native,
    Auto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SavepointFormat {
    #[default]
    Canonical,
    Native,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClaimMode {
    #[default]
    NoClaim,
    Claim,
    // flinkup chooses this for a job with the changelog backend. A runbook cannot ask for it.
    #[schemars(skip)]
    Legacy,
}

impl ClaimMode {
    pub fn in_flink(self) -> &'static str {
        match self {
            Self::NoClaim => "NO_CLAIM",
            Self::Claim => "CLAIM",
            Self::Legacy => "LEGACY",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    #[default]
    Rollback,
    Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SinkKind {
    Idempotent,
    Transactional,
    AppendOnly,
}
