//! The two stages, each on every thread.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::intake::{Intake, Ledger};
use super::join::{Join, Table};
use super::read::{Piece, Side};
use super::report::Report;
use super::rules::Rules;
use super::shared::{Pulse, Shared, suggesting};
use super::tally::Tally;
use super::totals::Recipe;
use crate::base::{Problem, Result};
use crate::storage::Storage;

/// This thread lists, downloads and fetches. The others parse.
pub async fn read(
    shared: Shared,
    sides: &[Side; 2],
    storage: &Storage,
) -> Result<(Shared, Ledger)> {
    let (sender, receiver) = tokio::sync::mpsc::channel::<Piece>(shared.budget.threads);
    let shared = Arc::new(shared);
    let theirs = shared.clone();
    let workers = tokio::task::spawn_blocking(move || {
        let receiver = Mutex::new(receiver);
        on_threads(theirs.budget.threads, &theirs.pulse, || {
            let mut intake = Intake::new(&theirs);
            let next = || receiver.lock().expect("no thread panics").blocking_recv();
            while let Some(piece) = next() {
                theirs.go_on().and_then(|()| piece(&mut intake))?;
            }
            intake.flush().map(|()| intake.ledger)
        })
    });
    let left = sides[0].feed(0, &shared, storage, sender.clone());
    tokio::try_join!(left, sides[1].feed(1, &shared, storage, sender))?;
    let mut ledger = Ledger::default();
    workers.await.expect("no thread panics")?.into_iter().for_each(|own| ledger.merge(own));
    Ok((Arc::into_inner(shared).expect("every piece has been read"), ledger))
}

pub fn join(
    Shared { rules, budget, fields, store, pulse }: Shared,
    ledger: Ledger,
) -> Result<Report> {
    let (names, runs) = (fields.names(), store.finish());
    check_names(&rules, &names, &ledger)?;
    let interval = rules
        .asked
        .interval_field
        .as_ref()
        .map(|field| rules.bounds.choose(field, ledger.coverage));
    let (span, interval) = interval.transpose()?.unzip();
    let recipe = Recipe::new(&rules, &names);
    let join = Join {
        rules: &rules,
        names: &names,
        recipe,
        runs: &runs,
        interval: span.unwrap_or_default(),
        budget,
    };
    let (ranges, next) = (join.ranges(), AtomicUsize::new(0));
    pulse.begin(ranges.len() as u64);

    let output = rules.asked.differences.as_deref().map(Output::create).transpose()?;
    let tally = Mutex::new(Tally::default());
    on_threads(budget.threads, &pulse, || {
        let mut table = Table::default();
        loop {
            let turn = next.fetch_add(1, Relaxed);
            let Some(range) = ranges.get(turn) else { return Ok(()) };
            join.run(range.clone(), &mut table, &mut |part, lines| {
                output.iter().try_for_each(|output| output.write(turn, &lines, &pulse))?;
                tally.lock().expect("no thread panics").merge(part).and_then(|()| pulse.go_on())
            })?;
            output.iter().for_each(Output::pass_turn);
            pulse.done.fetch_add(1, Relaxed);
        }
    })?;
    let mut tally = tally.into_inner().expect("no thread panics");
    (0..2).for_each(|side| tally.accounts[side] += ledger.accounts[side]);
    let report = Report { interval, ..tally.report(&rules)? };
    output.map(Output::finish).transpose().map(|_| report)
}

/// A mistyped `ignore` or `tolerance` would otherwise do nothing, in silence.
fn check_names(rules: &Rules, names: &[String], ledger: &Ledger) -> Result<()> {
    let known = || names.iter().chain(&ledger.paths);
    // What lies in a field that is dropped whole has never been looked at.
    let is_known = |path: &str| {
        known().any(|known| match rules.inside(known, path) {
            Some(rest) => rest.is_empty() || rules.is_ignored(known),
            None => false,
        })
    };
    match rules.named().into_iter().find(|(_, path)| !names.is_empty() && !is_known(path)) {
        Some((option, path)) => {
            let mut known: Vec<_> = known().collect();
            known.sort();
            Err(suggesting(
                Problem::new(format!("neither side has the field `{path}` of `{option}`")),
                path,
                known,
            ))
        }
        None => Ok(()),
    }
}

/// The first failure stops the others.
fn on_threads<T: Send>(
    threads: usize,
    pulse: &Pulse,
    work: impl Fn() -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| work().map_err(|problem| pulse.stop(problem)));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles
            .into_iter()
            .map(|handle| handle.join().expect("no thread panics"))
            .collect::<Vec<_>>()
    })
    .into_iter()
    .collect::<Result<_>>()
    .and_then(|results| pulse.go_on().map(|()| results))
}

/// The file of differences. Ranges take turns at it, and it is written only once it is whole.
struct Output<'a> {
    path: &'a Path,
    state: Mutex<(usize, std::fs::File)>,
    passed: Condvar,
}

impl<'a> Output<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        let file = tempfile::tempfile_in(path.parent().unwrap_or(path))
            .map_err(Problem::io("write", path))?;
        Ok(Self { path, state: Mutex::new((0, file)), passed: Condvar::new() })
    }

    fn write(&self, turn: usize, lines: &[u8], pulse: &Pulse) -> Result<()> {
        let mut state = self.state.lock().expect("no thread panics");
        while state.0 != turn {
            pulse.go_on()?;
            state = self
                .passed
                .wait_timeout(state, Duration::from_millis(100))
                .expect("no thread panics")
                .0;
        }
        state.1.write_all(lines).map_err(Problem::io("write", self.path))
    }

    fn pass_turn(&self) {
        self.state.lock().expect("no thread panics").0 += 1;
        self.passed.notify_all();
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
