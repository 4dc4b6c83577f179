//! Downloads long lists and big files: fast, polite and never corrupt. This is the engine of the `haul` command.
//!
//! A file under its final name is whole, checked and synced. A job that is run again goes on where it stopped, even
//! after a crash, and never joins bytes from two versions of a file. Each host gets as many requests as it will bear.
//!
//! # One file
//!
//! ```
//! # let origin = haul_testkit::Origin::serving(b"a,b\n").start();
//! # let url = origin.url("/data.csv");
//! # let folder = haul_testkit::Folder::new();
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
//! # let site = origin.url("");
//! # let scratch = haul_testkit::Folder::new();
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
//! # Into memory, from async code, with items that come and go
//!
//! ```
//! use haul_engine::{Downloader, Event, Item};
//!
//! # let origin = haul_testkit::Origin::serving(b"abc").start();
//! # let url = origin.url("/a");
//! # pollster::block_on(async {
//! let mut builder = Downloader::new()?.fetch();
//! let mut events = builder.events();
//! let job = builder.open()?;
//!
//! let handle = job.handle();
//! let first = handle.add(Item::new(url));
//! handle.close();
//!
//! while let Some(event) = events.recv().await {
//!     if let Event::Done { id, data: Some(data), .. } = event {
//!         assert_eq!((Some(id), &data[..]), (first, &b"abc"[..]));
//!     }
//! }
//! assert_eq!(job.await?.done, 1);
//! # Ok::<(), haul_engine::Error>(())
//! # })?;
//! # Ok::<(), haul_engine::Error>(())
//! ```
//!
//! The engine runs on threads of its own, so its futures work with any async runtime. Starting a job into a folder
//! opens the ledger, which blocks for a moment; [`download`], [`Job::wait`] and dropping a [`Job`] block for longer.
//!
//! A program adds a destination of its own by implementing [`sink::Sink`]. The engine logs through `tracing`: its
//! decisions at the level debug, and requests and replies at trace.

mod body;
mod change;
mod coordinator;
mod dispatcher;
mod downloader;
mod error;
mod event;
mod existing;
mod failure_rules;
mod hash;
mod hook;
mod intake;
mod item_id;
mod job;
mod keyed;
mod ledger;
mod mailbox;
mod outcome;
mod planned;
mod platform;
mod progress;
mod prune;
mod records;
mod shared;
pub mod sink;
mod spill;
mod step;
mod throttle;
mod transfer;
mod write;

use std::path::Path;

pub use change::Change;
pub use downloader::{Builder, Downloader};
pub use error::Error;
#[doc(hidden)]
pub use event::SavedFile;
pub use event::{Event, Events, Failure};
pub use haul_core::cause::{Cause, CauseKind};
pub use haul_core::checksum::{Algorithm, Checksum, ChecksumError};
pub use haul_core::item::{Item, Place};
use haul_core::name::SafeName;
pub use haul_net::Site;
pub use item_id::ItemId;
pub use job::builder::JobBuilder;
pub use job::handle::Handle;
pub use job::running::{Job, Monitor};
pub use ledger::ItemState;
pub use progress::{Progress, Running, Wait};
pub use prune::limit::{PruneLimit, PruneRefusal};
pub use records::dry_run::{DryRun, Prediction};
/// The names under which these were first released.
#[doc(hidden)]
pub use records::dry_run::{DryRun as Rehearsal, Prediction as Prospect};
pub use records::forget::{Forget, Forgotten};
pub use records::status::{Record, Records, Status};
pub use records::verify::Checked;

/// What haul's other crates and its simulation use. None of it is promised to stay.
#[doc(hidden)]
pub mod internals {
    pub use crate::coordinator::SharedNames;
    pub use crate::downloader::Platform;
    pub use crate::failure_rules::FailureRules;
    pub use crate::hash::{Checksums, Hasher, compare, read_checksums};
    pub use crate::hook::Hook;
    pub use crate::intake::checked_items::{CheckedItem, CheckedItems};
    pub use crate::keyed::{Bandwidth, IfNameTaken, ItemProgress, KeyedItem, NameRules, Route, RouteOptions, Watch};
    pub use crate::planned::{Action, PlannedItem};
    pub use crate::platform::disk::{
        Disk, DiskFile, FileId, FileReader, FileSystem, IfTaken, Metadata, OpenMode, no_sync_warning,
    };
    pub use crate::platform::executor::Executor;
    pub use crate::platform::os_disk::OsFileSystem;
    pub use crate::prune::failed_rows::{FailedRow, FailedRows};
    pub use crate::prune::guard::PruneGuard;
    pub use crate::prune::warning::{COMMAND_IS_DUE, ROW_HAS_FAILED, unpruned_warning};
    pub use crate::records::finished::{FinishedCounts, FinishedItems};
    pub use crate::spill::SpillMap;
    pub use crate::step::{Processed, Step, StepMemory, StepRecord, StepReservation};
    pub use crate::transfer::request_hook::RequestHook;
}

/// Downloads one file to `path`, and returns its size.
///
/// Calling it again after a failure or a crash goes on where it stopped. A different file at `path` is left alone, and
/// is an error.
pub fn download(url: &str, path: impl AsRef<Path>) -> Result<u64, Error> {
    let path = path.as_ref();
    let is_portable = |name: &&str| SafeName::from_list(name).is_ok_and(|safe| safe.as_str() == *name);
    let name = path.file_name().and_then(|name| name.to_str()).filter(is_portable);
    let (Some(folder), Some(name)) = (path.parent(), name) else {
        let why = format!("{} does not end in a file name that is valid on all systems", path.display());
        return Err(Error::Setting(why));
    };
    let mut builder = Downloader::new()?.job(folder).keep_ledger(false);
    let events = builder.events();
    let job = builder.start([Item::new(url).named(name)])?;
    let failure =
        events.filter_map(|event| if let Event::Failed(failure) = event { Some(failure) } else { None }).last();
    let progress = job.wait()?;
    failure.map_or(Ok(progress.bytes), |failure| Err(Error::Failed(failure.cause)))
}
