//! What the sample job has committed, and what that proves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::distribution::entries;

const KEYS: u64 = 10;

struct Record {
    build: String,
    number: u64,
    count: u64,
    written_ms: u64,
}

/// The committed output, as a reader of the sink's folder sees it.
#[derive(Default)]
pub struct Output {
    /// In the order in which they were written.
    records: Vec<Record>,
    windows: Vec<(u64, u64)>,
    timers: Vec<(u64, u64)>,
    args: BTreeMap<String, Vec<Vec<String>>>,
}

impl Output {
    pub fn read(folder: &Path) -> Self {
        let mut output = Self::default();
        let files = if folder.exists() { entries(folder) } else { Vec::new() };
        let is_committed =
            |file: &&_| !Path::file_name(file).unwrap().as_encoded_bytes().starts_with(b".");
        for file in files.iter().map(|file| file.as_path()).filter(is_committed) {
            fs::read_to_string(file).unwrap().lines().for_each(|line| output.add(line));
        }
        output.records.sort_by_key(|record| (record.written_ms, record.number));
        output.windows.sort_unstable();
        output.timers.sort_unstable();
        output
    }

    fn add(&mut self, line: &str) {
        let parse = |field: &str| field.parse::<u64>().unwrap();
        let decode = |arg: &&str| String::from_utf8(BASE64_STANDARD.decode(arg).unwrap()).unwrap();
        match line.split(',').collect::<Vec<_>>()[..] {
            ["record", build, number, count, written_ms] => self.records.push(Record {
                build: build.to_owned(),
                number: parse(number),
                count: parse(count),
                written_ms: parse(written_ms),
            }),
            ["window", _, key, size] => self.windows.push((parse(key), parse(size))),
            ["timer", _, key, count] => self.timers.push((parse(key), parse(count))),
            ["args", build, ref args @ ..] => {
                let starts = self.args.entry(build.to_owned()).or_default();
                starts.push(args.iter().map(decode).collect());
            }
            ["bounded", _] => {}
            _ => panic!("the sample job does not write `{line}`"),
        }
    }

    pub fn records(&self) -> usize {
        self.records.len()
    }

    /// The builds that wrote records, in turn: `v1`, `v2`, `v1` after a rollback.
    pub fn builds(&self) -> Vec<&str> {
        let mut builds: Vec<_> = self.records.iter().map(|record| record.build.as_str()).collect();
        builds.dedup();
        builds
    }

    /// How many records `build` committed.
    pub fn written_by(&self, build: &str) -> usize {
        self.records.iter().filter(|record| record.build == build).count()
    }

    /// The arguments that `build` saw, once for each start of each counting task.
    pub fn args_of(&self, build: &str) -> &[Vec<String>] {
        self.args.get(build).map_or(&[], Vec::as_slice)
    }

    /// Counts the numbers that are missing below the highest one. The count is exact only while no
    /// commit is in progress.
    pub fn lost(&self) -> usize {
        let numbers = self.numbers();
        numbers.last().map_or(0, |&last| last as usize + 1 - numbers.len())
    }

    /// Counts the records whose number had already been committed.
    pub fn duplicated(&self) -> usize {
        self.records.len() - self.numbers().len()
    }

    /// The builds that wrote a count other than the one that intact state would give.
    pub fn miscounting_builds(&self) -> BTreeSet<&str> {
        let wrong = self.records.iter().filter(|record| record.count != record.number / KEYS + 1);
        wrong.map(|record| record.build.as_str()).collect()
    }

    /// Whether `build` wrote both the latest record and the record with the highest number.
    pub fn is_led_by(&self, build: &str) -> bool {
        [self.furthest(), self.records.last()]
            .iter()
            .all(|record| record.is_some_and(|r| r.build == build))
    }

    /// Whether the record with the highest number was written at or after this time.
    pub fn has_caught_up_since(&self, ms: u64) -> bool {
        self.furthest().is_some_and(|record| record.written_ms >= ms)
    }

    /// How many windows and timers have fired.
    pub fn fired(&self) -> usize {
        self.windows.len() + self.timers.len()
    }

    /// Asserts that each key's window and timer fired once, and had seen all of its records.
    pub fn assert_drained_whole(&self) {
        let total = self.numbers().len() as u64;
        let expected: Vec<_> = (0..KEYS).map(|key| (key, (total - key).div_ceil(KEYS))).collect();
        assert_eq!(self.windows, expected, "windows");
        assert_eq!(self.timers, expected, "timers");
    }

    /// Milliseconds from each build's last record to the next build's first.
    pub fn pauses_ms(&self) -> Vec<u64> {
        (self.records.windows(2))
            .filter(|pair| pair[0].build != pair[1].build)
            .map(|pair| pair[1].written_ms - pair[0].written_ms)
            .collect()
    }

    /// The longest time in which no build wrote a record. The first `skipped` records are ignored.
    pub fn longest_silence_ms(&self, skipped: usize) -> u64 {
        let pairs = self.records[skipped..].windows(2);
        pairs.map(|pair| pair[1].written_ms - pair[0].written_ms).max().unwrap_or_default()
    }

    /// The record with the highest number. If two records have that number, this is the later one.
    fn furthest(&self) -> Option<&Record> {
        self.records.iter().max_by_key(|record| record.number)
    }

    fn numbers(&self) -> Vec<u64> {
        let mut numbers: Vec<_> = self.records.iter().map(|record| record.number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}
