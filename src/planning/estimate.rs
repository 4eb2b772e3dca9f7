//! Estimates the downtime of a job on a cluster that is already running.
//!
//! The model adds up the submit, the savepoint and the restore. The job's own checkpoints show how
//! fast its storage is. They cannot show how long a canonical savepoint of RocksDB takes, because
//! that depends on the number of entries. So the model assumes a speed, and the job's earlier runs
//! correct it. `cargo bench --bench downtime` compares the result with the truth.

use std::time::Duration;

use serde::Serialize;

use super::{Draft, Evidence};
use crate::base::words;
use crate::flink::{Backend, Checkpoints};
use crate::journal::{History, ModelledPause, NewJob, OldJob, StateSource};
use crate::runbook::SavepointFormat;
use crate::savepoint;

/// Stopping and starting a job with next to no state.
const LEAST_MS: f64 = 400.0;
/// What the requests to a remote store add to that.
const REMOTE_MS: f64 = 400.0;

// All speeds are in bytes per millisecond, and those of the state are for one subtask.
/// A TaskManager fetches and hashes the jar.
const JAR_SPEED: f64 = 500_000.0;
/// These two apply if no checkpoint has written enough to show the speed.
const LOCAL_SPEED: f64 = 500_000.0;
const REMOTE_SPEED: f64 = 100_000.0;
/// RocksDB reads, or inserts, one entry at a time. These speeds are for entries of 1 KB.
const ITERATING_SPEED: f64 = 200_000.0;
const INSERTING_SPEED: f64 = 120_000.0;

/// The time of a smaller checkpoint is mostly that of its barriers and of its requests.
const TELLING_BYTES: u64 = 16 << 20;
/// An earlier run corrects the estimate if the model's results for both are within this factor.
const SIMILAR: f64 = 3.0;
const EARLIER_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub likely_ms: u64,
    pub low_ms: u64,
    pub high_ms: u64,
    /// The number of earlier runs that it takes into account.
    pub earlier_runs: usize,
}

/// What the model said about an earlier run, and how long the job was really down.
pub type EarlierPause = (ModelledPause, Duration);

/// All that the model takes into account.
#[derive(Clone, Copy)]
struct Pause<'a> {
    backend: &'a Backend,
    /// The format of the savepoint that the old job writes. A cancel writes none.
    written: Option<SavepointFormat>,
    /// A checkpoint counts as native.
    restored: SavepointFormat,
    checkpoints: &'a Checkpoints,
    /// That of the old job and that of the new job.
    parallelism: [u32; 2],
    is_remote: bool,
    jar_bytes: u64,
    /// This is 0 if the graph has been prepared.
    main_ms: u64,
}

/// Newest first.
pub fn earlier_pauses(history: &History) -> Vec<EarlierPause> {
    let attempts =
        history.newest_first().filter(|run| run.rollback.is_none()).map(|run| &run.first);
    // The time until someone resumed a run is not the job's own.
    (attempts.filter(|attempt| !attempt.was_resumed))
        .filter_map(|it| Some((it.cutover.pause.clone()?, words::between(it.down_at?, it.up_at?))))
        .collect()
}

/// Adds the estimate to the draft, and also what it would be with a native savepoint.
pub fn add(draft: &mut Draft, new: &NewJob, evidence: &Evidence) {
    let Some(old) = draft.observed.clone().filter(|_| draft.cutover.old.is_some()) else { return };
    let (format, stop) = (draft.plan.savepoints.format, draft.cutover.old.as_ref());
    let written = stop.and_then(OldJob::savepoint_mode).map(|_| format);
    let path = match written {
        Some(_) => draft.savepoint_dir(),
        None => stop.and_then(|it| it.checkpoint.as_deref()),
    };
    let main = evidence.new.built().and_then(|built| built.main.as_ref());
    let pause = Pause {
        backend: &old.settings.as_ref().map(|it| it.state_backend.clone()).unwrap_or_default(),
        written,
        restored: match new.origin {
            StateSource::LastCheckpoint => SavepointFormat::Native,
            _ => format,
        },
        checkpoints: &old.checkpoints,
        parallelism: [old.details.parallelism, new.build.parallelism],
        is_remote: path.is_some_and(|path| !savepoint::is_local(path)),
        jar_bytes: new.build.jar().map_or(0, |jar| jar.bytes),
        main_ms: main.filter(|_| !new.is_prepared).map_or(0, |main| main.took_ms),
    };
    let native = SavepointFormat::Native;
    let as_native = Pause { written: written.map(|_| native), restored: native, ..pause };
    draft.estimate = Some(corrected(&pause.modelled(), &evidence.earlier_pauses));
    draft.native_estimate = Some(corrected(&as_native.modelled(), &evidence.earlier_pauses));
    // On any other target, most of the pause is the start of a cluster.
    draft.cutover.pause = draft.destination.can.takes_uploads.then(|| pause.modelled());
}

fn corrected(now: &ModelledPause, earlier: &[EarlierPause]) -> Estimate {
    let is_similar = |(then, _): &&EarlierPause| {
        then.kind == now.kind
            && (1.0 / SIMILAR..=SIMILAR).contains(&(then.ms as f64 / now.ms as f64))
    };
    let similar = earlier.iter().filter(is_similar).take(EARLIER_RUNS);
    let factors = similar.map(|(then, real)| real.as_millis() as f64 / then.ms as f64);
    let factors = Vec::from_iter(factors);
    let likely_ms = (now.ms as f64 * median(factors.clone()).unwrap_or(1.0)) as u64;
    Estimate {
        likely_ms,
        low_ms: likely_ms / 2,
        high_ms: likely_ms * 2,
        earlier_runs: factors.len(),
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

impl Pause<'_> {
    fn modelled(&self) -> ModelledPause {
        let written = self.written.map_or("cancel".into(), words::name_of);
        let kind = format!("{} {written} {}", self.backend, words::name_of(self.restored));
        let fixed = LEAST_MS + if self.is_remote { REMOTE_MS } else { 0.0 };
        let submit = self.main_ms as f64 + self.jar_bytes as f64 / JAR_SPEED;
        ModelledPause {
            kind,
            ms: (fixed + submit + self.savepoint_ms() + self.restore_ms()) as u64,
        }
    }

    fn savepoint_ms(&self) -> f64 {
        match self.written {
            None => 0.0,
            Some(SavepointFormat::Canonical) if *self.backend == Backend::RocksDb => {
                self.copy_ms() + self.bytes_per_subtask(0) / ITERATING_SPEED
            }
            Some(_) => self.copy_ms(),
        }
    }

    fn restore_ms(&self) -> f64 {
        let inserts = self.restored == SavepointFormat::Canonical
            || self.parallelism[0] != self.parallelism[1];
        // A store is usually quicker to read than to write.
        let download_ms = self.copy_ms() / 2.0;
        match self.backend {
            Backend::RocksDb if inserts => {
                download_ms + self.bytes_per_subtask(1) / INSERTING_SPEED
            }
            Backend::RocksDb | Backend::ForSt => download_ms,
            Backend::Heap | Backend::Other(_) => self.copy_ms(),
        }
    }

    /// How long it takes to copy all of the state from the TaskManagers to the storage.
    fn copy_ms(&self) -> f64 {
        let speed = |(bytes, ms): (u64, u64)| {
            (bytes > TELLING_BYTES).then(|| bytes as f64 / ms.max(1) as f64)
        };
        let Checkpoints { history, most_bytes, longest_ms, .. } = self.checkpoints;
        let recent = history.iter().map(|it| (it.size.written(), it.end_to_end_duration));
        // The largest checkpoint is usually the slowest too, such as the first after a restore.
        match median(recent.filter_map(speed).collect()).or(speed((*most_bytes, *longest_ms))) {
            Some(speed) => self.bytes() as f64 / speed,
            None if self.is_remote => self.bytes_per_subtask(0) / REMOTE_SPEED,
            None => self.bytes_per_subtask(0) / LOCAL_SPEED,
        }
    }

    fn bytes(&self) -> u64 {
        self.checkpoints.latest.as_ref().map_or(0, |latest| latest.size.state())
    }

    fn bytes_per_subtask(&self, job: usize) -> f64 {
        self.bytes() as f64 / f64::from(self.parallelism[job].max(1))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runbook::SavepointFormat::{Canonical, Native};

    const GB: u64 = 1_000_000_000;

    /// Each checkpoint has written so many bytes of the state of 1 GB, in so many milliseconds.
    fn checkpoints(recent: &[(u64, u64)]) -> Checkpoints {
        let checkpoint = |(written, ms): &(u64, u64)| {
            let statistics = json!({
                "id": 1,
                "trigger_timestamp": 0,
                "end_to_end_duration": ms,
                "state_size": GB,
                "checkpointed_size": written,
            });
            serde_json::from_value(statistics).unwrap()
        };
        let history = recent.iter().map(checkpoint).collect();
        Checkpoints { latest: Some(checkpoint(&recent[0])), history, ..Checkpoints::default() }
    }

    fn pause(format: SavepointFormat, checkpoints: &Checkpoints) -> Pause<'_> {
        Pause {
            backend: &Backend::RocksDb,
            written: Some(format),
            restored: format,
            checkpoints,
            parallelism: [1, 1],
            is_remote: false,
            jar_bytes: 0,
            main_ms: 0,
        }
    }

    #[test]
    fn the_format_matters_only_for_rocksdb() {
        let small = checkpoints(&[(1000, 20)]);
        let [canonical, native] = [Canonical, Native].map(|format| pause(format, &small));
        assert!(canonical.modelled().ms > 3 * native.modelled().ms);
        let on_heap = |pause| Pause { backend: &Backend::Heap, ..pause }.modelled().ms;
        assert_eq!(on_heap(canonical), on_heap(native));
    }

    #[test]
    fn only_a_checkpoint_that_has_written_much_shows_the_speed_of_the_storage() {
        let copy_ms = |checkpoints: Checkpoints| pause(Native, &checkpoints).copy_ms();
        assert_eq!(copy_ms(checkpoints(&[(1000, 900)])), copy_ms(checkpoints(&[(1000, 9)])));
        assert_eq!(copy_ms(checkpoints(&[(1000, 900), (GB / 10, 2000)])), 20_000.0);
        let long_ago =
            Checkpoints { most_bytes: GB / 2, longest_ms: 4000, ..checkpoints(&[(9, 9)]) };
        assert_eq!(copy_ms(long_ago), 8000.0);
    }

    #[test]
    fn only_the_latest_similar_runs_correct_the_estimate() {
        let model = |kind: &str, ms| ModelledPause { kind: kind.into(), ms };
        let took = |kind, ms, real| (model(kind, ms), Duration::from_millis(real));
        let others = [took("canonical", 1000, 90_000), took("native", 100, 9000)];
        let first = Estimate { likely_ms: 1000, low_ms: 500, high_ms: 2000, earlier_runs: 0 };
        assert_eq!(corrected(&model("native", 1000), &others), first);

        let similar = [4000, 2000, 60_000, 1, 1].map(|real| took("native", 500, real));
        let later = corrected(&model("native", 1000), &[&others[..], &similar].concat());
        assert_eq!((later.likely_ms, later.earlier_runs), (8000, 3));
    }
}
