//! The engine as a program uses it. The `haul` crate's tests cover the promises through the command.

#![allow(clippy::unwrap_used)]

mod events;
mod examples;
mod handle;
mod jobs;
mod routes;
mod sinks;
mod steps;

use std::sync::Arc;

use haul_engine::Item;
use haul_testkit::Origin;
use parking_lot::{Condvar, Mutex};

/// Items for the paths `/0`, `/1` and so on.
fn items(origin: &Origin, count: usize) -> Vec<Item> {
    (0..count).map(|n| Item::new(origin.url(&format!("/{n}")))).collect()
}

/// Holds a server or a sink up until the test opens it.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    fn wait(&self) {
        self.0.1.wait_while(&mut self.0.0.lock(), |is_open| !*is_open);
    }
}
