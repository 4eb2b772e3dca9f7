//! A job's graph as the REST API shows it. Its nodes are chains of operators, called vertices.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::Client;

#[derive(Clone, Debug, Default)]
pub struct VertexGraph {
    pub job_name: String,
    pub vertices: Vec<Vertex>,
    /// The names of the operators that Flink marks as sinks.
    pub sinks: Vec<String>,
}

/// Only a running job reports `max_parallelism` and `slot_group`. The plan of a jar has neither.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub id: String,
    pub name: String,
    /// The names of all operators in the chain.
    #[serde(skip)]
    pub operators: Vec<String>,
    pub parallelism: u32,
    pub max_parallelism: Option<u32>,
    /// Flink reports this from 1.19 on.
    #[serde(rename = "slotSharingGroupId")]
    pub slot_group: Option<String>,
}

/// The plan is empty for a job that failed before it had a graph.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RestPlan {
    name: String,
    nodes: Vec<PlanNode>,
}

#[derive(Deserialize)]
struct PlanNode {
    id: String,
    parallelism: i64,
    description: String,
}

impl VertexGraph {
    /// Builds the graph from each chain and its description, which names the chain's operators.
    pub fn new(job_name: String, chains: impl Iterator<Item = (Vertex, String)>) -> Self {
        let mut graph = Self { job_name, ..Self::default() };
        for (vertex, description) in chains {
            let description = without_numbers(&description);
            let operators: Vec<_> = operators(&description).into_iter().map(String::from).collect();
            graph.sinks.extend(operators.iter().filter_map(|name| sink_name(name)).map(Into::into));
            let name = operators.first().cloned().unwrap_or_default();
            graph.vertices.push(Vertex { name, operators, ..vertex });
        }
        graph.sinks.sort();
        graph.sinks.dedup();
        graph
    }
}

impl Client {
    pub(super) fn graph(&self, plan: RestPlan) -> VertexGraph {
        let chains = plan.nodes.into_iter().map(|node| {
            // A parallelism of -1 means that the scheduler decides.
            let parallelism = node.parallelism.try_into().unwrap_or(1);
            let description = node.description.replace("<br/>", "\n");
            let description = self.mask(&html_escape::decode_html_entities(&description));
            (Vertex { id: node.id, parallelism, ..Vertex::default() }, description)
        });
        VertexGraph::new(plan.name, chains)
    }
}

/// Removes the numbers that Flink SQL adds to operator names. They come from a counter in the JVM,
/// so the same query gets different numbers each time.
pub fn without_numbers(text: &str) -> String {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[[0-9]+\]:|(?m)\[[0-9]+\]$").expect("a valid pattern"));
    NUMBER
        .replace_all(text, |found: &regex::Captures| {
            // The number is at the start in `[3]:Calc(...)`, and in the middle in `out[3]: Writer`.
            let rest = &text[found.get_match().end()..];
            if rest.starts_with(' ') { ":" } else { "" }
        })
        .into()
}

/// A description shows the chain either as a tree with one operator per line, or on one line with
/// arrows.
fn operators(description: &str) -> Vec<&str> {
    (description.lines().flat_map(|line| line.split(" -> ")))
        .map(|line| line.trim_start_matches([' ', ':', '+', '-']))
        .filter(|name| !name.is_empty())
        .collect()
}

/// Returns the sink's name if the operator is a sink. Sink V2, a `SinkFunction` and a SQL sink each
/// name their operator differently.
pub fn sink_name(operator: &str) -> Option<&str> {
    let table = || operator.split_once("Sink(table=[")?.1.split(']').next();
    operator.strip_suffix(": Writer").or_else(|| operator.strip_prefix("Sink: ")).or_else(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinks_are_found_in_a_branching_chain() {
        let description = "count\n:- totals[7]: Writer\n:  +- totals[7]: Committer\n\
                           :- Sink: audit[8]\n+- [3]:Sink(table=[cat.db.out], fields=[a])\n";
        let graph =
            VertexGraph::new(String::new(), [(Vertex::default(), description.into())].into_iter());
        assert_eq!(graph.sinks, ["audit", "cat.db.out", "totals"]);
    }
}
