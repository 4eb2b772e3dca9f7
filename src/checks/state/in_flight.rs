//! Checks whether the new build can restore the in-flight records of an unaligned checkpoint. Those
//! are the records that were on their way between two tasks.
//!
//! Flink restores those records by the position of each connection, and does not check that the
//! graph is the same. After a change of topology, it loses them or sends them to the wrong
//! operator, and reports no error.

use super::StateAssignment;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::Version;
use crate::graph::{Exchange, JobGraph};
use crate::savepoint::{OperatorId, Serializer};

/// The job whose last checkpoint will be restored.
pub struct CheckpointedJob<'a> {
    pub flink: &'a Version,
    /// True if the job takes unaligned checkpoints, and its last checkpoint has not been taken yet
    /// or could not be read.
    pub may_hold_records: bool,
}

/// Returns `None` for a snapshot that has no records in flight.
pub fn judge(assignment: &StateAssignment, author: Option<CheckpointedJob>) -> Option<Finding> {
    let saved = assignment.evidence.snapshot.iter().flat_map(|snapshot| &snapshot.operators);
    let holds = match saved.map(|operator| operator.in_flight_bytes).sum() {
        0 if author.as_ref().is_some_and(|it| it.may_hold_records) => {
            "the job's checkpoints are unaligned, so they can hold records in flight".to_owned()
        }
        0 => return None,
        bytes => format!("the checkpoint holds {} of records in flight", words::size(bytes)),
    };
    let (check, new) = (Check::InFlight, assignment.new);
    let version = author.as_ref().filter(|it| it.flink.line() != new.flink_version.line());
    let change = version
        .map(|it| format!("Flink changes from {} to {}", it.flink, new.flink_version))
        .or_else(|| match assignment.evidence.old {
            Some(old) => changed_exchange(old, new),
            None => changed_topology(assignment),
        });
    if let Some(change) = change {
        return Some(check.fail(format!("{holds}, and {change}")).hint(
            "those records would be lost or read incorrectly, so make this change from a \
             savepoint. If the job cannot take a savepoint, first start a build with the old graph \
             from the checkpoint",
        ));
    }
    let is_opaque = |it: &Exchange| it.record.as_ref().is_none_or(uses_kryo);
    Some(if assignment.evidence.old.is_none() {
        check.inconclusive(format!("{holds}, and the old build's record types are unknown"))
    } else if new.exchanges.iter().any(is_opaque) {
        check.inconclusive(format!(
            "{holds}, and flinkup cannot tell whether their types change, because it cannot see \
             the fields of a record type"
        ))
    } else {
        check.pass(format!("{holds}, and the connections and their record types stay the same"))
    })
}

fn changed_exchange(old: &JobGraph, new: &JobGraph) -> Option<String> {
    let old_id = |id: OperatorId| {
        let operator = new.operators.iter().find(|operator| operator.id == id);
        let hash = operator.and_then(|operator| operator.uid_hash);
        hash.filter(|hash| old.operators.iter().any(|it| it.id == *hash)).unwrap_or(id)
    };
    let is_same = |before: &Exchange, after: &Exchange| {
        (before.from, before.to, before.input, &before.partitioner)
            == (old_id(after.from), old_id(after.to), after.input, &after.partitioner)
    };
    for before in &old.exchanges {
        match new.exchanges.iter().find(|after| is_same(before, after)) {
            None => return Some(format!("the new graph lacks {}", name(before, old))),
            Some(after) if after.record != before.record => {
                return Some(format!("the record type of {} changes", name(before, old)));
            }
            Some(_) => {}
        }
    }
    let is_added = |after: &&Exchange| !old.exchanges.iter().any(|before| is_same(before, after));
    new.exchanges
        .iter()
        .find(is_added)
        .map(|added| format!("the new graph adds {}", name(added, new)))
}

/// Finds a change of topology when the old build is unknown. The snapshot and the running job still
/// show most such changes.
fn changed_topology(StateAssignment { evidence, new, .. }: &StateAssignment) -> Option<String> {
    for saved in evidence.snapshot.iter().flat_map(|snapshot| &snapshot.operators) {
        let new_operator =
            new.operators.iter().find(|it| it.id == saved.id || it.uid_hash == Some(saved.id));
        let is_connected = |id| new.exchanges.iter().any(|it| it.from == id || it.to == id);
        if saved.in_flight_bytes > 0
            && !new_operator.is_some_and(|new_operator| is_connected(new_operator.id))
        {
            return Some(format!(
                "the new graph has no connection to or from operator {}, which holds some of those \
                 records",
                saved.id
            ));
        }
    }
    let running = &evidence.running?.vertices;
    let is_kept = |id: &String| new.chains.iter().any(|chain| chain.id == *id);
    (running.len() != new.chains.len() || !running.iter().all(|vertex| is_kept(&vertex.id)))
        .then(|| "the new graph chains its operators differently".to_owned())
}

fn name(exchange: &Exchange, graph: &JobGraph) -> String {
    let label = |id| graph.operators.iter().find(|it| it.id == id).map_or("?", |it| it.label());
    let (from, to) = (label(exchange.from), label(exchange.to));
    format!("the {} connection from `{from}` to `{to}`", exchange.partitioner)
}

fn uses_kryo(serializer: &Serializer) -> bool {
    matches!(serializer, Serializer::Kryo { .. })
        || serializer.children().into_iter().any(uses_kryo)
}
