//! Compares two serializers by the structure of their snapshots.
//!
//! This explains Flink's own verdict, which comes with no reason. It stands in for that verdict
//! only where there is none: for a state that the dry start has not seen, or with no dry start.

use std::collections::{HashMap, HashSet};

use crate::savepoint::{Field, Serializer};

/// The variants are ordered from best to worst. Each string is the reason.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compatibility {
    Same,
    /// Flink can migrate a value with such a change, but it cannot migrate a key.
    Migrates(String),
    Unknown(String),
    Breaks(String),
}

pub fn compatibility(old: &Serializer, new: &Serializer) -> Compatibility {
    use Serializer::{Avro, Enum, Kryo, Other, Pojo};
    let (old, new) = (without_ttl(old), without_ttl(new));
    let is_same_class = old.class() == new.class();
    match (old, new) {
        (Pojo { class, fields: before, .. }, Pojo { fields, .. }) if is_same_class => {
            pojo(class, before, fields)
        }
        (Kryo { .. }, Kryo { .. }) if is_same_class => Compatibility::Same,
        (Avro { schema: before, .. }, Avro { class, schema, .. }) if before != schema => {
            Compatibility::Unknown(format!("the Avro schema of {class} changes"))
        }
        (Avro { .. }, Avro { .. }) => Compatibility::Same,
        (Enum { class, constants: before }, Enum { constants, .. }) if is_same_class => {
            let constants: HashSet<_> = constants.iter().collect();
            let gone = before.iter().find(|constant| !constants.contains(constant));
            gone.map_or(Compatibility::Same, |gone| {
                Compatibility::Breaks(format!("{class} no longer has the constant `{gone}`"))
            })
        }
        (Other { nested: before, .. }, Other { nested, .. })
            if old.family() == new.family() && before.len() == nested.len() =>
        {
            worst(before.iter().zip(nested).map(|(old, new)| compatibility(old, new)))
        }
        // A custom serializer decides in its own code what it can read, so flinkup cannot tell.
        _ if is_custom(old) || is_custom(new) => {
            Compatibility::Unknown(format!("{old} becomes {new}"))
        }
        _ => Compatibility::Breaks(format!("{old} becomes {new}")),
    }
}

pub fn worst(results: impl IntoIterator<Item = Compatibility>) -> Compatibility {
    results.into_iter().max().unwrap_or(Compatibility::Same)
}

impl Compatibility {
    /// Adds to the reason the place that it applies to.
    pub fn within(mut self, place: &str) -> Self {
        if let Self::Migrates(why) | Self::Unknown(why) | Self::Breaks(why) = &mut self {
            *why = format!("in {place}, {why}");
        }
        self
    }
}

fn pojo(class: &str, old: &[Field], new: &[Field]) -> Compatibility {
    let mut added: HashMap<_, _> = new.iter().map(|field| (&field.name, field)).collect();
    let kept = worst(old.iter().map(|Field { name, serializer }| match added.remove(name) {
        Some(new) => {
            compatibility(serializer, &new.serializer).within(&format!("field `{name}` of {class}"))
        }
        None => Compatibility::Migrates(format!("{class} loses the field `{name}`")),
    }));
    let gained = added
        .keys()
        .map(|name| Compatibility::Migrates(format!("{class} gains the field `{name}`")));
    worst(gained.chain([kept]))
}

/// Removes the TTL wrapper. Flink adds that wrapper to a descriptor's serializer only at run time,
/// so a snapshot has it but a job graph does not.
fn without_ttl(serializer: &Serializer) -> &Serializer {
    match serializer {
        Serializer::Other { nested, .. } if serializer.family() == "Ttl" => {
            nested.last().unwrap_or(serializer)
        }
        _ => serializer,
    }
}

pub fn has_ttl(serializer: &Serializer) -> bool {
    serializer.all().iter().any(|inner| inner.family() == "Ttl")
}

pub fn is_custom(serializer: &Serializer) -> bool {
    matches!(serializer, Serializer::Other { snapshot, .. }
        if !snapshot.starts_with("org.apache.flink."))
}
