//! Tests that need no real savepoint. The tests with real savepoints are in `tests/it/reader.rs`.

use std::fs;
use std::path::Path;
use std::rc::Rc;

use super::format::metadata::MAGIC;
use super::paths::METADATA;
use super::*;
use crate::base::JobId;
use crate::storage::Storage;

fn storage() -> Storage {
    Storage::new(Rc::default())
}

fn write(folder: &Path, bytes: &[u8]) -> String {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(METADATA), bytes).unwrap();
    folder.display().to_string()
}

/// The start of a `_metadata` file, up to and including the number of operators.
fn header(version: i32, checkpoint: u64, operators: i32) -> Vec<u8> {
    let (version, operators) = (version.to_be_bytes(), operators.to_be_bytes());
    [&MAGIC[..], &version, &checkpoint.to_be_bytes(), &[0; 4], &operators].concat()
}

#[test]
fn an_id_is_the_hash_of_the_uid() {
    let id = OperatorId::of_uid("count");
    assert_eq!(id.to_string(), "b71731f1c0df9c3076c4a455334d0ad6");
    assert!(id.is_named("B71731F1C0DF9C3076C4A455334D0AD6") && !id.is_named("b71731f1"));
}

#[test]
fn spellings_of_one_path_are_the_same() {
    for spelling in ["file:///a b/sp/", "/a b/sp", "file:/a b/sp/_metadata", "/a b/x/../sp"] {
        assert!(same("file:/a b/sp", spelling), "{spelling}");
        assert!(
            same(&metadata_file(spelling), spelling)
                && metadata_file(spelling).ends_with("sp/_metadata")
        );
    }
    assert!(same("s3://bucket/sp", "s3a://bucket/sp/"));
    assert!(!same("file:/a/sp", "file:/a/sp2"));
    assert!(!same("file:/bucket/sp", "s3://bucket/sp"));
}

#[tokio::test]
async fn a_savepoint_counts_as_missing_only_if_this_machine_shares_the_clusters_disk() {
    let disk = tempfile::tempdir().unwrap();
    let path = format!("file:{}/gone", disk.path().display());
    assert_eq!(look(&storage(), &path, Some(disk.path())).await, SavepointPresence::Missing);
    let other_cluster_unreachable = disk.path().join("flink-web-1");
    assert!(matches!(
        look(&storage(), &path, Some(&other_cluster_unreachable)).await,
        SavepointPresence::Unreadable(_)
    ));
}

#[tokio::test]
async fn only_a_complete_savepoint_of_the_job_is_found() {
    let (disk, job) = (tempfile::tempdir().unwrap(), JobId::random());
    let directory = disk.path().to_str().unwrap();
    let own = |name| disk.path().join(format!("{}{name}", job.savepoint_prefix()));
    write(&disk.path().join("savepoint-zzzzzz-1"), &header(3, 9, 0));
    write(&own("torn"), &header(3, 9, 1));
    assert_eq!(find(&storage(), directory, &job).await, None);

    write(&own("z-earlier"), &header(3, 7, 0));
    let complete = write(&own("whole"), &header(3, 8, 0));
    assert_eq!(find(&storage(), directory, &job).await, Some(complete));
}

#[tokio::test]
async fn each_kind_of_bad_file_is_named() {
    let disk = tempfile::tempdir().unwrap();
    let cases = [
        (Vec::new(), "it is cut short"),
        (b"<html>".to_vec(), "it is not a savepoint's `_metadata`"),
        (header(7, 1, 0), "it has format version 7, which is newer than this flinkup"),
        (header(2, 1, 0), "it has format version 2, which is older than any that flinkup reads"),
        (header(4, 1, i32::MAX), "it is cut short"),
        (header(4, 1, -1), "it is corrupt: a count is -1"),
        ([header(4, 1, 0), b"junk".to_vec()].concat(), "something else follows the last operator"),
    ];
    for (bytes, cause) in cases {
        let path = write(disk.path(), &bytes);
        let problem = read(&storage(), &path, ReadDepth::States).await.unwrap_err();
        assert!(problem.message.ends_with(cause), "{}", problem.message);
    }
    let file = fs::File::create(disk.path().join(METADATA)).unwrap();
    file.set_len(2 << 30).unwrap();
    let problem =
        read(&storage(), disk.path().to_str().unwrap(), ReadDepth::States).await.unwrap_err();
    assert!(problem.message.ends_with("it is over the limit of 1.0 GiB"));
}

#[tokio::test]
async fn a_later_complete_checkpoint_is_read_instead_of_a_deleted_one() {
    let disk = tempfile::tempdir().unwrap();
    write(&disk.path().join("chk-8"), &header(3, 8, 0));
    write(&disk.path().join("chk-10"), &header(3, 10, 0));
    fs::create_dir(disk.path().join("chk-11")).unwrap();
    let gone = format!("file:{}/chk-9", disk.path().display());
    assert_eq!(read_latest(&storage(), &gone).await.unwrap().checkpoint_id, 10);
}
