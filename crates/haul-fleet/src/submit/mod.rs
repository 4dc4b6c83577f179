//! Cuts a list into chunks, stores them beside the output, and sends a message for each.

mod post;

use std::collections::BTreeMap;

use haul_engine::Item;
use post::Post;

use crate::names::first_address;
use crate::records::fingerprint;
use crate::spool::Spool;
use crate::{Entry, Error, Named, Names, Observer, Output, Records, Result, Tally, Terms, shard};
use haul_queue::Queue;

const BAD_ROWS_A_CHUNK: usize = 10_000;
const NOT_STORED: &str = "the list has logins or headers, which are not stored; give them with --netrc or a settings \
                          file where the files are fetched";

/// What to submit, and where to.
pub struct Submission<'a> {
    /// Where the files and records go.
    pub output: &'a Output,
    /// Where the messages go.
    pub queue: &'a dyn Queue,
    /// What the list is called. Its bad rows take the place of those that an earlier list of that name had.
    pub list: &'a str,
    /// The most items in a chunk.
    pub chunk: u64,
    /// How many groups the hosts are hashed into. With none, chunks follow the list and any worker takes any.
    pub groups: Option<u64>,
    /// How many groups each host is spread over. They share its limits.
    pub host_workers: u32,
    /// Whether each chunk becomes a shard.
    pub shards: bool,
    /// Whether a row without a name gets its URL's whole path.
    pub keep_paths: bool,
    /// Whether rows whose items have failed are sent again.
    pub retry_failed: bool,
    /// How the items are to be fetched, with the limits on a host for the whole fleet.
    pub terms: Terms,
    /// Is told of bad rows and of progress, and may stop the submit.
    pub observer: &'a dyn Observer,
}

/// What a submit has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Submitted {
    /// The items that were sent.
    pub items: u64,
    /// The chunks that hold them.
    pub chunks: u64,
    /// Rows that repeat an earlier one, or an item that the output has already.
    pub known: u64,
    /// Rows that cannot be fetched.
    pub bad: u64,
    /// What had ended in the output before this submit.
    pub earlier: Tally,
}

impl Submission<'_> {
    /// Sends what the output does not have yet. A list that breaks is submitted up to the break, and is then an error.
    pub fn run<E>(&self, items: impl Iterator<Item = std::result::Result<Item, E>>) -> Result<Submitted>
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let records = self.records()?;
        records.set_submitting(self.list, true)?;
        let chunks = records.chunks()?;
        let mut names = Names::new(self.keep_paths)?;
        (names.retries_failed, names.replaces_done) = (self.retry_failed, self.terms.overwrite && !self.shards);
        let mut post = Post::new(self, records.clone(), &chunks)?;
        post.take_up(&mut names)?;

        let bad_prefix = format!("bad-{}-", fingerprint(self.list));
        let mut stale_bad = BTreeMap::from_iter(chunks.iter().filter(|(id, _)| id.starts_with(&bad_prefix)));
        let mut bad_chunks = 0..;
        let mut store_bad = |bad: Vec<Entry>| {
            let id = format!("{bad_prefix}{:06}", bad_chunks.next().unwrap_or_default());
            let round = stale_bad.remove(&id).and_then(|chunk| chunk.report).map_or(0, |(round, _)| round + 1);
            records.store_report(&id, round, &bad).map(drop)
        };
        let (mut spool, mut bad) = (Spool::new(self.chunk).map_err(Error::scratch)?, Vec::new());
        let (mut broken, mut has_warned) = (None, false);
        for item in items.map_while(|item| item.map_err(|error| broken = Some(error.into())).ok()) {
            if self.observer.is_stopped() {
                return Err(Error::CANCELLED);
            }
            let (Named::New(mut entry) | Named::Bad(mut entry)) = names.admit(item)? else {
                post.submitted.known += 1;
                continue;
            };
            if entry.strip_credentials() && !std::mem::replace(&mut has_warned, true) {
                self.observer.warn(NOT_STORED.into());
            }
            if entry.has_failed() {
                post.submitted.bad += 1;
                self.observer.refused(&entry);
                bad.push(entry);
                if bad.len() == BAD_ROWS_A_CHUNK {
                    store_bad(std::mem::take(&mut bad))?;
                }
            } else if let Some(cut) = spool.add(self.group_of(&entry), &entry).map_err(Error::scratch)? {
                post.add_new(cut)?;
            }
        }
        post.resume(&names)?;
        while let Some(cut) = spool.rest().map_err(Error::scratch)? {
            post.add_new(cut)?;
        }
        post.send()?;
        if !bad.is_empty() {
            store_bad(bad)?;
        }
        post.strike_out(names.superseded)?;
        if let Some(error) = broken {
            return Err(haul_engine::Error::List(error).into());
        }
        stale_bad.keys().try_for_each(|id| records.remove_chunk(id))?;
        records.set_submitting(self.list, false)?;
        Ok(post.submitted)
    }

    fn records(&self) -> Result<Records> {
        let output = self.output;
        match Records::open(output)? {
            Some(records) if records.has_shards == self.shards => Ok(records),
            Some(_) if self.shards => {
                Err(Error::Setting(format!("{output} holds plain files; choose another place for shards")))
            }
            Some(_) => Err(Error::Setting(format!("{output} holds shards; add --shards, or choose another place"))),
            None if self.shards && !self.terms.overwrite && output.read(&shard::name(0, "tar"))?.is_some() => {
                Err(Error::Setting(format!(
                    "{output} has shards that haul has no records of; use --overwrite to replace them"
                )))
            }
            None => Records::create(output, self.shards),
        }
    }

    /// The scheme does not count, since the same machine is behind `http` and `https`.
    fn group_of(&self, entry: &Entry) -> u64 {
        let Some(groups) = self.groups else { return 0 };
        let hash = |text: &str| u64::from_str_radix(&fingerprint(text), 16).unwrap_or_default();
        let host = first_address(&entry.url, &entry.mirrors).map_or(0, |address| hash(address.host().authority()));
        let share = if self.host_workers > 1 { hash(&entry.name) % u64::from(self.host_workers) } else { 0 };
        host % groups + share * groups
    }
}
