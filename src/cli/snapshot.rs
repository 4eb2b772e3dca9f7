//! `inspect`: what a savepoint holds, as tables.

use std::collections::BTreeSet;

use super::render::facts;
use super::tables::{or_dash, table};
use super::text::OutputStream;
use crate::base::words;
use crate::engine::{InspectResult, Summary};
use crate::savepoint::{SavedOperator, Snapshot};

pub fn show(summary: &Summary<InspectResult>) -> String {
    let Some(snapshot) = &summary.result.snapshot else { return String::new() };
    let layouts = snapshot.operators.iter().filter_map(|operator| operator.layout);
    let layouts = Vec::from_iter(layouts.map(words::name_of).collect::<BTreeSet<_>>()).join(", ");
    let in_flight =
        snapshot.operators.iter().map(|op| op.in_flight_bytes).fold(0, u64::saturating_add);
    let rows = [
        ("savepoint", summary.result.savepoint.clone()),
        (
            "kind",
            Some(format!("{}, number {}", words::name_of(snapshot.kind), snapshot.checkpoint_id)),
        ),
        (
            "format",
            Some(format!(
                "version {}, of Flink {}.x",
                snapshot.format_version,
                snapshot.flink_major()
            )),
        ),
        ("layout", Some(layouts).filter(|layouts| !layouts.is_empty())),
        ("size", Some(words::size(snapshot.bytes))),
        ("in flight", (in_flight > 0).then(|| words::size(in_flight))),
    ];
    let mut parts = vec![facts(OutputStream::Out, rows), operators(snapshot), states(snapshot)];
    parts.extend(
        snapshot.kafka().next().map(|_| table(["OPERATOR", "KAFKA", "VALUE"], kafka(snapshot))),
    );
    parts.join("\n")
}

pub fn kafka(snapshot: &Snapshot) -> impl Iterator<Item = [String; 3]> {
    snapshot.kafka().flat_map(|(operator, state)| {
        let offsets = state.offsets.iter().map(|at| {
            let offset =
                at.placeholder().map_or(at.offset.to_string(), |how| format!("none yet: {how}"));
            (format!("offset of {}-{}", at.topic, at.partition), offset)
        });
        let prefixes = state.prefixes.iter().map(|it| ("transactional prefix".into(), it.clone()));
        let pending = state.pending.iter().map(|it| ("pending transaction".into(), it.clone()));
        offsets.chain(prefixes).chain(pending).map(|(what, value)| [label(operator), what, value])
    })
}

fn label(operator: &SavedOperator) -> String {
    operator.uid.clone().unwrap_or_else(|| format!("{:.8}", operator.id))
}

fn operators(snapshot: &Snapshot) -> String {
    let rows = snapshot.operators.iter().map(|operator| {
        let size = match operator {
            SavedOperator { is_finished: true, .. } => Some("finished".to_owned()),
            _ => operator.has_state().then(|| words::size(operator.bytes)),
        };
        [
            operator.id.to_string(),
            or_dash(operator.uid.as_ref()),
            or_dash(operator.name.as_ref()),
            format!("{}/{}", operator.parallelism, operator.max_parallelism),
            or_dash(size),
            or_dash(operator.key.as_ref()),
        ]
    });
    table(["OPERATOR", "UID", "NAME", "PARALLELISM/MAX", "SIZE", "KEY"], rows)
}

fn states(snapshot: &Snapshot) -> String {
    let rows = snapshot.operators.iter().flat_map(|operator| {
        operator.states.iter().map(|state| {
            let mut serializer = match &state.map_key {
                Some(key) => format!("{key} to {}", state.serializer),
                None => state.serializer.to_string(),
            };
            serializer.extend(state.namespace.iter().map(|window| format!(", for each {window}")));
            [label(operator), state.name.clone(), state.kind.clone(), serializer]
        })
    });
    table(["OPERATOR", "STATE", "KIND", "SERIALIZER"], rows)
}
