//! Parses the state of Flink's Kafka source and sink.
//!
//! All sources and sinks keep their state under the same three names, and nothing marks a state as
//! Kafka's. So an element counts as Kafka's only if it matches the connector's format exactly, up
//! to its last byte.

use serde::{Deserialize, Serialize};

use super::input::{DataInput, Malformed, Result};

const COMMITTER_MAGIC: [u8; 4] = [0xb9, 0x1f, 0x25, 0x2c];

#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Splits,
    Writers,
    Committables,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct KafkaState {
    pub offsets: Vec<Position>,
    /// The sinks' transactional id prefixes. In version 3 of the connector, a sink saves its prefix
    /// even if it is not exactly-once.
    pub prefixes: Vec<String>,
    /// Whether the sink uses the transaction naming strategy `POOLING`.
    pub pools_transactions: bool,
    /// The ids of the transactions that every restore commits, even if they were already committed.
    pub pending: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub topic: String,
    pub partition: i32,
    /// The offset of the next record to read, or a negative placeholder.
    pub offset: i64,
}

impl Position {
    /// Where the job will start to read, if it has not read a record from this partition yet.
    pub fn placeholder(&self) -> Option<&'static str> {
        match self.offset {
            -1 => Some("latest"),
            -2 => Some("earliest"),
            -3 => Some("committed"),
            _ => None,
        }
    }
}

impl List {
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"SourceReaderState" => Some(Self::Splits),
            b"writer_raw_states" => Some(Self::Writers),
            b"streaming_committer_raw_states" => Some(Self::Committables),
            _ => None,
        }
    }
}

impl KafkaState {
    /// Adds the list element at the start of `bytes`. An error means that the element belongs to
    /// another connector.
    pub fn add(&mut self, list: List, bytes: &[u8]) -> Result<()> {
        let (version, payload) = parse_exactly(DataInput(bytes).frame()?, versioned)?;
        match (list, version) {
            (List::Splits, 0) => self.offsets.push(parse_exactly(payload, split)?),
            (List::Writers, 1 | 2) => {
                let (prefix, is_pooling) = parse_exactly(payload, |input| writer(input, version))?;
                self.prefixes.push(prefix);
                self.pools_transactions |= is_pooling;
            }
            (List::Committables, 2) => self.pending.extend(parse_exactly(payload, committer)?),
            _ => return Err(Malformed::OtherFormat),
        }
        Ok(())
    }

    /// Sorts the lists and removes repeated names. Returns `None` if the state is empty.
    pub fn tidied(mut self) -> Option<Self> {
        self.offsets.sort();
        for names in [&mut self.prefixes, &mut self.pending] {
            names.sort();
            names.dedup();
        }
        (self != Self::default()).then_some(self)
    }
}

fn parse_exactly<'a, T>(
    bytes: &'a [u8],
    parse: impl FnOnce(&mut DataInput<'a>) -> Result<T>,
) -> Result<T> {
    let mut input = DataInput(bytes);
    parse(&mut input)
        .and_then(|value| input.0.is_empty().then_some(value).ok_or(Malformed::OtherFormat))
}

fn versioned<'a>(input: &mut DataInput<'a>) -> Result<(i32, &'a [u8])> {
    Ok((input.int()?, input.frame()?))
}

/// Reads a version number, and then a list of items that have that version.
fn items(
    input: &mut DataInput,
    mut item: impl FnMut(&mut DataInput, i32) -> Result<()>,
) -> Result<()> {
    let version = input.int()?;
    input.each(|input| item(&mut DataInput(input.frame()?), version))
}

fn split(input: &mut DataInput) -> Result<Position> {
    let (topic, partition) = (input.text()?.into_owned(), input.count()? as i32);
    let (offset, _stopping) = (input.array().map(i64::from_be_bytes)?, input.take(8)?);
    let is_topic = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_kafka_split = !topic.is_empty() && topic.chars().all(is_topic) && offset >= -3;
    is_kafka_split.then_some(Position { topic, partition, offset }).ok_or(Malformed::OtherFormat)
}

/// Returns the prefix, and whether the writer lists its own transactions, which only a writer with
/// the strategy `POOLING` does.
fn writer(input: &mut DataInput, version: i32) -> Result<(String, bool)> {
    let prefix = input.text()?.into_owned();
    if version < 2 {
        return Ok((prefix, false));
    }
    let (_subtasks, ownership) = (input.take(8)?, input.int()?);
    input.each(|input| input.short_frame().and(input.take(8)).map(drop))?;
    Ok((prefix, ownership == 1))
}

/// Returns the ids of the pending transactions. The state is a list of checkpoints. Each checkpoint
/// has a list of subtasks, and each subtask has a list of commit requests.
fn committer(input: &mut DataInput) -> Result<Vec<String>> {
    if !input.eat(&COMMITTER_MAGIC) {
        return Err(Malformed::OtherFormat);
    }
    let mut ids = Vec::new();
    items(input, |checkpoint, version| {
        let _id_and_subtasks = checkpoint.take(if version == 0 { 8 } else { 12 })?;
        items(checkpoint, |subtask, version| {
            let _index = subtask.take(if version == 0 { 0 } else { 4 })?;
            items(subtask, |request, _| {
                let (1, committable) = versioned(request)? else {
                    return Err(Malformed::OtherFormat);
                };
                let id = parse_exactly(committable, |input| input.take(10).and(input.text()))?;
                ids.push(id.into_owned());
                Ok(())
            })
        })
    })?;
    Ok(ids)
}
