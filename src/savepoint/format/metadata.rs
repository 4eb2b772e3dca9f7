//! Parses `_metadata`, which lists the operators and the location of each subtask's state.
//!
//! Flink 1.17 to 1.20 write version 4, which is version 3 followed by a trailer. Version 5 adds
//! each operator's name and uid. Version 6 adds a type tag to in-flight records.

use serde::Serialize;

use super::OperatorId;
use super::input::{DataInput, Malformed, Result};
use super::kafka::List;

pub const MAGIC: [u8; 4] = [0x49, 0x60, 0x67, 0x2d];
const MASTER_STATE_MAGIC: [u8; 4] = [0xc9, 0x6b, 0x16, 0x96];

// Flink's tags for the types of state handle. Where a type has two tags, the one that ends in `_2`
// has more fields.
const NONE: u8 = 0;
const INLINE: u8 = 1;
pub(super) const FILE: u8 = 2;
const KEY_GROUPS: u8 = 3;
const OPERATOR_STATE: u8 = 4;
const INCREMENTAL: u8 = 5;
const RELATIVE_FILE: u8 = 6;
const CANONICAL_KEY_GROUPS: u8 = 7;
const CHANGELOG: u8 = 8;
const INLINE_CHANGES: u8 = 9;
const FILE_CHANGES: u8 = 10;
const INCREMENTAL_2: u8 = 11;
const KEY_GROUPS_2: u8 = 12;
const FILE_CHANGES_2: u8 = 13;
const CHANGELOG_2: u8 = 14;
const SEGMENT: u8 = 15;
const EMPTY_SEGMENT: u8 = 16;
const MERGED_OPERATOR_STATE: u8 = 17;

pub struct Metadata<'a> {
    pub version: i32,
    pub checkpoint_id: u64,
    pub kind: SnapshotKind,
    pub operators: Vec<OperatorEntry<'a>>,
    /// The bytes before the number of operators, and those after the last operator.
    pub head: &'a [u8],
    pub trailer: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SnapshotKind {
    Savepoint,
    /// Taken after a drain, so its windows and event-time timers have all fired.
    DrainedSavepoint,
    Checkpoint,
    /// Version 3 does not record the kind, and neither does the State Processor API.
    Unknown,
}

/// The format of an operator's keyed state, which decides which state backends can restore it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    Canonical,
    Heap,
    /// RocksDB or ForSt, whose files look the same.
    Rocksdb,
}

pub struct OperatorEntry<'a> {
    pub id: OperatorId,
    pub name: Option<String>,
    pub uid: Option<String>,
    pub parallelism: u32,
    pub max_parallelism: u32,
    pub is_finished: bool,
    pub has_coordinator: bool,
    pub bytes: u64,
    /// The size of the in-flight records that an unaligned checkpoint has saved.
    pub in_flight_bytes: u64,
    pub layout: Option<Layout>,
    pub heads: Vec<HeadLocation<'a>>,
    pub connectors: Vec<ConnectorElements<'a>>,
    /// The names of the operator states that have at least one element.
    pub filled_lists: Vec<&'a [u8]>,
    /// The table files of RocksDB or ForSt.
    pub tables: Vec<Stream<'a>>,
    pub has_changelog: bool,
    /// Every file that contains a part of the operator's state. Several handles can refer to the
    /// same file.
    pub files: Vec<StateFile>,
    /// The bytes from the start of this operator's entry to the end of `_metadata`, and the length
    /// of the entry.
    pub raw: (&'a [u8], usize),
    /// The same pair for each handle that refers to a file by a relative path. It starts after the
    /// handle's tag.
    pub relative: Vec<(&'a [u8], usize)>,
}

pub struct StateFile {
    pub path: String,
    pub is_relative: bool,
    /// The offset at which the handle's part of the file ends. A merged file or a changelog file
    /// can continue after that offset.
    pub end: u64,
}

/// The offset in a stream at which each element of a source's or a sink's state begins.
pub struct ConnectorElements<'a> {
    pub stream: Stream<'a>,
    pub starts: Vec<(List, u64)>,
}

/// Where to find the head of a stream. The head is the first part, which lists the states and their
/// serializers.
pub struct HeadLocation<'a> {
    pub is_keyed: bool,
    pub stream: Stream<'a>,
    pub length: u64,
    /// The list of the offsets at which the key groups begin.
    key_groups: &'a [u8],
}

impl HeadLocation<'_> {
    /// Leaves out the key groups that are marked as empty.
    pub fn key_group_offsets(&self) -> impl Iterator<Item = u64> {
        let (offsets, _) = self.key_groups.get(size_of::<u32>()..).unwrap_or_default().as_chunks();
        offsets.iter().map(|bytes| u64::from_be_bytes(*bytes)).filter(|offset| *offset != 0)
    }
}

#[derive(Clone)]
pub enum Stream<'a> {
    Inline(&'a [u8]),
    File { path: String, is_relative: bool, start: u64, size: u64 },
}

impl Stream<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::File { size, .. } => *size,
        }
    }
}

pub fn parse(bytes: &[u8]) -> Result<Metadata<'_>> {
    let input = &mut DataInput(bytes);
    if !input.eat(&MAGIC) {
        return Err(if MAGIC.starts_with(bytes) {
            Malformed::Truncated
        } else {
            Malformed::OtherFormat
        });
    }
    let version = match input.int()? {
        version @ ..3 => return Err(Malformed::Older(version)),
        version @ 7.. => return Err(Malformed::Newer(version)),
        version => version,
    };
    let checkpoint_id = input.size()?;
    input.each(|input| match input.array()? {
        MASTER_STATE_MAGIC => input.frame().map(drop),
        _ => Err(Malformed::Corrupt("a master state has no header".into())),
    })?;
    let (head, mut operators) = (&bytes[..bytes.len() - input.0.len()], Vec::new());
    input.each(|input| {
        OperatorEntry::parse(input, version).map(|operator| operators.push(operator))
    })?;
    let kind = if version == 3 { SnapshotKind::Unknown } else { kind(input.0)? };
    Ok(Metadata { version, checkpoint_id, kind, operators, head, trailer: input.0 })
}

/// The trailer is a serialized Java object. Its last string is an enum constant, which is enough to
/// tell the kind of snapshot.
fn kind(trailer: &[u8]) -> Result<SnapshotKind> {
    const STREAM_MAGIC: &[u8] = b"\xac\xed\0\x05";
    const NULL: &[u8] = b"\x70";
    const STRING: &[u8] = b"\x74";
    let mut input = DataInput(trailer);
    if input.take(4)? != STREAM_MAGIC {
        return Err(Malformed::Corrupt("something else follows the last operator".into()));
    }
    if input.0 == NULL {
        return Ok(SnapshotKind::Unknown);
    }
    let found =
        input.seek(|input| match input.eat(STRING).then(|| input.short_frame().ok())?? {
            b"NONE" | b"SUSPEND" => Some(SnapshotKind::Savepoint),
            b"TERMINATE" => Some(SnapshotKind::DrainedSavepoint),
            b"FORWARD_BACKWARD" | b"FORWARD" | b"NO_SHARING" => Some(SnapshotKind::Checkpoint),
            _ => None,
        });
    found.map(|(_, kind)| kind).ok_or(Malformed::Truncated)
}

impl<'a> OperatorEntry<'a> {
    fn parse(input: &mut DataInput<'a>, version: i32) -> Result<Self> {
        let start = input.0;
        let mut label = || match version {
            ..5 => Ok(None),
            _ => input.text().map(|text| Some(text.into_owned()).filter(|text| !text.is_empty())),
        };
        let mut operator = Self {
            name: label()?,
            uid: label()?,
            id: OperatorId(input.array()?),
            parallelism: input.count()?,
            max_parallelism: input.count()?,
            is_finished: false,
            has_coordinator: false,
            bytes: 0,
            in_flight_bytes: 0,
            layout: None,
            heads: Vec::new(),
            connectors: Vec::new(),
            filled_lists: Vec::new(),
            tables: Vec::new(),
            has_changelog: false,
            files: Vec::new(),
            raw: (start, 0),
            relative: Vec::new(),
        };
        operator.has_coordinator = operator.counted_stream(input)?.is_some();
        let subtasks = input.int()?;
        operator.is_finished = subtasks < 0;
        for _ in 0..subtasks {
            // A negative index marks a subtask that has finished.
            if input.int()? >= 0 {
                operator.subtask(input, version)?;
            }
        }
        operator.raw.1 = start.len() - input.0.len();
        Ok(operator)
    }

    /// Parses one subtask's managed and raw state. Raw state is in the operator's own format, and
    /// has no head.
    fn subtask(&mut self, input: &mut DataInput<'a>, version: i32) -> Result<()> {
        for is_managed in [true, false] {
            if input.int()? != 0 {
                self.operator_state(input, is_managed)?;
            }
        }
        for is_managed in [true, false] {
            self.keyed_state(input, is_managed)?;
        }
        input.each(|input| self.in_flight(input, version))?;
        input.each(|input| self.in_flight(input, version))
    }

    fn operator_state(&mut self, input: &mut DataInput<'a>, is_managed: bool) -> Result<()> {
        let tag = match input.byte()? {
            NONE => return Ok(()),
            tag @ (OPERATOR_STATE | MERGED_OPERATOR_STATE) => tag,
            tag => return Err(unknown("operator state", tag)),
        };
        let (mut first, mut starts) = (u64::MAX, Vec::new());
        input.each(|input| {
            let (name, _mode) = (input.short_frame()?, input.byte()?);
            self.filled_lists.extend((input.clone().count()? > 0).then_some(name));
            if let Some(list) = List::named(name) {
                input.clone().each(|input| input.size().map(|start| starts.push((list, start))))?;
            }
            first_offset(input).map(|offset| first = first.min(offset))
        })?;
        if tag == MERGED_OPERATOR_STATE {
            let (_own, _shared, _is_empty) =
                (input.short_frame()?, input.short_frame()?, input.byte()?);
        }
        let stream = self.counted_stream(input)?.filter(|_| is_managed);
        if let Some(stream) = stream.as_ref().filter(|_| !starts.is_empty()) {
            self.connectors.push(ConnectorElements { stream: stream.clone(), starts });
        }
        self.add_head(stream, false, first, &[]);
        Ok(())
    }

    fn keyed_state(&mut self, input: &mut DataInput<'a>, is_managed: bool) -> Result<()> {
        match input.byte()? {
            tag @ (CHANGELOG | CHANGELOG_2) => {
                self.has_changelog = true;
                let _key_groups_and_size = input.take(16)?;
                for _base_then_changes in 0..2 {
                    input.each(|input| self.keyed_part(input.byte()?, input, is_managed))?;
                }
                let _ids =
                    (input.take(if tag == CHANGELOG { 8 } else { 16 })?, input.short_frame()?);
                Ok(())
            }
            tag => self.keyed_part(tag, input, is_managed),
        }
    }

    fn keyed_part(&mut self, tag: u8, input: &mut DataInput<'a>, is_managed: bool) -> Result<()> {
        let mut key_groups = &[][..];
        let (layout, stream, first) = match tag {
            NONE => return Ok(()),
            KEY_GROUPS | KEY_GROUPS_2 | CANONICAL_KEY_GROUPS => {
                let (_first_group, start, first) = (input.int()?, input.0, first_offset(input)?);
                key_groups = &start[..start.len() - input.0.len()];
                let is_canonical = tag == CANONICAL_KEY_GROUPS;
                let layout = if is_canonical { Layout::Canonical } else { Layout::Heap };
                (layout, self.counted_stream(input)?, first)
            }
            INCREMENTAL | INCREMENTAL_2 => {
                let (_checkpoint, _backend) = (input.take(8)?, input.short_frame()?);
                let _key_groups_and_size = input.take(if tag == INCREMENTAL { 8 } else { 16 })?;
                let head = self.counted_stream(input)?;
                for _shared_then_private in 0..2 {
                    input.each(|input| {
                        let (name, file) = (input.short_frame()?, self.counted_stream(input)?);
                        self.tables.extend(file.filter(|_| name.ends_with(b".sst")));
                        Ok(())
                    })?;
                }
                (Layout::Rocksdb, head, u64::MAX)
            }
            INLINE_CHANGES | FILE_CHANGES | FILE_CHANGES_2 => return self.changes(tag, input),
            tag => return Err(unknown("keyed state", tag)),
        };
        if matches!(tag, KEY_GROUPS_2 | INCREMENTAL_2) {
            let _handle_id = input.short_frame()?;
        }
        if is_managed {
            self.layout = Some(layout);
            self.add_head(stream, true, first, key_groups);
        }
        Ok(())
    }

    fn changes(&mut self, tag: u8, input: &mut DataInput<'a>) -> Result<()> {
        let _key_groups = input.take(8)?;
        if tag == INLINE_CHANGES {
            let _sequence_numbers = input.take(16)?;
            input.each(|input| input.int().and(input.frame()).map(|b| self.add(b.len() as u64)))?;
        } else {
            // Many operators share each file, so the size comes from the handle and not from the
            // files.
            input.each(|input| input.size().and(self.stream(input)).map(drop))?;
            self.add(input.size()?);
            let _checkpointed_size = input.take(8)?;
        }
        let _handle_id = input.short_frame()?;
        if tag == FILE_CHANGES_2 {
            let _storage = input.short_frame()?;
        }
        Ok(())
    }

    fn in_flight(&mut self, input: &mut DataInput<'a>, version: i32) -> Result<()> {
        let is_merged = match if version < 6 { 1 } else { input.byte()? } {
            1 | 2 => false,
            3 | 4 => true,
            tag => return Err(unknown("in-flight record", tag)),
        };
        let _subtask = input.int()?;
        if !is_merged {
            let (_channel, _offsets) = (input.take(8)?, first_offset(input)?);
        }
        self.in_flight_bytes = self.in_flight_bytes.saturating_add(input.size()?);
        self.stream(input)?;
        if is_merged {
            let _offsets = input.frame()?;
        }
        Ok(())
    }

    /// Parses a stream handle, and adds the stream's size to this operator's size.
    fn counted_stream(&mut self, input: &mut DataInput<'a>) -> Result<Option<Stream<'a>>> {
        Ok(self.stream(input)?.inspect(|stream| self.add(stream.size())))
    }

    fn add(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// The head ends where the first data begins.
    fn add_head(
        &mut self,
        stream: Option<Stream<'a>>,
        is_keyed: bool,
        first_offset: u64,
        key_groups: &'a [u8],
    ) {
        if let Some(stream) = stream.filter(|stream| stream.size() > 0) {
            self.heads.push(HeadLocation {
                is_keyed,
                length: first_offset.min(stream.size()),
                stream,
                key_groups,
            });
        }
    }

    fn stream(&mut self, input: &mut DataInput<'a>) -> Result<Option<Stream<'a>>> {
        let mut tag = input.byte()?;
        // An incremental checkpoint can hold a key groups handle in place of a plain stream.
        while tag == KEY_GROUPS {
            let (_first_group, _offsets) = (input.int()?, first_offset(input)?);
            tag = input.byte()?;
        }
        let (start, size, path) = match tag {
            NONE | EMPTY_SEGMENT => return Ok(None),
            INLINE => return input.short_frame().and(input.frame()).map(Stream::Inline).map(Some),
            FILE => (0, input.size()?, input.text()?),
            RELATIVE_FILE => {
                let (handle, path, size) = (input.0, input.text()?, input.size()?);
                self.relative.push((handle, handle.len() - input.0.len()));
                (0, size, path)
            }
            SEGMENT => {
                let (start, size, _scope) = (input.size()?, input.size()?, input.int()?);
                let (path, _logical_file) = (input.text()?, input.short_frame()?);
                (start, size, path)
            }
            tag => return Err(unknown("stream", tag)),
        };
        let (path, is_relative) = (path.into_owned(), tag == RELATIVE_FILE);
        // `start` and `size` are each at most `i64::MAX`, so their sum cannot overflow.
        self.files.push(StateFile { path: path.clone(), is_relative, end: start + size });
        Ok(Some(Stream::File { path, is_relative, start, size }))
    }
}

/// Reads a list of offsets and returns the lowest. The value 0 marks an empty key group, and is
/// ignored.
fn first_offset(input: &mut DataInput) -> Result<u64> {
    let mut first = u64::MAX;
    input
        .each(|input| input.size().map(|at| first = if at == 0 { first } else { first.min(at) }))?;
    Ok(first)
}

fn unknown(what: &str, tag: u8) -> Malformed {
    Malformed::Corrupt(format!(
        "the {what} type {tag} is unknown, though a newer Flink may have added it"
    ))
}
