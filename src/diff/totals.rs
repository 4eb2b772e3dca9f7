//! Counts and exact sums for each group, so that one group's gain cannot hide another's loss.

use std::collections::HashMap;

use bigdecimal::BigDecimal;

use super::fields::cells;
use super::number;
use super::report::Group;
use super::rules::Rules;
use super::value::{self, NULL, TEXT, Value};
use crate::base::{Problem, Result, words};

const MOST_GROUPS: usize = 100_000;

/// Where the grouping and the summed fields can lie: each column's number, and the rest of the path.
pub struct Recipe<'a> {
    groups: Vec<Vec<(usize, &'a str)>>,
    sums: Vec<Vec<(usize, &'a str)>>,
}

#[derive(Default)]
pub struct Totals {
    groups: HashMap<Vec<u8>, [Total; 2]>,
    /// The first summed field that has something else than a number, and the lowest such value.
    no_number: Option<(usize, String)>,
}

#[derive(Clone, Default)]
struct Total {
    records: u64,
    sums: Vec<BigDecimal>,
}

impl<'a> Recipe<'a> {
    /// `None` if no totals are asked for.
    pub fn new(rules: &'a Rules, names: &[String]) -> Option<Self> {
        let places = |path: &'a String| {
            let places = names.iter().enumerate();
            places.filter_map(|(number, name)| Some((number, rules.inside(name, path)?))).collect()
        };
        let [groups, sums] = [&rules.asked.group_by, &rules.asked.sum]
            .map(|list| Vec::from_iter(list.iter().map(places)));
        (groups.len() + sums.len() > 0).then_some(Self { groups, sums })
    }
}

impl Totals {
    pub fn add(&mut self, recipe: &Recipe, side: usize, body: &[u8]) {
        let find = |places: &Vec<(usize, &str)>| {
            let at = |(number, rest): &(usize, &str)| {
                cells(body).find(|cell| cell.0 == *number)?.1.at(rest)
            };
            places.iter().find_map(at).unwrap_or(Value(&[NULL]))
        };
        let mut group = Vec::new();
        recipe.groups.iter().for_each(|places| value::put_frame(&mut group, find(places).0));
        let total = &mut self.groups.entry(group).or_default()[side];
        total.records += 1;
        total.sums.resize(recipe.sums.len(), BigDecimal::default());
        for (index, value) in recipe.sums.iter().map(find).enumerate() {
            match number::decimal(value) {
                Some(number) => total.sums[index] += number,
                None if matches!(value.0, [NULL] | [TEXT]) => {}
                None => {
                    self.no_number =
                        self.no_number.take().into_iter().chain([(index, value.json())]).min()
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        for (group, totals) in other.groups {
            for (own, other) in self.groups.entry(group).or_default().iter_mut().zip(totals) {
                own.records += other.records;
                own.sums.resize(own.sums.len().max(other.sums.len()), BigDecimal::default());
                own.sums.iter_mut().zip(other.sums).for_each(|(own, other)| *own += other);
            }
        }
        self.no_number = self.no_number.take().into_iter().chain(other.no_number).min();
        if self.groups.len() > MOST_GROUPS {
            return Err(Problem::new(format!(
                "`group-by` makes more than the limit of {MOST_GROUPS} groups"
            )));
        }
        Ok(())
    }

    pub fn report(self, rules: &Rules) -> Result<Vec<Group>> {
        let asked = &rules.asked;
        if let Some((index, value)) = self.no_number {
            let (field, value) = (&asked.sum[index], words::clipped(&value, 80));
            return Err(Problem::new(format!("`{field}` cannot be summed: a record has {value}")));
        }
        let mut groups = Vec::from_iter(self.groups);
        groups.sort_by(|a, b| a.0.cmp(&b.0));
        let group = |(group, totals): (Vec<u8>, [Total; 2])| {
            let mut differs = totals[0].records != totals[1].records;
            let sums = asked.sum.iter().enumerate().map(|(index, field)| {
                let [left, right] =
                    totals.each_ref().map(|it| it.sums.get(index).cloned().unwrap_or_default());
                let is_near = rules.tolerance(field).is_some_and(|it| it.allows(&left, &right));
                differs |= left != right && !is_near && rules.explanation(field).is_none();
                (field.clone(), [left, right].map(|sum| sum.normalized().to_plain_string()).into())
            });
            let sums = sums.collect();
            let names = asked.group_by.iter().map(String::as_str);
            let group = value::object(names.zip(value::frames(&group).map(Value)));
            Group { group, records: totals.map(|total| total.records).into(), sums, differs }
        };
        Ok(groups.into_iter().map(group).collect())
    }
}
