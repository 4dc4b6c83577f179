//! As much of the shell's language as can be understood without running anything: commands, words and constants.

use std::collections::HashMap;

use haul_core::address::LONGEST_URL;

use crate::error::LONGEST_ROW;

/// Stands for a `$` or a backtick whose value only a shell could tell. A list's own text never has a NUL.
pub(super) const UNKNOWN: char = '\0';
/// With the length of a URL, this bounds the memory of a script's constants.
const MOST_CONSTANTS: usize = 256;

/// The variables whose values are plain text, as in `BASE=https://example.org`.
#[derive(Default)]
pub(super) struct Constants(HashMap<String, String>);

impl Constants {
    /// Sets a variable, or forgets it if its value is not known or would not stay one word.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) {
        let is_plain = |value: &&str| {
            value.len() <= LONGEST_URL
                && !value.contains([UNKNOWN, ' ', '\t', '"', '\'', '\\', '('])
                && !value.starts_with('#')
        };
        match value.filter(is_plain) {
            Some(value) if self.0.len() < MOST_CONSTANTS => self.0.insert(name.into(), value.into()),
            _ => self.0.remove(name),
        };
    }

    /// The value of `NAME` or `{NAME}` at the start of `text`, and the text after it.
    fn expand<'a>(&self, text: &'a str) -> Option<(&str, &'a str)> {
        let (name, rest) = match text.strip_prefix('{') {
            Some(inner) => inner.split_at(inner.find(|c| !is_name_char(c))?),
            None => text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len())),
        };
        let rest = if text.starts_with('{') { rest.strip_prefix('}')? } else { rest };
        Some((self.0.get(name)?, rest))
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The name and value of a word such as `NAME=value`.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_name_char))
}

/// Takes the first command off `line`, and returns its words. `None` means that a quote is never closed.
/// `expanded_bytes` counts what constants add to the line, which may be no more than a row's limit.
///
/// A `;` or `&` in the middle of a word stays there: the shell would cut the URL at it, which nobody means.
pub(super) fn take_command(line: &mut &str, constants: &Constants, expanded_bytes: &mut usize) -> Option<Vec<String>> {
    let mut command = String::new();
    let mut quote = None;
    let mut has_parenthesis = false;
    while let Some(c) = line.chars().next() {
        *line = &line[c.len_utf8()..];
        let is_word_start = command.is_empty() || command.ends_with([' ', '\t']);
        let is_word_end = line.chars().next().is_none_or(|next| next.is_whitespace() || next == c);
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => {
                let escaped = line.chars().next().map_or(0, char::len_utf8);
                command.push(c);
                command.push_str(&line[..escaped]);
                *line = &line[escaped..];
                continue;
            }
            (_, '$' | '`') => {
                match constants.expand(line).filter(|_| c == '$' && *expanded_bytes <= LONGEST_ROW) {
                    Some((value, rest)) => {
                        *expanded_bytes += value.len();
                        command.push_str(value);
                        *line = rest;
                    }
                    None => command.push(UNKNOWN),
                }
                continue;
            }
            (None, '#') if is_word_start => {
                *line = "";
                break;
            }
            (None, '&') if line.starts_with('>') => {}
            (None, ';' | '&' | '|') if is_word_start || is_word_end || c == '|' => break,
            (None, '(') if is_word_start => continue,
            (None, '(') => has_parenthesis = true,
            (None, ')') if line.chars().next().is_none_or(|next| " \t;&|".contains(next)) && !has_parenthesis => {
                break;
            }
            _ => {}
        }
        command.push(c);
    }
    shlex::split(&command)
}
