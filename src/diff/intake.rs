//! From a reader's cells to a record in a run. Each thread has an intake of its own.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::Shared;
use super::fields::{Column, cells};
use super::interval::{Coverage, Point};
use super::json::Parser;
use super::record::Record;
use super::report::{Account, EXAMPLES};
use super::runs::Filling;
use super::value::{self, Value};
use crate::base::{Problem, Result, words};

pub const LARGEST_RECORD: usize = 16 << 20;
/// How many paths inside fields are kept, to suggest one for a mistyped option.
const SUGGESTIONS: usize = 1000;

/// Where a record is: its side, its input's number, and its line, row or offset.
pub type Place = (usize, usize, u64);

/// The column in which a path lies: the length of its name, and where its value is.
type Found = (usize, Range<usize>);

/// What the reading has shown, apart from the records themselves.
#[derive(Default)]
pub struct Ledger {
    pub accounts: [Account; 2],
    pub coverage: [Coverage; 2],
    pub unreadable: BTreeSet<(Place, String)>,
    pub paths: BTreeSet<String>,
}

pub struct Intake<'a> {
    pub shared: &'a Shared,
    pub ledger: Ledger,
    filling: Filling,
    body: Vec<u8>,
    key: Vec<u8>,
    /// One above the last field's number, unless the fields have come out of order.
    next: Option<usize>,
    required: Vec<(&'a str, Option<Found>)>,
    names: Vec<String>,
    /// Paths that an option names, and that this thread has not met yet.
    unmet: Vec<&'a str>,
    /// The last JSON record's fields, since the next is likely to have the same.
    layout: Vec<(Vec<u8>, Column)>,
    columns: HashMap<Vec<u8>, Column>,
}

impl Ledger {
    pub fn merge(&mut self, other: Self) {
        for side in 0..2 {
            self.accounts[side] += other.accounts[side];
            self.coverage[side].merge(other.coverage[side]);
        }
        other.unreadable.into_iter().for_each(|(place, cause)| self.example(place, cause));
        self.paths.extend(other.paths);
    }

    fn example(&mut self, place: Place, cause: String) {
        self.unreadable.insert((place, cause));
        if self.unreadable.len() > EXAMPLES {
            self.unreadable.pop_last();
        }
    }
}

impl<'a> Intake<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let named = shared.rules.named().into_iter().map(|(_, path)| path);
        Self {
            shared,
            ledger: Ledger::default(),
            filling: Filling::default(),
            body: Vec::new(),
            key: Vec::new(),
            next: Some(0),
            required: shared.rules.required().map(|path| (path, None)).collect(),
            names: Vec::new(),
            unmet: named.filter(|path| path.contains('.')).collect(),
            layout: Vec::new(),
            columns: HashMap::new(),
        }
    }

    /// `fill` adds the record's cells, or says why it cannot be read.
    #[inline]
    pub fn record(
        &mut self,
        place: Place,
        fill: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<()> {
        self.versioned(place, None, false, fill)
    }

    #[inline]
    pub fn versioned(
        &mut self,
        place: Place,
        version: Option<i128>,
        is_tombstone: bool,
        fill: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<()> {
        self.body.clear();
        self.required.iter_mut().for_each(|(_, found)| *found = None);
        self.next = Some(0);
        self.ledger.accounts[place.0].read += 1;
        if let Err(cause) = fill(self).and_then(|()| self.keep(place.0, version, is_tombstone)) {
            self.ledger.accounts[place.0].unreadable += 1;
            self.ledger.example(place, words::clipped(&cause, 300));
        }
        if self.filling.is_full(&self.shared.budget) { self.flush() } else { Ok(()) }
    }

    #[inline]
    pub fn cell(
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
        self.next = self.next.filter(|next| *next <= column.number).map(|_| column.number + 1);
        let mut bits = column.required;
        while bits != 0 {
            let (_, found) = &mut self.required[bits.trailing_zeros() as usize];
            // Of `a` and `a.b`, which can both be columns, the longer name wins.
            if found.as_ref().is_none_or(|(length, _)| *length < column.name_length) {
                *found = Some((column.name_length, start..self.body.len()));
            }
            bits &= bits - 1;
        }
        Ok(())
    }

    /// Adds the members of a JSON object, which is valid UTF-8.
    #[inline]
    pub fn object(&mut self, text: &[u8]) -> Result<(), String> {
        let (mut parser, mut index) = (Parser::new(text), 0);
        parser.members(|name, parser| {
            let column = match self.layout.get(index) {
                Some((known, column)) if known == name => *column,
                _ => self.learn(index, name)?,
            };
            index += 1;
            self.cell(&column, |out| parser.put(out, column.reading, 1))
        })?;
        parser.end()
    }

    pub fn flush(&mut self) -> Result<()> {
        let added = self.shared.store.add(&mut self.filling, &self.shared.budget);
        added.map_err(|error| {
            Problem::io("spill to", &std::env::temp_dir())(error).hint("TMPDIR chooses that folder")
        })
    }

    #[cold]
    fn learn(&mut self, index: usize, name: &[u8]) -> Result<Column, String> {
        let column = match self.columns.get(name) {
            Some(column) => *column,
            None => {
                let column = self.shared.column(&String::from_utf8_lossy(name));
                *self.columns.entry(name.to_owned()).or_insert(column.map_err(|it| it.message)?)
            }
        };
        match self.layout.get_mut(index) {
            Some(slot) => {
                name.clone_into(&mut slot.0);
                slot.1 = column;
            }
            None => self.layout.push((name.to_owned(), column)),
        }
        Ok(column)
    }

    #[inline]
    fn keep(
        &mut self,
        side: usize,
        mut version: Option<i128>,
        is_tombstone: bool,
    ) -> Result<(), String> {
        if self.body.len() > LARGEST_RECORD {
            return Err(format!("it is over the limit of {}", words::size(LARGEST_RECORD as u64)));
        }
        let asked = &self.shared.rules.asked;
        let mut values = self.required.iter().map(|(path, found)| {
            let value = found
                .as_ref()
                .and_then(|(length, at)| Value(&self.body[at.clone()]).at(&path[*length..]));
            value.map(|value| (path, value)).ok_or_else(|| format!("it has no `{path}`"))
        });
        self.key.clear();
        for value in values.by_ref().take(asked.key.len()) {
            value::put_frame(&mut self.key, value?.1.0);
        }
        let mut next_point = |is_asked: bool| {
            let Some((path, value)) =
                values.by_ref().take(usize::from(is_asked && !is_tombstone)).next().transpose()?
            else {
                return Ok(None);
            };
            Point::of(value).map(Some).ok_or_else(|| {
                format!(
                    "`{path}` is {}, which is no number, and no time with the year first",
                    value.json()
                )
            })
        };
        let point = next_point(asked.interval_field.is_some())?;
        version = next_point(asked.last_by.is_some())?.map(|point| point.at).or(version);
        if self.next.is_none() {
            self.sort()?;
        }
        if !self.unmet.is_empty() {
            self.look_for_paths();
        }
        point.into_iter().for_each(|point| self.ledger.coverage[side].add(point));
        let (key, body, point) = (&self.key, &self.body, point.map(|point| point.at));
        self.filling.push(&Record { side, is_tombstone, key, point, version, body });
        Ok(())
    }

    fn sort(&mut self) -> Result<(), String> {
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
                let before = self.unmet.len();
                self.unmet.retain(|unmet| self.shared.rules.inside(unmet, path) != Some(""));
                if self.unmet.len() < before || self.ledger.paths.len() < SUGGESTIONS {
                    self.ledger.paths.insert(path.to_owned());
                }
            });
        }
    }
}
