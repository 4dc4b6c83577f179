//! What a walk has to tell: files as items, folders that cannot be listed as failed items, and the rest as warnings.

use std::collections::VecDeque;
use std::io;

use haul_core::cause::{Cause, CauseKind};
use haul_core::item::Item;
use haul_core::name::STATE_FOLDER;
use haul_core::text::{count, excerpt, grouped};
use haul_engine::Error;

use crate::location::Location;
use crate::options::WalkOptions;

/// How the cause of a folder's failure begins.
pub const CANNOT_LIST: &str = "cannot list the folder";
pub(crate) const HOLDS_RECORDS: &str = "holds haul's own records";

pub(crate) struct Findings {
    pub(crate) options: WalkOptions,
    items: VecDeque<Item>,
    has_found_items: bool,
    filtered: u64,
    hidden_by_robots: u64,
    first_hidden: Option<String>,
    has_warned_of_glob: bool,
    has_warned_of_records: bool,
    has_warned_of_unchecked_links: bool,
}

impl Findings {
    pub(crate) fn new(options: WalkOptions) -> Self {
        Self {
            options,
            items: VecDeque::new(),
            has_found_items: false,
            filtered: 0,
            hidden_by_robots: 0,
            first_hidden: None,
            has_warned_of_glob: false,
            has_warned_of_records: false,
            has_warned_of_unchecked_links: false,
        }
    }

    pub(crate) fn next_item(&mut self) -> Option<Item> {
        let item = self.items.pop_front()?;
        self.has_found_items = true;
        Some(item)
    }

    /// Keeps pruning away from an entry and from all below it.
    pub(crate) fn mark_unseen(&self, location: &Location, reason: &str) -> io::Result<()> {
        self.options.unseen.as_ref().map_or(Ok(()), |unseen| unseen.add(&location.name(), reason))
    }

    pub(crate) fn add_file(&mut self, file: Location) {
        let name = file.name();
        self.items.push_back(file.into_item(name));
    }

    /// Adds a link that has turned out to be a file, if it is wanted as one.
    pub(crate) fn add_linked_file(&mut self, file: Location) -> io::Result<()> {
        if !self.options.filter.wants_file(&file.path) {
            return self.add_filtered(&file);
        }
        self.add_file(file);
        Ok(())
    }

    pub(crate) fn add_failed_folder(&mut self, folder: Location, cause: &Cause) -> io::Result<()> {
        self.mark_unseen(&folder, "its folder could not be listed")?;
        // With the slash, a report that is fed back in as a list does not save the folder's page as a file.
        let name = folder.name();
        let mut item = folder.into_item(if name.is_empty() { "./".into() } else { name + "/" });
        item.failure = Some(Cause::new(cause.kind(), format!("{CANNOT_LIST}: {cause}")));
        self.items.push_back(item);
        Ok(())
    }

    /// Fails an entry whose path has `..` in it, without a request.
    pub(crate) fn add_escaping(&mut self, entry: Location) {
        let name = entry.name();
        let mut item = entry.into_item(name);
        item.failure = Some(Cause::new(CauseKind::BadName, "the name leaves the folder"));
        self.items.push_back(item);
    }

    /// Warns of an entry that is not fetched. `what` is the reason, and starts with a verb.
    pub(crate) fn add_skipped(&mut self, entry: &Location, what: &str) -> io::Result<()> {
        (self.options.warn)(format!("skipping {}, which {what}", entry.shown()));
        self.mark_unseen(entry, &format!("{} {what}", entry.shown()))
    }

    /// Skips one of the records in a bucket that haul has filled, with one warning for them all.
    pub(crate) fn add_state_file(&mut self, file: &Location) {
        if !self.has_warned_of_records {
            self.has_warned_of_records = true;
            (self.options.warn)(format!(
                "skipping {} and the rest of {STATE_FOLDER}, which {HOLDS_RECORDS}",
                file.shown()
            ));
        }
    }

    /// Warns once that links without a slash are now taken for files, since a folder among them is not walked.
    pub(crate) fn warn_of_unchecked_link(&mut self, link: &Location) {
        if !self.has_warned_of_unchecked_links {
            self.has_warned_of_unchecked_links = true;
            (self.options.warn)(format!(
                "taking {} and further links without a slash for files, as all before it were",
                link.shown()
            ));
        }
    }

    pub(crate) fn add_filtered(&mut self, entry: &Location) -> io::Result<()> {
        self.filtered += 1;
        self.mark_unseen(entry, "--include, --exclude or --depth leaves it out")
    }

    pub(crate) fn add_hidden(&mut self, entry: &Location) -> io::Result<()> {
        self.hidden_by_robots += 1;
        self.first_hidden.get_or_insert_with(|| entry.shown());
        self.mark_unseen(entry, "robots.txt hides it")
    }

    /// Warns once of a glob that seems meant for the folder at `path` and does not match it.
    pub(crate) fn check_globs(&mut self, path: &str) {
        if self.has_warned_of_glob {
            return;
        }
        let warning = if self.options.filter.takes_for_file(path) {
            let path = excerpt(path);
            format!("{path} is a folder, and globs match files; '{path}/**' matches all in it")
        } else if let Some(name) = self.options.filter.name_matched_only_at_top(path) {
            let (name, path) = (excerpt(name), excerpt(path));
            format!("'{name}/' matches only right below the URL, and not {path}; '**/{name}/' matches at any depth")
        } else {
            return;
        };
        self.has_warned_of_glob = true;
        (self.options.warn)(warning);
    }

    /// Sums up what was left out, once the walk has ended.
    pub(crate) fn finish(&mut self) -> Result<(), Error> {
        if let Some(first) = &self.first_hidden {
            let others = self.hidden_by_robots - 1;
            let more = if others > 0 { format!(" and {} more", grouped(others)) } else { String::new() };
            (self.options.warn)(format!("robots.txt disallows {first}{more}; --no-robots ignores it"));
        }
        if self.has_found_items {
            return Ok(());
        }
        let mut message = String::from("found no files");
        if self.filtered > 0 {
            message += &format!("; --include, --exclude or --depth left out {}", count(self.filtered, "name"));
        }
        if self.options.needs_files {
            return Err(Error::Setting(message + "; --allow-empty prunes all the same"));
        }
        (self.options.warn)(message);
        Ok(())
    }
}
