//! The names of top-level fields. A record holds only their numbers.
//!
//! Numbers go by which thread is first, so nothing in a report may depend on them.

use std::collections::HashMap;
use std::sync::Mutex;

use super::rules::Rules;
use super::value::{self, Reading, Value};

const MOST_FIELDS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Column {
    pub number: usize,
    pub name_length: usize,
    pub reading: Reading,
    /// It is ignored, and nothing else needs it.
    pub is_dropped: bool,
    /// A bit for each of `Rules::required` that lies in it.
    pub required: u64,
}

#[derive(Default)]
pub struct Fields(Mutex<Known>);

#[derive(Default)]
struct Known {
    numbers: HashMap<String, usize>,
    names: Vec<String>,
}

impl Fields {
    pub fn column(&self, name: &str, rules: &Rules) -> Result<Column, String> {
        let folded = if rules.reading.is_untyped { name.to_ascii_lowercase() } else { name.into() };
        let Known { numbers, names } = &mut *self.0.lock().expect("no thread panics");
        if names.len() == MOST_FIELDS && !numbers.contains_key(&folded) {
            return Err(format!(
                "the inputs have more than the limit of {MOST_FIELDS} field names"
            ));
        }
        let number = *numbers.entry(folded).or_insert(names.len());
        match names.get_mut(number) {
            // Lower case sorts last, and is the likelier to be the schema's own spelling.
            Some(known) if **known < *name => name.clone_into(known),
            Some(_) => {}
            None => names.push(name.to_owned()),
        }
        let holds = |path: &str| rules.inside(name, path).is_some();
        let required = (0..).zip(rules.required()).filter(|(_, path)| holds(path));
        let is_needed =
            rules.named().iter().any(|(option, path)| *option != "ignore" && holds(path));
        let orders = [&rules.asked.interval_field, &rules.asked.last_by];
        Ok(Column {
            number,
            name_length: name.len(),
            reading: Reading {
                finds_dates: orders.into_iter().flatten().any(|it| holds(it)),
                ..rules.reading
            },
            is_dropped: rules.is_ignored(name) && !is_needed,
            required: required.map(|(bit, _)| 1 << bit).sum(),
        })
    }

    /// By number.
    pub fn names(&self) -> Vec<String> {
        self.0.lock().expect("no thread panics").names.clone()
    }
}

/// A record's fields, in the order of their numbers.
pub fn cells(mut body: &[u8]) -> impl Iterator<Item = (usize, Value<'_>)> {
    std::iter::from_fn(move || {
        (!body.is_empty())
            .then(|| (value::take_length(&mut body), Value(value::take_frame(&mut body))))
    })
}
