//! The runtime for requests to AWS.

use std::sync::LazyLock;

use tokio::runtime::Runtime;

/// Runs the requests of callers that block, and those for credentials.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("haul-aws").enable_all().build();
    runtime.expect("the system has threads to spare")
});
