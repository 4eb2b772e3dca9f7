//! Flink's own reading of a snapshot.

use std::path::Path;
use std::process::Command;

use crate::distribution::home;
use crate::java;

/// Prints a line of JSON for each folder that it is given. `java/oracle` has the fields.
pub fn flinks_reader(version: &str, scratch: &Path) -> Command {
    let classes = [java::for_flink(version, "oracle"), java::compile("carts", None, None)];
    let mut command =
        java::command(&[&classes[..], &[home(version).join("lib/*")]].concat(), scratch);
    command.arg("oracle.Reader");
    command
}
