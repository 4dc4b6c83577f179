//! curl's config files, which have an option on each line (curl's manual, `--config`).

use haul_core::item::{Item, Place};

use super::options::{Meaning, Program, meaning};
use super::request::{CommandItems, Ignored, Request, options_in, starting_well};
use crate::cells::is_url;
use crate::error::{ListProblem, Result, TOO_LONG};
use crate::formats::delimited::is_fence;
use crate::source::ListSource;
use crate::text::{TextLine, TextReader};

/// An option counts for the URLs above it too, so they wait for the end. This bounds the text of those that do.
const MOST_WAITING_BYTES: usize = 2 << 20;

/// A line's option and its value, which may follow a space, `=` or `:`.
fn option_and_value(line: &str) -> Option<(&str, String)> {
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') || is_fence(line) {
        return None;
    }
    let is_separator = |c: char| c.is_whitespace() || c == '=' || (c == ':' && !line.starts_with('-'));
    let (option, rest) = line.split_once(is_separator).unwrap_or((line, ""));
    let rest = rest.trim_start_matches(is_separator);
    let Some(quoted) = rest.strip_prefix('"') else {
        return Some((option, rest.split_whitespace().next().unwrap_or_default().into()));
    };
    let mut value = String::new();
    let mut chars = quoted.chars();
    while let Some(c) = chars.next().filter(|&c| c != '"') {
        let escaped = if c == '\\' { chars.next() } else { None };
        value.push(match escaped {
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('v') => '\x0b',
            other => other.unwrap_or(c),
        });
    }
    Some((option, value))
}

/// Whether a line is `url = URL`, and every other line with a URL is an option too.
pub(in crate::formats) fn looks_like_config(lines: &[TextLine]) -> bool {
    let mut has_url = false;
    for (option, value) in
        lines.iter().filter(|line| line.text.contains("://")).filter_map(|line| option_and_value(&line.text))
    {
        let option =
            if option.starts_with('-') { option.trim_start_matches('-').into() } else { option.to_ascii_lowercase() };
        let meaning = meaning(Program::Curl, &option);
        if !meaning.takes_value() {
            return false;
        }
        has_url |= meaning == Meaning::Url && is_url(&value);
    }
    has_url
}

pub(in crate::formats) fn items(source: &ListSource, text: TextReader) -> Result<CommandItems> {
    let mut reader = ConfigReader {
        source: source.clone(),
        text,
        request: Request::new(Program::Curl),
        waiting_bytes: 0,
        is_request_over: false,
        has_unnamed_item: false,
        has_warned: false,
        ignored: Ignored::default(),
    };
    starting_well(std::iter::from_fn(move || reader.next_item().transpose()))
}

struct ConfigReader {
    source: ListSource,
    text: TextReader,
    request: Request,
    /// The text of the request's URLs and names.
    waiting_bytes: usize,
    /// Whether `next` or the end has been read, so that no URL waits any longer.
    is_request_over: bool,
    /// Whether a URL has stopped waiting before a name came for it.
    has_unnamed_item: bool,
    /// Of names that may have gone to the wrong URLs.
    has_warned: bool,
    ignored: Ignored,
}

impl ConfigReader {
    fn next_item(&mut self) -> Result<Option<Item>> {
        loop {
            if (self.is_request_over || self.waiting_bytes > MOST_WAITING_BYTES)
                && let Some(url) = self.request.urls.front()
            {
                let output = self.request.outputs.front();
                self.has_unnamed_item |= output.is_none();
                let bytes = weight(&url.url) + output.map_or(0, |name| weight(name.as_deref().unwrap_or_default()));
                self.waiting_bytes = self.waiting_bytes.saturating_sub(bytes);
                return Ok(self.request.pop_item());
            }
            if std::mem::take(&mut self.is_request_over) {
                self.request = Request::new(Program::Curl);
                self.waiting_bytes = 0;
                self.has_unnamed_item = false;
            }
            match self.text.next_line()? {
                Some(line) => self.read_line(&line)?,
                None if self.request.urls.is_empty() => {
                    self.ignored.warn(&self.source);
                    return Ok(None);
                }
                None => self.is_request_over = true,
            }
            let (urls, names) = (self.request.urls.len(), self.request.outputs.len());
            if self.is_request_over && names > 0 && names != urls && !std::mem::replace(&mut self.has_warned, true) {
                let label = &self.source.label;
                (self.source.warn)(format!("{label}: `url` and `output` are not as many, and were paired in order"));
            }
        }
    }

    fn read_line(&mut self, line: &TextLine) -> Result<()> {
        let Some((word, value)) = option_and_value(&line.text) else { return Ok(()) };
        let place = Place::new(self.source.label.clone(), line.number);
        if is_url(&line.text) {
            self.request.add_url(line.text.trim().into(), &place);
            self.waiting_bytes += weight(line.text.trim());
            return Ok(());
        }
        let word = if word.starts_with('-') { word.to_owned() } else { format!("--{}", word.to_ascii_lowercase()) };
        for (option, attached) in options_in(Program::Curl, &word) {
            let meaning = meaning(Program::Curl, option.trim_start_matches('-'));
            let value = if meaning.takes_value() { attached.unwrap_or_else(|| value.clone()) } else { String::new() };
            let is_name = matches!(meaning, Meaning::Output | Meaning::RemoteName);
            let is_url_out_of_reach = self.has_unnamed_item || self.waiting_bytes > 2 * MOST_WAITING_BYTES;
            if meaning == Meaning::Output && is_url_out_of_reach {
                return Err(ListProblem::at(line.number, "this name is too far from its URL; put each beside its own"));
            }
            if line.overlong.is_some() && meaning != Meaning::Url {
                return Err(ListProblem::at(line.number, TOO_LONG));
            }
            if is_name && is_url_out_of_reach {
                continue;
            }
            if is_name || meaning == Meaning::Url {
                self.waiting_bytes += weight(&value);
            }
            self.is_request_over |= meaning == Meaning::Next;
            self.request.apply(&option, meaning, value, &place, &mut self.ignored);
            if line.overlong.is_some()
                && let Some(item) = self.request.urls.back_mut()
            {
                item.problem = Some(TOO_LONG.into());
            }
        }
        Ok(())
    }
}

/// What a URL or a name counts for while it waits. Even an empty one takes room.
fn weight(text: &str) -> usize {
    text.len() + size_of::<String>()
}
