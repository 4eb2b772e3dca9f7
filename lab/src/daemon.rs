//! Processes that are no JVM of the lab's own, and still have to end with the test.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A shell that acts once its input closes: when this is dropped, or this process ends in any way.
pub struct Daemon(Child);

impl Daemon {
    /// Its output goes to a log in `folder`.
    pub fn start(program: &Path, args: &[String], folder: &Path) -> Self {
        let log =
            File::create(folder.join(program.file_name().unwrap()).with_extension("log")).unwrap();
        let mut shell = Self::shell(r#""$@" & read -r _; kill -9 $!; wait"#);
        shell.arg(program).args(args).current_dir(folder).env("HOME", folder);
        Self(shell.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// Ends the processes whose ids are in `.pid` files under `folder`, with their groups. An id
    /// counts only while its process names that folder, since the id may have been used again.
    pub fn reaping(folder: &Path) -> Self {
        let script = r#"read -r _
            for id in $(find "$1" -name '*.pid' -exec cat {} +); do
              if ps -ww -o args= -p "$id" | grep -qF "$1"; then kill -9 "-$id" "$id"; fi
            done"#;
        Self(Self::shell(script).arg(folder).stderr(Stdio::null()).spawn().unwrap())
    }

    fn shell(script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh"]).stdin(Stdio::piped());
        shell
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}
