//! Parses the head of a state stream, which has each state's name, kind and serializers.
//!
//! A serializer's snapshot has no length field, and only its Java class knows where it ends. So the
//! parser splits the head at the fixed bytes that begin each state and each serializer. With a
//! custom serializer, only that serializer's own settings stay unread. The head is never
//! compressed.

use serde::Serialize;

use super::Serializer;
use super::input::{DataInput, Malformed, Result};

const PRIORITY_QUEUE: i32 = 3;
/// The version number that comes before each serializer snapshot.
const SNAPSHOT: [u8; 4] = 2_i32.to_be_bytes();

pub struct StreamHead {
    /// The serializer of a keyed operator's key.
    pub key: Option<Serializer>,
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
}

impl State {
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
    while let Some((name, kind)) = next {
        let serializers;
        (serializers, next) = until(&mut input, state_header);
        states.push(state(name, kind, serializers)?);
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
    let key = is_keyed.then(|| {
        let mut input = DataInput(preamble);
        let (_is_compressed, _version) = (input.byte()?, input.int()?);
        Serializer::parse(input.0)
    });
    Ok(StreamHead { key: key.transpose()?, states })
}

/// Returns the bytes before the next header, and that header. If there is no further header,
/// returns all remaining bytes.
fn until<'a, T>(
    input: &mut DataInput<'a>,
    header: fn(&mut DataInput<'a>) -> Option<T>,
) -> (&'a [u8], Option<T>) {
    input.seek(header).map_or((input.0, None), |(before, found)| (before, Some(found)))
}

/// Reads a state's name and kind, and leaves the input at the state's first serializer.
fn state_header(input: &mut DataInput) -> Option<(String, String)> {
    let mut name = *input;
    input.short_frame().ok()?;
    let mut kind = match input.int().ok()? {
        PRIORITY_QUEUE => "timers".to_owned(),
        0..=4 => String::new(),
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
    Some((name.into_owned(), kind))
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

fn state(name: String, kind: String, serializers: &[u8]) -> Result<State> {
    let mut input = DataInput(serializers);
    let mut found = [None, None, None];
    let mut next = role(&mut input);
    while let Some(current) = next {
        let snapshot;
        (snapshot, next) = until(&mut input, role);
        found[current as usize] = Some(Serializer::parse(snapshot)?);
    }
    let [value, map_key, namespace] = found;
    let serializer = value.ok_or(Malformed::Truncated)?;
    let namespace = namespace.filter(|namespace| namespace.family() != "VoidNamespace");
    Ok(State { name, kind, serializer, map_key, namespace })
}
