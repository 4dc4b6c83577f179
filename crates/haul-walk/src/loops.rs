//! Tells a link to a folder above from a folder that only has the same entries as one above.
//!
//! A web server shows a linked folder like any other, so a link upwards makes endless URLs. Equal entries do not prove
//! that: a store that files by hash has `00` to `ff` on every level. But only a loop still has them far further down.

use crate::listing::ListedFolder;

/// How many levels further down to look. Systems follow at least 32 links in one path.
const PROBED_LEVELS: usize = 28;
/// Long names are repeated less often, since servers refuse long paths.
const PROBED_BYTES: usize = 900;

/// If `folder` has the same entries as one above it: the URL of a folder that has them too only if this is a loop.
pub(crate) fn probe_url(folder: &ListedFolder) -> Option<String> {
    let twin = folder.ancestors().find(|ancestor| ancestor.fingerprint == folder.fingerprint)?;
    let cycle = folder.location.url.strip_prefix(&twin.location.url).filter(|cycle| !cycle.is_empty())?;
    let rounds = (PROBED_LEVELS / cycle.split_terminator('/').count()).min(PROBED_BYTES / cycle.len());
    Some(format!("{}{}", folder.location.url, cycle.repeat(rounds.max(1))))
}
