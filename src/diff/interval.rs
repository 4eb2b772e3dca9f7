//! Chooses the range of values of the interval field that is compared.

use std::ops::Range;

use jiff::Timestamp;

use super::report::Interval;
use super::value::{NUMBER, TIME, Value};
use super::{number, time};
use crate::base::{Problem, Result};
use crate::runbook::Comparison;

/// A time in nanoseconds, or a number in billionths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeOrNumber {
    pub is_time: bool,
    pub at: i128,
}

#[derive(Default)]
pub struct Bounds {
    from: Option<TimeOrNumber>,
    until: Option<TimeOrNumber>,
    warm_up: Option<TimeOrNumber>,
    settle: Option<TimeOrNumber>,
    /// The watermark that both jobs have passed, as an event time in milliseconds.
    pub watermark: Option<i64>,
}

/// The values of the interval field that one side has.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    /// The lowest and the highest value.
    span: Option<(i128, i128)>,
    /// Whether any value was a number, and whether any value was a time.
    kinds: [bool; 2],
}

impl TimeOrNumber {
    pub fn of(value: Value) -> Option<Self> {
        match value.tag() {
            TIME => Some(Self { is_time: true, at: value.nanoseconds() }),
            NUMBER => Some(Self { is_time: false, at: number::billionths(value.text())? }),
            _ => None,
        }
    }

    fn number(text: &str) -> Option<Self> {
        let mut value = Vec::new();
        number::put(&mut value, text.as_bytes()).then(|| Self::of(Value(&value)))?
    }

    fn show(self) -> String {
        match Timestamp::from_nanosecond(self.at) {
            Ok(at) if self.is_time => at.to_string(),
            _ => number::show(&self.at.to_string(), -9),
        }
    }
}

impl Coverage {
    pub fn add(&mut self, TimeOrNumber { is_time, at }: TimeOrNumber) {
        self.merge(Self { span: Some((at, at)), kinds: [!is_time, is_time] });
    }

    pub fn merge(&mut self, other: Self) {
        let spans = self.span.into_iter().chain(other.span);
        self.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.kinds = [0, 1].map(|kind| self.kinds[kind] || other.kinds[kind]);
    }

    pub fn has_both_kinds(self) -> bool {
        self.kinds == [true; 2]
    }
}

impl Bounds {
    pub fn new(options: &Comparison) -> Result<Self> {
        let read = |name, text: &Option<String>, what, time: fn(&str) -> Option<i128>| {
            let Some(text) = text.as_deref().map(str::trim) else { return Ok(None) };
            if options.interval_field.is_none() {
                return Err(Problem::new(format!("`{name}` needs `interval-field`")));
            }
            let point = TimeOrNumber::number(text)
                .or(time(text).map(|at| TimeOrNumber { is_time: true, at }));
            let invalid =
                || Problem::new(format!("`{name}` must be a number or {what}, but it is `{text}`"));
            point.map(Some).ok_or_else(invalid)
        };
        let bound = |name, text| {
            read(name, text, "a time like 2026-03-02T10:00:00Z", |it| time::parse(it.as_bytes()))
        };
        let span = |name, text| {
            read(name, text, "a duration like 5m", |it| {
                Some(humantime::parse_duration(it).ok()?.as_nanos() as i128)
            })
        };
        Ok(Self {
            from: bound("from", &options.from)?,
            until: bound("until", &options.until)?,
            warm_up: span("warm-up", &options.warm_up)?,
            settle: span("settle", &options.settle)?,
            watermark: None,
        })
    }

    /// Chooses the interval. A start or an end that is not given is taken from the range that both
    /// sides cover.
    pub fn choose(
        &self,
        field: &str,
        [left, right]: [Coverage; 2],
    ) -> Result<(Range<i128>, Interval)> {
        let mut all = left;
        all.merge(right);
        if all.has_both_kinds() {
            return Err(Problem::new(format!(
                "`{field}` is a number in some records, and a time in others"
            )));
        }
        let is_time = all.kinds[1];
        let given = |name, point: Option<TimeOrNumber>| match point {
            Some(point) if point.is_time != is_time && point.at != 0 && all.span.is_some() => {
                let kind = if is_time { "a time" } else { "a number" };
                Err(Problem::new(format!(
                    "`{name}` has the wrong type for the field `{field}`, which is {kind}"
                )))
            }
            point => Ok(point.map(|point| point.at)),
        };
        // A side with no records is left out here. Otherwise the interval would be empty, and the
        // records of the other side would not be reported.
        let spans = [left, right].into_iter().filter_map(|side| side.span);
        let (first, last) = spans.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).unwrap_or_default();
        // A numeric field is treated as an event time only if the watermark is within the range of
        // its values.
        let watermark = self
            .watermark
            .map(|ms| i128::from(ms) * if is_time { 1_000_000 } else { 1_000_000_000 });
        let last = watermark.filter(|at| is_time || *at >= first).map_or(last, |at| at.min(last));
        let from = given("from", self.from)?
            .unwrap_or(first + given("warm-up", self.warm_up)?.unwrap_or(0));
        let last = last - given("settle", self.settle)?.unwrap_or(0);
        let until = given("until", self.until)?;
        let show = |at| TimeOrNumber { is_time, at }.show();
        let interval = Interval {
            field: field.to_owned(),
            from: show(from),
            until: show(until.unwrap_or(last)),
            includes_until: until.is_none(),
        };
        Ok((from..until.unwrap_or(last + 1), interval))
    }
}
