//! The hidden place of a folder's parts and journals. It lies inside the folder, so that a rename can finish a file.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use haul_core::name::STATE_FOLDER;

use super::journal::{find_journals, is_needed, owes_hook};
use crate::platform::disk::{Disk, Stamp};

/// The parts of a ledger in another folder are named after that folder, with this many of its letters and of the
/// digits of its path's hash. Both are part of a stored format.
const STATE_NAME_LETTERS: usize = 40;
const STATE_HASH_DIGITS: usize = 8;
/// A run that ends removes `.haul` if it is empty, perhaps just as another has made it. That cannot happen often in a row.
const CREATE_TRIES: usize = 10;

#[derive(Clone)]
pub(crate) struct Workspace {
    disk: Arc<dyn Disk>,
    /// The folder of parts. The journals lie beside it, under names that begin with its own.
    pub(crate) parts: String,
    /// How the names of the journals begin that a run in this workspace reads.
    pub(super) journal_prefix: String,
}

impl Workspace {
    /// The workspace of the ledger in `.haul` or in `state`. Each ledger has its own, so that none tidies another's
    /// parts away. It is named after the state folder, so that whoever removes that can tell what goes with it.
    pub(crate) fn of_ledger(disk: Arc<dyn Disk>, state: Option<&Path>) -> Self {
        let mut parts = format!("{STATE_FOLDER}/parts");
        if let Some(state) = state {
            let state = std::fs::canonicalize(state).unwrap_or_else(|_| state.into());
            let name = state.file_name().unwrap_or_default().to_string_lossy();
            let name = String::from_iter(name.chars().take(STATE_NAME_LETTERS));
            let hash = blake3::hash(state.as_os_str().as_encoded_bytes()).to_hex();
            parts += &format!("-{name}-{}", &hash[..STATE_HASH_DIGITS]);
        }
        Self { disk, journal_prefix: format!("{parts}."), parts }
    }

    /// Makes a workspace for one try of `owner`, which reads the journals of that owner's other tries.
    pub(crate) fn create_for_owner(disk: Arc<dyn Disk>, owner: &str) -> io::Result<Self> {
        let journal_prefix = format!("{STATE_FOLDER}/parts-{owner}-");
        let mut number = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        loop {
            let parts = format!("{journal_prefix}{number}");
            match create_in_state_folder(&*disk, &parts) {
                Ok(()) => return Ok(Self { disk, parts, journal_prefix }),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        match create_in_state_folder(&*self.disk, &self.parts) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => created,
        }
    }

    /// Removes the parts that are not `wanted`, and returns how many stay. No run may be at work here.
    pub(crate) fn remove_parts_except(&self, wanted: &HashSet<String>) -> usize {
        let parts = self.disk.list(&self.parts).into_iter().flatten().flatten();
        let (staying, unwanted): (Vec<_>, Vec<_>) = parts.partition(|part| wanted.contains(part));
        for part in unwanted {
            let _ = self.disk.remove_file(&format!("{}/{part}", self.parts));
        }
        staying.len()
    }

    /// The journals that have no file for which `is_recorded` is false. No run may be at work here.
    pub(crate) fn spent_journals(&self, is_recorded: impl Fn(&str, Stamp) -> bool) -> Vec<String> {
        let mut journals = find_journals(&*self.disk, &self.journal_prefix);
        journals.retain(|journal| !is_needed(&*self.disk, journal, &is_recorded));
        journals
    }

    /// Whether only a journal knows that a file waits for a hook. No run may be at work here.
    pub(crate) fn journals_owe_hook(&self, is_recorded: impl Fn(&str, Stamp) -> bool) -> bool {
        let journals = find_journals(&*self.disk, &self.journal_prefix);
        journals.iter().any(|journal| owes_hook(&*self.disk, journal, &is_recorded))
    }

    pub(crate) fn remove_journals(&self, journals: &[String]) {
        for journal in journals {
            let _ = self.disk.remove_file(journal);
        }
    }

    /// Removes the folder of parts, and then `.haul`, each only if it is empty.
    pub(crate) fn remove_empty_folders(&self) {
        let _ = self.disk.remove_dir(&self.parts);
        let _ = self.disk.remove_dir(STATE_FOLDER);
    }
}

fn create_in_state_folder(disk: &dyn Disk, name: &str) -> io::Result<()> {
    let mut tries = 0;
    loop {
        match disk.create_dir(name) {
            Err(error) if error.kind() == ErrorKind::NotFound && tries < CREATE_TRIES => tries += 1,
            created => return created,
        }
        match disk.create_dir(STATE_FOLDER) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
}
