//! Bringing each key's records together, a range of hashes at a time.
//!
//! A key holds one record a side however many it has, so one that is very frequent costs nothing. A
//! range with more keys than fit is done again in two halves.

use std::io;
use std::ops::{Range, RangeInclusive};

use hashbrown::HashTable;

use super::record::Record;
use super::rules::Rules;
use super::runs::{BUCKET_BITS, BUCKETS, Budget, Runs};
use super::tally::{Key, Tally};
use super::totals::Recipe;
use crate::base::{Problem, Result};

const SHIFT: u32 = 64 - BUCKET_BITS;

pub struct Join<'a> {
    pub rules: &'a Rules,
    pub names: &'a [String],
    pub recipe: Option<Recipe<'a>>,
    pub runs: &'a Runs,
    pub interval: Range<i128>,
    pub budget: Budget,
}

/// One thread's memory.
#[derive(Default)]
pub struct Table {
    index: HashTable<u32>,
    entries: Vec<Entry>,
    arena: Vec<u8>,
    buffer: Vec<u8>,
}

struct Entry {
    hash: u64,
    key: Span,
    slots: [Slot; 2],
}

#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    length: u32,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    records: u64,
    /// The first record's fields. Where versions count, the whole of the last record.
    kept: Span,
    /// Where versions count: how many share the last, or all of them if they have no order.
    ties: u32,
}

const UNORDERED: u32 = u32::MAX;

impl Join<'_> {
    /// Each is small enough for a core's cache, or else large enough to be worth a read of each run.
    pub fn ranges(&self) -> Vec<RangeInclusive<u64>> {
        let wanted = (self.runs.count() * 8192).max(256 << 10).min(self.budget.join / 4);
        let (mut ranges, mut first, mut bytes) = (Vec::new(), 0, 0);
        for bucket in 0..BUCKETS {
            bytes += self.runs.bytes(bucket);
            if bytes >= wanted || bucket == BUCKETS - 1 {
                ranges.push(
                    (first as u64) << SHIFT..=(bucket as u64) << SHIFT | u64::MAX >> BUCKET_BITS,
                );
                (first, bytes) = (bucket + 1, 0);
            }
        }
        ranges
    }

    /// `deliver` gets the tally of each part in turn, and its lines, in the order of the hashes.
    pub fn run(
        &self,
        range: RangeInclusive<u64>,
        table: &mut Table,
        deliver: &mut impl FnMut(Tally, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let gathered = self
            .gather(&range, table)
            .map_err(|error| Problem::new(format!("cannot read the spill file: {error}")));
        let Some(mut tally) = gathered? else {
            let middle = range.start().midpoint(*range.end());
            self.run(*range.start()..=middle, table, deliver)?;
            return self.run(middle + 1..=*range.end(), table, deliver);
        };
        let Table { entries, arena, .. } = table;
        let mut lines = self.rules.asked.differences.as_ref().map(|_| Vec::new());
        if lines.is_some() {
            entries.sort_unstable_by_key(|entry| (entry.hash, entry.key.of(arena)));
        }
        for entry in entries {
            let slots = entry.slots;
            let mut key = Key {
                key: entry.key.of(arena),
                records: slots.map(|slot| slot.records),
                bodies: slots.map(|slot| slot.kept.of(arena)),
            };
            if self.rules.keeps_last() {
                self.keep_last(&mut key, slots, &mut tally);
            }
            (0..2).for_each(|side| tally.accounts[side].compared += key.records[side]);
            tally.judge(self.rules, self.names, &key, lines.as_mut());
        }
        deliver(tally, lines.unwrap_or_default())
    }

    /// `None` if it does not fit.
    fn gather(&self, range: &RangeInclusive<u64>, table: &mut Table) -> io::Result<Option<Tally>> {
        let Table { index, entries, arena, buffer } = table;
        index.clear();
        entries.clear();
        arena.clear();
        let (mut tally, keeps_last) = (Tally::default(), self.rules.keeps_last());
        let buckets = (range.start() >> SHIFT) as usize..(range.end() >> SHIFT) as usize + 1;
        for run in 0..self.runs.count() {
            let mut bytes = self.runs.read(run, buckets.clone(), buffer)?;
            while !bytes.is_empty() {
                let whole = bytes;
                let record = Record::take(&mut bytes);
                let hash = record.hash();
                if !range.contains(&hash) {
                    continue;
                }
                if record.point.is_some_and(|point| !self.interval.contains(&point)) {
                    tally.accounts[record.side].outside_interval += 1;
                    continue;
                }
                let is_it = |&at: &u32| {
                    let entry: &Entry = &entries[at as usize];
                    entry.hash == hash && entry.key.of(arena) == record.key
                };
                let found =
                    index.entry(spread(hash), is_it, |&at| spread(entries[at as usize].hash));
                let at = *found.or_insert(entries.len() as u32).get() as usize;
                if at == entries.len() {
                    entries.push(Entry {
                        hash,
                        key: Span::add(arena, record.key),
                        slots: Default::default(),
                    });
                }
                let slot = &mut entries[at].slots[record.side];
                if keeps_last {
                    self.add_version(slot, arena, &record, &whole[..whole.len() - bytes.len()]);
                } else if slot.records == 0 {
                    slot.kept = Span::add(arena, record.body);
                }
                slot.records += 1;
                if let Some(recipe) = self.recipe.as_ref().filter(|_| !keeps_last) {
                    tally.totals.add(recipe, record.side, record.body);
                }
            }
            let used = arena.len() + entries.len() * (size_of::<Entry>() + 10);
            if used > self.budget.join && entries.len() > 1 && range.start() < range.end() {
                return Ok(None);
            }
        }
        Ok(Some(tally))
    }

    /// The outcome is the same in whatever order the versions come.
    fn add_version(&self, slot: &mut Slot, arena: &mut Vec<u8>, new: &Record, bytes: &[u8]) {
        if slot.records > 0 {
            let old = Record::take(&mut slot.kept.of(arena));
            // An offset's upper half is its partition, and two partitions have no order.
            let partition = |record: &Record| record.version.map(|version| version >> 64);
            slot.ties = match new.version.cmp(&old.version) {
                _ if slot.ties == UNORDERED => UNORDERED,
                _ if self.rules.asked.last_by_offset && partition(new) != partition(&old) => {
                    UNORDERED
                }
                std::cmp::Ordering::Less => slot.ties,
                std::cmp::Ordering::Equal => slot.ties + 1,
                std::cmp::Ordering::Greater => 1,
            };
            if new.version <= old.version {
                return;
            }
        }
        slot.ties = slot.ties.max(1);
        // A record knows its own end, so a shorter one can lie in a longer one's place.
        match arena[slot.kept.start as usize..][..slot.kept.length as usize].get_mut(..bytes.len())
        {
            Some(place) => place.copy_from_slice(bytes),
            None => slot.kept = Span::add(arena, bytes),
        }
    }

    fn keep_last(&self, key: &mut Key, slots: [Slot; 2], tally: &mut Tally) {
        for (side, slot) in slots.into_iter().enumerate().filter(|(_, slot)| slot.records > 0) {
            let last = Record::take(&mut key.bodies[side]);
            key.bodies[side] = last.body;
            key.records[side] = match slot.ties {
                UNORDERED => slot.records,
                _ if last.is_tombstone => 0,
                ties => ties.into(),
            };
            tally.accounts[side].superseded += slot.records - key.records[side];
            // A duplicate has no one last version to count.
            if let Some(recipe) = self.recipe.as_ref().filter(|_| key.records[side] == 1) {
                tally.totals.add(recipe, side, last.body);
            }
        }
    }
}

/// The table goes by a hash's last bits and by its first, which are the same all over a range.
#[inline]
fn spread(hash: u64) -> u64 {
    hash ^ hash << 32
}

impl Span {
    #[inline]
    fn add(arena: &mut Vec<u8>, bytes: &[u8]) -> Self {
        arena.extend_from_slice(bytes);
        Self { start: (arena.len() - bytes.len()) as u32, length: bytes.len() as u32 }
    }

    #[inline]
    fn of(self, arena: &[u8]) -> &[u8] {
        &arena[self.start as usize..][..self.length as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_keys_of_one_bucket_use_the_whole_table() {
        let mut random = fastrand::Rng::with_seed(1);
        let hashes: Vec<_> = (0..50_000).map(|_| spread(random.u64(..1 << SHIFT))).collect();
        let distinct =
            |bits: fn(&u64) -> u64| hashes.iter().map(bits).collect::<HashSet<_>>().len();
        assert!(distinct(|hash| hash % (1 << 20)) > 45_000);
        assert_eq!(distinct(|hash| hash >> 57), 128);
    }
}
