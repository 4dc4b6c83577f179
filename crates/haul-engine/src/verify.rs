//! Reads finished files again, and compares them with what was recorded.

use std::sync::atomic::AtomicBool;

use haul_core::checksum::{Algorithm, Checksum};
use parking_lot::Mutex;

use crate::disk::folder::Folder;
use crate::disk::hash::{compare, sums};
use crate::downloader::cores;
use crate::{Error, ItemState, Record, Records};

/// Files are checked side by side in groups of this many, or of this many bytes for each thread.
const GROUP: (usize, u64) = (512, 1 << 30);

/// A finished file that has been read again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// Its record.
    pub record: Record,
    /// What is wrong with it, if anything.
    pub damage: Option<String>,
    /// Whether its length is all that could be compared, as for a file that haul found in the folder.
    pub is_length_only: bool,
    /// Its checksum under the algorithm that was asked for, if it is not damaged.
    pub checksum: Option<Checksum>,
}

impl Records {
    /// Checks each done item's file against its checksum, or else against the CRC-32 that haul took as the bytes
    /// arrived. With `algorithm`, it also works out that checksum.
    pub fn verify(&self, algorithm: Option<Algorithm>) -> Result<impl Iterator<Item = Result<Checked, Error>>, Error> {
        let folder = Folder::open(&self.places.folder)?;
        let mut done =
            self.entries(false).filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.1.state != ItemState::Done));
        let next_group = move || {
            let (mut group, mut bytes) = (Vec::new(), 0);
            while group.len() < cores() || group.len() < GROUP.0 && bytes < GROUP.1 * cores() as u64 {
                let Some(entry) = done.next() else { break };
                bytes += entry.as_ref().map_or(0, |entry| entry.1.bytes.unwrap_or_default());
                group.push(entry);
            }
            let (count, work) = (group.len(), Mutex::new(group.into_iter().enumerate()));
            let take = || work.lock().next();
            let check_some = || {
                Vec::from_iter(
                    std::iter::from_fn(take)
                        .map(|(at, entry)| (at, entry.map(|(crc, record)| check(&folder, record, crc, algorithm)))),
                )
            };
            let mut checked: Vec<_> = std::thread::scope(|scope| {
                let threads: Vec<_> = (0..cores().min(8).min(count)).map(|_| scope.spawn(check_some)).collect();
                threads
                    .into_iter()
                    .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect()
            });
            checked.sort_by_key(|checked| checked.0);
            (count > 0).then(|| checked.into_iter().map(|checked| checked.1))
        };
        Ok(std::iter::from_fn(next_group).flatten())
    }
}

fn check(folder: &Folder, record: Record, crc: Option<u32>, algorithm: Option<Algorithm>) -> Checked {
    let expected = record.item.checksum.as_ref();
    let read = || {
        let unreadable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => "the file is missing".to_owned(),
            _ => format!("the file cannot be read: {error}"),
        };
        let file = folder.read(record.item.name.as_deref().unwrap_or_default()).map_err(unreadable)?;
        let (size, recorded) = (file.metadata().map_err(unreadable)?.len(), record.bytes.unwrap_or_default());
        if size != recorded {
            let [size, recorded] = [size, recorded].map(haul_core::text::grouped);
            return Err(format!("the file has {size} bytes, and should have {recorded}"));
        }
        let mut algorithms: Vec<Algorithm> = expected.map(Checksum::algorithm).into_iter().chain(algorithm).collect();
        algorithms.dedup();
        let (found_crc, mut found) = sums(&file, &algorithms, &AtomicBool::new(false)).map_err(unreadable)?;
        if let Some(expected) = expected {
            compare(&found[0], expected, "the list").map_err(|cause| cause.to_string())?;
        } else if crc.is_some_and(|crc| crc != found_crc) {
            return Err("the file's bytes have changed since it was fetched".into());
        }
        Ok(algorithm.and(found.pop()))
    };
    let (checksum, damage) = read().map_or_else(|damage| (None, Some(damage)), |checksum| (checksum, None));
    Checked { is_length_only: expected.is_none() && crc.is_none(), record, damage, checksum }
}
