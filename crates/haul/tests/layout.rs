//! Checks the workspace's layout: where code is unsafe, the release profile, and imports.
//!
//! No module may import one that imports it, directly or through others.
//!
//! A module is a file. A path counts as an import of the file that defines its item, through any re-exports, so a parent
//! that only declares and re-exports its children imports nothing. A child that continues the `impl` of its parent's
//! type is a part of that parent, and may import from it. Tests are left out.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. For a module they start below the crate's root.
type Segments = Vec<String>;

/// What one file names.
#[derive(Default)]
struct SourceModule {
    /// What each `use` brings into scope, by the name that it gets.
    aliases: BTreeMap<String, Segments>,
    /// The paths in its code and in its private `use` items.
    paths: BTreeSet<Segments>,
    /// The types that it has an inherent `impl` of.
    implemented: Vec<String>,
}

fn text_at(tokens: &[TokenTree], at: usize) -> String {
    match tokens.get(at) {
        Some(TokenTree::Group(_)) | None => String::new(),
        Some(token) => token.to_string(),
    }
}

fn is_group(token: Option<&TokenTree>, delimiter: Delimiter) -> bool {
    matches!(token, Some(TokenTree::Group(group)) if group.delimiter() == delimiter)
}

/// The index of the `;` or the block that ends the item at `at`.
fn item_end(tokens: &[TokenTree], at: usize) -> usize {
    let is_end = |&at: &usize| text_at(tokens, at) == ";" || is_group(tokens.get(at), Delimiter::Brace);
    (at..tokens.len()).find(is_end).unwrap_or(tokens.len())
}

impl SourceModule {
    fn parse(source: &str) -> Self {
        let mut module = Self::default();
        module.scan(source.parse().unwrap());
        module
    }

    fn scan(&mut self, stream: TokenStream) {
        let tokens = Vec::from_iter(stream);
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            match token {
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                    at = item_end(&tokens, at);
                }
                TokenTree::Group(group) => self.scan(group.stream()),
                // `use<…>` lists what a return type captures, and is no import.
                TokenTree::Ident(word) if word == "use" && text_at(&tokens, at + 1) != "<" => {
                    let end = (at..tokens.len()).find(|&end| text_at(&tokens, end) == ";").unwrap();
                    let paths = self.read_use(&[], &tokens[at + 1..end]);
                    let is_reexport = (at.saturating_sub(2)..at).any(|before| text_at(&tokens, before) == "pub");
                    if !is_reexport {
                        self.paths.extend(paths);
                    }
                    at = end;
                }
                TokenTree::Ident(word) if word == "impl" => self.read_impl(&tokens[at + 1..item_end(&tokens, at)]),
                TokenTree::Ident(_) => at = self.read_path(&tokens, at),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
            at += 1;
        }
    }

    /// Returns the paths that a `use` tree stands for.
    fn read_use(&mut self, prefix: &[String], tokens: &[TokenTree]) -> Vec<Segments> {
        let mut paths = Vec::new();
        for tree in tokens.split(|token| token.to_string() == ",").filter(|tree| !tree.is_empty()) {
            let mut path = prefix.to_vec();
            let before_alias = tree.iter().take_while(|token| token.to_string() != "as");
            path.extend(before_alias.filter(|token| matches!(token, TokenTree::Ident(_))).map(ToString::to_string));
            let last = tree.last().unwrap();
            if let TokenTree::Group(group) = last {
                paths.extend(self.read_use(&path, &Vec::from_iter(group.stream())));
                continue;
            }
            path.pop_if(|segment| segment == "self");
            let alias = if last.to_string() == "self" { path.last().unwrap().clone() } else { last.to_string() };
            self.aliases.insert(alias, path.clone());
            paths.push(path);
        }
        paths
    }

    fn read_impl(&mut self, head: &[TokenTree]) {
        let words = Vec::from_iter(head.iter().map(ToString::to_string));
        if words.iter().any(|word| word == "for") {
            return;
        }
        // The type is the first word outside the angle brackets of the parameters.
        let mut depth = 0;
        for word in words {
            match word.as_str() {
                "<" => depth += 1,
                ">" => depth -= 1,
                _ if depth == 0 => return self.implemented.push(word),
                _ => {}
            }
        }
    }

    /// Reads the path that starts at `start`, and returns the index of its last token.
    fn read_path(&mut self, tokens: &[TokenTree], start: usize) -> usize {
        let mut path = vec![text_at(tokens, start)];
        let mut at = start;
        while text_at(tokens, at + 1) == ":"
            && text_at(tokens, at + 2) == ":"
            && let Some(TokenTree::Ident(segment)) = tokens.get(at + 3)
        {
            path.push(segment.to_string());
            at += 3;
        }
        // A lone word in lower case is a variable, a field or a method, unless it is called as a function.
        let previous = start.checked_sub(1).map(|before| text_at(tokens, before)).unwrap_or_default();
        let is_call = is_group(tokens.get(at + 1), Delimiter::Parenthesis) && previous != "." && previous != "fn";
        if path.len() > 1 || is_call || path[0].starts_with(char::is_uppercase) {
            self.paths.insert(path);
        }
        at
    }
}

/// The modules of one crate.
#[derive(Default)]
struct ModuleTree(BTreeMap<Segments, SourceModule>);

impl ModuleTree {
    fn read_folder(&mut self, folder: &Path, parent: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            if stem == "tests" {
                continue;
            }
            let mut module = parent.to_vec();
            if !["lib", "main", "mod"].contains(&stem) {
                module.push(stem.into());
            }
            if path.is_dir() {
                self.read_folder(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(module, SourceModule::parse(&fs::read_to_string(&path).unwrap()));
            }
        }
    }

    /// The module that defines what `path` names in `module`, unless it is in another crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<Segments> {
        let mut current = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&current[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => current = child,
                _ => {
                    return match self.0[&current].aliases.get(segment) {
                        // `use hex::{self}` and `use hex::hex` name another crate, and would resolve to themselves.
                        Some(target) if target[0] == *segment => None,
                        Some(target) => self.resolve(&current, &[target, &path[index + 1..]].concat()),
                        None if index == 0 => None,
                        None => Some(current),
                    };
                }
            }
        }
        Some(current)
    }

    fn imports(&self, module: &Segments) -> BTreeSet<Segments> {
        let source = &self.0[module];
        let mut imports: BTreeSet<Segments> =
            source.paths.iter().filter_map(|path| self.resolve(module, path)).collect();
        imports.remove(module);
        if let Some((_, parent)) = module.split_last() {
            let is_parents = |name| self.resolve(module, std::slice::from_ref(name)).as_deref() == Some(parent);
            if source.implemented.iter().any(is_parents) {
                imports.remove(parent);
            }
        }
        imports
    }

    /// For each module that is in a cycle, the shortest one through it.
    fn cycles(&self) -> Vec<String> {
        let imports: BTreeMap<_, _> = self.0.keys().map(|module| (module, self.imports(module))).collect();
        let name = |module: &Segments| if module.is_empty() { "crate".into() } else { module.join("::") };
        let mut cycles = Vec::new();
        for start in self.0.keys() {
            let mut seen = BTreeSet::new();
            let mut queue = VecDeque::from([(start, name(start))]);
            while let Some((module, route)) = queue.pop_front() {
                if imports[module].contains(start) {
                    cycles.push(format!("{route} -> {}", name(start)));
                    break;
                }
                for next in &imports[module] {
                    if seen.insert(next) {
                        queue.push_back((next, format!("{route} -> {}", name(next))));
                    }
                }
            }
        }
        cycles
    }
}

#[test]
fn no_module_imports_one_that_imports_it() {
    let mut cycles = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()).unwrap() {
        let entry = entry.unwrap();
        let mut tree = ModuleTree::default();
        tree.read_folder(&entry.path().join("src"), &[]);
        assert!(!tree.0.is_empty());
        cycles.extend(tree.cycles().iter().map(|cycle| format!("{}: {cycle}", entry.file_name().display())));
    }
    assert!(cycles.is_empty(), "move what both need into a module below them:\n{}", cycles.join("\n"));
}

/// The first cycle among made-up files, each after its module's path.
fn first_cycle(files: &[(&str, &str)]) -> Option<String> {
    let modules = files.iter().map(|(module, source)| {
        (module.split_terminator("::").map(String::from).collect(), SourceModule::parse(source))
    });
    ModuleTree(modules.collect()).cycles().into_iter().next()
}

#[test]
fn cycles_are_found_however_the_paths_are_written() {
    let root = ("", "pub use a::A; pub use b::{B as Renamed};");
    for uses_b in [
        "use crate::b::B;",
        "use super::{b::{self, B}};",
        "use crate::b::*;",
        "use crate::Renamed;",
        "fn f() { vec![crate::b::make()]; }",
        "fn f() -> impl Sized + use<> { super::Renamed::new() }",
    ] {
        let files = [root, ("a", uses_b), ("b", "use crate::c::C;"), ("c", "use crate::A;")];
        assert_eq!(first_cycle(&files).as_deref(), Some("a -> b -> c -> a"), "{uses_b}");
    }
    for parent in ["fn f() { b::make() }", "pub use b::B; struct A(B);"] {
        let files = [("", ""), ("a", parent), ("a::b", "use super::A; impl Debug for A {}")];
        assert_eq!(first_cycle(&files).as_deref(), Some("a -> a::b -> a"), "{parent}");
    }
}

#[test]
fn reexports_split_impls_tests_and_comments_make_no_cycle() {
    for (parent, child) in [
        ("mod b; pub use b::B; struct A;", "use super::A;"),
        ("use b::B; struct A<T>(B, T);", "use super::A; impl<T: Clone> A<T> {}"),
        ("use b::B;", "#[cfg(test)] mod tests { use crate::a::A; }"),
        ("use b::B;", "/// See [`super::A`].\nconst TEXT: &str = \"crate::a::A\";"),
    ] {
        assert_eq!(first_cycle(&[("", ""), ("a", parent), ("a::b", child)]), None, "{child}");
    }
}

/// The source files of the crates that a user's build has, each with its path below `crates`.
fn product_sources() -> Vec<(String, String)> {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut paths = Vec::from_iter(fs::read_dir(crates).unwrap().map(|entry| entry.unwrap().path().join("src")));
    paths.retain(|path| !path.starts_with(crates.join("haul-testkit")) && !path.starts_with(crates.join("haul-sim")));
    let mut sources = Vec::new();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources
                .push((path.strip_prefix(crates).unwrap().to_str().unwrap().into(), fs::read_to_string(path).unwrap()));
        }
    }
    sources
}

#[test]
fn only_the_calls_of_windows_are_unsafe() {
    let mut sources = product_sources();
    sources.retain(|(_, source)| source.contains("unsafe_code"));
    assert_eq!(Vec::from_iter(sources.into_iter().map(|(path, _)| path)), ["haul-os/src/windows/calls.rs"]);
}

#[test]
fn the_package_has_the_release_profile_of_the_workspace() {
    let [package, workspace] = [include_str!("../Cargo.toml"), include_str!("../../../Cargo.toml")]
        .map(|manifest| toml::from_str::<toml::Table>(manifest).unwrap()["profile"]["release"].clone());
    assert_eq!(package, workspace);
}
