//! The same comparison as a Flink batch job: the task that it is given, and its counters as a report.
//!
//! The job is `probe/flinkup/Diff.java`. This machine lists the files and reads their headers, so
//! the two engines cannot disagree about those.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::read::{Access, Dialect, Input, Packing, Side};
use super::report::{Account, Counts, Report};
use super::rules::Rules;
use super::shared::{require, suggesting};
use super::tally;
use crate::base::{Problem, Result, words};
use crate::runbook::FileFormat;
use crate::storage::{Location, Storage};

/// Plain JSON Lines can be cut anywhere. Any other file is one task's.
const SPLIT_BYTES: u64 = 64 << 20;

pub struct Task {
    rules: Rules,
    sides: [Side; 2],
    pub argument: Value,
}

impl Task {
    pub async fn new(mut rules: Rules, access: &Access<'_>) -> Result<Self> {
        let asked = &rules.asked;
        let options = [
            ("interval-field", asked.interval_field.is_some()),
            ("last-by", asked.last_by.is_some()),
            ("last-by-offset", asked.last_by_offset),
            ("group-by", !asked.group_by.is_empty()),
            ("sum", !asked.sum.is_empty()),
            ("differences", asked.differences.is_some()),
            ("memory", asked.memory.is_some()),
        ];
        let refused =
            options.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| format!("--{name}"));
        match words::quoted(refused) {
            refused if !refused.is_empty() => return Err(refuse(&refused)),
            _ if asked.sides.iter().any(|side| side.starts_with("kafka://")) => {
                return Err(refuse("a Kafka topic"));
            }
            _ => {}
        }
        let sides = super::open(&mut rules, access).await?;
        let mut splits = Vec::new();
        for (number, side) in sides.iter().enumerate() {
            let Side::Files(files) = side else { continue };
            for input in files.iter().filter(|input| input.format.is_some()) {
                splits.extend(cut(input, number, &rules, access.storage).await?);
            }
        }
        let asked = &rules.asked;
        let argument = json!({
            "splits": splits,
            "untyped": rules.reading.is_untyped,
            "key": asked.key,
            "ignore": asked.ignore,
            "tolerance": asked.tolerance,
            "explain": Vec::from_iter(asked.explain.keys()),
            "null": asked.null,
        });
        Ok(Self { rules, sides, argument })
    }

    pub fn report(self, counters: &BTreeMap<String, u64>) -> Result<Report> {
        let count = |name: &str| counters.get(name).copied().unwrap_or(0);
        let under = |prefix| {
            counters.iter().filter_map(move |(name, count)| {
                Some((name.strip_prefix(prefix)?.to_owned(), *count))
            })
        };
        let known: Vec<_> = under("has ").map(|(path, _)| path).collect();
        let is_known = |path| known.iter().any(|known| self.rules.inside(known, path) == Some(""));
        if let Some((option, path)) =
            self.rules.named().into_iter().find(|(_, path)| !known.is_empty() && !is_known(path))
        {
            let problem =
                Problem::new(format!("neither side has the field `{path}` of `{option}`"));
            return Err(suggesting(problem, path, &known));
        }
        let accounts = ["left", "right"].map(|side| {
            let [read, unreadable, compared] =
                ["read", "unreadable", "compared"].map(|it| count(&format!("{side} {it}")));
            Account { read, unreadable, compared, ..Account::default() }
        });
        if accounts.iter().any(|it| it.read != it.unreadable + it.compared) {
            return Err(Problem::new("the job's counters do not add up"));
        }
        let counts = Counts {
            left_rows: accounts[0].read,
            right_rows: accounts[1].read,
            matched: count("matched") + count("explained"),
            field_diff: count("field_diff"),
            left_only: count("left_only"),
            right_only: count("right_only"),
            duplicate: count("duplicate"),
            explained: count("explained"),
        };
        Ok(Report {
            accounts: accounts.into(),
            counts,
            fields: tally::fields(&self.rules, under("differs ").collect()),
            unreadable: under("unreadable ")
                .map(|(place, _)| place)
                .take(super::report::EXAMPLES)
                .collect(),
            inputs: self.sides.each_ref().map(Side::sources).into(),
            ignored: self.rules.asked.ignore,
            tolerances: self.rules.asked.tolerance,
            ..Report::default()
        })
    }
}

async fn cut(input: &Input, side: usize, rules: &Rules, storage: &Storage) -> Result<Vec<Value>> {
    let (file, bytes) = (&input.listed.file, input.listed.bytes);
    // As it was typed, since the scheme picks the cluster's plugin.
    let (root, typed) =
        (Location::parse(&rules.asked.sides[side]).to_string(), &rules.asked.sides[side]);
    let path = format!("{}{}", typed.trim_end_matches('/'), &file.to_string()[root.len()..]);
    let mut split =
        json!({"side": side, "path": path, "gzip": input.packing == Packing::Gzip, "start": 0});
    match (input.format, input.packing) {
        (Some(FileFormat::Parquet), _) => return Err(refuse(&format!("Parquet, as in {file}"))),
        (_, Packing::Zstd) => return Err(refuse(&format!("zstd, as in {file}"))),
        (Some(FileFormat::Csv), _) => {
            let head = input.head(storage, Dialect::HEAD).await?;
            let Dialect { delimiter, names, start } =
                Dialect::of(&head, rules).map_err(|it| input.refuse(it))?;
            require(rules, &names, input)?;
            (split["delimiter"], split["columns"], split["start"]) =
                (json!(delimiter), json!(names), json!(start));
        }
        (_, Packing::Gzip) => {}
        (_, Packing::Plain) => {
            let part = |start: u64| {
                (split["start"], split["end"]) =
                    (json!(start), json!(bytes.min(start + SPLIT_BYTES)));
                split.clone()
            };
            return Ok((0..bytes).step_by(SPLIT_BYTES as usize).map(part).collect());
        }
    }
    Ok(vec![split])
}

fn refuse(what: &str) -> Problem {
    Problem::new(format!("`--engine flink` cannot honour {what}")).hint("the local engine can")
}
