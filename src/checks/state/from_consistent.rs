//! Checks whether `from` can be the build that is running. Flink's REST API does not show a job's
//! jar or arguments, so the check compares graphs and state instead.

use std::collections::BTreeMap;

use super::assignment::{StateAssignment, StateEvidence};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::VertexGraph;
use crate::graph::JobGraph;

const CHECK: Check = Check::FromConsistent;

/// `built` is the vertex graph of `from`. `job_graph` is `None` if the probe failed.
pub fn judge(
    jar: &str,
    built: &VertexGraph,
    job_graph: Option<&JobGraph>,
    drops: &[String],
    evidence: StateEvidence,
) -> Finding {
    let hint = "set the runbook's `from` section to the jar and the arguments of the running job, \
         because a rollback starts that build";
    let evidence = StateEvidence { old: None, dry_starts: None, ..evidence };
    let findings = job_graph.map(|from| {
        super::restores(&StateAssignment::new(evidence, from, drops, "from.drop-state"))
    });
    if let Some(failure) = findings.iter().flatten().find(|finding| finding.failed()) {
        let message = format!("{jar} cannot restore the job's state: {}", failure.message);
        return CHECK.fail(message).hint(hint);
    }
    let Some(running) = evidence.running else {
        return CHECK.pass(format!("{jar} is consistent with the savepoint"));
    };
    let (running, built) = (chains(running), chains(built));
    let differing = |own: &Chains<'_>, other: &Chains| -> Vec<String> {
        let others = own.iter().filter(|(id, operators)| other.get(*id) != Some(operators));
        others.map(|(_, operators)| operators.join(" -> ")).collect()
    };
    match (differing(&running, &built), differing(&built, &running)) {
        (missing, added) if missing.is_empty() && added.is_empty() => CHECK.pass(format!(
            "{jar} is consistent with the running graph. Flink does not report whether the job \
             runs that same jar"
        )),
        (missing, added) => {
            let chains = words::some_of(if missing.is_empty() { added } else { missing });
            CHECK
                .warn(format!("the graph of {jar} differs from the running graph at {chains}"))
                .hint(hint)
        }
    }
}

type Chains<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// The operator names of each chain. For a SQL operator this keeps only its kind, because the
/// details in its name can contain generated names.
fn chains(graph: &VertexGraph) -> Chains<'_> {
    let chains = graph.vertices.iter().map(|vertex| {
        let kinds = vertex.operators.iter().filter_map(|name| name.split('(').next());
        (vertex.id.as_str(), kinds.collect())
    });
    chains.collect()
}
