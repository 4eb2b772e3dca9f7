//! A job's graph, as far as REST shows it: chains of operators, called vertices.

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

/// A plan has no max parallelism and no group. A running job has them all.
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
    /// Missing before 1.19.
    #[serde(rename = "slotSharingGroupId")]
    pub slot_group: Option<String>,
}

/// A job that failed before it had a graph has an empty one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Plan {
    name: String,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    parallelism: i64,
    description: String,
}

impl VertexGraph {
    /// From each chain and its description, which names its operators.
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
    pub(super) fn graph(&self, plan: Plan) -> VertexGraph {
        let chains = plan.nodes.into_iter().map(|node| {
            // -1 leaves it to the scheduler.
            let parallelism = node.parallelism.try_into().unwrap_or(1);
            let description = node.description.replace("<br/>", "\n");
            let description = self.mask(&html_escape::decode_html_entities(&description));
            (Vertex { id: node.id, parallelism, ..Vertex::default() }, description)
        });
        VertexGraph::new(plan.name, chains)
    }
}

/// SQL numbers its operators from a counter in the JVM, so one query never has the same twice.
pub fn without_numbers(text: &str) -> String {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[[0-9]+\]:|(?m)\[[0-9]+\]$").expect("a valid pattern"));
    NUMBER
        .replace_all(text, |found: &regex::Captures| {
            // `[3]:Calc(...)` leads with it, and `out[3]: Writer` has it inside.
            let rest = &text[found.get_match().end()..];
            if rest.starts_with(' ') { ":" } else { "" }
        })
        .into()
}

/// A description draws the chain as a tree, one operator a line, or with arrows on one line.
fn operators(description: &str) -> Vec<&str> {
    (description.lines().flat_map(|line| line.split(" -> ")))
        .map(|line| line.trim_start_matches([' ', ':', '+', '-']))
        .filter(|name| !name.is_empty())
        .collect()
}

/// Sink V2, a `SinkFunction` and a SQL sink each mark their operator in their own way.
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
