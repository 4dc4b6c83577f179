//! Downloads long lists and big files: fast, polite and never corrupt. This is the engine of the `haul` command.
//!
//! A file under its final name is whole, checked and synced. A job that is run again goes on where it stopped, even
//! after a crash, and never joins bytes from two versions of a file. Each host gets as many requests as it will bear.
//!
//! # One file
//!
//! ```
//! # let origin = haul_testkit::Origin::serving(b"a,b\n").start();
//! # let (url, folder) = (origin.url("/data.csv"), haul_testkit::Folder::new());
//! # let path = folder.path().join("data.csv");
//! let bytes = haul_engine::download(&url, &path)?;
//! # assert_eq!((bytes, folder.read("data.csv")), (4, b"a,b\n".to_vec()));
//! # Ok::<(), haul_engine::Error>(())
//! ```
//!
//! # A stream of items
//!
//! ```
//! use haul_engine::{Downloader, Event, Item};
//!
//! # let origin = haul_testkit::Origin::serving(b"<page/>").start();
//! # let (site, scratch) = (origin.url(""), haul_testkit::Folder::new());
//! # let folder = scratch.path();
//! let items = (1..=100).map(move |n| Item::new(format!("{site}/page/{n}")).named(format!("{n}.xml")));
//! let job = Downloader::builder()
//!     .per_host(8)
//!     .build()?
//!     .job(folder)
//!     .on_event(|event| {
//!         if let Event::Failed(failure) = event {
//!             eprintln!("{}: {}", failure.url, failure.cause);
//!         }
//!     })
//!     .start(items)?;
//! let progress = job.wait()?;
//! assert_eq!((progress.done, progress.failed), (100, 0));
//! # Ok::<(), haul_engine::Error>(())
//! ```
//!
//! [`Job::monitor`] gives a handle for progress and cancellation, and [`Records`] reads what jobs have left in a folder.
//!
//! The engine runs on threads of its own. From async code, call [`download`], [`JobBuilder::start`] and [`Job::wait`]
//! where blocking is allowed, such as in tokio's `spawn_blocking`.

mod clerk;
mod disk;
mod downloader;
mod drive;
mod error;
mod job;
mod ledger;
mod pipe;
mod progress;
mod rehearsal;
mod setup;
mod task;
mod verify;

use std::path::Path;

pub use downloader::{Builder, Downloader};
pub use error::Error;
pub use haul_core::cause::{Cause, CauseKind};
pub use haul_core::checksum::{Algorithm, Checksum, ChecksumError};
pub use haul_core::item::{Item, Place};
pub use haul_net::Site;
pub use job::{Job, Monitor};
pub use ledger::ItemState;
pub use ledger::records::{Record, Records, Status};
pub use progress::{Event, Failure, Progress, Running, Wait};
pub use rehearsal::{Prospect, Rehearsal};
pub use setup::JobBuilder;
pub use verify::Checked;

/// Downloads one file to `path`, and returns its size.
///
/// Calling it again after a failure or a crash goes on where it stopped. A different file at `path` is left alone, and
/// is an error.
pub fn download(url: &str, path: impl AsRef<Path>) -> Result<u64, Error> {
    let path = path.as_ref();
    let is_portable = |name: &&str| haul_core::name::SafeName::from_list(name).is_ok_and(|safe| safe.as_str() == *name);
    let (Some(folder), Some(name)) =
        (path.parent(), path.file_name().and_then(|name| name.to_str()).filter(is_portable))
    else {
        return Err(Error::Setting(format!(
            "{} does not end in a file name that is valid on all systems",
            path.display()
        )));
    };
    let (failures, failed) = std::sync::mpsc::channel();
    let job = Downloader::new()?.job(folder).keep_ledger(false).on_event(move |event| {
        if let Event::Failed(failure) = event {
            let _ = failures.send(failure.cause);
        }
    });
    let progress = job.start([Item::new(url).named(name)])?.wait()?;
    failed.try_recv().map_or(Ok(progress.bytes), |cause| Err(Error::Failed(cause)))
}
