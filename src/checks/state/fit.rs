//! Whether one serializer can take over what another wrote, by Flink's rules of schema evolution.

use std::collections::{HashMap, HashSet};

use super::avro;
use crate::savepoint::{Field, Serializer};

/// From the best case to the worst, each with its reason.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Same,
    /// Flink rewrites values of this kind, but no keys.
    Migrates(String),
    Unknown(String),
    Breaks(String),
}

pub fn fit(old: &Serializer, new: &Serializer) -> Fit {
    use Serializer::{Avro, Enum, Kryo, Other, Pojo};
    let (old, new) = (without_ttl(old), without_ttl(new));
    let is_same_class = old.class() == new.class();
    match (old, new) {
        (Pojo { class, fields: before, .. }, Pojo { fields, .. }) if is_same_class => {
            pojo(class, before, fields)
        }
        (Kryo { .. }, Kryo { .. }) if is_same_class => Fit::Same,
        (Avro { schema: before, .. }, Avro { class, schema }) if before != schema => {
            avro::fit(before, schema).within(&format!("the Avro schema of {class}"))
        }
        (Avro { .. }, Avro { .. }) => Fit::Same,
        (Enum { class, constants: before }, Enum { constants, .. }) if is_same_class => {
            let constants: HashSet<_> = constants.iter().collect();
            let gone = before.iter().find(|constant| !constants.contains(constant));
            gone.map_or(Fit::Same, |gone| Fit::Breaks(format!("{class} has lost `{gone}`")))
        }
        (Other { nested: before, .. }, Other { nested, .. })
            if old.family() == new.family() && before.len() == nested.len() =>
        {
            worst(before.iter().zip(nested).map(|(old, new)| fit(old, new)))
        }
        // A serializer of the job's own decides for itself what it can take over.
        _ if is_custom(old) || is_custom(new) => Fit::Unknown(format!("{old} becomes {new}")),
        _ => Fit::Breaks(format!("{old} becomes {new}")),
    }
}

pub fn worst(fits: impl IntoIterator<Item = Fit>) -> Fit {
    fits.into_iter().max().unwrap_or(Fit::Same)
}

impl Fit {
    /// Says where the reason applies.
    pub fn within(mut self, place: &str) -> Self {
        if let Self::Migrates(why) | Self::Unknown(why) | Self::Breaks(why) = &mut self {
            *why = format!("in {place}, {why}");
        }
        self
    }
}

fn pojo(class: &str, old: &[Field], new: &[Field]) -> Fit {
    let mut added: HashMap<_, _> = new.iter().map(|field| (&field.name, field)).collect();
    let kept = worst(old.iter().map(|Field { name, serializer }| match added.remove(name) {
        Some(new) => fit(serializer, &new.serializer).within(&format!("field `{name}` of {class}")),
        None => Fit::Migrates(format!("{class} loses the field `{name}`")),
    }));
    let gained =
        added.keys().map(|name| Fit::Migrates(format!("{class} gains the field `{name}`")));
    worst(gained.chain([kept]))
}

/// Flink wraps a descriptor's serializer only at run time, so a graph never shows this one.
fn without_ttl(serializer: &Serializer) -> &Serializer {
    match serializer {
        Serializer::Other { nested, .. } if serializer.family() == "Ttl" => {
            nested.last().unwrap_or(serializer)
        }
        _ => serializer,
    }
}

fn is_custom(serializer: &Serializer) -> bool {
    matches!(serializer, Serializer::Other { snapshot, .. } if !snapshot.starts_with("org.apache.flink."))
}
