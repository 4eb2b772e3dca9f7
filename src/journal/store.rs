//! One job's folder: `runs/`, `jars/` and `lock`.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::record::{FORMAT, Header};
use super::{History, Journal, Kind, log};
use crate::base::{Problem, Result, RunId, words};

pub struct Store {
    folder: PathBuf,
}

/// The operating system frees it when its owner ends, however that happens.
pub struct Lock {
    _file: File,
}

impl Store {
    /// Touches nothing on disk.
    pub fn new(state: &Path, name: &str) -> Self {
        Self { folder: state.join(folder_name(name)) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes the lock, or returns who holds it.
    pub fn lock(&self, by: &str) -> Result<Result<Lock, String>> {
        let path = self.folder.join("lock");
        let take = || {
            fs::create_dir_all(&self.folder)?;
            let mut file = File::options().append(true).create(true).open(&path)?;
            // `holder` takes the lock for an instant, to see whether it is free.
            for _ in 0..10 {
                match file.try_lock() {
                    Ok(()) => {
                        file.set_len(0)?;
                        let since = words::moment(Timestamp::now());
                        // Only a courtesy, which a full disk must not turn into a failure.
                        let _ = write!(file, "{by} (process {}) since {since}", std::process::id());
                        return Ok(Ok(Lock { _file: file }));
                    }
                    Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
            fs::read_to_string(&path).map(Err)
        };
        take().map_err(Problem::io("lock", &path))
    }

    /// Who holds the lock now.
    pub fn holder(&self) -> Option<String> {
        let file = File::open(self.folder.join("lock")).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
            .then(|| io::read_to_string(&file).unwrap_or_default())
    }

    pub fn history(&self) -> Result<History> {
        let folder = self.folder.join("runs");
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(History::default()),
            entries => entries.map_err(Problem::io("read", &folder))?,
        };
        let mut runs = Vec::new();
        for entry in entries {
            let path = entry.map_err(Problem::io("read", &folder))?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // An archive made on macOS adds a hidden `._` twin to each file.
            if name.ends_with(".jsonl") && !name.starts_with('.') {
                runs.push(log::read(&path)?.0);
            }
        }
        runs.sort_by_key(|run| (run.sequence, run.began));
        Ok(History { runs })
    }

    pub fn begin(&self, run: RunId, kind: Kind, by: &str, after: &History) -> Result<Journal> {
        let header = Header {
            format: FORMAT,
            run,
            sequence: after.runs.last().map_or(1, |last| last.sequence + 1),
            kind,
            at: Timestamp::now(),
            by: by.to_owned(),
            flinkup: env!("CARGO_PKG_VERSION").to_owned(),
        };
        Journal::create(self.run_path(&header.run), &header)
    }

    pub fn reopen(&self, run: &RunId) -> Result<Journal> {
        Journal::open(self.run_path(run))
    }

    pub(super) fn run_path(&self, run: &RunId) -> PathBuf {
        self.folder.join("runs").join(format!("{run}.jsonl"))
    }
}

/// Makes a file appear whole and synced, or not at all.
pub(super) fn install(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().expect("a file in the store");
    let write = || {
        fs::create_dir_all(folder)?;
        // The umask decides, since whoever rolls back may be another user.
        let mut builder = tempfile::Builder::new();
        let mut file =
            builder.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        fill(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        // The file's folder and the job's may both be new.
        folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())
    };
    write().map_err(Problem::io("write", path))
}

/// A job's name can hold anything. Any but a plain one gets a hash, which keeps names apart on file
/// systems that ignore case too.
pub(super) fn folder_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
    let slug: String =
        name.to_lowercase().chars().take(64).map(|c| if is_plain(c) { c } else { '_' }).collect();
    let slug = slug.trim_start_matches(['.', '-']);
    if slug == name {
        return name.to_owned();
    }
    format!("{slug}+{}", hex::encode(&Sha256::digest(name)[..6]))
}
