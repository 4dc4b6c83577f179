//! Drives `haul-core`'s decisions with a transport and a sink, neither of which it knows by name.
//!
//! One dispatcher serves all jobs of a downloader, so that they share each host's limits.

mod accept;
mod clock;
mod control;
mod finish;
mod process;
mod request;
mod schedule;
mod screen;
mod stalls;
mod suggestion;

pub(crate) use schedule::{Dispatcher, DispatcherOptions};
