//! Parses a serializer's snapshot into a tree of serializers.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::input::{DataInput, Malformed, Result};

const COMPOSITE: [u8; 4] = 911_108_i32.to_be_bytes();
/// The magic number and the version that come before a list of nested serializers.
const NESTED: [u8; 8] = (1_333_245_i64 << 32 | 1).to_be_bytes();
const MAP: [u8; 8] = 0x4f2_c69a_3d70_i64.to_be_bytes();
const MAX_DEPTH: u32 = 100;
const LONGEST_CLASS_NAME: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Serializer {
    Pojo {
        class: String,
        fields: Vec<Field>,
        subclasses: Vec<Serializer>,
    },
    Kryo {
        class: String,
    },
    Avro {
        class: String,
        schema: String,
        /// With this, the probe can ask Flink whether the class can still read that schema.
        #[serde(skip)]
        bytes: SnapshotBytes,
    },
    Enum {
        class: String,
        constants: Vec<String>,
    },
    /// Any other serializer. Only its snapshot's class and the serializers that it wraps are known.
    Other {
        snapshot: String,
        nested: Vec<Serializer>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub name: String,
    pub serializer: Serializer,
}

/// The bytes of a serializer's snapshot, which may be followed by unrelated bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SnapshotBytes(#[serde(with = "hex")] pub Vec<u8>);

impl Serializer {
    /// Any bytes after the snapshot are ignored.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        snapshot(&mut DataInput(bytes), 0)
    }

    /// The short name of the serializer, such as `Long`, `List` or `Pojo`.
    pub fn family(&self) -> &str {
        match self {
            Self::Pojo { .. } => "Pojo",
            Self::Kryo { .. } => "Kryo",
            Self::Avro { .. } => "Avro",
            Self::Enum { .. } => "Enum",
            Self::Other { snapshot, .. } => {
                let mut names = snapshot
                    .rsplit(['.', '$'])
                    .map(|name| name.trim_end_matches("Snapshot").trim_end_matches("Serializer"));
                names.find(|name| !name.is_empty()).unwrap_or(snapshot)
            }
        }
    }

    /// The class that Flink has to load to restore this serializer.
    pub fn class(&self) -> &str {
        match self {
            Self::Pojo { class, .. }
            | Self::Kryo { class }
            | Self::Avro { class, .. }
            | Self::Enum { class, .. }
            | Self::Other { snapshot: class, .. } => class,
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Pojo { fields, subclasses, .. } => {
                fields.iter().map(|field| &field.serializer).chain(subclasses).collect()
            }
            Self::Other { nested, .. } => nested.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// This serializer, and all serializers that are nested in it at any depth.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children().into_iter().flat_map(Self::all)).collect()
    }

    /// The classes that are serialized with Kryo, at any depth.
    pub fn kryo_classes(&self) -> impl Iterator<Item = &str> {
        self.all().into_iter().filter(|inner| matches!(inner, Self::Kryo { .. })).map(Self::class)
    }
}

impl Display for Serializer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = self.family();
        match self {
            Self::Other { nested, .. } if nested.is_empty() => f.write_str(family),
            Self::Other { nested, .. } => {
                let nested: Vec<_> = nested.iter().map(Self::to_string).collect();
                write!(f, "{family}<{}>", nested.join(", "))
            }
            _ => write!(f, "{family}({})", self.class()),
        }
    }
}

fn snapshot(input: &mut DataInput, depth: u32) -> Result<Serializer> {
    if depth > MAX_DEPTH {
        return Err(Malformed::Corrupt(format!("its serializers nest deeper than {MAX_DEPTH}")));
    }
    let start = input.0;
    let (name, version) = (input.text()?, input.int()?);
    let flink_class = name.strip_prefix("org.apache.flink.").unwrap_or_default();
    Ok(match flink_class.rsplit(['.', '$']).next().unwrap_or_default() {
        "PojoSerializerSnapshot" => {
            let class = input.text()?.into();
            let mut read = || {
                let entries = map(input)?.into_iter();
                (entries.map(|(name, value)| {
                    Ok(Field { name, serializer: snapshot(&mut DataInput(value), depth + 1)? })
                }))
                .collect::<Result<Vec<_>>>()
            };
            let (fields, registered, unregistered) = (read()?, read()?, read()?);
            let subclasses =
                registered.into_iter().chain(unregistered).map(|sub| sub.serializer).collect();
            Serializer::Pojo { class, fields, subclasses }
        }
        "KryoSerializerSnapshot" => {
            let class = input.text()?.into();
            let _registrations = [map(input)?, map(input)?, map(input)?];
            Serializer::Kryo { class }
        }
        "AvroSerializerSnapshot" if matches!(version, 2 | 3) => {
            let mut text =
                || if version == 2 { Ok(input.text()?.into()) } else { long_text(input) };
            let (class, schema) = (text()?, text()?);
            let bytes = SnapshotBytes(start[..start.len() - input.0.len()].into());
            Serializer::Avro { class, schema, bytes }
        }
        "EnumSerializerSnapshot" => {
            let (class, mut constants) = (input.text()?.into(), Vec::new());
            input.each(|input| input.text().map(|constant| constants.push(constant.into())))?;
            Serializer::Enum { class, constants }
        }
        // A wrapper that Flink 2.2 puts around any state's serializer.
        "TtlAwareSerializerSnapshot" => input.byte().and(snapshot(input, depth + 1))?,
        simple => {
            let wraps = input.eat(&COMPOSITE)
                || matches!(simple, "RowDataSerializerSnapshot" | "SortedMapSerializerSnapshot");
            let nested = if wraps { nested(input, depth + 1)? } else { Vec::new() };
            Serializer::Other { snapshot: name.into(), nested }
        }
    })
}

/// Reads a list of nested serializers. Settings of unknown length can come before the list, and
/// after each serializer in it.
fn nested(input: &mut DataInput, depth: u32) -> Result<Vec<Serializer>> {
    input.seek(|input| input.eat(&NESTED).then_some(())).ok_or(Malformed::Truncated)?;
    let mut nested = Vec::new();
    input.each(|input| {
        input.seek(|input| is_snapshot(*input).then_some(())).ok_or(Malformed::Truncated)?;
        snapshot(input, depth).map(|serializer| nested.push(serializer))
    })?;
    Ok(nested)
}

/// Whether a class's name and a small version come next.
fn is_snapshot(mut input: DataInput) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$".contains(byte);
    let (Ok(name), Ok(1..256)) = (input.short_frame(), input.int()) else { return false };
    name.len() <= LONGEST_CLASS_NAME && name.contains(&b'.') && name.iter().all(is_in_name)
}

/// Reads Flink's `LinkedOptionalMap`. Returns the name and the value of each entry that has a
/// value.
fn map<'a>(input: &mut DataInput<'a>) -> Result<Vec<(String, &'a [u8])>> {
    if input.array()? != MAP {
        return Err(Malformed::Corrupt("a serializer's map has no header".into()));
    }
    let mut entries = Vec::new();
    input.each(|input| {
        let name = input.text()?;
        let mut optional = || if input.byte()? == 0 { Ok(None) } else { input.frame().map(Some) };
        let (_key, value) = (optional()?, optional()?);
        entries.extend(value.map(|value| (name.into(), value)));
        Ok(())
    })?;
    Ok(entries)
}

/// Flink's `StringValue`: the length plus one, then each UTF-16 unit, all as varints.
fn long_text(input: &mut DataInput) -> Result<String> {
    let mut varint = || {
        let mut value = 0_u64;
        for shift in (0..35).step_by(7) {
            let byte = input.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::Corrupt("a number has no end".into()))
    };
    let units = (1..varint()?).map(|_| varint().map(|unit| unit as u16));
    Ok(String::from_utf16_lossy(&units.collect::<Result<Vec<_>>>()?))
}
