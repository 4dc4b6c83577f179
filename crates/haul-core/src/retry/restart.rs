//! How often a file is fetched again from its first byte, after it changed or had the wrong checksum.

/// After this many changes a file is no longer fetched in ranges. One change is a new version; two in one download
/// suggest validators that differ in every reply. Chosen, not measured.
const CHANGES_BEFORE_ONE_REQUEST: u32 = 2;

/// The restarts of one item.
#[derive(Debug, Default)]
pub(crate) struct Restarts {
    changes: u32,
    had_wrong_checksum: bool,
}

impl Restarts {
    /// Whether the file has changed during this fetch.
    pub(crate) fn has_changed(&self) -> bool {
        self.changes > 0
    }

    /// Whether validators are still believed to show that two replies hold the same file.
    pub(crate) fn trusts_validators(&self) -> bool {
        self.changes < CHANGES_BEFORE_ONE_REQUEST
    }

    /// Whether the file once came with the wrong checksum. From then on only one source's validators join replies.
    pub(crate) fn had_wrong_checksum(&self) -> bool {
        self.had_wrong_checksum
    }

    /// Counts a change of the file, and returns whether to start over. Without a limit, a file that changes under
    /// every reply would be fetched for ever.
    pub(crate) fn retry_after_change(&mut self, retries: u32) -> bool {
        self.changes += 1;
        self.changes <= CHANGES_BEFORE_ONE_REQUEST + retries
    }

    /// Notes a wrong checksum, and returns whether to fetch from the same source again. That is done once, and only if
    /// something other than the source's file may be to blame.
    pub(crate) fn retry_after_wrong_checksum(&mut self, blame: ChecksumBlame) -> bool {
        let is_first = !self.had_wrong_checksum;
        self.had_wrong_checksum = true;
        is_first && blame == ChecksumBlame::Unclear
    }
}

/// What a wrong checksum points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChecksumBlame {
    /// One source gave all the bytes under one validator, so it has another file than the list expects.
    Source,
    /// Parts may have been joined wrongly, the end may be missing, or the bytes differ from the server's own checksum.
    Unclear,
}
