//! The span of the interval field that is compared.

use std::ops::Range;

use jiff::Timestamp;

use super::report::Interval;
use super::value::{NUMBER, TIME, Value};
use super::{number, time};
use crate::base::{Problem, Result};
use crate::runbook::Comparison;

/// A time in nanoseconds, or a number in billionths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub is_time: bool,
    pub at: i128,
}

#[derive(Default)]
pub struct Bounds {
    from: Option<Point>,
    until: Option<Point>,
    warm_up: Option<Point>,
    settle: Option<Point>,
    /// An event time in milliseconds, which both jobs have passed.
    pub watermark: Option<i64>,
}

/// What one side's records span, and whether any had a number, and a time.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    span: Option<(i128, i128)>,
    kinds: [bool; 2],
}

impl Point {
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
    pub fn add(&mut self, Point { is_time, at }: Point) {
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
    pub fn new(asked: &Comparison) -> Result<Self> {
        let read = |name, text: &Option<String>, what, time: fn(&str) -> Option<i128>| {
            let Some(text) = text.as_deref().map(str::trim) else { return Ok(None) };
            if asked.interval_field.is_none() {
                return Err(Problem::new(format!("`{name}` needs `interval-field`")));
            }
            let point = Point::number(text).or(time(text).map(|at| Point { is_time: true, at }));
            let refusal =
                || Problem::new(format!("`{name}` takes a number, or {what}, and not `{text}`"));
            point.map(Some).ok_or_else(refusal)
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
            from: bound("from", &asked.from)?,
            until: bound("until", &asked.until)?,
            warm_up: span("warm-up", &asked.warm_up)?,
            settle: span("settle", &asked.settle)?,
            watermark: None,
        })
    }

    /// An end that is not given is that of what both sides cover.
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
        let given = |name, point: Option<Point>| match point {
            Some(point) if point.is_time != is_time && point.at != 0 && all.span.is_some() => {
                let kind = if is_time { "a time" } else { "a number" };
                Err(Problem::new(format!("`{field}` is {kind}, and `{name}` does not fit that")))
            }
            point => Ok(point.map(|point| point.at)),
        };
        // A side with no records covers nothing, and must not hide the other's.
        let spans = [left, right].into_iter().filter_map(|side| side.span);
        let (first, last) = spans.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).unwrap_or_default();
        // A number is an event time only if the watermark is among its values.
        let watermark = self
            .watermark
            .map(|ms| i128::from(ms) * if is_time { 1_000_000 } else { 1_000_000_000 });
        let last = watermark.filter(|at| is_time || *at >= first).map_or(last, |at| at.min(last));
        let from = given("from", self.from)?
            .unwrap_or(first + given("warm-up", self.warm_up)?.unwrap_or(0));
        let last = last - given("settle", self.settle)?.unwrap_or(0);
        let until = given("until", self.until)?;
        let show = |at| Point { is_time, at }.show();
        let interval = Interval {
            field: field.to_owned(),
            from: show(from),
            until: show(until.unwrap_or(last)),
            includes_until: until.is_none(),
        };
        Ok((from..until.unwrap_or(last + 1), interval))
    }
}
