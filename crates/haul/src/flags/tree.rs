//! The flags of `-r`.

use clap::Args;
use haul_walk::{Filter, Glob, MAX_DEPTH};

#[derive(Args)]
#[command(next_help_heading = "Folders")]
pub(crate) struct TreeFlags {
    /// Download all files below each URL: directory pages, FTP and SFTP folders, or a bucket's prefix
    #[arg(short = 'r', long)]
    pub(crate) recursive: bool,
    /// Only files that match, as in '*.nc'. With a /, the path below the URL must match. May be repeated
    #[arg(long, value_name = "GLOB", requires = "recursive")]
    include: Vec<Glob>,
    /// No files that match, as in '2025/**', even if they are included. May be repeated
    #[arg(long, value_name = "GLOB", requires = "recursive")]
    exclude: Vec<Glob>,
    /// How many levels to take; 1 is the files in the URL's own folder [default: all]
    #[arg(long, value_name = "N", requires = "recursive", value_parser = depth)]
    depth: Option<usize>,
    /// Ignore robots.txt
    #[arg(long, requires = "recursive")]
    pub(crate) no_robots: bool,
}

impl TreeFlags {
    pub(crate) fn filter(&self) -> Filter {
        Filter { include: self.include.clone(), exclude: self.exclude.clone(), depth: self.depth }
    }
}

fn depth(text: &str) -> Result<usize, String> {
    let depth = text.parse().ok().filter(|depth| (1..=MAX_DEPTH).contains(depth));
    depth.ok_or(format!("write a number from 1, for the URL's own folder, to {MAX_DEPTH}; leave it out for all levels"))
}
