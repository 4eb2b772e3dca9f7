//! One run's file: a line of JSON for each record.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{Entry, FORMAT, Header};
use super::store::install;
use super::{Record, Run};
use crate::base::{Problem, Result};

/// A run that is open for writing.
pub struct Journal {
    path: PathBuf,
    file: File,
    /// Where the last whole record ends.
    length: Cell<u64>,
    /// Records that a full disk refused. They go first next time, so the file never has a gap.
    backlog: RefCell<Vec<u8>>,
    run: RefCell<Rc<Run>>,
}

impl Journal {
    pub(super) fn create(path: PathBuf, header: &Header) -> Result<Self> {
        install(&path, |file| file.write_all(&line(header)?))?;
        Self::open(path)
    }

    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let (run, length) = read(&path)?;
        let file = File::options().write(true).open(&path).map_err(Problem::io("open", &path))?;
        // Cuts off a record that a crash tore.
        file.set_len(length).map_err(Problem::io("write", &path))?;
        let run = RefCell::new(Rc::new(run));
        Ok(Self { path, file, length: Cell::new(length), backlog: RefCell::default(), run })
    }

    pub fn run(&self) -> Rc<Run> {
        self.run.borrow().clone()
    }

    /// Appends and syncs. The run's state takes the record even if the disk does not, so that the
    /// caller can still bring a stopped job back.
    pub fn write(&self, record: Record) -> Result<()> {
        let entry = Entry { at: Timestamp::now(), record };
        let line = line(&entry);
        Rc::make_mut(&mut self.run.borrow_mut()).apply(entry);
        line.and_then(|line| {
            let mut backlog = self.backlog.borrow_mut();
            backlog.extend(line);
            self.file.write_all_at(&backlog, self.length.get())?;
            self.file.sync_data()?;
            self.length.set(self.length.get() + backlog.len() as u64);
            backlog.clear();
            Ok(())
        })
        .map_err(Problem::io("write", &self.path))
    }
}

fn line(value: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// The run, and the length of its whole records. A last line with no end was torn by a crash, and
/// so was never acted on.
pub(super) fn read(path: &Path) -> Result<(Run, u64)> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let bytes = fs::read(path).map_err(Problem::io("read", path))?;
    let length = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let damaged = |number: usize| {
        move |error: serde_json::Error| {
            Problem::new(format!("{}:{number}: this journal is damaged", path.display()))
                .detail(error.to_string())
                .hint(
                    "mend it, or move it away: `flinkup rollback --savepoint PATH` needs no record",
                )
        }
    };
    let mut lines = (1..).zip(bytes[..length].split(|&byte| byte == b'\n'));
    let (_, first) = lines.next().unwrap_or_default();
    let Version { format } = serde_json::from_slice(first).map_err(damaged(1))?;
    if format > FORMAT {
        let message = format!(
            "{} has format {format}, and this flinkup reads up to {FORMAT}",
            path.display()
        );
        return Err(Problem::new(message).hint("use a newer flinkup"));
    }
    let mut run = Run::new(serde_json::from_slice(first).map_err(damaged(1))?);
    for (number, line) in lines.filter(|(_, line)| !line.trim_ascii().is_empty()) {
        run.apply(serde_json::from_slice(line).map_err(damaged(number))?);
    }
    Ok((run, length as u64))
}
