//! Turns Flink's verdicts on a state's serializers into the result of its restore, and explains it.
//!
//! Flink says only whether a serializer is compatible. The reason comes from comparing the two
//! serializers' snapshots.

use super::compatibility::{Compatibility, compatibility, has_ttl};
use crate::flink::Backend;
use crate::graph::{FlinkVerdict, Readable, RegisteredState, StateVerdicts};
use crate::savepoint::{Serializer, State};

/// Returns the reason why the restore fails, if it does.
pub fn obstacle(saved: &State, new: &RegisteredState, backend: &Backend) -> Option<String> {
    let StateVerdicts { value, map_key, namespace } = new.verdicts.as_ref()?;
    let state = new.state()?;
    // Only a descriptor that a very old Flink wrote has no kind.
    if saved.kind != new.kind && saved.kind != "unknown" {
        return Some(format!("the {} state becomes a {} state", saved.kind, new.kind));
    }
    let changes = |part: &Option<FlinkVerdict>| part.as_ref().is_some_and(|it| !it.is_as_is());
    if changes(namespace) || saved.is_timers() && value.is_incompatible() {
        let name =
            |state: &State| state.namespace.as_ref().map_or("none".into(), ToString::to_string);
        return Some(match saved.is_timers() {
            true => format!("{} becomes {}", saved.serializer, state.serializer),
            false => format!("the kind of window changes from {} to {}", name(saved), name(&state)),
        });
    }
    if let Some((verdict, (old, new))) =
        map_key.as_ref().zip(saved.map_key.as_ref().zip(state.map_key.as_ref()))
        && verdict.is_incompatible()
    {
        return Some(explain(verdict, old, new));
    }
    if value.is_incompatible() {
        // ForSt saves only the serializer of a list's elements, or of a map's values.
        let is_part = saved.is_asynchronous && matches!(&*saved.kind, "list" | "map");
        let part = state.serializer.children().pop().filter(|_| is_part);
        return Some(explain(value, &saved.serializer, part.unwrap_or(&state.serializer)));
    }
    // These backends find an entry by the bytes of its key, as they do with the operator's key.
    if saved.kind == "map"
        && changes(map_key)
        && matches!(backend, Backend::RocksDb | Backend::ForSt)
    {
        return Some(format!(
            "the type of the map's keys changes, and {backend} cannot migrate it"
        ));
    }
    (saved.is_asynchronous && !value.is_as_is())
        .then(|| "the type changes, and ForSt cannot migrate asynchronous state".into())
}

pub fn explain(verdict: &FlinkVerdict, old: &Serializer, new: &Serializer) -> String {
    if !verdict.old_columns.is_empty() {
        let [old, new] = [&verdict.old_columns, &verdict.new_columns].map(|it| it.join(", "));
        return format!("the types of the columns change from ({old}) to ({new})");
    }
    match (compatibility(old, new), &verdict.error) {
        (Compatibility::Breaks(why), _) => why,
        (_, Some(error)) => format!("Flink cannot use the saved serializer {old}: {error}"),
        _ if has_ttl(old) != has_ttl(new) => {
            let switch = if has_ttl(new) { "on" } else { "off" };
            format!("the TTL is switched {switch}, and this Flink cannot migrate such state")
        }
        (Compatibility::Migrates(why), _) => why,
        (Compatibility::Unknown(why), _) => {
            format!("{why}, and Flink reports that as incompatible")
        }
        (Compatibility::Same, _) if old.to_string().contains("RowData") => {
            "the type of a column changes".into()
        }
        (Compatibility::Same, _) => {
            format!("the serializer {new} reports that it cannot read the saved values")
        }
    }
}

impl FlinkVerdict {
    pub(super) fn is_as_is(&self) -> bool {
        self.result == Readable::AsIs
    }

    pub(super) fn is_incompatible(&self) -> bool {
        self.result == Readable::Incompatible
    }
}
