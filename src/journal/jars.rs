//! Jars, and the copies of them that the store keeps.
//!
//! The next build overwrites `target/app.jar`, so a rollback cannot depend on the original file.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Store;
use super::store::write_atomically;
use crate::base::hashing::{copy_and_hash, hash, off_thread};
use crate::base::{Problem, Result};
use crate::bundle::Contents;
use crate::storage::{Location, StorageError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Jar {
    /// The path that the runbook gave for the jar, or that of a temporary file.
    pub path: PathBuf,
    pub sha256: String,
    pub bytes: u64,
    /// This is present if the jar is a bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Box<Contents>>,
    /// The jar holds a secret that the runbook does not accept, so the store gets no copy of it.
    #[serde(skip)]
    pub is_withheld: bool,
}

impl Jar {
    pub async fn read(path: &Path, expected_sha256: Option<&str>) -> Result<Self> {
        let (sha256, bytes) = hash(path).await.map_err(Problem::io("read", path))?;
        if let Some(expected) = expected_sha256.filter(|expected| **expected != sha256) {
            return Err(Problem::new(format!(
                "{} is not the jar that the runbook names",
                path.file_name().unwrap_or_default().display()
            ))
            .detail(format!("its SHA-256 is {sha256}"))
            .detail(format!("`sha256` says {expected}")));
        }
        Ok(Self { path: path.to_owned(), sha256, bytes, contents: None, is_withheld: false })
    }

    pub fn name(&self) -> String {
        let of_file = || self.path.file_name().unwrap_or_default().display().to_string();
        self.contents.as_ref().map_or_else(of_file, |contents| contents.name.clone())
    }

    /// Two jars with the same fingerprint run the same code on the same files.
    pub fn fingerprint(&self) -> String {
        self.contents.as_ref().map_or_else(|| self.sha256.clone(), |it| it.fingerprint())
    }
}

/// A file with its size and the time of its last change, which no program can set back.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FileVersion(PathBuf, u64, [i64; 2]);

impl FileVersion {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self(path.to_owned(), file.len(), [file.ctime(), file.ctime_nsec()]))
    }
}

impl Store {
    /// A file is hashed once, because it may be needed again while the job is down.
    async fn has_content_of(&self, jar: &Jar, path: &Path) -> bool {
        let Some(version) = FileVersion::of(path) else { return false };
        if self.hashed.borrow().get(&version) == Some(&jar.sha256) {
            return true;
        }
        let is_same = hash(path).await.is_ok_and(|(sha256, _)| sha256 == jar.sha256);
        self.hashed.borrow_mut().extend(is_same.then(|| (version, jar.sha256.clone())));
        is_same
    }

    /// Finds a file with exactly this jar's content: the kept copy, or else the original.
    pub async fn find_jar(&self, jar: &Jar) -> Result<PathBuf> {
        let (kept, copy) = (self.jar_file(&jar.sha256), self.local_copy(jar)?);
        for path in [&copy, &jar.path] {
            if self.has_content_of(jar, path).await {
                return Ok(path.clone());
            }
        }
        if kept.on_disk().is_none() {
            let mut file = File::create(&copy).map_err(Problem::io("write", &copy))?;
            match self.storage.download(&kept, &mut file, u64::MAX).await {
                Ok(()) if self.has_content_of(jar, &copy).await => {
                    self.kept.borrow_mut().insert(jar.sha256.clone());
                    return Ok(copy);
                }
                Ok(()) | Err(StorageError::Missing) => {}
                Err(error) => return Err(StorageError::of("read", &kept)(error)),
            }
        }
        Err(Problem::new(format!("the kept copy of {} is missing or changed", jar.name()))
            .hint(format!("put the jar with SHA-256 {} at {kept}", jar.sha256)))
    }

    /// Makes sure that the store has a copy of the jar, and returns a local file that will not
    /// change. Copies are named by their hash, and are shared between runs.
    pub async fn keep_jar(&self, jar: &Jar) -> Result<PathBuf> {
        let (source, path) = (self.find_jar(jar).await?, self.local_copy(jar)?);
        let kept = self.jar_file(&jar.sha256);
        if source != path {
            let (target, expected) = (path.clone(), jar.sha256.clone());
            let fill = move |file: &mut File| match copy_and_hash(&source, file)? {
                (sha256, _) if sha256 == expected => Ok(()),
                _ => Err(io::Error::other(format!(
                    "{} changed while it was being copied",
                    source.display()
                ))),
            };
            match kept.on_disk() {
                Some(_) => off_thread(move || write_atomically(&target, fill)).await?,
                // Only this process needs the local copy, so it is not synced.
                None => {
                    let written = off_thread(move || fill(&mut File::create(target)?)).await;
                    written.map_err(Problem::io("write", &path))?;
                }
            }
            self.hashed.borrow_mut().extend(FileVersion::of(&path).zip(Some(jar.sha256.clone())));
        }
        // The object store is checked only once, because the next call may come while the job is
        // down.
        if kept.on_disk().is_none() && !self.kept.borrow().contains(&jar.sha256) {
            if !self.storage.stat(&kept).await.is_ok_and(|stat| stat.bytes == jar.bytes) {
                self.storage
                    .upload(&path, &kept)
                    .await
                    .map_err(StorageError::of("write", &kept))?;
            }
            self.kept.borrow_mut().insert(jar.sha256.clone());
        }
        Ok(path)
    }

    pub(super) fn jar_file(&self, sha256: &str) -> Location {
        self.root.join("jars").join(&format!("{sha256}.jar"))
    }

    fn local_copy(&self, jar: &Jar) -> Result<PathBuf> {
        let kept = self.jar_file(&jar.sha256);
        kept.on_disk().map_or_else(|| Ok(self.storage.scratch()?.join(kept.name())), Ok)
    }
}
