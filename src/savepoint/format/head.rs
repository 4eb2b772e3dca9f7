//! Parses the head of a state stream, which has each state's name, kind and serializers.
//!
//! A serializer's snapshot has no length field, and only its Java class knows where it ends. So the
//! parser splits the head at the fixed bytes that begin each state and each serializer. With a
//! custom serializer, only that serializer's own settings stay unread. The head is never
//! compressed.

use serde::{Deserialize, Serialize};

use super::input::{DataInput, Malformed, Result};
use super::{Serializer, SnapshotBytes};

const PRIORITY_QUEUE: i32 = 3;
const ASYNCHRONOUS: i32 = 4;
/// The version number that comes before each serializer snapshot.
const SNAPSHOT: [u8; 4] = 2_i32.to_be_bytes();

pub struct StreamHead {
    /// The serializer of a keyed operator's key.
    pub key: Option<Serializer>,
    pub key_snapshot: Option<SnapshotBytes>,
    pub states: Vec<State>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct State {
    pub name: String,
    /// `value`, `list`, `map`, `reducing`, `aggregating` and `timers` are keyed. `split`, `union`
    /// and `broadcast` are not.
    pub kind: String,
    pub serializer: Serializer,
    /// The serializer of a map's keys, if they have a separate serializer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map_key: Option<Serializer>,
    /// The serializer of the namespace, which is the window in a window operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Serializer>,
    /// ForSt has written the state for Flink 2's asynchronous state API.
    #[serde(skip)]
    pub is_asynchronous: bool,
    #[serde(skip)]
    pub snapshots: Snapshots,
}

/// The snapshots of a state's serializers, as Flink's own classes read them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshots {
    pub value: Option<SnapshotBytes>,
    pub map_key: Option<SnapshotBytes>,
    pub namespace: Option<SnapshotBytes>,
}

impl State {
    pub fn new(name: String, kind: String, snapshots: Snapshots) -> Result<Self> {
        let parse = |bytes: &Option<SnapshotBytes>| {
            bytes.as_ref().map(|bytes| Serializer::parse(&bytes.0)).transpose()
        };
        Ok(Self {
            name,
            kind,
            serializer: parse(&snapshots.value)?.ok_or(Malformed::Truncated)?,
            map_key: parse(&snapshots.map_key)?,
            namespace: parse(&snapshots.namespace)?.filter(|it| it.family() != "VoidNamespace"),
            is_asynchronous: false,
            snapshots,
        })
    }

    /// Whether Flink would restore this state into one with that name and kind. Keyed state, lists
    /// of operator state and broadcast state each have their own set of names.
    pub fn is_same_as(&self, name: &str, kind: &str) -> bool {
        let group = |kind| match kind {
            "split" | "union" => "operator",
            "broadcast" => "broadcast",
            _ => "keyed",
        };
        self.name == name && group(&*self.kind) == group(kind)
    }

    pub fn serializers(&self) -> impl Iterator<Item = &Serializer> {
        [&self.serializer].into_iter().chain(&self.map_key).chain(&self.namespace)
    }

    pub fn is_keyed(&self) -> bool {
        !matches!(&*self.kind, "split" | "union" | "broadcast")
    }

    /// Flink registers the timer states itself, even if no timer is set.
    pub fn is_timers(&self) -> bool {
        self.kind == "timers"
    }
}

pub fn parse(bytes: &[u8], is_keyed: bool) -> Result<StreamHead> {
    let mut input = DataInput(bytes);
    match input.int()? {
        version @ ..5 => return Err(Malformed::Older(version)),
        version @ 7.. => return Err(Malformed::Newer(version)),
        _ => {}
    }
    let (preamble, mut next) = until(&mut input, state_header);
    let mut states = Vec::new();
    while let Some((name, kind, is_asynchronous)) = next {
        let serializers;
        (serializers, next) = until(&mut input, state_header);
        states.push(State { is_asynchronous, ..State::new(name, kind, snapshots(serializers))? });
    }
    // The preamble ends with the number of states. That number is checked only for keyed state,
    // because broadcast states are counted separately.
    let stated = preamble.last_chunk().map(|count| usize::from(u16::from_be_bytes(*count)));
    let is_complete = match is_keyed {
        true => stated == Some(states.len()),
        false => !states.is_empty(),
    };
    if !is_complete {
        return Err(Malformed::Corrupt("its list of states is incomplete".into()));
    }
    if !is_keyed {
        return Ok(StreamHead { key: None, key_snapshot: None, states });
    }
    let mut input = DataInput(preamble);
    let (_is_compressed, _version) = (input.byte()?, input.int()?);
    let key_snapshot = Some(SnapshotBytes(input.0.into()));
    Ok(StreamHead { key: Some(Serializer::parse(input.0)?), key_snapshot, states })
}

/// Returns the bytes before the next header, and that header. If there is no further header,
/// returns all remaining bytes.
fn until<'a, T>(
    input: &mut DataInput<'a>,
    header: fn(&mut DataInput<'a>) -> Option<T>,
) -> (&'a [u8], Option<T>) {
    input.seek(header).map_or((input.0, None), |(before, found)| (before, Some(found)))
}

/// Reads a state's name, its kind and whether it is asynchronous, and leaves the input at the
/// state's first serializer.
fn state_header(input: &mut DataInput) -> Option<(String, String, bool)> {
    let mut name = *input;
    input.short_frame().ok()?;
    let backend_type = input.int().ok()?;
    let mut kind = match backend_type {
        PRIORITY_QUEUE => "timers".to_owned(),
        0..=ASYNCHRONOUS => String::new(),
        _ => return None,
    };
    for _ in 0..input.int().ok().filter(|options| (0..=4).contains(options))? {
        let (option, value) = (input.short_frame().ok()?, input.short_frame().ok()?);
        if matches!(option, b"KEYED_STATE_TYPE" | b"OPERATOR_STATE_DISTRIBUTION_MODE") {
            let value = String::from_utf8_lossy(&value[..value.len().min(32)]).to_lowercase();
            kind = value.trim_end_matches("_distribute").to_owned();
        }
    }
    input.int().ok().filter(|serializers| (1..=4).contains(serializers))?;
    role(&mut input.clone())?;
    // Java never writes a NUL byte in a name. A NUL here means that earlier bytes only looked like
    // a length, and that the NUL is part of the real length.
    let name = name.text().ok().filter(|name| !name.contains('\0'))?;
    Some((name.into_owned(), kind, backend_type == ASYNCHRONOUS))
}

#[derive(Clone, Copy)]
enum SerializerRole {
    Value,
    MapKey,
    Namespace,
}

fn role(input: &mut DataInput) -> Option<SerializerRole> {
    let role = match input.short_frame().ok()? {
        b"VALUE_SERIALIZER" => SerializerRole::Value,
        b"KEY_SERIALIZER" | b"USER_KEY_SERIALIZER" => SerializerRole::MapKey,
        b"NAMESPACE_SERIALIZER" => SerializerRole::Namespace,
        _ => return None,
    };
    input.eat(&SNAPSHOT).then_some(role)
}

fn snapshots(serializers: &[u8]) -> Snapshots {
    let mut input = DataInput(serializers);
    let mut found = [None, None, None];
    let mut next = role(&mut input);
    while let Some(current) = next {
        let snapshot;
        (snapshot, next) = until(&mut input, role);
        found[current as usize] = Some(SnapshotBytes(snapshot.into()));
    }
    let [value, map_key, namespace] = found;
    Snapshots { value, map_key, namespace }
}
