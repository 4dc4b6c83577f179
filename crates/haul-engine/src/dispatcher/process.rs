//! Takes a whole, checked file through its job's step, and the result into the sink.

use std::sync::Arc;

use bytes::Bytes;
use haul_core::name::SafeName;

use super::schedule::Dispatcher;
use crate::mailbox::ToCoordinator;
use crate::sink::file::{Existing, FileInfo};
use crate::sink::interface::SinkError;
use crate::sink::options::WriteOrder;
use crate::step::{Step, StepMemory};
use crate::transfer::state::{Inspection, Transfer};
use crate::write::commit::CommitRequest;
use crate::write::open_part::OpenPart;

impl Dispatcher {
    /// Queues a file for `step`. The transfer keeps its place in its window, and any share of memory.
    pub(super) fn queue_for_step(&self, transfer: &Arc<Transfer>, step: Arc<dyn Step>, file: FileInfo, bytes: Bytes) {
        let transfer = transfer.clone();
        let size = bytes.len() as u64;
        let work = move |memory: &StepMemory| {
            // The item of a stopping job stays pending.
            if !transfer.job.is_stopping() {
                transfer.job.mailbox.catch_panic(|| transfer.process(&*step, file, bytes, memory));
            }
        };
        self.step_pool.push(&*self.executor, size, Box::new(work));
    }
}

impl Transfer {
    fn process(self: &Arc<Self>, step: &dyn Step, file: FileInfo, bytes: Bytes, memory: &StepMemory) {
        let transfer = self.clone();
        let (bytes, processed) = match step.run(bytes, memory) {
            Ok(result) => result,
            Err(cause) => return self.on_writer(move || transfer.end_for_sink(cause.into())),
        };
        let crc32 = crc32fast::hash(&bytes);
        let extension = Some(processed.extension).filter(|_| !step.extensions().is_empty());
        let file = FileInfo { processed: Some(processed.into()), ..file };
        // This wait is how a slow sink slows the pool, and so the connections.
        let permit = pollster::block_on(self.job.writer.reserve(bytes.len()));
        self.on_writer(move || {
            let _permit = permit;
            if transfer.job.is_stopping() {
                return None;
            }
            let stored = transfer
                .settle_extension(extension)
                .and_then(|name| transfer.store_result(FileInfo { name, ..file }, &bytes, crc32));
            stored.unwrap_or_else(|error| transfer.end_for_sink(error))
        });
    }

    /// Gives the item's name the extension of its result, and returns it. No other item can have that name, since
    /// `place_row` keeps a name free under all of the step's extensions.
    fn settle_extension(&self, extension: Option<&str>) -> Result<SafeName, SinkError> {
        let state = self.state.lock();
        let former = state.name.clone();
        let had_file = matches!(state.existing.get(), Some(Existing::Own(_) | Existing::Replaceable(_)));
        drop(state);
        let Some(name) = extension.map(|extension| former.with_extension(extension)).filter(|name| *name != former)
        else {
            return Ok(former);
        };
        let existing = if self.job.sink_options.expects_free_names {
            Inspection::Skipped
        } else {
            Inspection::Done(self.job.sink.inspect(name.as_str(), Some(&self.source))?)
        };
        if had_file {
            let warning = format!("{former} has another format now, and is fetched as {name}; the earlier file stays");
            self.job.mailbox.send(ToCoordinator::Warning(warning));
        }
        let mut state = self.state.lock();
        state.name = name.clone();
        state.existing = existing;
        Ok(name)
    }

    fn store_result(&self, file: FileInfo, bytes: &[u8], crc32: u32) -> Result<Option<CommitRequest>, SinkError> {
        let part = OpenPart::new(file, WriteOrder::InOrder, None);
        part.write(&*self.job.sink, 0, bytes, crc32).inspect_err(|_| part.discard())?;
        self.seal(&part, bytes.len() as u64, crc32)
    }
}
