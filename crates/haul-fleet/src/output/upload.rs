//! An object that goes up in parts as its bytes come, and appears only when it is committed.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, PutMultipartOptions};
use tokio::task::JoinHandle;

use super::Draft;
use super::bucket::{Bucket, marked};
use crate::{Error, Result};
use haul_aws::RUNTIME;

const SMALLEST_PART: u64 = 8 << 20;
/// S3 takes 10,000 parts. The rest is a reserve for those that went before the length was known.
const PLANNED_PARTS: u64 = 9000;
const PARTS_AT_ONCE: usize = 3;
const ABORT_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Upload {
    bucket: Bucket,
    name: String,
    mark: Option<String>,
    /// The object's length once that is known, which may call for larger parts.
    pub(crate) length: Arc<AtomicU64>,
    parts: Vec<PartId>,
    buffer: Vec<u8>,
    multipart: Option<(Path, MultipartId)>,
    under_way: VecDeque<JoinHandle<object_store::Result<PartId>>>,
}

impl Upload {
    pub(crate) fn new(bucket: Bucket, name: &str, mark: Option<String>) -> Self {
        let (name, length, under_way) = (name.into(), Arc::default(), VecDeque::new());
        Self { bucket, name, mark, length, parts: Vec::new(), buffer: Vec::new(), multipart: None, under_way }
    }

    /// Without a length, parts double after each 2,000, which makes room for 480 GiB.
    fn part_size(&self) -> usize {
        match self.length.load(Relaxed) {
            0 => (SMALLEST_PART << (self.parts.len() / 2000).min(4)) as usize,
            length => SMALLEST_PART.max(length.div_ceil(PLANNED_PARTS)) as usize,
        }
    }

    /// Sends the buffer as a part, and waits until no more than `at_once` are under way.
    async fn send_part(&mut self, at_once: usize) -> Result<()> {
        let (store, fault) = (self.bucket.store.clone(), |error| self.bucket.fault(error));
        let (path, id) = match &self.multipart {
            Some(multipart) => multipart.clone(),
            None => {
                let options = PutMultipartOptions { attributes: marked(self.mark.clone()), ..Default::default() };
                let path = self.bucket.path(&self.name)?;
                let id = store.create_multipart_opts(&path, options).await.map_err(fault)?;
                self.multipart.insert((path, id)).clone()
            }
        };
        if !self.buffer.is_empty() {
            let (number, bytes) = (self.parts.len() + self.under_way.len(), std::mem::take(&mut self.buffer).into());
            self.under_way.push_back(tokio::spawn(async move { store.put_part(&path, &id, number, bytes).await }));
        }
        while self.under_way.len() > at_once
            && let Some(part) = self.under_way.pop_front()
        {
            self.parts.push(part.await.map_err(|error| Error::Local(error.to_string()))?.map_err(fault)?);
        }
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= self.part_size() {
            RUNTIME.block_on(self.send_part(PARTS_AT_ONCE)).map_err(io::Error::other)?;
        }
        let room = self.part_size().saturating_sub(self.buffer.len()).max(1);
        self.buffer.reserve_exact(room);
        self.buffer.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft for Upload {
    fn commit(mut self: Box<Self>, replaces: bool) -> Result<bool> {
        let Some((path, id)) = self.multipart.clone() else {
            let bytes = std::mem::take(&mut self.buffer);
            return RUNTIME.block_on(self.bucket.put(&self.name, bytes, self.mark.clone(), replaces));
        };
        RUNTIME.block_on(self.send_part(0))?;
        let store = if replaces { &self.bucket.store } else { &self.bucket.careful_store };
        match RUNTIME.block_on(store.complete_multipart(&path, &id, std::mem::take(&mut self.parts))) {
            Ok(_) => {
                self.multipart = None;
                Ok(true)
            }
            Err(object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.bucket.fault(error)),
        }
    }
}

impl Drop for Upload {
    /// S3 keeps and bills the parts of an upload that is neither completed nor aborted.
    fn drop(&mut self) {
        if let Some((path, id)) = self.multipart.take() {
            RUNTIME.block_on(async {
                // A part that is still on its way can outlive the abort.
                let _ = tokio::time::timeout(ABORT_WAIT, futures_util::future::join_all(&mut self.under_way)).await;
                self.under_way.iter().for_each(JoinHandle::abort);
                let _ = tokio::time::timeout(ABORT_WAIT, self.bucket.store.abort_multipart(&path, &id)).await;
            });
        }
    }
}
