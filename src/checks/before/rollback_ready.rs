//! Whether there is a way back, before the stop.

use std::collections::BTreeSet;

use crate::base::{Problem, RunId};
use crate::checks::{Check, Finding};
use crate::flink::Graph;
use crate::runbook::ClaimMode;

/// How flinkup knows the build that runs now. REST never shows a job's jar or arguments.
pub enum Knowledge<'a> {
    /// This run started the job.
    Journal {
        run: &'a RunId,
        jar: &'a str,
    },
    /// The runbook's `from` says so. It has no graph if its `main()` threw.
    Runbook {
        jar: &'a str,
        graph: Option<&'a Graph>,
    },
    /// The build is known, but cannot be started.
    Unusable(Problem),
    None,
}

pub fn judge(knowledge: Knowledge, running: &Graph, claim_mode: ClaimMode) -> Finding {
    let check = Check::RollbackReady;
    let or_accept = "to go on with no way back, name `rollback-ready` in `accept`";
    match knowledge {
        _ if claim_mode == ClaimMode::Claim => check
            .fail("`claim-mode: claim` lets the new job delete the savepoint, which is the way back")
            .hint(or_accept),
        Knowledge::None => check
            .fail("flinkup did not start this job, and the runbook has no `from`")
            .hint("add `from`, with the jar and the arguments that run now")
            .hint(or_accept),
        Knowledge::Unusable(Problem { message, hints, .. }) => {
            Finding { hints, ..check.fail(message) }.hint(or_accept)
        }
        Knowledge::Journal { run, jar } => {
            check.pass(format!("run {run} started this job from {jar}, and kept that jar"))
        }
        Knowledge::Runbook { jar, graph: None } => {
            check.inconclusive(format!("{jar} has no graph to compare with the running job's"))
        }
        Knowledge::Runbook { jar, graph: Some(graph) } if ids(graph) == ids(running) => check.pass(
            format!("{jar} is consistent with the running graph. Flink cannot show that it is the same jar"),
        ),
        Knowledge::Runbook { jar, .. } => check
            .warn(format!("{jar} builds other operator chains than the running job has"))
            .hint("check `from`: a rollback would start it, and it may not restore"),
    }
}

fn ids(graph: &Graph) -> BTreeSet<&str> {
    graph.vertices.iter().map(|vertex| vertex.id.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::samples::graph;

    #[test]
    fn from_is_compared_with_the_running_graph() {
        let running = graph(&[("read", 1, ""), ("count", 2, "")]);
        let verdict = |from: &Graph| {
            let knowledge = Knowledge::Runbook { jar: "a.jar", graph: Some(from) };
            judge(knowledge, &running, ClaimMode::NoClaim).verdict
        };
        assert_eq!(verdict(&graph(&[("count", 2, ""), ("read", 1, "")])), Verdict::Pass);
        assert_eq!(verdict(&graph(&[("read", 1, ""), ("count-2", 2, "")])), Verdict::Warn);
    }
}
