//! The names by which a runbook can refer to an operator.
//!
//! Every name that flinkup prints for an operator works in every key that takes one: its uid, its
//! name, the name of the sink that it is part of, its id, and the first eight digits of its id.

use crate::flink;
use crate::graph::Operator;
use crate::runbook::{Accepted, Sinks};
use crate::savepoint::OperatorId;

const SHORT_ID: usize = 8;

#[derive(Clone, Copy)]
pub struct OperatorNames<'a> {
    pub id: OperatorId,
    pub uid: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> From<&'a Operator> for OperatorNames<'a> {
    fn from(operator: &'a Operator) -> Self {
        Self { id: operator.id, uid: operator.uid.as_deref(), name: Some(&operator.name) }
    }
}

impl OperatorNames<'_> {
    /// The name that a finding has as its subject.
    pub fn label(&self) -> String {
        self.uid.or(self.name).map_or_else(|| self.id.to_string(), Into::into)
    }

    pub fn include(&self, entry: &str) -> bool {
        let is_name = |name: &str| {
            name == flink::without_numbers(entry) || flink::sink_name(name) == Some(entry)
        };
        self.is_uid_or_id(entry) || self.name.is_some_and(is_name)
    }

    pub fn is_uid_or_id(&self, entry: &str) -> bool {
        self.id.is_named(entry)
            || self.uid == Some(entry)
            || entry.len() >= SHORT_ID && self.id.to_string().starts_with(&entry.to_lowercase())
    }
}

/// The keys under which findings are accepted by this entry of `accept`, apart from the entry
/// itself.
pub fn other_keys(entry: &str, operators: &[OperatorNames]) -> Vec<String> {
    let Some((check, subject)) = entry.split_once('/') else { return Vec::new() };
    let named = operators.iter().filter(|operator| operator.include(subject));
    named.map(|operator| format!("{check}/{}", operator.label())).collect()
}

/// Adds those keys, so that the checks after the start need not know the other names.
pub fn expand_accepted(accepted: &mut Accepted, operators: &[OperatorNames]) {
    for (entry, reason) in accepted.clone() {
        for key in other_keys(&entry, operators) {
            accepted.entry(key).or_insert_with(|| reason.clone());
        }
    }
}

/// Files each entry of `sinks` under the sink's name, which is all that Flink's REST API shows.
pub fn normalize_sinks(sinks: &mut Sinks, operators: &[OperatorNames]) {
    fn sink_name<'a>(operator: &OperatorNames<'a>) -> Option<&'a str> {
        flink::sink_name(operator.name?)
    }
    for (entry, kind) in sinks.clone() {
        if operators.iter().any(|operator| sink_name(operator) == Some(&entry)) {
            continue;
        }
        for name in operators.iter().filter(|it| it.include(&entry)).filter_map(sink_name) {
            sinks.remove(&entry);
            sinks.entry(name.to_owned()).or_insert(kind);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runbook::SinkKind;

    #[test]
    fn every_printed_name_of_a_sink_works_in_accept_and_in_sinks() {
        let id = OperatorId::of_uid("jdbc-out");
        let sink = [OperatorNames { id, uid: Some("jdbc-out"), name: Some("Sink: totals") }];
        let (long, short) = (id.to_string(), format!("{id:.8}"));
        for entry in ["jdbc-out", "Sink: totals", "totals", &long, &short] {
            let mut accepted = Accepted::from([(format!("isolation/{entry}"), "known".into())]);
            expand_accepted(&mut accepted, &sink);
            assert!(accepted.contains_key("isolation/jdbc-out"), "{entry}");
            let mut sinks = Sinks::from([(entry.to_owned(), SinkKind::Idempotent)]);
            normalize_sinks(&mut sinks, &sink);
            assert_eq!(Vec::from_iter(sinks.keys()), ["totals"], "{entry}");
        }
        assert!(!sink[0].include(&short[..7]) && !sink[0].include("total"));
    }
}
