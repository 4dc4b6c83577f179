//! The `haul` command.

use std::process::ExitCode;

/// Threads hand each other many small allocations, which the system's allocator serves under a lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    haul::run_command(std::env::args_os().collect()).into()
}
