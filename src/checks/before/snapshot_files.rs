//! Checks whether a snapshot that will be restored still has all of its files.

use super::savepoint::ProbeResult;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::savepoint::{Damage, Inventory};

/// The files of one snapshot, as this machine and the cluster have found them.
pub struct FileLists {
    pub local: Result<Inventory, String>,
    pub on_cluster: Option<ProbeResult<Inventory>>,
}

impl FileLists {
    pub fn judge(&self) -> Finding {
        judge(&self.local, self.on_cluster.as_ref())
    }
}

/// `local` is what this machine has found. The cluster is asked only if this machine did not find a
/// complete snapshot. The cluster's answer then decides, because the same path may refer to a
/// different place on this machine.
fn judge(
    local: &Result<Inventory, String>,
    on_cluster: Option<&ProbeResult<Inventory>>,
) -> Finding {
    let check = Check::SnapshotFiles;
    let Inventory { files, damaged } = match (local, on_cluster) {
        (_, Some(Ok(Ok(found)))) | (Ok(found), _) => found,
        (Err(cause), Some(Ok(Err(cluster_cause)) | Err(cluster_cause))) => {
            return check.inconclusive(format!(
                "this machine {cause}, and the cluster could not check the files either: \
                 {cluster_cause}"
            ));
        }
        (Err(cause), None) => return check.inconclusive(format!("this machine {cause}")),
    };
    let Some(Damage { file, expected, found }) = damaged.first() else {
        return check.pass(match files {
            0 => "all of the state is inside `_metadata`, so the snapshot needs no other file"
                .to_owned(),
            _ => format!(
                "the snapshot refers to {}, and each exists with the expected size",
                words::count(*files, "file")
            ),
        });
    };
    let mut message = match (expected, found) {
        (_, None) => format!("{file} is missing"),
        (None, Some(found)) => format!("{file} is cut short: it has only {found} bytes"),
        (Some(expected), Some(found)) => format!("{file} has {found} bytes instead of {expected}"),
    };
    if damaged.len() > 1 {
        message += &format!(". In all, {} of {files} files are damaged", damaged.len());
    }
    check
        .fail(format!("the snapshot cannot be restored: {message}"))
        .hint("put the file back from a backup, or use another snapshot")
}
