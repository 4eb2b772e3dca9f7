//! The clauses that decide what a SQL operator keeps in its state.

use std::sync::LazyLock;

use regex::Regex;

use super::description::{aliased, split};
use super::lineage::{Expression, Lineage, description_of, resolve};
use crate::graph::Operator;

/// The attributes of a description, each with the name that the query has for it.
const ATTRIBUTES: [(&str, &str); 9] = [
    ("groupBy", "GROUP BY"),
    ("partitionBy", "PARTITION BY"),
    ("key", "PARTITION BY"),
    ("orderBy", "ORDER BY"),
    ("keep", "the row to keep"),
    ("window", "the window"),
    ("leftWindow", "the left window"),
    ("rightWindow", "the right window"),
    ("pattern", "PATTERN"),
];

/// These items of a window's `select` are computed from the window, and have no state.
const WINDOW_PROPERTIES: [&str; 6] =
    ["start(", "end(", "rowtime(", "proctime(", "slice_end(", "window_end("];

pub struct Clause {
    pub role: Role,
    pub name: &'static str,
    pub items: Vec<Expression>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The clause decides under which key or window a row is kept, or which rows are kept.
    Placement,
    /// Each item has its own position in the accumulator.
    Aggregates,
    /// The same items, each with its `FILTER`.
    FilteredAggregates,
    /// The operator keeps whole rows, in which each column has its own position.
    Row,
}

pub fn of(operator: &Operator, lineage: &Lineage) -> Vec<Clause> {
    static EQUALITY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\(([\w$]+) = ([\w$]+)\)").expect("a valid pattern"));
    let (description, inputs) = (description_of(operator), &lineage.inputs(operator));
    let mut clauses = Vec::new();
    let mut add = |role, name, items: Vec<&str>| {
        let items = items.into_iter().map(|item| resolve(item, inputs)).collect();
        clauses.push(Clause { role, name, items });
    };
    for (attribute, name) in ATTRIBUTES {
        if description.get(attribute).is_some() {
            add(Role::Placement, name, description.list(attribute));
        }
    }
    if description.kind.ends_with("Join") {
        let position = |name: &str| inputs.iter().position(|(own, _)| own == name);
        let pairs = EQUALITY.captures_iter(description.get("where").unwrap_or_default());
        let pairs = pairs.map(|pair| pair.extract().1).filter_map(|mut pair: [&str; 2]| {
            pair.sort_by_key(|name| position(name));
            position(pair[0]).map(|_| pair.join(" = "))
        });
        add(Role::Placement, "JOIN ON", Vec::from_iter(pairs).iter().map(String::as_str).collect());
    }
    if description.kind.ends_with("Aggregate") {
        let items = description.list("select").into_iter().map(|item| aliased(item).0);
        let is_property = |item: &&str| WINDOW_PROPERTIES.iter().any(|it| item.starts_with(it));
        let calls = Vec::from_iter(items.filter(|item| item.contains('(') && !is_property(item)));
        let plain = calls.iter().filter_map(|call| split(call, " FILTER ").first().copied());
        add(Role::Aggregates, "the aggregates", plain.collect());
        add(Role::FilteredAggregates, "the aggregates", calls);
    }
    if !description.kind.ends_with("Aggregate") || description.kind == "OverAggregate" {
        let items = inputs.iter().map(|(_, expression)| expression.clone()).collect();
        clauses.push(Clause { role: Role::Row, name: "the columns", items });
    }
    clauses
}

impl Clause {
    pub fn text(&self) -> String {
        Vec::from_iter(self.items.iter().map(ToString::to_string)).join(", ")
    }
}
