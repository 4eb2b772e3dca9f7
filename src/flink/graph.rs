//! A job's graph, as far as REST shows it: chains of operators, called vertices.

use serde::Deserialize;

use super::Client;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub job_name: String,
    pub vertices: Vec<Vertex>,
    /// The names of the operators that Flink marks as sinks.
    pub sinks: Vec<String>,
}

/// A plan has only the first three fields. A running job has them all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub id: String,
    pub name: String,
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

impl Client {
    pub(super) fn graph(&self, plan: Plan) -> Graph {
        let mut graph = Graph { job_name: plan.name, ..Graph::default() };
        for node in plan.nodes {
            let description = self.mask(&html_escape::decode_html_entities(&node.description));
            let operators = operators(&description);
            graph.sinks.extend(operators.iter().filter_map(|name| sink_name(name)).map(Into::into));
            graph.vertices.push(Vertex {
                id: node.id,
                name: operators.first().copied().unwrap_or_default().to_owned(),
                // -1 leaves it to the scheduler.
                parallelism: node.parallelism.try_into().unwrap_or(1),
                ..Vertex::default()
            });
        }
        graph.sinks.sort();
        graph.sinks.dedup();
        graph
    }
}

/// A description draws the chain as a tree, one operator a line, or with arrows on one line.
fn operators(description: &str) -> Vec<&str> {
    (description.split("<br/>").flat_map(|line| line.split(" -> ")))
        .map(|line| line.trim_start_matches([' ', ':', '+', '-']))
        .filter(|name| !name.is_empty())
        .collect()
}

/// Sink V2, a `SinkFunction` and a SQL sink each mark their operator in their own way.
fn sink_name(operator: &str) -> Option<&str> {
    let table = || operator.split_once("Sink(table=[")?.1.split(']').next();
    operator.strip_suffix(": Writer").or_else(|| operator.strip_prefix("Sink: ")).or_else(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinks_are_found_in_a_branching_chain() {
        let description = "count<br/>:- totals: Writer<br/>:  +- totals: Committer<br/>\
                           :- Sink: audit<br/>+- [3]:Sink(table=[cat.db.out], fields=[a])<br/>";
        let sinks: Vec<_> = operators(description).into_iter().filter_map(sink_name).collect();
        assert_eq!(sinks, ["totals", "audit", "cat.db.out"]);
    }
}
