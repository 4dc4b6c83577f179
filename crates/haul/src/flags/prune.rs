//! The flags for letting go: `--prune`, and those of `haul forget`.

use clap::{ArgGroup, Args, ValueHint};
use haul_engine::PruneLimit;

use super::records::RecordFlags;

#[derive(Args)]
pub(crate) struct PruneFlags {
    /// Remove and forget the files that haul saved and this run's lists no longer name, unless they were edited
    #[arg(long, help_heading = "Files")]
    prune: bool,
    /// Prune nothing if more than this would go, as in 500 or 10% [default: 50%]
    #[arg(long, value_name = "N|P%", requires = "prune", help_heading = "Files")]
    max_prune: Option<PruneLimit>,
}

impl PruneFlags {
    /// `None` without `--prune`.
    pub(crate) fn limit(&self) -> Option<PruneLimit> {
        self.prune.then(|| self.max_prune.unwrap_or_default())
    }
}

#[derive(Args)]
#[command(
    group = ArgGroup::new("selection").required(true).args(["names", "failed", "missing"]),
    after_help = "Examples:\n  haul forget -d out reports/2019.pdf\n  haul forget -d out --failed"
)]
pub(crate) struct ForgetFlags {
    /// The items' names, as `haul report` shows them, or the paths of their files
    #[arg(value_name = "NAME", value_hint = ValueHint::FilePath)]
    pub(crate) names: Vec<String>,
    /// Every item that has failed
    #[arg(long)]
    pub(crate) failed: bool,
    /// Every item whose file is gone
    #[arg(long)]
    pub(crate) missing: bool,
    #[command(flatten)]
    pub(crate) place: RecordFlags,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
}
