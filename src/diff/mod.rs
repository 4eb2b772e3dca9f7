//! Two outputs, compared by business key.
//!
//! Every core reads records, writes each in a canonical form, and sorts them into runs by the hash
//! of their key. Then every core joins ranges of hashes. The report is the same whichever thread
//! did what, and however much had to be spilled.

mod compare;
pub mod distributed;
mod fields;
mod intake;
mod interval;
mod join;
mod json;
mod number;
mod read;
mod record;
pub mod report;
mod rules;
mod runs;
mod shared;
mod stages;
mod tally;
#[cfg(test)]
mod tests;
mod time;
mod totals;
mod value;

use std::convert::Infallible;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use self::read::Access;
use self::read::Side;
use self::report::Source;
pub use self::report::{Conclusion, Report};
pub use self::rules::Rules;
use self::runs::Budget;
use self::shared::{Pulse, Shared};
use self::value::Reading;
use crate::base::{Problem, Result};
use crate::runbook::FileFormat;

#[derive(Clone, Copy)]
pub enum Stage {
    Reading,
    Joining,
}

/// `progress` gets the stage and the part of it that is done, from 0 to 1.
pub async fn compare(
    rules: Rules,
    access: &Access<'_>,
    progress: &dyn Fn(Stage, f64),
) -> Result<Report> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let budget = Budget::of(rules.memory, cores);
    compare_within(rules, budget, access, progress).await
}

async fn compare_within(
    mut rules: Rules,
    budget: Budget,
    access: &Access<'_>,
    progress: &dyn Fn(Stage, f64),
) -> Result<Report> {
    let sides = open(&mut rules, access).await?;
    let sources = sides.each_ref().map(Side::sources);
    if let Some(output) = &rules.asked.differences {
        refuse_an_input(output, sources.iter().flatten())?;
    }
    let pulse = Arc::new(Pulse::default());
    // If this future is dropped, the threads stop too.
    let _halt = Halt(pulse.clone());
    let show = async |stage| -> Infallible {
        loop {
            let [done, total] = [&pulse.done, &pulse.total].map(|count| count.load(Relaxed) as f64);
            progress(stage, (done / total.max(1.0)).min(1.0));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };

    pulse.begin(sources.iter().flatten().map(Source::amount).sum());
    let shared = Shared {
        rules,
        budget,
        fields: Default::default(),
        store: Default::default(),
        pulse: pulse.clone(),
    };
    let (shared, ledger) = tokio::select! {
        read = stages::read(shared, &sides, access.storage) => read?,
        never = show(Stage::Reading) => match never {},
    };
    let unreadable = ledger.unreadable.iter().map(|((side, input, at), cause)| {
        format!("{}: {cause}", sources[*side][*input].place(*at))
    });
    let unreadable = unreadable.collect();
    let report = tokio::select! {
        report = tokio::task::spawn_blocking(|| stages::join(shared, ledger)) => report.expect("no thread panics"),
        never = show(Stage::Joining) => match never {},
    };
    match report {
        Ok(report) => Ok(Report { unreadable, inputs: sources.into(), ..report }),
        Err(problem) => Err(Problem { details: [problem.details, unreadable].concat(), ..problem }),
    }
}

/// Compares the files themselves, since a link or another spelling leads to the same one.
fn refuse_an_input<'a>(output: &Path, mut inputs: impl Iterator<Item = &'a Source>) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let Some(own) = identity(output) else { return Ok(()) };
    if inputs.any(
        |input| matches!(input, Source::File { path, .. } if identity(path.as_ref()) == Some(own)),
    ) {
        let message = format!(
            "{} is one of the inputs, so the differences would overwrite it",
            output.display()
        );
        return Err(Problem::new(message).hint("name a file outside the two inputs"));
    }
    Ok(())
}

/// Which formats meet decides how text is read.
async fn open(rules: &mut Rules, access: &Access<'_>) -> Result<[Side; 2]> {
    let [left, right] =
        rules.asked.sides.each_ref().map(|it| Side::open(it, rules.asked.format, access));
    let sides = <[_; 2]>::from(tokio::try_join!(left, right)?);
    if rules.asked.last_by_offset && !sides.iter().any(|side| matches!(side, Side::Topic(_))) {
        return Err(
            Problem::new("`last-by-offset` needs a Kafka topic").hint("for files, use `last-by`")
        );
    }
    let [csv, jsonl, parquet] = [FileFormat::Csv, FileFormat::Jsonl, FileFormat::Parquet]
        .map(|format| sides.iter().any(|side| side.has(format)));
    rules.reading =
        Reading { is_untyped: csv, finds_times: parquet && (csv || jsonl), finds_dates: false };
    Ok(sides)
}

struct Halt(Arc<Pulse>);

impl Drop for Halt {
    fn drop(&mut self) {
        self.0.stop(Problem::new("interrupted"));
    }
}
