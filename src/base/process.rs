//! The user's own programs. No shell reads their arguments.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::{Variables, words};

const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 3;

/// It has a process group of its own, and outlives this value.
pub struct Process {
    pub child: Child,
    /// A file and not a pipe, which a process that it leaves behind would hold open.
    output: File,
}

/// A program with a `/` is found from `folder`, and any other on `PATH`.
pub fn command(program: &str, folder: &Path) -> Command {
    let mut command =
        Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    command.current_dir(folder).stdin(Stdio::null());
    command
}

impl Process {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let output = tempfile::tempfile()?;
        let child = command
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .process_group(0)
            .spawn()?;
        Ok(Self { child, output })
    }

    /// Ends it and its children, unless it has been seen to end.
    pub fn kill(&self) {
        if let Some(leader) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // An error means that they have all ended.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }

    /// Its last whole lines. A cut one could begin in the middle of a secret, where no mask finds it.
    pub fn tail(&self, variables: &Variables) -> io::Result<String> {
        let length = self.output.metadata()?.len();
        let start = length.saturating_sub(TAIL_BYTES);
        let mut bytes = vec![0; (length - start) as usize];
        self.output.read_exact_at(&mut bytes, start)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(variables.mask(if start == 0 {
            &text
        } else {
            text.split_once('\n').unwrap_or_default().1
        }))
    }
}

/// How a process ended, and the last that it said.
pub fn account(status: ExitStatus, said: &str) -> String {
    let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(TAIL_LINES)..].join(" | ");
    let ending =
        status.code().map_or_else(|| status.to_string(), |code| format!("exit status {code}"));
    if last.is_empty() { ending } else { format!("{ending}: {}", words::clipped(&last, 600)) }
}
