//! Whether a jar's `main()` builds a graph, and under which name.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::VertexGraph;
use crate::runbook::JobSelector;

/// `check` is `NewGraph` or `OldGraph`. The error is the root cause of what `main()` threw.
pub fn builds(check: Check, jar: &str, graph: Result<&VertexGraph, &String>) -> Finding {
    match graph {
        Ok(graph) => {
            let chains = words::count(graph.vertices.len() as u64, "operator chain");
            check.pass(format!("{jar} builds a graph of {chains}"))
        }
        Err(cause) => check.fail(format!("{jar} builds no graph: {cause}")),
    }
}

/// The next run finds the job by its name, unless it has this journal.
pub fn name(selector: &JobSelector, graph: &VertexGraph) -> Finding {
    let name = &graph.job_name;
    if selector.matches(name) {
        return Check::JobName.pass(format!("the new job will be named `{name}`"));
    }
    Check::JobName
        .warn(format!("the new job will be named `{name}`, but the runbook is for one {selector}"))
        .hint("where the name holds a version, use `job-pattern`")
}
