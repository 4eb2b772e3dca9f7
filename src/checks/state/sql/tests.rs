//! Descriptions that the queries in `tests/it/changes.rs` do not produce.

use super::*;
use crate::checks::samples;

/// The consequence of the first harmful change, between two chains of operators.
fn harm(old: &[&str], new: &[&str]) -> Option<String> {
    let [old, new] = [old, new].map(|descriptions| {
        let id = |at: usize| samples::operator(&at.to_string()).id;
        let operator = |(at, description): (usize, &&str)| Operator {
            description: Some(description.to_string()),
            inputs: at.checked_sub(1).map(id).into_iter().collect(),
            ..samples::operator(&at.to_string())
        };
        JobGraph {
            operators: descriptions.iter().enumerate().map(operator).collect(),
            ..JobGraph::default()
        }
    });
    let changes = Lineages::new(&old, &new).changes(old.operators.last()?, new.operators.last()?);
    changes.into_iter().find(|change| change.is_harmful).map(|change| change.message)
}

fn scan(table: &str, fields: &str) -> String {
    format!(
        "TableSourceScan(table=[[default_catalog, default_database, {table}]], fields=[{fields}])"
    )
}

fn count_by(key: &str) -> String {
    format!("GroupAggregate(groupBy=[{key}], select=[{key}, COUNT(*) AS EXPR$1])")
}

#[test]
fn a_column_that_is_renamed_in_its_table_is_the_same_column() {
    let old = [&*scan("orders", "id, shop"), &count_by("shop")];
    assert_eq!(harm(&old, &[&scan("orders", "id, store"), &count_by("store")]), None);
    assert!(harm(&old, &[&scan("orders", "id, store, shop"), &count_by("store")]).is_some());
}

#[test]
fn a_source_that_lists_only_the_used_columns_proves_no_rename() {
    let job = |key| [scan(&format!("orders, project=[{key}]"), key), count_by(key)];
    let ([a, b], [c, d]) = (job("shop"), job("region"));
    assert_eq!(harm(&[&a, &b], &[&c, &d]).unwrap(), "GROUP BY changes from `shop` to `region`");
}

#[test]
fn both_halves_of_a_two_phase_aggregation_are_traced() {
    let source = scan("orders", "shop, amount, tax");
    let job = |column: &str, alias: &str| {
        [
            format!(
                "LocalGroupAggregate(groupBy=[shop], select=[shop, AVG({column}) AS (sum$0, count$1)])"
            ),
            format!(
                "GlobalGroupAggregate(groupBy=[shop], select=[shop, AVG((sum$0, count$1)) AS {alias}])"
            ),
        ]
    };
    let change =
        |[a, b]: [String; 2], [c, d]: [String; 2]| harm(&[&source, &a, &b], &[&source, &c, &d]);
    assert_eq!(change(job("amount", "mean"), job("amount", "average")), None);
    assert!(change(job("amount", "mean"), job("tax", "mean")).is_some());
}

#[test]
fn a_filter_of_an_aggregate_may_change_but_two_filtered_aggregates_may_not_swap() {
    let source = scan("orders", "shop, state");
    let total = "GroupAggregate(groupBy=[shop], select=[shop, COUNT(*) FILTER $f1 AS a, COUNT(*) FILTER $f2 AS b])";
    let calc =
        |a, b| format!("Calc(select=[shop, (state = '{a}') AS $f1, (state = '{b}') AS $f2])");
    let old = [&source, &calc("paid, (new", "it''s AS x"), total];
    assert_eq!(harm(&old, &[&source, &calc("paid", "sent"), total]), None);
    assert!(harm(&old, &[&source, &calc("it''s AS x", "paid, (new"), total]).is_some());
}
