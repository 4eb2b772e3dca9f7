//! Encodes the cells that a reader has parsed as a record, and adds that record to a chunk. Each
//! thread has its own encoder.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::SharedDiffState;
use super::chunks::ChunkBuffer;
use super::fields::{Column, cells};
use super::interval::{Coverage, TimeOrNumber};
use super::json::Parser;
use super::record::EncodedRecord;
use super::report::{EXAMPLES, SideRecordCounts};
use super::value::{self, Value};
use crate::base::{Problem, Result, words};

pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The most paths of nested fields that are kept. They are used to suggest a name when an option
/// names an unknown field.
const MAX_KNOWN_PATHS: usize = 1000;

/// The position of a record: its side, the index of its input, and its line, row or offset.
pub type RecordPosition = (usize, usize, u64);

/// The column that contains a required field: the length of the column's name, and the position of
/// the column's value in the record's body.
type ColumnMatch = (usize, Range<usize>);

/// What the read stage has found out, apart from the records themselves.
#[derive(Default)]
pub struct ReadSummary {
    pub record_counts: [SideRecordCounts; 2],
    pub coverage: [Coverage; 2],
    pub unreadable: BTreeSet<(RecordPosition, String)>,
    pub paths: BTreeSet<String>,
}

pub struct RecordEncoder<'a> {
    pub shared: &'a SharedDiffState,
    pub summary: ReadSummary,
    chunk_buffer: ChunkBuffer,
    body: Vec<u8>,
    key: Vec<u8>,
    /// The number of the previous field plus one. It is `None` once the fields have arrived out of
    /// order, and then they have to be sorted.
    next_field: Option<usize>,
    required: Vec<(&'a str, Option<ColumnMatch>)>,
    names: Vec<String>,
    /// The nested paths that an option names and that this thread has not seen in a record yet.
    unseen_paths: Vec<&'a str>,
    /// The fields of the previous JSON record. The next record is likely to have the same fields in
    /// the same order.
    previous_fields: Vec<(Vec<u8>, Column)>,
    columns: HashMap<Vec<u8>, Column>,
}

impl ReadSummary {
    pub fn merge(&mut self, other: Self) {
        for side in 0..2 {
            self.record_counts[side] += other.record_counts[side];
            self.coverage[side].merge(other.coverage[side]);
        }
        other
            .unreadable
            .into_iter()
            .for_each(|(position, cause)| self.add_unreadable(position, cause));
        self.paths.extend(other.paths);
    }

    fn add_unreadable(&mut self, position: RecordPosition, cause: String) {
        self.unreadable.insert((position, cause));
        if self.unreadable.len() > EXAMPLES {
            self.unreadable.pop_last();
        }
    }
}

impl<'a> RecordEncoder<'a> {
    pub fn new(shared: &'a SharedDiffState) -> Self {
        let named_fields = shared.rules.named_fields().into_iter().map(|(_, path)| path);
        Self {
            shared,
            summary: ReadSummary::default(),
            chunk_buffer: ChunkBuffer::default(),
            body: Vec::new(),
            key: Vec::new(),
            next_field: Some(0),
            required: shared.rules.required().map(|path| (path, None)).collect(),
            names: Vec::new(),
            unseen_paths: named_fields.filter(|path| path.contains('.')).collect(),
            previous_fields: Vec::new(),
            columns: HashMap::new(),
        }
    }

    /// Adds one record. `fill` adds the record's cells, or returns the reason why the record cannot
    /// be read.
    #[inline]
    pub fn add_record(
        &mut self,
        position: RecordPosition,
        fill: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<()> {
        self.add_versioned_record(position, None, false, fill)
    }

    #[inline]
    pub fn add_versioned_record(
        &mut self,
        position: RecordPosition,
        version: Option<i128>,
        is_tombstone: bool,
        fill: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<()> {
        self.body.clear();
        self.required.iter_mut().for_each(|(_, found)| *found = None);
        self.next_field = Some(0);
        self.summary.record_counts[position.0].read += 1;
        if let Err(cause) =
            fill(self).and_then(|()| self.finish_record(position.0, version, is_tombstone))
        {
            self.summary.record_counts[position.0].unreadable += 1;
            self.summary.add_unreadable(position, words::clipped(&cause, 300));
        }
        if self.chunk_buffer.is_full(&self.shared.budget) { self.flush() } else { Ok(()) }
    }

    #[inline]
    pub fn add_cell(
        &mut self,
        column: &Column,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), String> {
        let before = self.body.len();
        value::put_length(&mut self.body, column.number);
        let start = value::framed(&mut self.body, write)?;
        if column.is_dropped {
            self.body.truncate(before);
            return Ok(());
        }
        self.next_field =
            self.next_field.filter(|next| *next <= column.number).map(|_| column.number + 1);
        let mut bits = column.required;
        while bits != 0 {
            let (_, found) = &mut self.required[bits.trailing_zeros() as usize];
            // Both `a` and `a.b` can be columns. If both contain the path, the column with the
            // longer name is used.
            if found.as_ref().is_none_or(|(length, _)| *length < column.name_length) {
                *found = Some((column.name_length, start..self.body.len()));
            }
            bits &= bits - 1;
        }
        Ok(())
    }

    /// Adds the members of a JSON object as cells. `text` must be valid UTF-8.
    #[inline]
    pub fn add_object(&mut self, text: &[u8]) -> Result<(), String> {
        let (mut parser, mut index) = (Parser::new(text), 0);
        parser.members(|name, parser| {
            let column = match self.previous_fields.get(index) {
                Some((known, column)) if known == name => *column,
                _ => self.look_up_column(index, name)?,
            };
            index += 1;
            self.add_cell(&column, |out| parser.put(out, column.inference, 1))
        })?;
        parser.end()
    }

    pub fn flush(&mut self) -> Result<()> {
        let added = self.shared.store.add(&mut self.chunk_buffer, &self.shared.budget);
        added.map_err(|error| {
            Problem::io("spill to", &std::env::temp_dir())(error)
                .hint("set TMPDIR to use another folder")
        })
    }

    #[cold]
    fn look_up_column(&mut self, index: usize, name: &[u8]) -> Result<Column, String> {
        let column = match self.columns.get(name) {
            Some(column) => *column,
            None => {
                let column = self.shared.column(&String::from_utf8_lossy(name));
                *self.columns.entry(name.to_owned()).or_insert(column.map_err(|it| it.message)?)
            }
        };
        match self.previous_fields.get_mut(index) {
            Some(slot) => {
                name.clone_into(&mut slot.0);
                slot.1 = column;
            }
            None => self.previous_fields.push((name.to_owned(), column)),
        }
        Ok(column)
    }

    #[inline]
    fn finish_record(
        &mut self,
        side: usize,
        mut version: Option<i128>,
        is_tombstone: bool,
    ) -> Result<(), String> {
        if self.body.len() > MAX_RECORD_BYTES {
            return Err(format!(
                "the record is over the limit of {}",
                words::size(MAX_RECORD_BYTES as u64)
            ));
        }
        let options = &self.shared.rules.options;
        let mut values = self.required.iter().map(|(path, found)| {
            let value = found
                .as_ref()
                .and_then(|(length, at)| Value(&self.body[at.clone()]).at(&path[*length..]));
            value.map(|value| (path, value)).ok_or_else(|| format!("it has no `{path}`"))
        });
        self.key.clear();
        for value in values.by_ref().take(options.key.len()) {
            value::put_frame(&mut self.key, value?.1.0);
        }
        let mut next_point = |is_required: bool| {
            let Some((path, value)) = values
                .by_ref()
                .take(usize::from(is_required && !is_tombstone))
                .next()
                .transpose()?
            else {
                return Ok(None);
            };
            TimeOrNumber::of(value).map(Some).ok_or_else(|| {
                format!(
                    "`{path}` is {}, which is neither a number nor a time that starts \
                     with the year",
                    value.json()
                )
            })
        };
        let point = next_point(options.interval_field.is_some())?;
        version = next_point(options.last_by.is_some())?.map(|point| point.at).or(version);
        if self.next_field.is_none() {
            self.sort_fields()?;
        }
        if !self.unseen_paths.is_empty() {
            self.look_for_paths();
        }
        point.into_iter().for_each(|point| self.summary.coverage[side].add(point));
        let (key, body, point) = (&self.key, &self.body, point.map(|point| point.at));
        self.chunk_buffer.push(&EncodedRecord { side, is_tombstone, key, point, version, body });
        Ok(())
    }

    fn sort_fields(&mut self) -> Result<(), String> {
        let mut cells: Vec<_> = cells(&self.body).collect();
        cells.sort_unstable_by_key(|(number, _)| *number);
        if let Some(pair) = cells.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!(
                "the field `{}` is there twice",
                self.shared.fields.names()[pair[0].0].to_lowercase()
            ));
        }
        let mut sorted = Vec::with_capacity(self.body.len());
        for (number, value) in cells {
            value::put_length(&mut sorted, number);
            value::put_frame(&mut sorted, value.0);
        }
        self.body = sorted;
        Ok(())
    }

    #[cold]
    fn look_for_paths(&mut self) {
        for (number, value) in cells(&self.body) {
            if number >= self.names.len() {
                self.names = self.shared.fields.names();
            }
            value.each_path(&self.names[number], &mut |path| {
                let before = self.unseen_paths.len();
                self.unseen_paths.retain(|unseen_paths| {
                    self.shared.rules.path_within(unseen_paths, path) != Some("")
                });
                if self.unseen_paths.len() < before || self.summary.paths.len() < MAX_KNOWN_PATHS {
                    self.summary.paths.insert(path.to_owned());
                }
            });
        }
    }
}
