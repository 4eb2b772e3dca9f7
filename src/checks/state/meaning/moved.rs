//! An operator that gets the id, and so the state, of another operator of the old job.
//!
//! An operator with no uid gets its id from its place in the graph, so two such operators that swap
//! places also swap their state.

use std::collections::HashMap;

use super::CHECK;
use crate::checks::Finding;
use crate::checks::state::assignment::{OldOperator, StateAssignment};
use crate::graph::Operator;

/// A fact by which an operator can be recognised in both builds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sign {
    Name,
    Class,
    Settings,
}

/// For each sign, the old operators that no longer have it, each with the operator that now has
/// its id.
pub struct Moves<'a>(HashMap<(Sign, &'a str), (&'a Operator, &'a Operator)>);

impl<'a> Moves<'a> {
    pub fn new(assignment: &StateAssignment<'a>) -> Self {
        let pairs = assignment.pairs().filter_map(|(old, new)| Some((old.in_old_graph?, new)));
        let signs = pairs.flat_map(|(old, new)| {
            changed_signs(old, new).map(move |(sign, before, _)| ((sign, before), (old, new)))
        });
        Self(signs.collect())
    }

    pub fn judge(&self, old: &OldOperator, new: &Operator) -> Option<Finding> {
        let old = old.in_old_graph?;
        let origin = changed_signs(old, new).find_map(|(sign, before, after)| {
            let (origin, successor) = self.0.get(&(sign, after))?;
            // The compiler numbers lambdas and anonymous classes, so their names can shift by one
            // without any move. That cannot look like two operators that swap.
            let is_swap = sign.of(successor) == before;
            let is_reliable = sign != Sign::Settings && new.uid.is_none() && !is_numbered(after);
            (is_swap || is_reliable).then_some(origin)
        })?;
        let describe = |it: &Operator| match old.name == new.name && old.class != new.class {
            true => format!("`{}` ({})", it.name, it.class),
            false => format!("`{}`", it.name),
        };
        let finding = CHECK.fail(format!(
            "{} would get the state of {}, because it now has that operator's id {:.8}. Its own \
             state is under the id {:.8}",
            describe(new),
            describe(old),
            old.id,
            origin.id
        ));
        Some(match (new.is_sql, &new.uid) {
            (true, _) => finding.hint("put the tables and the statements back in their old order"),
            (_, Some(_)) => finding.hint("give each operator its old uid back"),
            (_, None) => finding.hint(format!(
                "to keep its state, add `.setUidHash(\"{}\")` to {}",
                origin.id,
                describe(new)
            )),
        })
    }
}

impl Sign {
    fn of(self, operator: &Operator) -> &str {
        match self {
            Self::Name => &operator.name,
            Self::Class => &operator.class,
            Self::Settings => &operator.fingerprint,
        }
    }
}

fn changed_signs<'a>(
    old: &'a Operator,
    new: &'a Operator,
) -> impl Iterator<Item = (Sign, &'a str, &'a str)> {
    // The clauses of a SQL operator show more than its class does, and have their own check.
    let is_query = new.is_sql && !new.inputs.is_empty();
    let all = [Sign::Name, Sign::Class, Sign::Settings].into_iter().filter(move |_| !is_query);
    all.map(|sign| (sign, sign.of(old), sign.of(new))).filter(|(_, before, after)| before != after)
}

fn is_numbered(name: &str) -> bool {
    name.split('$')
        .skip(1)
        .any(|part| part.is_empty() || part.starts_with(|c: char| c.is_numeric()))
}
