//! Saved state cannot be spread over more subtasks than it has key groups.

use std::collections::HashMap;

use crate::checks::{Check, Finding};
use crate::flink::{Graph, Vertex};

pub fn judge(old: &Graph, new: &Graph) -> Vec<Finding> {
    let limits: HashMap<_, _> =
        old.vertices.iter().filter_map(|v| Some((&v.id, (&v.name, v.max_parallelism?)))).collect();
    let Some(lowest) = limits.values().map(|(_, limit)| *limit).min() else {
        return vec![Check::MaxParallelism.inconclusive("the old job shows no max parallelism")];
    };
    let objection = |Vertex { id, name, parallelism, .. }: &Vertex| match limits.get(id) {
        Some(&(name, limit)) if *parallelism > limit => Some(
            Check::MaxParallelism
                .fail(format!(
                    "`{name}` would run at {parallelism}, but its max parallelism is {limit}"
                ))
                .about(name)
                .hint(format!(
                    "stay at {limit} or below, or rewrite the state with the State Processor API"
                )),
        ),
        // It may be a new operator, or an old one that is now chained differently.
        None if *parallelism > lowest => Some(
            Check::MaxParallelism
                .inconclusive(format!(
                    "`{name}` would run at {parallelism}, and the old job has state with max \
                     parallelism {lowest} that it may inherit"
                ))
                .about(name),
        ),
        _ => None,
    };
    let mut findings: Vec<_> = new.vertices.iter().filter_map(objection).collect();
    if findings.is_empty() {
        let widest = new.vertices.iter().map(|vertex| vertex.parallelism).max().unwrap_or(0);
        findings.push(Check::MaxParallelism.pass(format!(
            "the widest operator runs at {widest}, and the lowest max parallelism is {lowest}"
        )));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::graph;

    #[test]
    fn only_a_matched_vertex_can_be_refused() {
        let old = graph(&[("count", 2, "")]);
        let verdict =
            |name, parallelism| judge(&old, &graph(&[(name, parallelism, "")]))[0].verdict;
        assert_eq!(verdict("count", 8), Verdict::Pass);
        assert_eq!(verdict("count", 9), Verdict::Fail);
        assert_eq!(verdict("added", 8), Verdict::Pass);
        assert_eq!(verdict("added", 9), Verdict::Inconclusive);
    }
}
