//! Runs the user's own programs. Their arguments are passed directly, without a shell.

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

/// A child process in its own process group. Dropping this value does not end the process.
pub struct Process {
    pub child: Child,
    /// The output goes to a file. A pipe would stay open if the program left a background process
    /// running.
    output: File,
}

/// A program name that contains `/` is resolved from `folder`. Any other name is looked up on
/// `PATH`.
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

    /// Kills the process and its children. Does nothing if the process is already known to have
    /// ended.
    pub fn kill(&self) {
        if let Some(leader) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // An error means that all processes in the group have already ended.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }

    /// Returns the last complete lines of the output, with secrets masked. A partial line is left
    /// out because it could begin in the middle of a secret, which masking would not recognise.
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

/// Describes how a process ended: its exit status and the last lines of its output.
pub fn describe_exit(status: ExitStatus, output: &str) -> String {
    let lines: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(TAIL_LINES)..].join(" | ");
    let ending =
        status.code().map_or_else(|| status.to_string(), |code| format!("exit status {code}"));
    if last.is_empty() { ending } else { format!("{ending}: {}", words::clipped(&last, 600)) }
}
