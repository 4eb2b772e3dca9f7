//! A folder of files to compare.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Ran, flinkup};

pub struct Files(TempDir);

impl Files {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }

    pub fn sql(&self, sql: &str) {
        let output = lab::duckdb(self.path(), sql).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// `line` is split into arguments as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = flinkup(self.path());
        command.arg("diff").args(shlex::split(line).unwrap());
        command
    }

    #[track_caller]
    pub fn diff(&self, outcome: &str, line: &str) -> Ran {
        Ran::of(self.command(line).args(["--output", "json"])).expect(outcome)
    }
}

impl Ran {
    /// The counts of `matched`, `field_diff`, `left_only`, `right_only` and `duplicate`.
    pub fn counts(&self) -> [u64; 5] {
        ["matched", "field_diff", "left_only", "right_only", "duplicate"]
            .map(|name| self.json["counts"][name].as_u64().unwrap())
    }
}
