//! Which two outputs are compared, and how. The command line and a rehearsal give the same values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// Each an absolute path, or a URL.
    pub sides: [String; 2],
    pub key: Vec<String>,
    pub ignore: Vec<String>,
    pub tolerance: BTreeMap<String, String>,
    pub explain: BTreeMap<String, String>,
    pub columns: Vec<String>,
    pub format: Option<FileFormat>,
    pub null: Option<String>,
    pub memory: Option<String>,
    pub interval_field: Option<String>,
    pub from: Option<String>,
    pub until: Option<String>,
    pub warm_up: Option<String>,
    pub settle: Option<String>,
    pub last_by: Option<String>,
    pub last_by_offset: bool,
    pub group_by: Vec<String>,
    pub sum: Vec<String>,
    pub differences: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FileFormat {
    Csv,
    Jsonl,
    Parquet,
}
