//! What all threads of a comparison have in common.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::fields::{Column, Fields};
use super::read::Input;
use super::rules::Rules;
use super::runs::{Budget, Store};
use crate::base::{Problem, Result, words};

pub struct Shared {
    pub rules: Rules,
    pub budget: Budget,
    pub fields: Fields,
    pub store: Store,
    pub pulse: Arc<Pulse>,
}

#[derive(Default)]
pub struct Pulse {
    /// How much of the present stage is done, and how much there is.
    pub done: AtomicU64,
    pub total: AtomicU64,
    /// The first reason to stop.
    pub halt: OnceLock<Problem>,
}

impl Shared {
    pub fn advance(&self, amount: u64) {
        self.pulse.done.fetch_add(amount, Relaxed);
    }

    pub fn go_on(&self) -> Result<()> {
        self.pulse.go_on()
    }

    pub fn column(&self, name: &str) -> Result<Column> {
        let column = self.fields.column(name, &self.rules);
        column.map_err(|cause| self.pulse.stop(Problem::new(cause)))
    }

    /// A file's own list of fields shows at once whether it can be compared.
    pub fn columns(&self, names: &[String], input: &Input) -> Result<Vec<Column>> {
        let columns = names.iter().map(|name| self.column(name)).collect::<Result<Vec<_>>>()?;
        let mut numbers = std::collections::HashSet::new();
        if let Some((name, _)) =
            names.iter().zip(&columns).find(|(_, it)| !numbers.insert(it.number))
        {
            return Err(input.refuse(format!("it has two columns named `{name}`")));
        }
        require(&self.rules, names, input).map(|()| columns)
    }
}

pub fn require(rules: &Rules, names: &[String], input: &Input) -> Result<()> {
    let is_there = |path: &&str| names.iter().any(|name| rules.inside(name, path).is_some());
    let Some(path) = rules.required().find(|path| !names.is_empty() && !is_there(path)) else {
        return Ok(());
    };
    let problem = input.refuse(format!("it has no column `{path}`"));
    let problem = problem.detail(words::clipped(&format!("it has {}", words::some_of(names)), 300));
    Err(suggesting(problem, path, names))
}

pub fn suggesting<'a>(
    mut problem: Problem,
    typed: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> Problem {
    let nearest = words::nearest(typed, names.into_iter().map(String::as_str));
    problem.hints.extend(nearest.map(|nearest| format!("did you mean `{nearest}`?")));
    problem
}

impl Pulse {
    pub fn begin(&self, total: u64) {
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub fn go_on(&self) -> Result<()> {
        self.halt.get().cloned().map_or(Ok(()), Err)
    }

    /// Returns the first reason.
    pub fn stop(&self, reason: Problem) -> Problem {
        self.halt.get_or_init(|| reason).clone()
    }
}
