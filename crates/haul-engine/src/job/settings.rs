//! What a program has chosen for a job.

use std::path::PathBuf;
use std::sync::Arc;

use haul_core::naming::{DerivedName, Naming};
use haul_net::AccessOptions;

use crate::coordinator::SharedNames;
use crate::existing::Purpose;
use crate::failure_rules::FailureRules;
use crate::hook::Hook;
use crate::prune::guard::PruneGuard;
use crate::prune::limit::PruneLimit;
use crate::sink::interface::Sink;
use crate::step::Step;
use crate::transfer::request_hook::RequestHook;

pub(crate) enum Destination {
    /// A folder with its own ledger.
    Folder(PathBuf),
    /// A folder that many workers write to, each for one `owner` at a time. The caller keeps the records.
    SharedFolder {
        path: PathBuf,
        owner: String,
    },
    Sink(Arc<dyn Sink>),
}

pub(super) struct JobSettings {
    pub(super) access: AccessOptions,
    pub(super) state: Option<PathBuf>,
    pub(super) purpose: Purpose,
    pub(super) overwrite: bool,
    pub(super) assume_unchanged: bool,
    pub(super) allow_html: bool,
    pub(super) server_digests: bool,
    pub(super) derived_name: DerivedName,
    pub(super) names_from_redirects: bool,
    pub(super) max_size: Option<u64>,
    pub(super) prune: Option<PruneLimit>,
    pub(super) prune_guard: Option<Arc<dyn PruneGuard>>,
    pub(super) request_hook: Option<Arc<dyn RequestHook>>,
    pub(super) step: Option<Arc<dyn Step>>,
    pub(super) failure_rules: FailureRules,
    pub(super) is_check: bool,
    pub(super) sync: bool,
    pub(super) keep_ledger: bool,
    pub(super) archive: bool,
    pub(super) saved_events: bool,
    pub(super) hook: Option<Arc<dyn Hook>>,
    pub(super) shared_names: Option<Arc<dyn SharedNames>>,
}

impl JobSettings {
    pub(super) fn naming(&self) -> Naming {
        Naming { derived: self.derived_name, extensions: self.step.as_ref().map_or(&[], |step| step.extensions()) }
    }

    /// Whether a file's attribute can make it an item's own. It says nothing of a step.
    pub(super) fn reads_attributes(&self) -> bool {
        self.purpose == Purpose::Update && self.step.is_none()
    }
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            access: AccessOptions::default(),
            state: None,
            purpose: Purpose::Fetch,
            overwrite: false,
            assume_unchanged: false,
            allow_html: false,
            server_digests: true,
            derived_name: DerivedName::FileName,
            names_from_redirects: false,
            max_size: None,
            prune: None,
            prune_guard: None,
            request_hook: None,
            step: None,
            failure_rules: FailureRules::default(),
            is_check: false,
            sync: true,
            keep_ledger: true,
            archive: false,
            saved_events: false,
            hook: None,
            shared_names: None,
        }
    }
}
