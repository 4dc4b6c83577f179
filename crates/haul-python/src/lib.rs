//! The native module of haul's Python package: `haul::embed`, with Python's types.
//!
//! No call here blocks for long, and no thread of haul's touches Python. The package waits on a [`Bell`](bell::Bell),
//! as it would on any socket. So the GIL is free meanwhile, Ctrl-C and asyncio work as usual, and the interpreter can
//! exit at any time. `python/haul/_native.pyi` gives the signatures.

mod bell;
mod convert;
mod download;
mod fetch;
mod request;
mod run;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::bell::Bell;
    #[pymodule_export]
    use crate::download::Download;
    #[pymodule_export]
    use crate::fetch::Fetch;
    #[pymodule_export]
    use crate::request::{Request, keywords};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `haul` command, which takes over the process.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| haul::run_command(arguments))
    }
}
