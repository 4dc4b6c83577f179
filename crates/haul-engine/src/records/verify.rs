//! Reads finished files again, and compares them with what was recorded.

use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicBool;

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::text::grouped;
use parking_lot::Mutex;

use super::status::{Record, Records};
use crate::error::Error;
use crate::hash::{compare, read_checksums};
use crate::platform::disk::{Disk, FileReader, FileSystem};
use crate::platform::os_disk::OsFileSystem;
use crate::platform::os_executor::disk_threads;

/// Files are checked side by side in batches, whose results come together. A batch ends at this many files, or at this
/// many bytes for each thread, which is about a second's work.
const BATCH_FILES: usize = 512;
const BATCH_BYTES_PER_THREAD: u64 = 1 << 30;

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
    /// arrived. The files that [failed updates](super::status::Status::failed_updates) have left follow. With
    /// `algorithm`, it also works out that checksum. [Archived](super::status::Status::archived) files that are gone are
    /// left out.
    pub fn verify(&self, algorithm: Option<Algorithm>) -> Result<impl Iterator<Item = Result<Checked, Error>>, Error> {
        let disk = OsFileSystem.open_folder(&self.folder).map_err(Error::disk("open the folder", &self.folder))?;
        let has_step = self.step()?.is_some();
        let done = self.all().filter(|record| !record.as_ref().is_ok_and(|record| record.bytes.is_none()));
        let mut with_files = done.chain(self.failed_updates());
        let check_next_batch = move || {
            let batch = next_batch(&mut with_files);
            if batch.is_empty() {
                return None;
            }
            let results = map_in_parallel(batch, |record| match record {
                Ok(record) if is_taken_away(&*disk, &record) => None,
                record => Some(record.map(|record| {
                    // A list's checksum is not that of a step's result.
                    let expected = record.item.checksum.clone().filter(|_| !has_step);
                    check(&*disk, record, expected.as_ref(), algorithm)
                })),
            });
            Some(results.into_iter().flatten())
        };
        Ok(std::iter::from_fn(check_next_batch).flatten())
    }
}

fn next_batch(records: &mut impl Iterator<Item = Result<Record, Error>>) -> Vec<Result<Record, Error>> {
    let threads = disk_threads();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for record in records {
        bytes += record.as_ref().map_or(0, |record| record.bytes.unwrap_or_default());
        batch.push(record);
        let is_full = batch.len() >= BATCH_FILES || bytes >= BATCH_BYTES_PER_THREAD * threads as u64;
        if is_full && batch.len() >= threads {
            break;
        }
    }
    batch
}

/// The results are in the order of `inputs`.
fn map_in_parallel<T: Send, U: Send>(inputs: Vec<T>, map: impl Fn(T) -> U + Sync) -> Vec<U> {
    let threads = disk_threads().min(inputs.len());
    let inputs = Mutex::new(inputs.into_iter().enumerate());
    let results = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                for (index, input) in std::iter::from_fn(|| inputs.lock().next()) {
                    let result = map(input);
                    results.lock().push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn is_taken_away(disk: &dyn Disk, record: &Record) -> bool {
    let name = record.item.name.as_deref().unwrap_or_default();
    record.is_archived && disk.metadata(name).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn check(disk: &dyn Disk, record: Record, expected: Option<&Checksum>, algorithm: Option<Algorithm>) -> Checked {
    let is_length_only = expected.is_none() && record.crc32.is_none();
    match read_and_compare(disk, &record, expected, algorithm) {
        Ok(checksum) => Checked { record, damage: None, is_length_only, checksum },
        Err(damage) => Checked { record, damage: Some(damage), is_length_only, checksum: None },
    }
}

/// Returns the file's checksum under `algorithm`, or what is wrong with the file.
fn read_and_compare(
    disk: &dyn Disk,
    record: &Record,
    expected: Option<&Checksum>,
    algorithm: Option<Algorithm>,
) -> Result<Option<Checksum>, String> {
    let file = FileReader::open(disk, record.item.name.as_deref().unwrap_or_default()).map_err(unreadable)?;
    let recorded_size = record.bytes.unwrap_or_default();
    if file.size() != recorded_size {
        return Err(format!("the file has {} bytes, and should have {}", grouped(file.size()), grouped(recorded_size)));
    }
    let mut algorithms: Vec<Algorithm> = expected.map(Checksum::algorithm).into_iter().chain(algorithm).collect();
    algorithms.dedup();
    let mut found = read_checksums(file, &algorithms, &AtomicBool::new(false)).map_err(unreadable)?;
    if let Some(expected) = expected {
        compare(&found.checksums[0], expected, "the list").map_err(|cause| cause.to_string())?;
    } else if record.crc32.is_some_and(|crc32| crc32 != found.crc32) {
        return Err("the file's bytes have changed since it was fetched".into());
    }
    Ok(algorithm.and(found.checksums.pop()))
}

fn unreadable(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "the file is missing".into(),
        _ => format!("the file cannot be read: {error}"),
    }
}
