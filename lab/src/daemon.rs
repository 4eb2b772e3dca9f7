//! Ends processes together with the test, for processes other than the lab's own JVMs.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A shell that kills processes when its input closes. The input closes when this value is dropped,
/// or when the test process ends in any way.
pub struct Daemon(Child);

impl Daemon {
    /// Starts the program, and writes its output to a log in `folder`.
    pub fn start(program: &Path, args: &[String], folder: &Path) -> Self {
        let log =
            File::create(folder.join(program.file_name().unwrap()).with_extension("log")).unwrap();
        let mut shell = Self::shell(r#""$@" & read -r _; kill -9 $!; wait"#);
        shell.arg(program).args(args).current_dir(folder).env("HOME", folder);
        Self(shell.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// On drop, ends the processes whose ids are in `.pid` files under `folder`, and their process
    /// groups. A process is ended only if its command line names that folder, because its id may
    /// have been reused.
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
