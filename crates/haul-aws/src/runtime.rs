//! The runtime for requests to AWS.

use std::ops::Deref;

use parking_lot::Mutex;
use tokio::runtime::Runtime;

/// Runs the requests of callers that block, and those for credentials.
pub static RUNTIME: ProcessRuntime = ProcessRuntime(Mutex::new(None));

/// A runtime that starts at its first use. A forked process has none of its parent's threads, so it starts its own.
pub struct ProcessRuntime(Mutex<Option<StartedRuntime>>);

struct StartedRuntime {
    process: u32,
    runtime: &'static Runtime,
}

impl Deref for ProcessRuntime {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        let process = std::process::id();
        let mut started = self.0.lock();
        started.take_if(|started| started.process != process);
        started.get_or_insert_with(|| StartedRuntime { process, runtime: start() }).runtime
    }
}

fn start() -> &'static Runtime {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("haul-aws").enable_all().build();
    Box::leak(Box::new(runtime.expect("the system has threads to spare")))
}
