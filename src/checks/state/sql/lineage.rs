//! Traces each column of a SQL job back to the columns of its source tables.
//!
//! The planner names a column by its alias, or as `$f1`. Neither says what the column holds, and
//! both change with harmless edits of the query.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::LazyLock;

use regex::Regex;

use super::description::{Description, aliased, split};
use crate::graph::{JobGraph, Operator};
use crate::savepoint::OperatorId;

/// An expression that uses a column several times can double in length at each operator.
const MOST_TOKENS: usize = 500;

#[derive(Clone, Default, PartialEq)]
pub struct Expression(Vec<Token>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Text(String),
    Column { name: String, source: OperatorId },
}

type Columns = Vec<(String, Expression)>;

/// For each source, the old name of each column that has only been renamed.
pub type Renames = HashMap<(OperatorId, String), String>;

pub struct Lineage(HashMap<OperatorId, Columns>);

impl Lineage {
    pub fn of(graph: &JobGraph, renames: &Renames) -> Self {
        let mut lineage = Self(HashMap::new());
        for operator in &graph.operators {
            let columns = lineage.output(operator, renames);
            lineage.0.insert(operator.id, columns);
        }
        lineage
    }

    fn output(&self, operator: &Operator, renames: &Renames) -> Columns {
        let description = description_of(operator);
        if description.kind.ends_with("Scan") {
            let column = |name: &str| {
                let source = operator.id;
                let own = renames.get(&(source, name.to_owned())).map_or(name, String::as_str);
                (name.to_owned(), Expression(vec![Token::Column { name: own.into(), source }]))
            };
            return description.list("fields").into_iter().map(column).collect();
        }
        let inputs = self.inputs(operator);
        if description.get("select").is_none() || description.kind.ends_with("Join") {
            return inputs;
        }
        let items = description.list("select").into_iter().map(aliased);
        let columns = items.flat_map(|(expression, names)| {
            let expression = resolve(expression, &inputs);
            names.into_iter().map(move |name| (name.to_owned(), expression.clone()))
        });
        columns.collect()
    }

    /// The columns that an operator receives. The branches of a union have the same columns, so
    /// one of them is enough.
    pub fn inputs(&self, operator: &Operator) -> Columns {
        let columns = |input: Option<&OperatorId>| input.and_then(|id| self.0.get(id)).cloned();
        let mut all = columns(operator.inputs.first()).unwrap_or_default();
        let description = description_of(operator);
        if description.kind.ends_with("Join") && operator.inputs.len() > 1 {
            all.extend(columns(operator.inputs.last()).unwrap_or_default());
            // A join renames a column that both sides have.
            for ((name, _), own) in all.iter_mut().zip(description.list("select")) {
                *name = own.to_owned();
            }
        }
        all
    }
}

pub fn description_of(operator: &Operator) -> Description {
    operator.description.as_deref().map(Description::parse).unwrap_or_default()
}

/// Replaces the name of each column by what the column holds.
pub fn resolve(text: &str, columns: &Columns) -> Expression {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        // A literal, a number with its unit, a word with the sign that follows it, or anything else.
        Regex::new(r"(?s)'[^']*'|[0-9]+ (?:ms|s|min|h|d)\b|[\w$]+[(=]?|.").expect("a valid pattern")
    });
    let column = |name: &str| columns.iter().find(|(own, _)| own == name).map(|(_, it)| it);
    if let Some(expression) = column(text) {
        return expression.clone();
    }
    // The planner adds and removes casts by itself, and other checks compare the types.
    if let Some(inner) = text.strip_prefix("CAST(").and_then(|it| it.strip_suffix(')'))
        && let [value, _] = split(inner, " AS ")[..]
    {
        return resolve(value, columns);
    }
    let tokens = TOKEN.find_iter(text).flat_map(|token| match column(token.as_str()) {
        Some(expression) => expression.0.clone(),
        None => {
            vec![Token::Text(token.as_str().replace("_RETRACT(", "(").replace("$SUM0(", "SUM("))]
        }
    });
    Expression(tokens.take(MOST_TOKENS).collect())
}

impl Expression {
    /// The source columns that the expression reads.
    pub fn columns(&self) -> Self {
        let columns = self.0.iter().filter(|it| matches!(it, Token::Column { .. }));
        let mut columns = Vec::from_iter(columns.cloned());
        columns.sort();
        columns.dedup();
        Self(columns)
    }

    /// The parts that every version of Flink prints in the same way: the outermost function, the
    /// columns and the numbers.
    pub fn outline(&self) -> Self {
        let is_kept = |(at, token): &(usize, &Token)| match token {
            Token::Text(text) => *at == 0 || text.starts_with(|first: char| first.is_numeric()),
            Token::Column { .. } => true,
        };
        Self(self.0.iter().enumerate().filter(is_kept).map(|(_, it)| it.clone()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(Token::Text(text) | Token::Column { name: text, .. })| {
            f.write_str(text)
        })
    }
}

/// A column counts as renamed if it keeps its position, and neither of its names is in both tables.
/// That proves nothing where the source lists only the columns that the query uses.
pub fn renames(old: &JobGraph, new: &JobGraph) -> Renames {
    let mut renames = Renames::new();
    let scans = new.operators.iter().filter(|it| description_of(it).kind.ends_with("Scan"));
    for (before, after) in scans.filter_map(|it| Some((old.operator(it.id)?, it))) {
        let [old, new] = [before, after].map(description_of);
        if [&old, &new].iter().any(|it| it.get("table").is_some_and(|it| it.contains("project=[")))
        {
            continue;
        }
        let (old, new) = (old.list("fields"), new.list("fields"));
        let pairs = old.iter().zip(&new).filter(|(a, b)| !new.contains(a) && !old.contains(b));
        renames.extend(pairs.map(|(a, b)| ((after.id, b.to_string()), a.to_string())));
    }
    renames
}
