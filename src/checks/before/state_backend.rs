//! Checks whether the new build's state backend can restore the snapshot.
//!
//! Only a canonical savepoint can move keyed state from one backend to another.

use crate::checks::{Check, Finding};
use crate::flink::Backend;
use crate::graph::JobGraph;
use crate::runbook::SavepointFormat;
use crate::savepoint::{Layout, Snapshot};

/// `is_canonical` is true if the new job will restore a canonical savepoint.
pub fn judge_build(is_canonical: bool, old: Option<&Backend>, new: &JobGraph) -> Finding {
    let finding = judge(is_canonical, old, &new.settings.state_backend);
    match finding.is_blocking() && !new.operators.iter().any(|operator| operator.is_keyed) {
        true => Check::StateBackend
            .skipped("there is no keyed state, so the state backend does not affect the restore"),
        false => finding,
    }
}

fn judge(is_canonical: bool, old: Option<&Backend>, new: &Backend) -> Finding {
    let check = Check::StateBackend;
    match old {
        Some(old) if old == new => check.pass(format!("the state backend stays {new}")),
        _ if is_canonical && *new == Backend::ForSt => check
            .fail("ForSt cannot restore keyed state from a canonical savepoint")
            .hint("keep the backend, or rewrite the state with the State Processor API"),
        _ if is_canonical => check.pass(format!(
            "the {new} backend can restore the state, because the savepoint is canonical"
        )),
        None | Some(Backend::Other(_)) => check.inconclusive(format!(
            "the snapshot is in a backend's native format, and flinkup cannot tell whether {new} \
             wrote it"
        )),
        Some(old) if matches!(new, Backend::Other(_)) => check.inconclusive(format!(
            "flinkup cannot tell whether {new} can read the native format of {old}"
        )),
        Some(Backend::ForSt) => check
            .fail(format!("ForSt takes only native savepoints, which cannot move to {new}"))
            .hint("keep the backend, or rewrite the state with the State Processor API"),
        Some(old) => check
            .fail(format!("a native savepoint or a checkpoint cannot move from {old} to {new}"))
            .hint("take a canonical savepoint, with `savepoints.format: canonical`"),
    }
}

/// The failure for a savepoint format that the running job's backend does not support.
pub fn lacks_format(wanted: SavepointFormat) -> Finding {
    let message = match wanted {
        SavepointFormat::Canonical => {
            "the job runs on ForSt, which cannot take a canonical savepoint"
        }
        SavepointFormat::Native => {
            "the job uses the changelog backend, so it needs a canonical savepoint. On older Flink \
             versions a native savepoint fails, and on newer versions the next job's checkpoints \
             cannot be restored"
        }
    };
    Check::StateBackend
        .fail(message)
        .about("format")
        .hint("remove `savepoints.format` from the runbook")
}

/// Judges a snapshot that already exists, and that this machine has read.
pub fn judge_snapshot(snapshot: &Snapshot, new: &Backend) -> Finding {
    match snapshot.operators.iter().find_map(|operator| operator.layout) {
        None => Check::StateBackend
            .skipped("there is no keyed state, so the state backend does not affect the restore"),
        Some(Layout::Canonical) => judge(true, None, new),
        Some(Layout::Heap) => judge(false, Some(&Backend::Heap), new),
        Some(Layout::Rocksdb) if *new == Backend::ForSt => judge(false, None, new),
        Some(Layout::Rocksdb) => judge(false, Some(&Backend::RocksDb), new),
    }
}
