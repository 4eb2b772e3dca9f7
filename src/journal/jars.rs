//! Jars, and the copies that the store keeps of them.
//!
//! The next build overwrites `target/app.jar`, so the way back cannot depend on it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Store;
use super::store::install;
use crate::base::{Problem, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Jar {
    /// Where the runbook had it.
    pub path: PathBuf,
    pub sha256: String,
    pub bytes: u64,
}

impl Jar {
    pub fn read(path: &Path, expected_sha256: Option<&str>) -> Result<Self> {
        let (sha256, bytes) = copy(path, io::sink()).map_err(Problem::io("read", path))?;
        if let Some(expected) = expected_sha256.filter(|expected| **expected != sha256) {
            return Err(Problem::new(format!(
                "{} is not the jar that the runbook names",
                path.display()
            ))
            .detail(format!("its SHA-256 is {sha256}"))
            .detail(format!("`sha256` says {expected}")));
        }
        Ok(Self { path: path.to_owned(), sha256, bytes })
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    fn is_at(&self, path: &Path) -> bool {
        copy(path, io::sink()).is_ok_and(|(sha256, _)| sha256 == self.sha256)
    }
}

impl Store {
    /// A file with exactly this jar's content: the kept copy, or else the original.
    pub fn find_jar(&self, jar: &Jar) -> Result<PathBuf> {
        let places = [self.jar_path(jar), jar.path.clone()];
        places.into_iter().find(|path| jar.is_at(path)).ok_or_else(|| {
            Problem::new(format!("the kept copy of {} is missing or changed", jar.name())).hint(
                format!(
                    "put the jar with SHA-256 {} at {}",
                    jar.sha256,
                    self.jar_path(jar).display(),
                ),
            )
        })
    }

    /// Makes sure of a copy, and returns its path. Copies are named by content, and shared by runs.
    pub fn keep_jar(&self, jar: &Jar) -> Result<PathBuf> {
        let (source, kept) = (self.find_jar(jar)?, self.jar_path(jar));
        if source != kept {
            install(&kept, |file| match copy(&source, file)? {
                (sha256, _) if sha256 == jar.sha256 => Ok(()),
                _ => Err(io::Error::other(format!("{} changed meanwhile", source.display()))),
            })?;
        }
        Ok(kept)
    }

    fn jar_path(&self, jar: &Jar) -> PathBuf {
        self.folder().join("jars").join(format!("{}.jar", jar.sha256))
    }
}

/// Returns the SHA-256 and the length of what it copied.
fn copy(from: &Path, mut to: impl Write) -> io::Result<(String, u64)> {
    let mut file = File::open(from)?;
    let (mut hasher, mut length) = (Sha256::new(), 0);
    let mut buffer = vec![0; 256 << 10];
    loop {
        let chunk = match file.read(&mut buffer)? {
            0 => return Ok((hex::encode(hasher.finalize()), length)),
            count => &buffer[..count],
        };
        hasher.update(chunk);
        to.write_all(chunk)?;
        length += chunk.len() as u64;
    }
}
