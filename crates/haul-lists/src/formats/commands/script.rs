//! Shell scripts of wget and curl commands.

use std::collections::VecDeque;

use haul_core::item::{Item, Place};

use super::options::Program;
use super::request::{CommandItems, Ignored, Request, starting_well};
use super::shell::{Constants, UNKNOWN, assignment, take_command};
use crate::cells::{bare_url, is_url};
use crate::checks::{check_text, move_into_folder};
use crate::error::{LONGEST_ROW, LONGEST_SKIPPED_ROW, ListProblem, Result, TOO_LONG, kept_start};
use crate::formats::delimited::is_comment;
use crate::source::ListSource;
use crate::text::{TextLine, TextReader};

/// Words that may come before a command's name.
const PREFIXES: &[&str] =
    &["sudo", "time", "nohup", "exec", "command", "env", "export", "if", "then", "else", "elif", "do", "{", "!"];
/// Commands whose absence changes nothing about the files.
const HARMLESS_COMMANDS: &[&str] =
    &["echo", "printf", "mkdir", "set", "wait", "sleep", "exit", "true", "fi", "done", "}", "[", "[[", "test", "EOF"];
/// As in a name, and so bounds the memory of `cd` after `cd`.
const LONGEST_FOLDER: usize = 900;
const NO_PLAIN_COMMAND: &str = "this is no plain wget or curl command";

fn is_echo(words: &[String]) -> bool {
    let name = words.iter().find(|word| !PREFIXES.contains(&word.as_str()));
    name.is_some_and(|name| name == "echo" || name == "printf")
}

fn program(word: &str) -> Option<Program> {
    let name = word.strip_prefix('/').map_or(word, |path| path.rsplit('/').next().unwrap_or(path));
    match name.trim_end_matches(".exe") {
        "wget" | "wget2" => Some(Program::Wget),
        "curl" => Some(Program::Curl),
        _ => None,
    }
}

/// Whether the lines are a script. `curl URL` alone could be a name and a URL, if other lines have other names.
pub(in crate::formats) fn looks_like_script(lines: &[TextLine], is_called_script: bool) -> bool {
    let mut has_download = false;
    let mut has_other_url = false;
    let mut is_continued = false;
    for line in lines.iter().filter(|line| !is_comment(&line.text)) {
        let text = line.text.trim();
        if !text.contains(' ') {
            has_other_url |= !is_continued && text.contains("://") && assignment(text).is_none();
            is_continued = false;
            continue;
        }
        let words: Vec<&str> =
            text.split(' ').map(|word| word.trim_start_matches('(')).filter(|word| !word.is_empty()).collect();
        let is_argument = |word: &str| word.starts_with(['-', '$', '"', '\'', '\\']) || is_url(word);
        let is_download = |pair: &[&str]| program(pair[0]).is_some() && is_argument(pair[1]);
        let is_command_start = |word: &str| PREFIXES.contains(&word) || word == "$" || word.ends_with([';', '&', '|']);
        match words.windows(2).position(is_download).filter(|&at| at == 0 || is_command_start(words[at - 1])) {
            Some(0) if words[1].starts_with('-') && words[1].len() > 1 => return true,
            Some(_) => has_download = true,
            None if is_continued || !text.contains("://") => {}
            None => has_other_url |= !words.iter().any(|word| ["echo", "printf", "export"].contains(word)),
        }
        is_continued = text.ends_with('\\');
    }
    has_download && (is_called_script || !has_other_url)
}

pub(in crate::formats) fn items(source: &ListSource, text: TextReader) -> Result<CommandItems> {
    let mut reader = ScriptReader {
        source: source.clone(),
        text,
        constants: Constants::default(),
        folder: String::new(),
        ready: VecDeque::new(),
        ignored: Ignored::default(),
    };
    starting_well(std::iter::from_fn(move || reader.next_item().transpose()))
}

struct ScriptReader {
    source: ListSource,
    text: TextReader,
    constants: Constants,
    /// Where `cd` has led, below the folder that the script starts in.
    folder: String,
    ready: VecDeque<Item>,
    ignored: Ignored,
}

impl ScriptReader {
    fn next_item(&mut self) -> Result<Option<Item>> {
        while self.ready.is_empty() {
            let Some(mut line) = self.text.next_line()? else {
                self.ignored.warn(&self.source);
                break;
            };
            if is_comment(&line.text) {
                continue;
            }
            let place = Place::new(self.source.label.clone(), line.number);
            if self.join_continued_lines(&mut line)? > LONGEST_ROW {
                self.fail(kept_start(line.text.as_bytes()), TOO_LONG, &place);
            } else {
                self.read_line(&line.text, &place);
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Adds the lines that follow a backslash, up to the limit. Returns the length of them all.
    fn join_continued_lines(&mut self, line: &mut TextLine) -> Result<usize> {
        let mut length = line.length();
        let mut is_continued = line.text.trim_end().ends_with('\\');
        while is_continued && let Some(next) = self.text.next_line()? {
            length += next.length() + 1;
            if length > LONGEST_SKIPPED_ROW {
                return Err(ListProblem::endless_row(line.number));
            }
            is_continued = next.text.trim_end().ends_with('\\');
            if length <= LONGEST_ROW {
                line.text.truncate(line.text.trim_end().len().saturating_sub(1));
                line.text.push_str(&next.text);
            }
        }
        Ok(length)
    }

    fn read_line(&mut self, line: &str, place: &Place) {
        if is_url(line) && !line.trim().contains(' ') {
            // A line of a here-document.
            let mut item = Item::new(bare_url(line));
            item.place = Some(place.clone());
            check_text(&mut item);
            move_into_folder(&mut item, &self.folder);
            return self.ready.push_back(item);
        }
        // What is indented is in a condition, a loop or a function, and so may or may not happen.
        let mut is_certain = !line.starts_with([' ', '\t']);
        let outer_folder = if line.trim_start().starts_with('(') { Some(self.folder.clone()) } else { None };
        let mut rest = line.trim_start().trim_start_matches("$ ");
        let mut expanded_bytes = 0;
        while !rest.is_empty() {
            let Some(words) = take_command(&mut rest, &self.constants, &mut expanded_bytes) else {
                if line.contains("://") {
                    self.fail(String::new(), "a quote is opened and never closed", place);
                }
                break;
            };
            let is_piped = line[..line.len() - rest.len()].ends_with('|') && !rest.starts_with('|');
            if is_piped && is_echo(&words) && rest.split_whitespace().any(|word| program(word).is_some()) {
                // As in `echo URL | xargs wget`, whose second command shows no URL.
                for url in words.iter().flat_map(|word| word.split_whitespace()).filter(|word| is_url(word)) {
                    self.fail(url.replace(UNKNOWN, "$"), NO_PLAIN_COMMAND, place);
                }
            }
            self.read_command(words, is_certain, place);
            is_certain = false;
        }
        if let Some(folder) = outer_folder {
            self.folder = folder;
        }
    }

    fn read_command(&mut self, words: Vec<String>, mut is_certain: bool, place: &Place) {
        let (words, output) = without_redirections(words);
        let mut words = words.into_iter();
        let name = loop {
            let Some(word) = words.next() else { return };
            match assignment(&word) {
                Some((name, value)) => self.constants.set(name, Some(value).filter(|_| is_certain)),
                None if PREFIXES.contains(&&*word) => is_certain &= word == "export",
                None => break word,
            }
        };
        if let Some(program) = program(&name) {
            for mut item in Request::read_arguments(program, words, output, place, &mut self.ignored) {
                move_into_folder(&mut item, &self.folder);
                self.ready.push_back(item);
            }
        } else if name == "cd" {
            self.change_folder(&words.next().unwrap_or_default());
        } else if !HARMLESS_COMMANDS.contains(&&*name) {
            let words: Vec<String> = words.collect();
            if name == "for" || name == "read" {
                for word in &words {
                    self.constants.set(word, None);
                }
            }
            match words.into_iter().find(|word| is_url(word)) {
                Some(url) => self.fail(url.replace(UNKNOWN, "$"), NO_PLAIN_COMMAND, place),
                None if name.contains("://") => self.fail(name.replace(UNKNOWN, "$"), "this is not a command", place),
                // The rest of a word such as `login=secret` is left out.
                None => self.ignored.add(name.split('=').next().unwrap_or_default()),
            }
        }
    }

    /// A folder that is not below the start, or not known, stands for the one that the user saves to.
    fn change_folder(&mut self, path: &str) {
        if path.is_empty() || path.starts_with(['/', '~', '-']) || path.contains(UNKNOWN) {
            self.ignored.add("cd");
            return self.folder.clear();
        }
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                self.folder.truncate(self.folder.rfind('/').unwrap_or_default());
            } else if self.folder.is_empty() {
                self.folder = part.into();
            } else if self.folder.len() <= LONGEST_FOLDER {
                self.folder = format!("{}/{part}", self.folder);
            }
        }
    }

    fn fail(&mut self, text: String, problem: &str, place: &Place) {
        let mut item = Item::new(text);
        item.problem = Some(problem.into());
        item.place = Some(place.clone());
        self.ready.push_back(item);
    }
}

/// A command's words without `> file`, `2>&1` and their like, and the file that its standard output goes to.
fn without_redirections(words: Vec<String>) -> (Vec<String>, Option<String>) {
    let mut kept = Vec::new();
    let mut output = None;
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let operator = word.strip_prefix(['1', '2', '&']).unwrap_or(&word);
        if !operator.starts_with(['>', '<']) {
            kept.push(word);
            continue;
        }
        let attached = operator.trim_start_matches(['>', '<']);
        let target = if attached.is_empty() { words.next() } else { Some(attached.to_owned()) };
        if word.starts_with('>') || word.starts_with("1>") {
            output = target.filter(|target| !target.starts_with('&'));
        }
    }
    (kept, output)
}
