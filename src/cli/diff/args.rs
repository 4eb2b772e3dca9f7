//! The flags of `diff`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};

use crate::base::{Problem, Result, Variables};
use crate::cli::args::{ClusterArgs, readable_path};
use crate::engine::BatchJob;
use crate::runbook::{Comparison, FileFormat, RunValues, Template};

#[derive(Args)]
#[command(mut_arg("url", |url| url.required(false).required_if_eq("engine", "flink")))]
pub struct DiffArgs {
    /// A file, a sink's folder, an object store's URL, or kafka://HOST:PORT/TOPIC
    #[arg(value_parser = readable_path, value_hint = ValueHint::AnyPath)]
    left: String,
    /// The same, for the other output
    #[arg(value_parser = readable_path, value_hint = ValueHint::AnyPath)]
    right: String,
    /// The fields that identify a record. A dot leads into a nested object
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', required = true)]
    key: Vec<String>,
    /// Fields that are not compared
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// How far a number may differ: amount=0.01, or amount=0.1%
    #[arg(long, value_name = "FIELD=LIMIT", value_parser = pair, value_delimiter = ',')]
    tolerance: Vec<(String, String)>,
    /// A difference that is intended. It is counted and shown, and does not fail
    #[arg(long, value_name = "FIELD=REASON", value_parser = pair)]
    explain: Vec<(String, String)>,
    /// Compare only each key's last version, by this number or time
    #[arg(long, value_name = "FIELD")]
    last_by: Option<String>,
    /// The same, by Kafka offset. A tombstone removes its key
    #[arg(long)]
    last_by_offset: bool,
    /// Also compare the number of records in each group
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    group_by: Vec<String>,
    /// Also compare the totals of these fields, in each group
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    sum: Vec<String>,
    /// Write every difference to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    differences: Option<PathBuf>,

    /// Compare only what both sides cover of this time or number
    #[arg(long, value_name = "FIELD", help_heading = "Interval")]
    interval_field: Option<String>,
    /// Its first value
    #[arg(long, value_name = "VALUE", help_heading = "Interval", allow_negative_numbers = true)]
    from: Option<String>,
    /// The first value that is left out
    #[arg(long, value_name = "VALUE", help_heading = "Interval", allow_negative_numbers = true)]
    until: Option<String>,
    /// Leave out this much at the start: a duration, or a number
    #[arg(long, value_name = "SPAN", help_heading = "Interval", conflicts_with = "from")]
    warm_up: Option<String>,
    /// And this much at the end
    #[arg(long, value_name = "SPAN", help_heading = "Interval", conflicts_with = "until")]
    settle: Option<String>,

    /// Of every file. Default: by its name, or its first bytes
    #[arg(long, help_heading = "Inputs")]
    format: Option<FileFormat>,
    /// The columns of CSV files that have no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Inputs")]
    columns: Vec<String>,
    /// The CSV cell that means null. Default: none does
    #[arg(long, value_name = "TEXT", help_heading = "Inputs")]
    null: Option<String>,
    /// A security setting of the brokers. `${secret:VARIABLE}` keeps it off the command line
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Inputs")]
    kafka_property: Vec<String>,

    /// Spill to TMPDIR beyond this. Default: 1GiB
    #[arg(long, value_name = "SIZE", help_heading = "Engine")]
    memory: Option<String>,
    /// Where to compare. `flink` runs a batch job on the cluster at --url
    #[arg(long, default_value = "local", help_heading = "Engine")]
    engine: Engine,
    /// Of that job. Default: every free slot
    #[arg(long, value_name = "SLOTS", requires = "url", help_heading = "Engine")]
    parallelism: Option<u32>,
    #[command(flatten, next_help_heading = "Engine")]
    cluster: Option<ClusterArgs>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Engine {
    Local,
    Flink,
}

impl DiffArgs {
    /// Also returns the brokers' properties.
    pub fn read(
        self,
        variables: &Variables,
    ) -> Result<(Comparison, BTreeMap<String, String>, Option<BatchJob>)> {
        // Not parsed by clap, whose error would show the value.
        let property = |text: &String| {
            let (key, value) =
                pair(text).map_err(|_| Problem::new("`--kafka-property` has no `=`"))?;
            Ok((key, Template::parse(&value, variables)?.fill(variables, RunValues::default())?))
        };
        let properties = self.kafka_property.iter().map(property).collect::<Result<_>>()?;
        let batch = match (self.engine, self.cluster) {
            (Engine::Local, Some(_)) => {
                return Err(Problem::new("`--url` is for `--engine flink`"));
            }
            (_, cluster) => cluster.map(|cluster| cluster.address(variables)).transpose()?,
        };
        let names = |names: Vec<String>| names.iter().map(|name| name.trim().to_owned()).collect();
        let absolute =
            |path: PathBuf| std::path::absolute(&path).map_err(Problem::io("write", &path));
        let comparison = Comparison {
            sides: [self.left, self.right],
            key: names(self.key),
            ignore: names(self.ignore),
            tolerance: self.tolerance.into_iter().collect(),
            explain: self.explain.into_iter().collect(),
            columns: names(self.columns),
            format: self.format,
            null: self.null,
            memory: self.memory,
            interval_field: self.interval_field,
            from: self.from,
            until: self.until,
            warm_up: self.warm_up,
            settle: self.settle,
            last_by: self.last_by,
            last_by_offset: self.last_by_offset,
            group_by: names(self.group_by),
            sum: names(self.sum),
            differences: self.differences.map(absolute).transpose()?,
        };
        Ok((
            comparison,
            properties,
            batch.map(|cluster| BatchJob { cluster, parallelism: self.parallelism }),
        ))
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it has no `=`")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}
