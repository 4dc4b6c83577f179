//! An object that goes up in parts as its bytes come, and appears only when it is committed.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use object_store::{MultipartUpload, PutMultipartOptions};
use tokio::task::JoinHandle;

use super::Draft;
use super::bucket::{Bucket, marked};
use crate::aws::RUNTIME;
use crate::{Error, Result};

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
    parts: u64,
    buffer: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    under_way: VecDeque<JoinHandle<object_store::Result<()>>>,
}

impl Upload {
    pub(crate) fn new(bucket: Bucket, name: &str, mark: Option<String>) -> Self {
        let (name, length, under_way) = (name.into(), Arc::default(), VecDeque::new());
        Self { bucket, name, mark, length, parts: 0, buffer: Vec::new(), multipart: None, under_way }
    }

    /// Without a length, parts double after each 2,000, which makes room for 480 GiB.
    fn part_size(&self) -> usize {
        match self.length.load(Relaxed) {
            0 => (SMALLEST_PART << (self.parts / 2000).min(4)) as usize,
            length => SMALLEST_PART.max(length.div_ceil(PLANNED_PARTS)) as usize,
        }
    }

    /// Sends the buffer as a part, and waits until no more than `at_once` are under way.
    async fn send_part(&mut self, at_once: usize) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            None => {
                let options = PutMultipartOptions { attributes: marked(self.mark.clone()), ..Default::default() };
                let started = self.bucket.store.put_multipart_opts(&self.bucket.path(&self.name)?, options).await;
                self.multipart.insert(started.map_err(|error| self.bucket.fault(error))?)
            }
        };
        if !self.buffer.is_empty() {
            self.under_way.push_back(tokio::spawn(multipart.put_part(std::mem::take(&mut self.buffer).into())));
            self.parts += 1;
        }
        while self.under_way.len() > at_once
            && let Some(part) = self.under_way.pop_front()
        {
            part.await.map_err(|error| Error::Local(error.to_string()))?.map_err(|error| self.bucket.fault(error))?;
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
    fn commit(mut self: Box<Self>) -> Result<()> {
        RUNTIME.block_on(async {
            if self.multipart.is_none() {
                return self
                    .bucket
                    .put(&self.name, std::mem::take(&mut self.buffer), self.mark.clone(), true)
                    .await
                    .map(drop);
            }
            self.send_part(0).await?;
            if let Some(multipart) = &mut self.multipart {
                multipart.complete().await.map_err(|error| self.bucket.fault(error))?;
            }
            self.multipart = None;
            Ok(())
        })
    }
}

impl Drop for Upload {
    /// S3 keeps and bills the parts of an upload that is neither completed nor aborted.
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take() {
            RUNTIME.block_on(async {
                // A part that is still on its way can outlive the abort.
                let _ = tokio::time::timeout(ABORT_WAIT, futures_util::future::join_all(&mut self.under_way)).await;
                self.under_way.iter().for_each(JoinHandle::abort);
                let _ = tokio::time::timeout(ABORT_WAIT, multipart.abort()).await;
            });
        }
    }
}
