//! The options of a comparison, validated and parsed.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, Signed};

use super::chunks::MemoryBudget;
use super::interval::Bounds;
use super::number;
use super::value::TypeInference;
use crate::base::{Problem, Result, words};
use crate::runbook::Comparison;

/// The number of key fields is limited, because each one needs a bit in `Column::required`.
const MAX_KEY_FIELDS: usize = 32;

pub struct Rules {
    pub options: Comparison,
    pub inference: TypeInference,
    pub bounds: Bounds,
    pub memory: u64,
    tolerances: BTreeMap<String, Tolerance>,
}

pub enum Tolerance {
    Absolute(BigDecimal),
    /// A percentage of the larger of the two numbers.
    Percent(BigDecimal),
}

impl Rules {
    pub fn new(options: Comparison) -> Result<Self> {
        if !(1..=MAX_KEY_FIELDS).contains(&options.key.len()) {
            return Err(Problem::new(format!(
                "`key` must have between 1 and {MAX_KEY_FIELDS} fields"
            )));
        }
        if options.last_by.is_some() && options.last_by_offset {
            return Err(Problem::new("give `last-by` or `last-by-offset`, not both"));
        }
        let tolerance =
            |(field, text): (&String, &String)| Ok((field.clone(), Tolerance::parse(text)?));
        let tolerances = options.tolerance.iter().map(tolerance).collect::<Result<_>>()?;
        let memory = options.memory.as_deref().unwrap_or("1GiB").parse::<bytesize::ByteSize>().ok();
        let memory = memory
            .map(|size| size.0)
            .filter(|bytes| *bytes >= MemoryBudget::MIN_BYTES)
            .ok_or_else(|| {
                Problem::new(format!(
                    "`memory` must be a size of at least {}, such as 256MiB",
                    words::size(MemoryBudget::MIN_BYTES)
                ))
            })?;
        Ok(Self {
            bounds: Bounds::new(&options)?,
            inference: TypeInference::default(),
            memory,
            tolerances,
            options,
        })
    }

    /// The fields that every record must have, in this order: the key fields, the interval field,
    /// and the `last-by` field.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        let Comparison { key, interval_field, last_by, .. } = &self.options;
        key.iter().chain(interval_field).chain(last_by).map(String::as_str)
    }

    /// Returns every field that an option names, together with the name of that option.
    pub fn named_fields(&self) -> Vec<(&'static str, &str)> {
        let options = &self.options;
        let lists: [(_, Vec<_>); 8] = [
            ("key", options.key.iter().collect()),
            ("interval-field", options.interval_field.iter().collect()),
            ("last-by", options.last_by.iter().collect()),
            ("group-by", options.group_by.iter().collect()),
            ("sum", options.sum.iter().collect()),
            ("tolerance", options.tolerance.keys().collect()),
            ("explain", options.explain.keys().collect()),
            ("ignore", options.ignore.iter().collect()),
        ];
        let each = lists
            .into_iter()
            .flat_map(|(option, list)| list.into_iter().map(move |it| (option, &**it)));
        each.collect()
    }

    pub fn keeps_last(&self) -> bool {
        self.options.last_by.is_some() || self.options.last_by_offset
    }

    /// If `path` is `field` or is nested in `field`, returns the rest of the path, which is empty
    /// or starts with a dot. The case of a CSV header has no meaning, so case is ignored if either
    /// side has CSV.
    pub fn path_within<'p>(&self, field: &str, path: &'p str) -> Option<&'p str> {
        let (head, rest) = path.split_at_checked(field.len())?;
        let is_same =
            head == field || self.inference.is_untyped && head.eq_ignore_ascii_case(field);
        (is_same && (rest.is_empty() || rest.starts_with('.'))).then_some(rest)
    }

    pub fn is_ignored(&self, path: &str) -> bool {
        self.options.ignore.iter().any(|ignored| self.path_within(ignored, path).is_some())
    }

    pub fn explanation(&self, path: &str) -> Option<&String> {
        self.innermost(&self.options.explain, path)
    }

    pub fn tolerance(&self, path: &str) -> Option<&Tolerance> {
        self.innermost(&self.tolerances, path)
    }

    /// Returns the entry of the innermost field that contains `path`. A path sorts after the paths
    /// that contain it, so the last match is the innermost.
    fn innermost<'a, T>(&self, entries: &'a BTreeMap<String, T>, path: &str) -> Option<&'a T> {
        entries
            .iter()
            .rfind(|(field, _)| self.path_within(field, path).is_some())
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
            Problem::new(format!("`{text}` is not a valid tolerance"))
                .hint("write a number such as `0.01`, or a percentage such as `0.1%`")
        })
    }

    pub fn allows(&self, left: &BigDecimal, right: &BigDecimal) -> bool {
        let difference = (left - right).abs();
        match self {
            Self::Absolute(limit) => difference <= *limit,
            Self::Percent(limit) => difference * 100 <= limit * left.abs().max(right.abs()),
        }
    }
}
