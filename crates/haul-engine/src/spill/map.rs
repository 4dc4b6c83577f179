//! Records by key.

use std::hash::{BuildHasher, RandomState};
use std::io;

use super::index::HashIndex;
use super::log::{RecordLog, damaged};

/// Records of `N` text fields, of which a key can have several. A million take about 1.5 MiB of memory, beyond a first
/// 12 MiB.
#[derive(Default)]
pub struct SpillMap<const N: usize> {
    hasher: RandomState,
    /// From the hash of a key to the offsets of its records. It is made with the first.
    index: Option<HashIndex>,
    /// Each record has its key after its fields.
    log: RecordLog,
}

impl<const N: usize> SpillMap<N> {
    /// Adds a record to those that `key` has.
    pub fn insert(&mut self, key: &str, fields: [&str; N]) -> io::Result<()> {
        let offset = self.log.push(fields.into_iter().chain([key]))?;
        self.index.get_or_insert_default().insert(self.hasher.hash_one(key), offset)
    }

    /// The records of `key`, oldest first.
    pub fn get(&self, key: &str) -> io::Result<Vec<[String; N]>> {
        let Some(index) = &self.index else { return Ok(Vec::new()) };
        let mut records = Vec::new();
        for offset in index.find(self.hasher.hash_one(key))? {
            let mut fields = self.log.read(offset)?;
            if fields.pop().is_some_and(|stored_key| stored_key == key) {
                records.push(fields.try_into().map_err(|_| damaged())?);
            }
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_any_length_come_back_from_memory_and_from_the_file() {
        let text = |number: usize| "é".repeat(number % 700);
        let mut map = SpillMap::default();
        for number in 0..6000 {
            map.insert(&(number % 3000).to_string(), [&text(number), ""]).unwrap();
        }
        for key in 0..3000 {
            let expected = [key, key + 3000].map(|number| [text(number), String::new()]);
            assert_eq!(map.get(&key.to_string()).unwrap(), expected);
        }
        assert!(map.get("3000").unwrap().is_empty());
    }
}
