//! Asks a store about many files at once.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use haul_datasets::Result;

/// Enough to hide a bucket's round trips. Chosen, not measured.
const FILES_AT_ONCE: usize = 16;

/// The results of `work` for each of `inputs`, in their order. After an error no more work is started.
pub(crate) fn map_in_parallel<T: Sync, U: Send>(inputs: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let next_index = AtomicUsize::new(0);
    let work_on_some = || {
        let mut outputs = Vec::new();
        loop {
            let index = next_index.fetch_add(1, SeqCst);
            let Some(input) = inputs.get(index) else { return Result::Ok(outputs) };
            outputs.push((index, work(input).inspect_err(|_| next_index.store(inputs.len(), SeqCst))?));
        }
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..FILES_AT_ONCE.min(inputs.len())).map(|_| scope.spawn(work_on_some)));
        let mut outputs = BTreeMap::new();
        for thread in threads {
            outputs.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(outputs.into_values().collect())
    })
}
