//! Takes a chunk's files to a bucket: small ones by way of the local disk, and big ones in parts as they arrive.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};
use haul_engine::{Cause, CauseKind};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Carrier;
use crate::names::first_address;
use crate::output::bucket::{Bucket, Object};
use crate::output::{Draft, Upload};
use crate::records::fingerprint;
use crate::{Entry, Error, Outcome, Result};
use haul_aws::RUNTIME;

/// A larger file shows that in the head of its first reply, and is asked for again as a stream.
const LARGEST_SMALL: u64 = 16 << 20;
const REQUESTS_AT_ONCE: usize = 32;
/// The KiB of small files that the process holds in memory.
static SMALL_FILES: Semaphore = Semaphore::const_new(64 << 10);
/// Each big file holds up to 32 MiB that came early, and four parts.
const BIG_FILES_AT_ONCE: usize = 4;
static BIG_FILES: Semaphore = Semaphore::const_new(BIG_FILES_AT_ONCE);
/// A stream cannot start again by itself when its file changes.
const STREAM_TRIES: u32 = 3;

/// Stands for an entry's source on its object, by which a later run knows the object for its own.
fn mark_of(entry: &Entry) -> String {
    let source = first_address(&entry.url, &entry.mirrors).map(|address| address.identity_unnamed().into_owned());
    fingerprint(&format!("{} {}", source.unwrap_or_default(), entry.checksum.as_deref().unwrap_or_default()))
}

fn in_the_way() -> Outcome {
    Cause::new(CauseKind::Exists, "another object has this name; use --overwrite to replace it").into()
}

/// An upload that the engine writes to, and that is taken back from it afterwards.
#[derive(Clone)]
struct Lent(Arc<Mutex<Option<Upload>>>);

impl Write for Lent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Carrier<'_> {
    pub(super) fn to_bucket(&self, entries: &[Entry], bucket: &Bucket) -> Result<()> {
        let mut open = Vec::from_iter(0..entries.len());
        if self.is_resumed {
            let objects = stream::iter(entries).map(|entry| bucket.head(&entry.name)).buffered(REQUESTS_AT_ONCE);
            let objects: Vec<Option<Object>> = RUNTIME.block_on(objects.try_collect())?;
            let own =
                |place: usize| objects[place].as_ref().filter(|object| object.mark == Some(mark_of(&entries[place])));
            self.watcher
                .settled(open.iter().filter_map(|&place| Some((place, Outcome::Done(own(place)?.size)))).collect())?;
            open.retain(|&place| own(place).is_none());
        }

        // Files are staged under their places, so that a key need not be a possible path: S3 allows both `a` and `a/b`.
        let staged = Vec::from_iter(open.iter().map(|&place| {
            let extension = Path::new(&entries[place].name).extension().unwrap_or_default().to_string_lossy();
            let name =
                if (1..10).contains(&extension.len()) { format!("{place}.{extension}") } else { place.to_string() };
            (place, Entry { name, ..entries[place].clone() })
        }));
        let file_of = |place| {
            let at = staged.partition_point(|staged| staged.0 < place);
            self.scratch.join("files").join(&staged[at].1.name)
        };
        let (may_be_big, mut big) = (self.terms.max_size.is_none_or(|most| most > LARGEST_SMALL), Vec::new());
        let job = if may_be_big { self.staging_job().max_size(LARGEST_SMALL) } else { self.staging_job() };
        self.fetch(job, staged.iter().map(|(place, entry)| (*place, entry)), |mut outcomes| {
            let is_big = |outcome: &Outcome| outcome.result().is_err_and(|cause| cause.kind() == CauseKind::TooLarge);
            big.extend(outcomes.extract_if(.., |(_, outcome)| may_be_big && is_big(outcome)).map(|(place, _)| place));
            let uploads = stream::iter(outcomes).map(async |(place, outcome)| match outcome {
                Outcome::Done(size) => {
                    Result::Ok((place, self.put(&entries[place], &file_of(place), size, bucket).await?))
                }
                failed => Ok((place, failed)),
            });
            self.watcher.settled(RUNTIME.block_on(uploads.buffer_unordered(REQUESTS_AT_ONCE).try_collect())?)
        })?;

        let (threads, big) = (big.len().min(BIG_FILES_AT_ONCE), Mutex::new(big.into_iter()));
        let work = || {
            std::iter::from_fn(|| big.lock().next())
                .try_for_each(|place| self.watcher.settled(vec![(place, self.stream(&entries[place], bucket)?)]))
        };
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    async fn put(&self, entry: &Entry, file: &Path, size: u64, bucket: &Bucket) -> Result<Outcome> {
        let _room = SMALL_FILES.acquire_many((size >> 10) as u32).await;
        let bytes = std::fs::read(file).and_then(|bytes| std::fs::remove_file(file).map(|()| bytes));
        let bytes = bytes::Bytes::from(bytes.map_err(Error::disk("read", file))?);
        if bucket.put(&entry.name, bytes.clone(), Some(mark_of(entry)), self.terms.overwrite).await? {
            return Ok(Outcome::Done(size));
        }
        Ok(match bucket.head(&entry.name).await? {
            Some(object) if object.mark == Some(mark_of(entry)) => Outcome::Done(object.size),
            Some(object) if object.size == size && bucket.get(&entry.name).await? == bytes => Outcome::Done(size),
            Some(_) => in_the_way(),
            // Unlike S3, some stores do not allow both `a` and `a/b`.
            None => Cause::new(CauseKind::Exists, "the store has a folder of this name, or another writer").into(),
        })
    }

    fn stream(&self, entry: &Entry, bucket: &Bucket) -> Result<Outcome> {
        let _turn = RUNTIME.block_on(BIG_FILES.acquire());
        // How the entry ends if an object has its name.
        let standing = || {
            let is_own = |object: &Object| object.mark == Some(mark_of(entry));
            let object = RUNTIME.block_on(bucket.head(&entry.name))?;
            Result::Ok(object.map(|object| if is_own(&object) { Outcome::Done(object.size) } else { in_the_way() }))
        };
        if let Some(outcome) = standing()?.filter(|_| !self.terms.overwrite) {
            return Ok(outcome);
        }
        let mut outcome = Outcome::from(Cause::from(CauseKind::Changed));
        for _ in 0..STREAM_TRIES {
            let upload = Upload::new(bucket.clone(), &entry.name, Some(mark_of(entry)));
            let (length, lent) = (upload.length.clone(), Lent(Arc::new(Mutex::new(Some(upload)))));
            let fetched = self.fetch_watching(
                self.job(self.fetcher.downloader.stream(lent.clone())),
                [(0, entry)].into_iter(),
                |outcomes| {
                    outcomes.into_iter().for_each(|ended| outcome = ended.1);
                    Ok(())
                },
                |progress| {
                    progress.running.iter().flat_map(|file| file.length).for_each(|known| length.store(known, Relaxed))
                },
            );
            let upload = lent.0.lock().take();
            match (fetched.map(|()| outcome.result())?, upload) {
                (Ok(_), Some(upload)) => {
                    let is_taken = !Box::new(upload).commit(self.terms.overwrite)?;
                    return Ok(if is_taken { standing()?.unwrap_or_else(in_the_way) } else { outcome });
                }
                (Err(cause), _) if matches!(cause.kind(), CauseKind::Changed | CauseKind::Broken) => {}
                _ => break,
            }
        }
        Ok(outcome)
    }
}
