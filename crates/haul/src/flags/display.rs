//! The flags that choose how progress is shown.

use clap::Args;

#[derive(Args, Clone, Copy)]
pub(crate) struct DisplayFlags {
    /// Print progress, failures and the result as JSON lines
    #[arg(long)]
    pub(crate) json: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
}
