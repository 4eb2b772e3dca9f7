//! The two stages of a comparison: reading and joining. Each stage runs on all threads.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::encoder::{ReadSummary, RecordEncoder};
use super::join::{Join, JoinTable};
use super::read::{DiffSide, ReadTask};
use super::report::Report;
use super::results::JoinResults;
use super::rules::Rules;
use super::shared::{SharedDiffState, StageControl, with_suggestion};
use super::totals::TotalsColumns;
use crate::base::{Problem, Result};
use crate::storage::Storage;

/// The calling thread opens and downloads the files, and fetches from Kafka. The worker threads
/// parse the records.
pub async fn read(
    shared: SharedDiffState,
    sides: &[DiffSide; 2],
    storage: &Storage,
) -> Result<(SharedDiffState, ReadSummary)> {
    let (sender, receiver) = tokio::sync::mpsc::channel::<ReadTask>(shared.budget.threads);
    let shared = Arc::new(shared);
    let worker_shared = shared.clone();
    let workers = tokio::task::spawn_blocking(move || {
        let receiver = Mutex::new(receiver);
        on_threads(worker_shared.budget.threads, &worker_shared.control, || {
            let mut encoder = RecordEncoder::new(&worker_shared);
            let next = || receiver.lock().expect("no thread panics").blocking_recv();
            while let Some(task) = next() {
                worker_shared.check_not_stopped().and_then(|()| task(&mut encoder))?;
            }
            encoder.flush().map(|()| encoder.summary)
        })
    });
    let left = sides[0].send_tasks(0, &shared, storage, sender.clone());
    tokio::try_join!(left, sides[1].send_tasks(1, &shared, storage, sender))?;
    let mut summary = ReadSummary::default();
    workers.await.expect("no thread panics")?.into_iter().for_each(|own| summary.merge(own));
    Ok((Arc::into_inner(shared).expect("every read task has finished"), summary))
}

pub fn join(
    SharedDiffState { rules, budget, fields, store, control }: SharedDiffState,
    summary: ReadSummary,
) -> Result<Report> {
    let (names, chunks) = (fields.names(), store.finish());
    check_names(&rules, &names, &summary)?;
    let interval = rules
        .options
        .interval_field
        .as_ref()
        .map(|field| rules.bounds.choose(field, summary.coverage));
    let (span, interval) = interval.transpose()?.unzip();
    let totals_columns = TotalsColumns::new(&rules, &names);
    let join = Join {
        rules: &rules,
        names: &names,
        totals_columns,
        chunks: &chunks,
        interval: span.unwrap_or_default(),
        budget,
    };
    let (ranges, next) = (join.ranges(), AtomicUsize::new(0));
    control.begin(ranges.len() as u64);

    let output = rules.options.differences.as_deref().map(DifferencesFile::create).transpose()?;
    let results = Mutex::new(JoinResults::default());
    on_threads(budget.threads, &control, || {
        let mut table = JoinTable::default();
        loop {
            let turn = next.fetch_add(1, Relaxed);
            let Some(range) = ranges.get(turn) else { return Ok(()) };
            join.join_range(range.clone(), &mut table, &mut |part, lines| {
                output.iter().try_for_each(|output| output.write(turn, &lines, &control))?;
                results
                    .lock()
                    .expect("no thread panics")
                    .merge(part)
                    .and_then(|()| control.check_not_stopped())
            })?;
            output.iter().for_each(DifferencesFile::end_turn);
            control.done.fetch_add(1, Relaxed);
        }
    })?;
    let mut results = results.into_inner().expect("no thread panics");
    (0..2).for_each(|side| results.record_counts[side] += summary.record_counts[side]);
    let report = Report { interval, ..results.report(&rules)? };
    output.map(DifferencesFile::finish).transpose().map(|_| report)
}

/// Fails if an option names a field that neither side has. Without this check, a mistyped `ignore`
/// or `tolerance` would silently have no effect.
fn check_names(rules: &Rules, names: &[String], summary: &ReadSummary) -> Result<()> {
    let known = || names.iter().chain(&summary.paths);
    // The nested paths of an ignored field were never collected, so any path inside such a field is
    // accepted.
    let is_known = |path: &str| {
        known().any(|known| match rules.path_within(known, path) {
            Some(rest) => rest.is_empty() || rules.is_ignored(known),
            None => false,
        })
    };
    match rules.named_fields().into_iter().find(|(_, path)| !names.is_empty() && !is_known(path)) {
        Some((option, path)) => {
            let mut known: Vec<_> = known().collect();
            known.sort();
            Err(with_suggestion(
                Problem::new(format!(
                    "`{option}` names the field `{path}`, but neither side has it"
                )),
                path,
                known,
            ))
        }
        None => Ok(()),
    }
}

/// Runs `work` on each thread. The first thread that fails stops the other threads.
fn on_threads<T: Send>(
    threads: usize,
    control: &StageControl,
    work: impl Fn() -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| work().map_err(|problem| control.stop(problem)));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles
            .into_iter()
            .map(|handle| handle.join().expect("no thread panics"))
            .collect::<Vec<_>>()
    })
    .into_iter()
    .collect::<Result<_>>()
    .and_then(|results| control.check_not_stopped().map(|()| results))
}

/// The file for `--differences`. The hash ranges write to a temporary file one after the other, in
/// order. That file is copied to `path` only when it is complete.
struct DifferencesFile<'a> {
    path: &'a Path,
    state: Mutex<(usize, std::fs::File)>,
    turn_ended: Condvar,
}

impl<'a> DifferencesFile<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        let file = tempfile::tempfile_in(path.parent().unwrap_or(path))
            .map_err(Problem::io("write", path))?;
        Ok(Self { path, state: Mutex::new((0, file)), turn_ended: Condvar::new() })
    }

    fn write(&self, turn: usize, lines: &[u8], control: &StageControl) -> Result<()> {
        let mut state = self.state.lock().expect("no thread panics");
        while state.0 != turn {
            control.check_not_stopped()?;
            state = self
                .turn_ended
                .wait_timeout(state, Duration::from_millis(100))
                .expect("no thread panics")
                .0;
        }
        state.1.write_all(lines).map_err(Problem::io("write", self.path))
    }

    fn end_turn(&self) {
        self.state.lock().expect("no thread panics").0 += 1;
        self.turn_ended.notify_all();
    }

    fn finish(self) -> Result<()> {
        let (_, mut file) = self.state.into_inner().expect("no thread panics");
        let mut copy = || {
            std::io::Seek::rewind(&mut file)?;
            std::io::copy(&mut file, &mut std::fs::File::create(self.path)?)
        };
        copy().map(drop).map_err(Problem::io("write", self.path))
    }
}
