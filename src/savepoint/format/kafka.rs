//! The state of Flink's Kafka source and sink.
//!
//! Every source and sink keeps its state under the same three names, and nothing says "Kafka". So
//! an element counts only if it has exactly the connector's layout, to its last byte.

use serde::{Deserialize, Serialize};

use super::input::{Input, Malformed, Result};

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
    /// A sink of connector 3 saves its prefix even if it is not exactly-once.
    pub prefixes: Vec<String>,
    /// The sink names its transactions by the strategy `POOLING`.
    pub pools_transactions: bool,
    /// The transactions that every restore commits, or commits again.
    pub pending: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub topic: String,
    pub partition: i32,
    /// Of the next record, or a placeholder.
    pub offset: i64,
}

impl Position {
    /// Where a partition starts from which the job has not read a record yet.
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
    /// `bytes` begin with one element of the list. An error means that it is another connector's.
    pub fn add(&mut self, list: List, bytes: &[u8]) -> Result<()> {
        let (version, payload) = whole(Input(bytes).frame()?, versioned)?;
        match (list, version) {
            (List::Splits, 0) => self.offsets.push(whole(payload, split)?),
            (List::Writers, 1 | 2) => {
                let (prefix, is_pooling) = whole(payload, |input| writer(input, version))?;
                self.prefixes.push(prefix);
                self.pools_transactions |= is_pooling;
            }
            (List::Committables, 2) => self.pending.extend(whole(payload, committer)?),
            _ => return Err(Malformed::Foreign),
        }
        Ok(())
    }

    /// In order, with no repeats. `None` if there is nothing.
    pub fn tidied(mut self) -> Option<Self> {
        self.offsets.sort();
        for names in [&mut self.prefixes, &mut self.pending] {
            names.sort();
            names.dedup();
        }
        (self != Self::default()).then_some(self)
    }
}

fn whole<'a, T>(bytes: &'a [u8], parse: impl FnOnce(&mut Input<'a>) -> Result<T>) -> Result<T> {
    let mut input = Input(bytes);
    parse(&mut input)
        .and_then(|value| input.0.is_empty().then_some(value).ok_or(Malformed::Foreign))
}

fn versioned<'a>(input: &mut Input<'a>) -> Result<(i32, &'a [u8])> {
    Ok((input.int()?, input.frame()?))
}

/// A version, and then items of that version.
fn items(input: &mut Input, mut item: impl FnMut(&mut Input, i32) -> Result<()>) -> Result<()> {
    let version = input.int()?;
    input.each(|input| item(&mut Input(input.frame()?), version))
}

fn split(input: &mut Input) -> Result<Position> {
    let (topic, partition) = (input.text()?.into_owned(), input.count()? as i32);
    let (offset, _stopping) = (input.array().map(i64::from_be_bytes)?, input.take(8)?);
    let is_topic = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_kafkas = !topic.is_empty() && topic.chars().all(is_topic) && offset >= -3;
    is_kafkas.then_some(Position { topic, partition, offset }).ok_or(Malformed::Foreign)
}

/// The prefix, and whether the writer lists its own transactions, as only a pooling one does.
fn writer(input: &mut Input, version: i32) -> Result<(String, bool)> {
    let prefix = input.text()?.into_owned();
    if version < 2 {
        return Ok((prefix, false));
    }
    let (_subtasks, ownership) = (input.take(8)?, input.int()?);
    input.each(|input| input.short_frame().and(input.take(8)).map(drop))?;
    Ok((prefix, ownership == 1))
}

/// Checkpoints hold subtasks, which hold requests.
fn committer(input: &mut Input) -> Result<Vec<String>> {
    if !input.eat(&COMMITTER_MAGIC) {
        return Err(Malformed::Foreign);
    }
    let mut ids = Vec::new();
    items(input, |checkpoint, version| {
        let _id_and_subtasks = checkpoint.take(if version == 0 { 8 } else { 12 })?;
        items(checkpoint, |subtask, version| {
            let _index = subtask.take(if version == 0 { 0 } else { 4 })?;
            items(subtask, |request, _| {
                let (1, committable) = versioned(request)? else { return Err(Malformed::Foreign) };
                let id = whole(committable, |input| input.take(10).and(input.text()))?;
                ids.push(id.into_owned());
                Ok(())
            })
        })
    })?;
    Ok(ids)
}
