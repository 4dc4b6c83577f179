//! An object that goes up as its bytes come, and appears only when it is committed.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use haul_aws::{Provider, RUNTIME};
use haul_engine::{Cause, CauseKind};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, PutMultipartOptions};
use tokio::task::JoinHandle;
use tracing::debug;

use super::bucket::{Bucket, BucketReply, ObjectMetadata, wait};
use super::file::Written;
use super::put::PutCondition;
use crate::error::{Error, Result};

/// A file that is known to be no larger goes up in one request. Chosen, not measured.
const LARGEST_SINGLE_PUT: u64 = 16 << 20;
/// S3's minimum is 5 MiB, and the AWS command line uses this size.
const SMALLEST_PART: u64 = 8 << 20;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;
/// Without a length, parts double after each 2,000, which makes room for 480 GiB.
const PARTS_PER_DOUBLING: usize = 2000;
/// The parts that go up while the next is filled. The memory budget counts on this number.
const PARTS_IN_FLIGHT: usize = 2;
/// How long each of the two steps of an abort may take. Chosen, not measured.
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// The size of the part that follows `parts_before` others, in an object of `length` bytes.
fn part_size(provider: Provider, length: Option<u64>, parts_before: usize) -> u64 {
    match length {
        Some(..=LARGEST_SINGLE_PUT) => LARGEST_SINGLE_PUT,
        Some(length) => SMALLEST_PART.max(length.div_ceil(MOST_PARTS)),
        // R2 completes an upload only if all parts but the last have one size. That leaves room for 78 GiB.
        None if provider == Provider::R2 => SMALLEST_PART,
        None => SMALLEST_PART << (parts_before / PARTS_PER_DOUBLING),
    }
}

pub(crate) struct Upload {
    bucket: Bucket,
    name: String,
    metadata: ObjectMetadata,
    length: Option<u64>,
    buffer: Vec<u8>,
    /// Set from the first part until the upload is completed.
    multipart: Option<(Path, MultipartId)>,
    sent_parts: Vec<PartId>,
    in_flight: VecDeque<JoinHandle<Result<PartId>>>,
}

impl Upload {
    pub(crate) fn new(bucket: Bucket, name: &str, length: Option<u64>, metadata: ObjectMetadata) -> Self {
        Self {
            bucket,
            name: name.into(),
            metadata,
            length,
            buffer: Vec::new(),
            multipart: None,
            sent_parts: Vec::new(),
            in_flight: VecDeque::new(),
        }
    }

    fn part_count(&self) -> usize {
        self.sent_parts.len() + self.in_flight.len()
    }

    fn part_size(&self) -> usize {
        part_size(self.bucket.provider, self.length, self.part_count()) as usize
    }

    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.buffer.len() == self.part_size() {
                self.send_part()?;
                self.wait_for_parts(PARTS_IN_FLIGHT)?;
            }
            if self.buffer.is_empty() {
                self.buffer.reserve_exact(self.expected_part_size());
            }
            let (now, later) = bytes.split_at(bytes.len().min(self.part_size() - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    /// A server's word alone reserves no more than [`LARGEST_SINGLE_PUT`].
    fn expected_part_size(&self) -> usize {
        if self.multipart.is_some() {
            return self.part_size();
        }
        self.part_size().min(self.length.unwrap_or(0).min(LARGEST_SINGLE_PUT) as usize)
    }

    fn start_multipart(&mut self) -> Result<(Path, MultipartId)> {
        if let Some(multipart) = &self.multipart {
            return Ok(multipart.clone());
        }
        debug!(name = self.name, length = self.length, "uploading an object in parts");
        let bucket = &self.bucket;
        let path = bucket.path(&self.name)?;
        let options = PutMultipartOptions { attributes: self.metadata.to_attributes(), ..Default::default() };
        let request = || bucket.client.create_multipart_opts(&path, options.clone());
        let id = bucket.expect_success(wait(bucket.send("start upload", &path, request))?)?;
        Ok(self.multipart.insert((path, id)).clone())
    }

    /// Starts to send the buffer as a part.
    fn send_part(&mut self) -> Result<()> {
        if self.part_count() as u64 == MOST_PARTS {
            let why = "the file is too large to go into the bucket when its length is not known beforehand";
            return Err(Error::Refused(Cause::new(CauseKind::TooLarge, why)));
        }
        let (path, id) = self.start_multipart()?;
        let bucket = self.bucket.clone();
        let number = self.part_count();
        let bytes = Bytes::from(std::mem::take(&mut self.buffer));
        self.in_flight.push_back(RUNTIME.spawn(async move {
            let request = || bucket.client.put_part(&path, &id, number, bytes.clone().into());
            bucket.expect_success(bucket.send("put part", &path, request).await?)
        }));
        Ok(())
    }

    /// Waits until no more than `most` parts are in flight.
    fn wait_for_parts(&mut self, most: usize) -> Result<()> {
        while self.in_flight.len() > most
            && let Some(part) = self.in_flight.pop_front()
        {
            self.sent_parts.push(wait(part).map_err(|error| Error::Local(error.to_string()))??);
        }
        Ok(())
    }

    /// Makes the object appear. The metadata of an upload in parts is fixed at its start, and so has no CRC-32.
    pub(crate) fn commit(mut self, crc32: Option<u32>, condition: PutCondition) -> Result<Written> {
        let Some((path, id)) = self.multipart.clone() else {
            self.metadata.crc32 = crc32;
            return self.bucket.put(&self.name, std::mem::take(&mut self.buffer).into(), &self.metadata, condition);
        };
        self.send_part()?;
        self.wait_for_parts(0)?;
        let bucket = &self.bucket;
        // The library cannot complete an upload with `If-Match`, and some stores honour `If-None-Match` only on a PUT.
        if !bucket.holds_now(&self.name, &condition)? {
            return Ok(Written::NameTaken);
        }
        let is_conditional = condition == PutCondition::IfAbsent && bucket.honours_conditions()?;
        let client = if is_conditional { &bucket.if_absent_client } else { &bucket.client };
        let request = || client.complete_multipart(&path, &id, self.sent_parts.clone());
        match wait(bucket.send("complete upload", &path, request))? {
            BucketReply::ConditionFailed => Ok(Written::NameTaken),
            // The reply to an earlier try was lost, if the upload is gone and the object is there.
            BucketReply::Missing if condition == PutCondition::IfAbsent && bucket.head(&self.name)?.is_some() => {
                Ok(Written::NameTaken)
            }
            reply => {
                bucket.expect_success(reply)?;
                self.multipart = None;
                Ok(Written::Stored)
            }
        }
    }
}

impl Drop for Upload {
    /// S3 keeps and bills the parts of an upload that is neither completed nor aborted.
    fn drop(&mut self) {
        let Some((path, id)) = self.multipart.take() else { return };
        if !self.bucket.outage.is_away() {
            debug!(name = self.name, "aborting an upload");
            wait(async {
                // A part that is still on its way can outlive the abort.
                let parts = futures_util::future::join_all(&mut self.in_flight);
                let _ = tokio::time::timeout(ABORT_TIMEOUT, parts).await;
                let _ = tokio::time::timeout(ABORT_TIMEOUT, self.bucket.client.abort_multipart(&path, &id)).await;
            });
        }
        self.in_flight.iter().for_each(JoinHandle::abort);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part_sizes(endpoint: &str, length: Option<u64>) -> Vec<u64> {
        (0..MOST_PARTS as usize).map(|parts_before| part_size(Provider::at(endpoint), length, parts_before)).collect()
    }

    #[test]
    fn parts_for_r2_are_equal_however_many_there_are() {
        for length in [None, Some(17 << 20), Some(1 << 40)] {
            let sizes = part_sizes("https://account.eu.r2.cloudflarestorage.com", length);
            assert!(sizes.iter().all(|&size| size == sizes[0]), "{length:?}");
            assert!(sizes.iter().sum::<u64>() >= length.unwrap_or(78 << 30), "{length:?}");
        }
    }

    #[test]
    fn elsewhere_parts_grow_to_hold_a_huge_file_of_unknown_length() {
        assert!(part_sizes("https://store.test", None).iter().sum::<u64>() >= 480 << 30);
    }
}
