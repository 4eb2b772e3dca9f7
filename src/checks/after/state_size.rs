//! Checks whether the state was restored, by comparing checkpoint sizes.
//!
//! These checks only warn, because the size also changes when a window closes or a TTL expires.

use std::collections::HashMap;

use crate::base::words::{self, size};
use crate::checks::performance::OperatorSize;
use crate::checks::{Check, Finding};
use crate::flink::{StateSize, VertexSize};

/// A difference below this size is ignored. Such a small checkpoint is mostly offsets and
/// serializer snapshots, so the ratio of two sizes means nothing.
const NOISE: u64 = 64 << 10;
pub(super) const HAS_STATE: u64 = 1 << 10;

pub(super) const OTHER_BACKEND: &str =
    "the state backend has changed, and the sizes of different backends cannot be compared";

pub(super) fn is_emptied(old: u64, new: u64) -> bool {
    new < old / 20
}

/// `old` and `new` are both full checkpoint sizes. A canonical savepoint has a very different size,
/// so it cannot be used for the comparison.
pub fn judge(old: &StateSize, new: Option<&StateSize>, changes_backend: bool) -> Vec<Finding> {
    let Some(new) = new.filter(|_| !changes_backend) else {
        let reason = if changes_backend {
            OTHER_BACKEND
        } else {
            "the new job has no checkpoint to compare"
        };
        return vec![Check::StateSize.skipped(reason), Check::VertexState.skipped(reason)];
    };
    let mut findings = vec![total(old.bytes, new.bytes)];
    findings.extend(vertices(old, new));
    findings
}

pub fn operator_sizes(old: Option<&StateSize>, new: &StateSize) -> Vec<OperatorSize> {
    let size_of = |vertex: &VertexSize| {
        let before = old.and_then(|old| old.vertices.iter().find(|old| old.id == vertex.id));
        let (before, after) = (before.map(|old| old.bytes), Some(vertex.bytes));
        OperatorSize { operator: vertex.name.clone(), before, after, states: Default::default() }
    };
    new.vertices.iter().map(size_of).collect()
}

fn total(old: u64, new: u64) -> Finding {
    let message =
        format!("the new job's checkpoint has {}, and the old job's had {}", size(new), size(old));
    if old.abs_diff(new) < NOISE || (old / 2..=old.saturating_mul(2)).contains(&new) {
        Check::StateSize.pass(message)
    } else {
        Check::StateSize.warn(format!("{message} (expected: between half and double the old size)"))
    }
}

fn vertices(old: &StateSize, new: &StateSize) -> Vec<Finding> {
    let now: HashMap<_, _> = new.vertices.iter().map(|vertex| (&vertex.id, vertex.bytes)).collect();
    let stateful: Vec<_> = old.vertices.iter().filter(|vertex| vertex.bytes >= HAS_STATE).collect();
    let pairs: Vec<_> = stateful.iter().filter_map(|old| Some((old, *now.get(&old.id)?))).collect();
    let emptied: Vec<_> = (pairs.iter().filter(|(old, new)| is_emptied(old.bytes, *new)))
        .map(|(old, new)| {
            let message = format!(
                "`{}` had {} of state, and now has only {}",
                old.name,
                size(old.bytes),
                size(*new)
            );
            Check::VertexState.warn(message).about(&old.name)
        })
        .collect();
    if !emptied.is_empty() {
        return emptied;
    }
    let compared = words::count(pairs.len() as u64, "operator chain");
    vec![match (pairs.len(), stateful.len() - pairs.len()) {
        (0, _) => Check::VertexState.skipped(
            "the old and the new job have no stateful operator chain in common, so there are no \
             sizes to compare",
        ),
        (_, 0) => Check::VertexState
            .pass(format!("{compared} had state in the old job, and none is nearly empty now")),
        (_, unmatched) => Check::VertexState.pass(format!(
            "{compared} had state in the old job, and none is nearly empty now. {unmatched} more \
             could not be compared, because the new job chains its operators differently"
        )),
    }]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;

    fn sized(count: u64, window: u64) -> StateSize {
        let vertex = |name: &str, bytes| VertexSize { id: name.into(), name: name.into(), bytes };
        let vertices = vec![vertex("count", count), vertex("window", window)];
        StateSize { bytes: count + window, vertices }
    }

    #[test]
    fn a_large_vertex_cannot_hide_an_emptied_one() {
        let findings = judge(&sized(1 << 20, 1 << 30), Some(&sized(2_000, 1 << 30)), false);
        assert_eq!(findings[0].verdict, Verdict::Pass);
        assert_eq!(
            (findings[1].verdict, findings[1].key()),
            (Verdict::Warn, "vertex-state/count".into())
        );
    }

    #[test]
    fn only_a_real_change_of_size_warns() {
        assert_eq!(total(4_000, 20_000).verdict, Verdict::Pass);
        assert_eq!(total(4 << 20, 1 << 20).verdict, Verdict::Warn);
        assert_eq!(total(1 << 20, 4 << 20).verdict, Verdict::Warn);
    }
}
