//! A bundle is the one jar that flinkup makes of a SQL script, of a Python program, or of a jar and
//! the files that it reads. It is kept, uploaded, checked and started like any other jar.
//!
//! The Java classes that unpack and run a bundle are in `probe/flinkup/bundle/`. A kept bundle has
//! the classes of the flinkup that made it, so the entry class, the options and the placeholders
//! with which it is called can never change.

mod difference;
mod python_driver;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::difference::script_diff;
pub use self::python_driver::{PYTHON_DRIVER, PythonCall};
pub use self::write::{Ingredients, MainFile, write};
use crate::base::{Result, Variables, words};
use crate::flink::Program;
use crate::runbook::{RunValues, Script, Template};
use crate::savepoint::OperatorId;

const ENTRY_CLASS: &str = "flinkup.bundle.Main";

/// With this option, a script creates the lasting tables that it lacks.
pub const MAY_CREATE: &str = "flinkup.may-create";
/// The folder for a bundle's files, in place of Flink's temporary folder.
pub const FILES_FOLDER: &str = "flinkup.files-folder";
const OPERATOR_IDS: &str = "flinkup.operator-ids";

/// The id that each operator of a SQL job runs with, by the id that Flink generates for it. An
/// operator that is not listed keeps its generated id.
pub type OperatorIds = BTreeMap<OperatorId, OperatorId>;

/// What is in a bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contents {
    /// The file name of the jar, the script or the program.
    pub name: String,
    pub kind: BundleKind,
    pub parts: Vec<Part>,
    /// The place and the value of each secret in the files.
    #[serde(skip)]
    secrets_in_files: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BundleKind {
    Jar,
    Sql(Script),
    Python,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub role: PartRole,
    /// For a file, this is the path as the runbook has it.
    pub name: String,
    pub sha256: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartRole {
    /// The jar or the Python program.
    Main,
    Library,
    File,
}

impl Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (sha256 {:.12})", words::name_of(self.role), self.name, self.sha256)
    }
}

impl Contents {
    pub fn script(&self) -> Option<&Script> {
        if let BundleKind::Sql(script) = &self.kind { Some(script) } else { None }
    }

    /// Identifies the build. The bundle's own hash cannot, because it changes with flinkup's
    /// classes.
    pub fn fingerprint(&self) -> String {
        let mut hash =
            Sha256::new_with_prefix(self.script().map(Script::canonical).unwrap_or_default());
        for Part { role, sha256, .. } in &self.parts {
            hash.update(format!("\0{} {sha256}", words::name_of(role)));
        }
        hex::encode(hash.finalize())
    }

    /// The place and the value of each secret that is not marked as one.
    pub fn plain_secrets(&self) -> Vec<(String, String)> {
        [
            self.script().map(Script::plain_secrets).unwrap_or_default(),
            self.secrets_in_files.clone(),
        ]
        .concat()
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.script().into_iter().flat_map(Script::texts)
    }

    /// Turns the call of the build's `main()` into a call of the bundle's.
    pub fn call(
        &self,
        mut program: Program,
        ids: &OperatorIds,
        variables: &Variables,
        values: RunValues,
    ) -> Result<Program> {
        program.entry_class = Some(ENTRY_CLASS.into());
        for (placeholder, template) in self.templates().flat_map(|text| text.deferred().1) {
            let encoded = format!("x{}", hex::encode(template.fill(variables, values)?));
            if template.has_secret() && encoded != "x" {
                variables.hide(&encoded);
            }
            program.config.insert(format!("flinkup.secret.{placeholder}"), encoded);
        }
        if !ids.is_empty() {
            let pairs = ids.iter().map(|(generated, kept)| format!("{generated}:{kept}"));
            program.config.insert(OPERATOR_IDS.into(), Vec::from_iter(pairs).join(","));
        }
        Ok(program)
    }
}

/// Reads the ids as a running job shows them.
pub fn parse_ids(list: &str) -> OperatorIds {
    let pair = |pair: &str| {
        let (generated, kept) = pair.split_once(':')?;
        OperatorId::parse(generated).zip(OperatorId::parse(kept))
    };
    list.split(',').filter_map(pair).collect()
}
