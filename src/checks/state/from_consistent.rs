//! Whether `from` can be what runs. REST never shows a job's jar or arguments.

use std::collections::BTreeMap;

use super::assignment::{StateAssignment, StateEvidence};
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::VertexGraph;
use crate::graph::JobGraph;

const CHECK: Check = Check::FromConsistent;

/// `built` is `from`'s graph, and `blueprint` is missing where the probe failed.
pub fn judge(
    jar: &str,
    built: &VertexGraph,
    job_graph: Option<&JobGraph>,
    drops: &[String],
    evidence: StateEvidence,
) -> Finding {
    let hint = "make `from` the jar and the arguments that run now: a rollback would start it";
    let evidence = StateEvidence { old: None, ..evidence };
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
        (lacks, adds) if lacks.is_empty() && adds.is_empty() => CHECK.pass(format!(
            "{jar} is consistent with the running graph. Flink cannot show that it is the same jar"
        )),
        (lacks, adds) => {
            let chains = words::some_of(if lacks.is_empty() { adds } else { lacks });
            CHECK.warn(format!("{jar} differs from the running graph at {chains}")).hint(hint)
        }
    }
}

type Chains<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Only the kind of each SQL operator, since its details can hold generated names.
fn chains(graph: &VertexGraph) -> Chains<'_> {
    let chains = graph.vertices.iter().map(|vertex| {
        let kinds = vertex.operators.iter().filter_map(|name| name.split('(').next());
        (vertex.id.as_str(), kinds.collect())
    });
    chains.collect()
}
