//! Which files are wanted, and which folders can hold any.

use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

const EVERYTHING_BELOW: &str = "/**";

/// A pattern for a file's name or, if it has a `/`, for the file's path below the start.
#[derive(Clone, Debug)]
pub struct Glob {
    files: GlobMatcher,
    is_for_path: bool,
    /// The folders that it matches everything in.
    whole_folders: Option<GlobMatcher>,
    /// What every path that it matches starts with.
    fixed_start: String,
    /// What comes before its slash, if that is its last character and it has no other.
    bare_folder_name: Option<String>,
}

fn matcher(pattern: &str) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    Ok(glob.map_err(|error| error.kind().to_string())?.compile_matcher())
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_for_path = text.contains('/');
        let mut pattern = text.trim_start_matches("./").trim_start_matches('/').to_owned();
        if pattern.is_empty() {
            return Err("write a name or a path, as in '*.nc' or '2025/**'".into());
        }
        if pattern.ends_with('/') {
            pattern += "**";
        }
        let fixed_length = if is_for_path { pattern.find(['*', '?', '[', '{', '\\']) } else { Some(0) };
        Ok(Self {
            files: matcher(&pattern)?,
            is_for_path,
            whole_folders: pattern.strip_suffix(EVERYTHING_BELOW).map(matcher).transpose()?,
            fixed_start: pattern[..fixed_length.unwrap_or(pattern.len())].into(),
            bare_folder_name: text.strip_suffix('/').filter(|name| !name.contains('/')).map(String::from),
        })
    }
}

fn name_in(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn depth_of(path: &str) -> usize {
    path.split('/').count()
}

impl Glob {
    fn matches_file(&self, path: &str) -> bool {
        self.files.is_match(if self.is_for_path { path } else { name_in(path) })
    }

    fn matches_all_in(&self, folder: &str) -> bool {
        self.whole_folders.as_ref().is_some_and(|folders| folders.is_match(folder))
    }

    fn may_match_in(&self, folder: &str) -> bool {
        let folder = format!("{folder}/");
        folder.starts_with(&self.fixed_start) || self.fixed_start.starts_with(&folder)
    }
}

/// Chooses among the files below a start. The default takes them all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// If there are any, a file must match one.
    pub include: Vec<Glob>,
    /// A file must match none.
    pub exclude: Vec<Glob>,
    /// The most parts that a file's path may have.
    pub depth: Option<usize>,
}

impl Filter {
    pub(crate) fn wants_file(&self, path: &str) -> bool {
        self.depth.is_none_or(|depth| depth_of(path) <= depth)
            && (self.include.is_empty() || self.include.iter().any(|glob| glob.matches_file(path)))
            && !self.exclude.iter().any(|glob| glob.matches_file(path))
    }

    pub(crate) fn wants_folder(&self, path: &str) -> bool {
        self.depth.is_none_or(|depth| depth_of(path) < depth)
            && (self.include.is_empty() || self.include.iter().any(|glob| glob.may_match_in(path)))
            && !self.exclude.iter().any(|glob| glob.matches_all_in(path))
    }

    /// Whether a glob spells out this folder as if it were a file, and so has no effect on what is in it.
    pub(crate) fn takes_for_file(&self, folder: &str) -> bool {
        let mut patterns = self.include.iter().chain(&self.exclude).map(|glob| glob.files.glob().glob());
        patterns.any(|pattern| pattern == folder || pattern == name_in(folder))
    }

    /// The name of this folder, if a glob spells it out as in `old/`, and the folder is too deep to match. rsync and
    /// lftp would match it.
    pub(crate) fn name_matched_only_at_top<'a>(&self, folder: &'a str) -> Option<&'a str> {
        let (_, name) = folder.rsplit_once('/')?;
        let globs = || self.include.iter().chain(&self.exclude);
        let is_spelled_out = globs().any(|glob| glob.bare_folder_name.as_deref() == Some(name));
        (is_spelled_out && !globs().any(|glob| glob.matches_all_in(folder))).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(include: &[&str], exclude: &[&str]) -> Filter {
        let globs = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
        Filter { include: globs(include), exclude: globs(exclude), depth: None }
    }

    #[test]
    fn a_glob_without_a_slash_is_for_the_name_and_one_with_a_slash_for_the_path() {
        let cases = [
            ("*.nc", "a/b/c.nc", true),
            ("*.{nc,txt}", "c.txt", true),
            ("a*", "a/b", false),
            ("a/*.nc", "a/c.nc", true),
            ("a/*.nc", "a/b/c.nc", false),
            ("a/*.nc", "x/a/c.nc", false),
            ("**/a/*.nc", "x/a/c.nc", true),
            ("/README", "README", true),
            ("./README", "a/README", false),
            ("a/", "a/b/c", true),
        ];
        for (glob, path, matches) in cases {
            assert_eq!(filter(&[glob], &[]).wants_file(path), matches, "{glob} {path}");
            assert_eq!(filter(&[], &[glob]).wants_file(path), !matches, "{glob} {path}");
        }
    }

    #[test]
    fn a_folder_is_listed_unless_nothing_in_it_can_be_wanted() {
        let cases = [
            (filter(&[], &["2025/**"]), "2025", false),
            (filter(&[], &["2025/*"]), "2025", true),
            (filter(&[], &["**/tmp/"]), "a/tmp", false),
            (filter(&["2025/0*/*.nc"], &[]), "2025", true),
            (filter(&["2025/0*/*.nc"], &[]), "2025/01", true),
            (filter(&["2025/0*/*.nc"], &[]), "2025/11", false),
            (filter(&["2025/**", "*.nc"], &[]), "2026", true),
            (Filter { depth: Some(2), ..Filter::default() }, "a", true),
            (Filter { depth: Some(2), ..Filter::default() }, "a/b", false),
        ];
        for (filter, folder, is_listed) in cases {
            assert_eq!(filter.wants_folder(folder), is_listed, "{folder} {filter:?}");
        }
    }
}
