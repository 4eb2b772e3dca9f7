//! Whether a snapshot that is to be restored still has all of its files.

use super::savepoint::ProbeResult;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::{Damage, Inventory};

/// `own` is what this machine has found. The cluster is asked only where that is not a whole
/// snapshot, and then has the last word, since this machine's view of a path may not be its own.
pub fn judge(
    own: &Result<Inventory, String>,
    clusters: Option<&ProbeResult<Inventory>>,
) -> Finding {
    let check = Check::SnapshotFiles;
    let Inventory { files, damaged } = match (own, clusters) {
        (_, Some(Ok(Ok(found)))) | (Ok(found), _) => found,
        (Err(cause), Some(Ok(Err(theirs)) | Err(theirs))) => {
            return check
                .inconclusive(format!("this machine {cause}, and the cluster says: {theirs}"));
        }
        (Err(cause), None) => return check.inconclusive(format!("this machine {cause}")),
    };
    let Some(Damage { file, expected, found }) = damaged.first() else {
        return check.pass(match files {
            0 => "all of the state is inside `_metadata`".to_owned(),
            _ => format!(
                "the snapshot names {}, and each exists at its size",
                words::count(*files, "file")
            ),
        });
    };
    let mut message = match (expected, found) {
        (_, None) => format!("{file} is missing"),
        (None, Some(found)) => format!("{file} is cut short, at {found} bytes"),
        (Some(expected), Some(found)) => format!("{file} has {found} bytes, and not {expected}"),
    };
    if damaged.len() > 1 {
        message += &format!(". In all, {} of {files} files are damaged", damaged.len());
    }
    check
        .fail(format!("the snapshot cannot be restored: {message}"))
        .hint("put the file back from a backup, or use another snapshot")
}
