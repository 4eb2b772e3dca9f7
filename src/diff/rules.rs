//! A comparison's options, checked and in the form in which they are used.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, Signed};

use super::interval::Bounds;
use super::number;
use super::runs::Budget;
use super::value::Reading;
use crate::base::{Problem, Result, words};
use crate::runbook::Comparison;

/// Each has a bit of its own in a column.
const MOST_KEYS: usize = 32;

pub struct Rules {
    pub asked: Comparison,
    pub reading: Reading,
    pub bounds: Bounds,
    pub memory: u64,
    tolerances: BTreeMap<String, Tolerance>,
}

pub enum Tolerance {
    Absolute(BigDecimal),
    /// Of the larger of the two.
    Percent(BigDecimal),
}

impl Rules {
    pub fn new(asked: Comparison) -> Result<Self> {
        if !(1..=MOST_KEYS).contains(&asked.key.len()) {
            return Err(Problem::new(format!("`key` takes from 1 to {MOST_KEYS} fields")));
        }
        if asked.last_by.is_some() && asked.last_by_offset {
            return Err(Problem::new("give `last-by` or `last-by-offset`, not both"));
        }
        let tolerance =
            |(field, text): (&String, &String)| Ok((field.clone(), Tolerance::parse(text)?));
        let tolerances = asked.tolerance.iter().map(tolerance).collect::<Result<_>>()?;
        let memory = asked.memory.as_deref().unwrap_or("1GiB").parse::<bytesize::ByteSize>().ok();
        let memory =
            memory.map(|size| size.0).filter(|bytes| *bytes >= Budget::LEAST).ok_or_else(|| {
                Problem::new(format!(
                    "`memory` takes a size of at least {}, like 256MiB",
                    words::size(Budget::LEAST)
                ))
            })?;
        Ok(Self {
            bounds: Bounds::new(&asked)?,
            reading: Reading::default(),
            memory,
            tolerances,
            asked,
        })
    }

    /// The fields that each record has to have: the key, then the interval's, then the version's.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        let Comparison { key, interval_field, last_by, .. } = &self.asked;
        key.iter().chain(interval_field).chain(last_by).map(String::as_str)
    }

    /// Every field that an option names, with that option.
    pub fn named(&self) -> Vec<(&'static str, &str)> {
        let asked = &self.asked;
        let lists: [(_, Vec<_>); 8] = [
            ("key", asked.key.iter().collect()),
            ("interval-field", asked.interval_field.iter().collect()),
            ("last-by", asked.last_by.iter().collect()),
            ("group-by", asked.group_by.iter().collect()),
            ("sum", asked.sum.iter().collect()),
            ("tolerance", asked.tolerance.keys().collect()),
            ("explain", asked.explain.keys().collect()),
            ("ignore", asked.ignore.iter().collect()),
        ];
        let each = lists
            .into_iter()
            .flat_map(|(option, list)| list.into_iter().map(move |it| (option, &**it)));
        each.collect()
    }

    pub fn keeps_last(&self) -> bool {
        self.asked.last_by.is_some() || self.asked.last_by_offset
    }

    /// What is left of `path` inside `field`: nothing, or a dot and more. A header's case means
    /// nothing, so beside CSV no name's does.
    pub fn inside<'p>(&self, field: &str, path: &'p str) -> Option<&'p str> {
        let (head, rest) = path.split_at_checked(field.len())?;
        let is_same = head == field || self.reading.is_untyped && head.eq_ignore_ascii_case(field);
        (is_same && (rest.is_empty() || rest.starts_with('.'))).then_some(rest)
    }

    pub fn is_ignored(&self, path: &str) -> bool {
        self.asked.ignore.iter().any(|ignored| self.inside(ignored, path).is_some())
    }

    pub fn explanation(&self, path: &str) -> Option<&String> {
        self.nearest(&self.asked.explain, path)
    }

    pub fn tolerance(&self, path: &str) -> Option<&Tolerance> {
        self.nearest(&self.tolerances, path)
    }

    /// A path comes after those that it lies in, so the last is the closest.
    fn nearest<'a, T>(&self, entries: &'a BTreeMap<String, T>, path: &str) -> Option<&'a T> {
        entries
            .iter()
            .rfind(|(field, _)| self.inside(field, path).is_some())
            .map(|(_, entry)| entry)
    }
}

impl Tolerance {
    fn parse(text: &str) -> Result<Self> {
        let (amount, kind): (_, fn(_) -> _) = match text.trim().strip_suffix('%') {
            Some(amount) => (amount, Self::Percent),
            None => (text, Self::Absolute),
        };
        let amount = number::parse(amount.trim()).filter(|amount| !amount.is_negative());
        amount.map(kind).ok_or_else(|| {
            Problem::new(format!("`{text}` is not a tolerance")).hint("write `0.01`, or `0.1%`")
        })
    }

    pub fn allows(&self, left: &BigDecimal, right: &BigDecimal) -> bool {
        let gap = (left - right).abs();
        match self {
            Self::Absolute(most) => gap <= *most,
            Self::Percent(most) => gap * 100 <= most * left.abs().max(right.abs()),
        }
    }
}
