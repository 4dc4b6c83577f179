//! Which name a reply gives a file that the list does not name.

use haul_core::name::SafeName;
use haul_core::naming::{name_from_target, names_for_suggestion};
use haul_core::request::{ContentHead, FetchRequest};

use crate::transfer::state::{Transfer, TransferState};

/// The names that a reply gives.
#[derive(Clone, Default)]
pub(super) struct Suggestion {
    pub(super) name: Option<SafeName>,
    /// What haul 0.1.0 makes of the same reply. With none, it takes the name in the URL.
    strict: Option<SafeName>,
}

impl Suggestion {
    /// Whether an earlier release would have saved the file under another name.
    pub(super) fn may_rename(&self) -> bool {
        self.name != self.strict
    }
}

impl Transfer {
    pub(super) fn suggestion(&self, state: &TransferState, request: &FetchRequest, head: &ContentHead) -> Suggestion {
        if self.unnamed_url.is_none() {
            return Suggestion::default();
        }
        let from_target = || {
            let target = state.fetch.redirect_target(request).filter(|_| self.job.names_from_redirects)?;
            name_from_target(target, &self.source.address)
        };
        Suggestion {
            name: head.suggested_name.as_deref().and_then(SafeName::from_server).or_else(from_target),
            strict: head.strict_name.as_deref().and_then(SafeName::from_server),
        }
    }

    /// The name to ask for: the one that the file has from an earlier release, if it is there, or else the reply's.
    /// It blocks.
    pub(super) fn lasting_name(&self, suggestion: Suggestion) -> Option<SafeName> {
        let url = self.unnamed_url.as_deref()?;
        let earlier = suggestion.strict.clone().unwrap_or_else(|| SafeName::from_url(&self.source.address));
        let present = self.state.lock().name.clone();
        // Without a ledger, an item starts under its URL's name on every run.
        let place = match suggestion.strict {
            _ if names_for_suggestion(&earlier, url).contains(&present) => present,
            Some(_) => earlier,
            None => return suggestion.name,
        };
        let is_there = self.job.sink.inspect(place.as_str(), None).is_ok_and(|existing| existing.stamp().is_some());
        if is_there { suggestion.strict } else { suggestion.name }
    }
}
