//! Where two records with the same key differ. Most never get here, since their bytes are equal.

use std::collections::BTreeMap;

use super::fields::cells;
use super::number;
use super::rules::Rules;
use super::value::{LIST, OBJECT, Value};

/// A path, and the value on each side, where it has one.
pub type Gap<'a> = (String, [Option<Value<'a>>; 2]);

/// In the order of their paths. `names` are the fields' by number.
pub fn gaps<'a>(rules: &Rules, names: &[String], bodies: [&'a [u8]; 2]) -> Vec<Gap<'a>> {
    let mut gaps = Vec::new();
    let [mut left, mut right] = bodies.map(|body| cells(body).peekable());
    while let Some(number) = left.peek().into_iter().chain(right.peek()).map(|cell| cell.0).min() {
        let values = [&mut left, &mut right].map(|side| side.next_if(|cell| cell.0 == number));
        descend(rules, &names[number], values.map(|cell| Some(cell?.1)), &mut gaps);
    }
    gaps.sort_by(|a, b| a.0.cmp(&b.0));
    gaps
}

fn descend<'a>(rules: &Rules, path: &str, values: [Option<Value<'a>>; 2], gaps: &mut Vec<Gap<'a>>) {
    if values[0] == values[1] || rules.is_ignored(path) {
        return;
    }
    let [Some(left), Some(right)] = values else { return gaps.push((path.to_owned(), values)) };
    match (left.tag(), right.tag()) {
        (OBJECT, OBJECT) => {
            let mut members: BTreeMap<_, [_; 2]> = BTreeMap::new();
            for (side, object) in [left, right].into_iter().enumerate() {
                object
                    .members()
                    .for_each(|(name, value)| members.entry(name).or_default()[side] = Some(value));
            }
            for (name, values) in members {
                descend(rules, &format!("{path}.{name}"), values, gaps);
            }
        }
        (LIST, LIST) if left.items().count() == right.items().count() => {
            for (left, right) in left.items().zip(right.items()) {
                descend(rules, path, [Some(left), Some(right)], gaps);
            }
        }
        _ => {
            let is_near = rules.tolerance(path).and_then(|tolerance| {
                Some(tolerance.allows(&number::decimal(left)?, &number::decimal(right)?))
            });
            gaps.extend((is_near != Some(true)).then(|| (path.to_owned(), values)));
        }
    }
}
