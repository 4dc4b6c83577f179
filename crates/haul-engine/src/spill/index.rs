//! Values by hash, as a log-structured merge tree: the latest in memory, and the rest in a few sorted runs.

use std::io;

use super::filter::HashFilter;
use super::run::{HashEntry, RunWriter, SortedRun};

/// The entries in memory take 8 MiB.
const MOST_RECENT: usize = 1 << 19;
/// They are spread over lists by this many high bits of their hashes, so that each list is short enough to search.
const BUCKET_BITS: u32 = 10;

pub(super) struct HashIndex {
    buckets: Vec<Vec<HashEntry>>,
    recent: usize,
    most_recent: usize,
    recent_filter: HashFilter,
    /// Oldest first, and each longer than the next.
    runs: Vec<SortedRun>,
}

fn bucket_of(hash: u64) -> usize {
    (hash >> (u64::BITS - BUCKET_BITS)) as usize
}

impl Default for HashIndex {
    fn default() -> Self {
        Self::spilling_at(MOST_RECENT)
    }
}

impl HashIndex {
    fn spilling_at(most_recent: usize) -> Self {
        let buckets = vec![Vec::new(); 1 << BUCKET_BITS];
        Self {
            buckets,
            recent: 0,
            most_recent,
            recent_filter: HashFilter::with_capacity(most_recent),
            runs: Vec::new(),
        }
    }

    /// Values must be inserted in rising order.
    pub(super) fn insert(&mut self, hash: u64, value: u64) -> io::Result<()> {
        let bucket = &mut self.buckets[bucket_of(hash)];
        // Buckets end up about equally long, so doubling would leave much of the memory unused.
        if bucket.len() == bucket.capacity() {
            bucket.reserve_exact(bucket.len() / 4 + 1);
        }
        bucket.push(HashEntry { hash, value });
        self.recent_filter.insert(hash);
        self.recent += 1;
        if self.recent == self.most_recent { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut writer = RunWriter::new(self.recent)?;
        for bucket in &mut self.buckets {
            bucket.sort_unstable();
            bucket.drain(..).try_for_each(|entry| writer.push(entry))?;
        }
        self.recent = 0;
        self.recent_filter = HashFilter::with_capacity(self.most_recent);
        let mut run = writer.finish()?;
        while let Some(older) = self.runs.pop_if(|older| older.len() <= run.len()) {
            run = older.merge(run)?;
        }
        self.runs.push(run);
        Ok(())
    }

    /// The values that have `hash`, oldest first.
    pub(super) fn find(&self, hash: u64) -> io::Result<Vec<u64>> {
        let mut found = Vec::new();
        for run in &self.runs {
            run.find(hash, &mut found)?;
        }
        if self.recent_filter.may_contain(hash) {
            let entries = self.buckets[bucket_of(hash)].iter().filter(|entry| entry.hash == hash);
            found.extend(entries.map(|entry| entry.value));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_value_is_found_under_its_hash_wherever_it_has_gone() {
        let scattered = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut index = HashIndex::spilling_at(5000);
        let mut expected = BTreeMap::<u64, Vec<u64>>::new();
        for value in 0..57_000 {
            // Most hashes have a few values, and the lowest and the highest have many pages of them.
            let hash = [0, u64::MAX].get(value as usize % 50).copied().unwrap_or(scattered(value % 20_011));
            index.insert(hash, value).unwrap();
            expected.entry(hash).or_default().push(value);
        }
        assert_eq!(Vec::from_iter(index.runs.iter().map(SortedRun::len)), [40_000, 10_000, 5000]);
        for (hash, values) in expected {
            assert_eq!(index.find(hash).unwrap(), values);
        }
        assert!((30_000..40_000).all(|absent| index.find(scattered(absent)).unwrap().is_empty()));
    }
}
