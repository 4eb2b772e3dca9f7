//! Reads a snapshot with Flink's own classes.

use std::path::Path;
use std::process::Command;

use crate::distribution::home;
use crate::java;

/// Returns a command that prints a line of JSON for each folder in its arguments. `java/oracle`
/// defines the fields.
pub fn flinks_reader(version: &str, scratch: &Path) -> Command {
    let classes = [java::for_flink(version, "oracle"), java::compile("carts", None, None)];
    let mut command =
        java::command(&[&classes[..], &[home(version).join("lib/*")]].concat(), scratch);
    command.arg("oracle.Reader");
    command
}
