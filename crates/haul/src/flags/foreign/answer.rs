//! Finds the foreign flags in a command line, and words the answer. It shows no flag's value, which may be a secret.

use clap::Command;

use super::table::{ForeignFlag, TOOLS, foreign_flags, own_flag};

/// The flags by which haul or wget walks a tree.
const RECURSIVE_FLAGS: [&str; 3] = ["-r", "--recursive", "--mirror"];

/// A flag that haul does not take.
struct TypedFlag {
    name: String,
    /// What it is to the tools that have it.
    meanings: Vec<ForeignFlag>,
}

struct Scan<'a> {
    command: &'a Command,
    table: Vec<ForeignFlag>,
    is_recursive: bool,
    found: Vec<TypedFlag>,
}

/// What the word after a flag is.
#[derive(PartialEq)]
enum NextWord {
    OwnFlagsValue,
    Anything,
}

/// The message for a command line, if it has any flag of the table that `command` lacks.
pub(in crate::flags) fn answer(command: &Command, words: &[String]) -> Option<String> {
    let is_recursive = is_recursive(words);
    let mut scan = Scan { command, table: foreign_flags(), is_recursive, found: Vec::new() };
    let mut words = words.iter().map(String::as_str).take_while(|&word| word != "--").peekable();
    while let Some(word) = words.next() {
        if scan.read_word(word, words.peek().copied().unwrap_or_default()) == NextWord::OwnFlagsValue {
            words.next();
        }
    }
    let mut found = scan.found;
    if found.iter().all(|flag| flag.meanings.is_empty()) {
        return None;
    }
    keep_likely_tools(&mut found);
    Some(message(&found))
}

fn is_recursive(words: &[String]) -> bool {
    words.iter().any(|word| RECURSIVE_FLAGS.contains(&word.as_str()))
}

/// Whether text is a count or a size, such as `16` or `1M`.
fn is_number(text: &str) -> bool {
    text.trim_start_matches('=').trim_end_matches(['k', 'K', 'm', 'M']).parse::<u64>().is_ok()
}

/// Whether the value of `-A` is wget's list of endings or patterns, such as `pdf,zip` or `*.nc`. A user agent has a
/// version or several words.
fn is_accept_list(value: &str) -> bool {
    !value.contains(['/', ' '])
}

/// Whether a command line may have a flag of wget's that also reads as flags of haul's own. `-nd DIR` and `-nH HEADER`
/// are haul's, unless the rest shows otherwise.
pub(in crate::flags) fn may_be_misread(words: &[String]) -> bool {
    let is_recursive = is_recursive(words);
    let next_words = words.iter().skip(1).map(String::as_str).chain([""]);
    words.iter().zip(next_words).any(|(word, next)| match word.as_str() {
        "-nv" => true,
        "-nd" | "-nH" => {
            let is_url = next.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            is_recursive || is_url || next.is_empty() || next.starts_with('-')
        }
        _ => is_recursive && word.starts_with("-A"),
    })
}

impl Scan<'_> {
    fn read_word(&mut self, word: &str, next: &str) -> NextWord {
        if !word.starts_with('-') {
            return NextWord::Anything;
        }
        // wget has short flags of two letters, such as -nc.
        let is_one_flag = word.starts_with("--") || (word.len() > "-x".len() && !self.meanings(word).is_empty());
        if !is_one_flag {
            return self.read_bundle(&word[1..], next);
        }
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        match own_flag(self.command, name) {
            Some(own) if own.get_action().takes_values() && value.is_none() => return NextWord::OwnFlagsValue,
            Some(_) => {}
            None => self.add(name, self.meanings(name)),
        }
        NextWord::Anything
    }

    /// Reads short flags that share a dash, such as `fsSLO` or `x16`.
    fn read_bundle(&mut self, letters: &str, next: &str) -> NextWord {
        for (at, letter) in letters.char_indices() {
            let name = format!("-{letter}");
            let rest = &letters[at + letter.len_utf8()..];
            let own = own_flag(self.command, &name);
            if letter == 'A' && self.is_recursive && is_accept_list(if rest.is_empty() { next } else { rest }) {
                self.add(&name, self.meanings(&name));
            }
            if own.is_some_and(|own| own.get_action().takes_values()) {
                return if rest.is_empty() { NextWord::OwnFlagsValue } else { NextWord::Anything };
            }
            let mut meanings = self.meanings(&name);
            let has_number = is_number(if rest.is_empty() { next } else { rest });
            // This comes before haul's own flags, since aria2's `-k 1M` is not haul's `-k`.
            if has_number && meanings.iter().any(ForeignFlag::takes_number) {
                meanings.retain(ForeignFlag::takes_number);
                self.add(&name, meanings);
                break;
            }
            if own.is_some() {
                continue;
            }
            if !meanings.iter().all(ForeignFlag::takes_number) {
                meanings.retain(|meaning| !meaning.takes_number());
            }
            let may_take_value = meanings.iter().any(|meaning| meaning.placeholder.is_some());
            let must_take_value = meanings.iter().all(|meaning| meaning.placeholder.is_some());
            self.add(&name, meanings);
            if must_take_value || (may_take_value && !self.is_bundle(rest)) {
                break;
            }
        }
        NextWord::Anything
    }

    /// Whether text reads as more flags, and not as a value: each letter is a flag, and only the last needs a value.
    fn is_bundle(&self, letters: &str) -> bool {
        letters.chars().rev().enumerate().all(|(from_end, letter)| {
            let name = format!("-{letter}");
            let is_last = from_end == 0;
            match own_flag(self.command, &name) {
                Some(own) => is_last || !own.get_action().takes_values(),
                None => self.meanings(&name).iter().any(|meaning| is_last || meaning.placeholder.is_none()),
            }
        })
    }

    fn meanings(&self, name: &str) -> Vec<ForeignFlag> {
        let mut meanings = Vec::from_iter(self.table.iter().filter(|flag| flag.name == name).copied());
        // Of these tools, only wget walks a tree.
        let is_wgets = |meaning: &ForeignFlag| meaning.tool == "wget";
        if self.is_recursive && meanings.iter().any(is_wgets) {
            meanings.retain(is_wgets);
        }
        meanings
    }

    fn add(&mut self, name: &str, meanings: Vec<ForeignFlag>) {
        if !self.found.iter().any(|flag| flag.name == name) {
            self.found.push(TypedFlag { name: name.into(), meanings });
        }
    }
}

/// If some tools have all of the flags, what they mean to the other tools is left out.
fn keep_likely_tools(found: &mut [TypedFlag]) {
    let has_all = |tool: &&str| {
        found.iter().all(|flag| flag.meanings.is_empty() || flag.meanings.iter().any(|meaning| meaning.tool == *tool))
    };
    let likely = Vec::from_iter(TOOLS.into_iter().filter(has_all));
    if likely.is_empty() {
        return;
    }
    for flag in found {
        flag.meanings.retain(|meaning| likely.contains(&meaning.tool));
    }
}

fn message(found: &[TypedFlag]) -> String {
    let (these, them) = if found.len() == 1 { ("this flag", "it") } else { ("these flags", "them") };
    let mut text = format!("haul does not take {these}\n");
    let width = found.iter().map(|flag| flag.name.len()).max().unwrap_or_default();
    for flag in found {
        let name = haul_core::text::printable(&flag.name);
        if flag.meanings.is_empty() {
            text += &format!("  {name:width$}  There is no such flag.\n");
        }
        // The table has a purpose's flags side by side.
        for alike in flag.meanings.chunk_by(|one, other| one.purpose == other.purpose) {
            let tools = Vec::from_iter(alike.iter().map(|meaning| meaning.tool)).join(", ");
            let line = format!("  {name:width$}  {} ({tools}): {}.\n", alike[0].purpose, alike[0].advice);
            text += &line.replace('`', "");
        }
    }
    text + &format!("Replace {them} or leave {them} out. `haul get --help` lists haul's own flags.\n")
}
