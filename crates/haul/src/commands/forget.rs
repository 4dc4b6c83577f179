//! `haul forget`.

use std::collections::BTreeSet;
use std::path::{Path, absolute};

use anyhow::Result;
use haul_core::text::excerpt;
use haul_engine::Forget;
use haul_os::name_of;

use crate::exit::ExitStatus;
use crate::flags::ForgetFlags;
use crate::records::RecordSource;
use crate::show::{count, say};

pub(crate) fn run(flags: &ForgetFlags) -> Result<ExitStatus> {
    let selection = if flags.failed {
        Forget::Failed
    } else if flags.missing {
        Forget::Missing
    } else {
        let folder = flags.place.local_folder();
        let names = BTreeSet::from_iter(flags.names.iter().map(|name| name_in(&folder, name)));
        Forget::Names(Vec::from_iter(names))
    };
    let forgotten = match RecordSource::open(&flags.place)? {
        RecordSource::Ledger(records) => records.forget(&selection)?,
        RecordSource::Chunks(records) => haul_fleet::forget(&records, &selection)?,
    };
    if !flags.quiet {
        say(&format!("Forgot {}.", count(forgotten.items, "item")));
    }
    for name in &forgotten.unknown {
        say(&format!("error: no item is called {}", excerpt(name)));
    }
    if !forgotten.unknown.is_empty() {
        say(&format!("`haul report{}` lists the names.", flags.place.as_flags()));
    }
    Ok(ExitStatus::unless_failed(forgotten.unknown.len() as u64))
}

/// The name in `folder` for an argument, which may be a path that the shell has completed.
fn name_in(folder: &Path, argument: &str) -> String {
    let is_name = Path::new(argument).is_relative() && folder.join(argument).exists();
    let below_folder = || Some(name_of(absolute(argument).ok()?.strip_prefix(absolute(folder).ok()?).ok()?));
    let as_given = || name_of(argument.as_ref());
    if is_name { as_given() } else { below_folder().unwrap_or_else(as_given) }
}
