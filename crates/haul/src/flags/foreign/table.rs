//! The other tools' flags, from the tables beside this file. `docs/coming-from.md` has the same tables.

use clap::{Arg, Command};

/// Each has a column of purposes, one for each of its tools, and one of advice.
const TABLES: [&str; 2] = [include_str!("table.md"), include_str!("img2dataset.md")];
/// The headings and the rule below them.
const HEADER_LINES: usize = 2;
/// The tools, as their columns are headed.
pub(super) const TOOLS: [&str; 4] = ["aria2", "curl", "wget", "img2dataset"];

/// One spelling of one tool's flag.
#[derive(Clone, Copy)]
pub(super) struct ForeignFlag {
    pub(super) tool: &'static str,
    /// With its dashes.
    pub(super) name: &'static str,
    /// What stands for its value, if it takes one.
    pub(super) placeholder: Option<&'static str>,
    /// What it is for.
    pub(super) purpose: &'static str,
    /// What haul does about that.
    pub(super) advice: &'static str,
}

impl ForeignFlag {
    pub(super) fn takes_number(&self) -> bool {
        matches!(self.placeholder, Some("N" | "SIZE"))
    }
}

/// The flags in a cell, each with any placeholder.
fn flags_in(cell: &'static str) -> impl Iterator<Item = &'static str> {
    cell.split('`').skip(1).step_by(2).filter(|code| code.starts_with('-'))
}

/// The cells of a table's line.
fn cells(line: &'static str) -> Vec<&'static str> {
    line.trim_matches('|').split('|').map(str::trim).collect()
}

pub(super) fn foreign_flags() -> Vec<ForeignFlag> {
    let mut flags = Vec::new();
    for table in TABLES {
        let headings = cells(table.lines().next().unwrap_or_default());
        for line in table.lines().skip(HEADER_LINES) {
            let [purpose, ref by_tool @ .., advice] = cells(line)[..] else { panic!("a row has too few cells") };
            for (&tool, cell) in headings[1..].iter().zip(by_tool) {
                for flag in flags_in(cell) {
                    let (name, placeholder) =
                        flag.split_once(' ').map_or((flag, None), |(name, rest)| (name, Some(rest)));
                    flags.push(ForeignFlag { tool, name, placeholder, purpose, advice });
                }
            }
        }
    }
    flags
}

/// haul's own flag with this name, such as `-i` or `--input`.
pub(super) fn own_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| {
        let mut longs = flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
        flag.get_short().is_some_and(|short| name == format!("-{short}"))
            || longs.any(|long| name.strip_prefix("--") == Some(long))
    })
}

/// Where the table names a flag that `command` lacks, or does not say that `command` has one of the foreign flags.
#[cfg(test)]
pub(in crate::flags) fn disagreements(command: &Command) -> Vec<String> {
    let mut found = Vec::new();
    for foreign in foreign_flags() {
        let mut advised = Vec::new();
        for name in flags_in(foreign.advice).filter_map(|flag| flag.split(' ').next()) {
            match own_flag(command, name) {
                Some(flag) => advised.push(flag),
                None => found.push(format!("{name} is advised, but haul has no such flag")),
            }
        }
        if own_flag(command, foreign.name).is_some_and(|own| !advised.contains(&own)) {
            found.push(format!("haul has {}, but its row `{}` does not say so", foreign.name, foreign.purpose));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_have_the_same_tables() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/coming-from.md")).unwrap();
        for table in TABLES {
            assert!(page.contains(&format!("\n\n{table}\n")), "copy this into docs/coming-from.md:\n{table}");
        }
    }
}
