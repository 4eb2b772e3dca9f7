//! Records in runs, each sorted by the first bits of the key's hash.
//!
//! Runs stay in memory while they fit. The rest go to one file that has no name, so that no way of
//! ending can leave it behind.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::record::Record;

pub const BUCKET_BITS: u32 = 12;
pub const BUCKETS: usize = 1 << BUCKET_BITS;

/// How `--memory` is shared out.
#[derive(Clone, Copy)]
pub struct Budget {
    pub threads: usize,
    /// For all the runs that stay in memory.
    pub kept: usize,
    /// For each thread: a piece of input, a run, and its part of the join.
    pub block: usize,
    pub run: usize,
    pub join: usize,
}

impl Budget {
    pub const LEAST: u64 = 16 << 20;

    pub fn of(memory: u64, cores: usize) -> Self {
        let threads = cores.min((memory / Self::LEAST) as usize).max(1);
        let share = memory as usize / threads;
        let (run, join) = ((share / 8).min(16 << 20), (share / 4).min(64 << 20));
        Self {
            threads,
            kept: memory as usize - threads * (2 * run + join),
            block: 256 << 10,
            run,
            join,
        }
    }
}

struct Run {
    /// Where each bucket starts, and the last one ends.
    starts: Vec<u32>,
    place: Place,
}

enum Place {
    Memory(Vec<u8>),
    Disk(u64),
}

#[derive(Default)]
pub struct Store {
    runs: Mutex<Vec<Run>>,
    kept: AtomicUsize,
    spill: OnceLock<io::Result<File>>,
    spilled: AtomicU64,
}

/// One thread's next run.
#[derive(Default)]
pub struct Filling {
    bytes: Vec<u8>,
    /// Each record's bucket and length.
    index: Vec<(u16, u32)>,
    sorted: Vec<u8>,
}

impl Filling {
    #[inline]
    pub fn push(&mut self, record: &Record) {
        let start = self.bytes.len();
        record.put(&mut self.bytes);
        let bucket = record.hash() >> (64 - BUCKET_BITS);
        self.index.push((bucket as u16, (self.bytes.len() - start) as u32));
    }

    pub fn is_full(&self, budget: &Budget) -> bool {
        self.bytes.len() + 8 * self.index.len() >= budget.run
    }
}

impl Store {
    pub fn add(&self, filling: &mut Filling, budget: &Budget) -> io::Result<()> {
        let Filling { bytes, index, sorted } = filling;
        let mut starts = vec![0; BUCKETS + 1];
        index.iter().for_each(|&(bucket, length)| starts[usize::from(bucket) + 1] += length);
        (0..BUCKETS).for_each(|bucket| starts[bucket + 1] += starts[bucket]);
        let stays = self.kept.fetch_add(bytes.len(), Relaxed) + bytes.len() <= budget.kept;
        if stays {
            *sorted = vec![0; bytes.len()];
        }
        sorted.resize(bytes.len(), 0);
        let (mut ends, mut rest) = (starts.clone(), &bytes[..]);
        for (bucket, length) in index.drain(..) {
            let end = &mut ends[usize::from(bucket)];
            let record = rest.split_off(..length as usize).expect("a whole record");
            sorted[*end as usize..][..record.len()].copy_from_slice(record);
            *end += length;
        }
        bytes.clear();
        let place = if stays {
            Place::Memory(std::mem::take(sorted))
        } else {
            let at = self.spilled.fetch_add(sorted.len() as u64, Relaxed);
            let file = self.spill.get_or_init(tempfile::tempfile).as_ref();
            file.map_err(|error| io::Error::other(error.to_string()))?.write_all_at(sorted, at)?;
            Place::Disk(at)
        };
        self.runs.lock().expect("no thread panics").push(Run { starts, place });
        Ok(())
    }

    pub fn finish(self) -> Runs {
        let runs = self.runs.into_inner().expect("no thread panics");
        Runs { runs, spill: self.spill.into_inner().and_then(Result::ok) }
    }
}

pub struct Runs {
    runs: Vec<Run>,
    spill: Option<File>,
}

impl Runs {
    pub fn count(&self) -> usize {
        self.runs.len()
    }

    pub fn bytes(&self, bucket: usize) -> usize {
        self.runs.iter().map(|run| (run.starts[bucket + 1] - run.starts[bucket]) as usize).sum()
    }

    /// The records of one run in these buckets.
    pub fn read<'a>(
        &'a self,
        run: usize,
        buckets: Range<usize>,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        let Run { starts, place } = &self.runs[run];
        let (start, end) = (starts[buckets.start] as usize, starts[buckets.end] as usize);
        match place {
            Place::Memory(bytes) => Ok(&bytes[start..end]),
            Place::Disk(at) => {
                buffer.resize(buffer.len().max(end - start), 0);
                let (file, slice) =
                    (self.spill.as_ref().expect("a spill file"), &mut buffer[..end - start]);
                file.read_exact_at(slice, at + start as u64)?;
                Ok(slice)
            }
        }
    }
}
