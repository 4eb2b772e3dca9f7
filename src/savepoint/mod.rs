//! Savepoint paths, and what this machine can see of their files.
//!
//! A path goes to Flink exactly as it came. It is normalised only to be compared.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::base::JobId;

const METADATA: &str = "_metadata";
const MAGIC: [u8; 4] = [0x49, 0x60, 0x67, 0x2d];

/// What a look at a savepoint's files showed.
#[derive(Debug, PartialEq)]
pub enum Sighting {
    Present {
        written: Option<Timestamp>,
    },
    Missing,
    NotASavepoint,
    /// Why this machine cannot tell.
    OutOfSight(String),
}

/// Whether two spellings name the same savepoint.
pub fn same(left: &str, right: &str) -> bool {
    parts(left) == parts(right)
}

/// Whether `path` lies directly in `directory`, and is a savepoint of `job`.
pub fn is_of(path: &str, job: &JobId, directory: &str) -> bool {
    let (scheme, mut segments) = parts(path);
    let name = segments.pop().unwrap_or_default();
    name.starts_with(&job.savepoint_prefix()) && (scheme, segments) == parts(directory)
}

pub fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.contains(":/")
}

pub fn is_local(path: &str) -> bool {
    local(path).is_some()
}

/// `landmark` is a folder on the JobManager's disk. Without a sight of it, a path that is missing
/// here may well exist there, as it does inside a container.
pub fn look(path: &str, landmark: Option<&Path>) -> Sighting {
    let Some(folder) = local(path) else {
        return Sighting::OutOfSight("this version reads only local files".into());
    };
    let mut magic = [0; 4];
    let opened = std::fs::File::open(folder.join(METADATA))
        .and_then(|mut file| file.read_exact(&mut magic).and_then(|()| file.metadata()));
    match opened {
        Ok(file) if magic == MAGIC => {
            Sighting::Present { written: file.modified().ok().and_then(|at| at.try_into().ok()) }
        }
        Ok(_) => Sighting::NotASavepoint,
        Err(error) => match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::NotADirectory => Sighting::NotASavepoint,
            ErrorKind::NotFound if folder.exists() => Sighting::NotASavepoint,
            ErrorKind::NotFound if landmark.is_some_and(Path::exists) => Sighting::Missing,
            ErrorKind::NotFound => Sighting::OutOfSight("it is on the cluster's own disk".into()),
            _ => Sighting::OutOfSight(error.to_string()),
        },
    }
}

/// The one whole savepoint of `job` in a run's own directory, if this machine can see it.
pub fn find(directory: &str, job: &JobId) -> Option<String> {
    let names = std::fs::read_dir(local(directory)?).ok()?.flatten().map(|entry| entry.file_name());
    let mut found = names
        .map(|name| format!("{directory}/{}", name.display()))
        .filter(|path| is_of(path, job, directory))
        .filter(|path| matches!(look(path, None), Sighting::Present { .. }));
    found.next().filter(|_| found.next().is_none())
}

fn local(path: &str) -> Option<PathBuf> {
    let (scheme, segments) = parts(path);
    (scheme == "file").then(|| ["/"].into_iter().chain(segments).collect())
}

/// Flink gives `file:///a/` back as `file:/a`, and takes the folder or its `_metadata` alike.
fn parts(path: &str) -> (&str, Vec<&str>) {
    let (scheme, rest) = match path.split_once(":/") {
        Some(("s3a" | "s3p", rest)) => ("s3", rest),
        Some((scheme, rest)) if !scheme.contains('/') => (scheme, rest),
        _ => ("file", path),
    };
    let mut segments = Vec::new();
    for segment in rest.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.pop_if(|last| *last == METADATA);
    (scheme, segments)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn spellings_of_one_path_are_the_same() {
        for spelling in ["file:///a b/sp/", "/a b/sp", "file:/a b/sp/_metadata", "/a b/x/../sp"] {
            assert!(same("file:/a b/sp", spelling), "{spelling}");
        }
        assert!(same("s3://bucket/sp", "s3a://bucket/sp/"));
        assert!(!same("file:/a/sp", "file:/a/sp2"));
        assert!(!same("file:/bucket/sp", "s3://bucket/sp"));
    }

    #[test]
    fn a_savepoint_is_missing_only_where_the_cluster_s_disk_is_in_sight() {
        let disk = tempfile::tempdir().unwrap();
        let path = format!("file:{}/gone", disk.path().display());
        assert_eq!(look(&path, Some(disk.path())), Sighting::Missing);
        let elsewhere = disk.path().join("flink-web-1");
        assert!(matches!(look(&path, Some(&elsewhere)), Sighting::OutOfSight(_)));
    }

    #[test]
    fn only_a_whole_savepoint_of_the_job_is_found() {
        let disk = tempfile::tempdir().unwrap();
        let directory = disk.path().to_str().unwrap();
        let job = JobId::random();
        let write = |name: &str, bytes: &[u8]| {
            fs::create_dir(disk.path().join(name)).unwrap();
            fs::write(disk.path().join(name).join(METADATA), bytes).unwrap();
        };
        write("savepoint-zzzzzz-1", &MAGIC);
        write(&format!("{}torn", job.savepoint_prefix()), &MAGIC[..2]);
        assert_eq!(find(directory, &job), None);

        let whole = format!("{}whole", job.savepoint_prefix());
        write(&whole, &MAGIC);
        assert_eq!(find(directory, &job), Some(format!("{directory}/{whole}")));
    }
}
