//! One URL a line, and aria2's input format, which adds mirrors after tabs and options on indented lines.

use std::collections::BTreeSet;

use haul_core::address::{SCHEMES_IN_WORDS, redact};
use haul_core::item::{Item, Place};
use haul_core::text::excerpt;

use super::delimited::{is_comment, is_fence};
use crate::cells::{bare_url, has_extension, is_literal_url, is_url};
use crate::checks::{check_text, move_into_folder, set_checksum, take_fragment_checksum};
use crate::error::{LONGEST_ROW, LONGEST_SKIPPED_ROW, ListProblem, Result, TOO_LONG};
use crate::key_column::KeyColumn;
use crate::source::ListSource;
use crate::table::MOST_SAMPLE_ROWS;
use crate::text::{TextLine, TextReader};

/// Bounds the warning that names them, and its memory.
const MOST_IGNORED_OPTIONS: usize = 64;

/// The name and value of an indented line such as ` out=a.zip`.
pub(super) fn aria2_option(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix([' ', '\t'])?.split_once('=')?;
    let name = name.trim();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return None;
    }
    Some((name, value.trim()))
}

/// Whether a URL has an option under it.
pub(super) fn has_aria2_options(sample: &[TextLine]) -> bool {
    sample.windows(2).any(|pair| pair[0].text.contains("://") && aria2_option(&pair[1].text).is_some())
}

/// Whether there are tabs with nothing but URLs between them.
pub(super) fn has_aria2_mirrors(sample: &[TextLine]) -> bool {
    let is_only_urls = |line: &TextLine| {
        let mut cells = line.text.split('\t').map(str::trim).filter(|cell| !cell.is_empty());
        cells.all(|cell| cell.contains("://") && !cell.contains([' ', '"']))
    };
    sample.iter().any(|line| line.text.trim().contains('\t'))
        && sample.iter().filter(|line| !is_comment(&line.text)).all(is_only_urls)
}

/// Reads up to the first URL, and leaves out any titles above it.
pub(super) fn items(
    source: &ListSource,
    text: TextReader,
    key: &dyn KeyColumn,
) -> Result<impl Iterator<Item = Result<Item>> + Send + use<>> {
    let mut reader = UrlLineReader { source: source.clone(), text, ignored_options: BTreeSet::new() };
    let has_url = |item: &Item| is_url(&item.url) || item.mirrors.iter().any(|mirror| is_url(mirror));
    let mut first: Vec<Item> = Vec::new();
    while !first.last().is_some_and(has_url) {
        match reader.next_item()? {
            Some(item) if first.len() < MOST_SAMPLE_ROWS => first.push(item),
            _ => return Err(no_url_found(&first, key)),
        }
    }

    let is_title =
        |item: &&Item| !is_url(&item.url) && !key.is_bad_value(&item.url) && item.name.is_none() && !is_overlong(item);
    let title_count = first.iter().take_while(is_title).count();
    let titles: Vec<Item> = first.drain(..title_count).collect();
    if let Some(Item { url, place: Some(place), .. }) = titles.last()
        && !titles.iter().any(|title| key.is_heading(&title.url))
    {
        (source.warn)(format!("{place}: `{}` was taken for a title", excerpt(url)));
    }
    Ok(first.into_iter().map(Ok).chain(std::iter::from_fn(move || reader.next_item().transpose())))
}

fn is_overlong(item: &Item) -> bool {
    item.problem.as_deref() == Some(TOO_LONG)
}

fn no_url_found(items: &[Item], key: &dyn KeyColumn) -> ListProblem {
    let mut rows = items.iter().filter(|item| !key.is_heading(&item.url));
    let example = rows.clone().find(|item| key.is_bad_value(&item.url)).or(rows.next());
    let Some(Item { url, place: Some(place), .. }) = example else {
        return ListProblem::no_rows(if items.is_empty() { "it is empty" } else { "it has a header and no rows" });
    };
    let advice = if example.is_some_and(is_overlong) {
        TOO_LONG
    } else if key.is_bad_value(url) {
        &format!("a URL starts with {SCHEMES_IN_WORDS}")
    } else if url.contains("://") {
        "a line must start with its URL, or with a name and a separator"
    } else {
        "to make URLs from IDs, use --template"
    };
    ListProblem::new(format!("no row has a usable URL; line {} is `{}` ({advice})", place.line, excerpt(&redact(url))))
}

fn is_blank_or_comment(line: &TextLine) -> bool {
    line.text.trim_matches([' ', '\t', '"', ',', ';', '\u{a0}']).is_empty()
        || line.text.trim_start().starts_with('#')
        || is_fence(&line.text)
}

fn without_comment(line: &str) -> &str {
    let Some((before, after)) = line.split_once(" #") else { return line };
    // As in `s3://bucket/track #1.mp3`.
    let is_in_key = is_literal_url(before) && !has_extension(before.trim_end()) && !after.starts_with(' ');
    if is_in_key { line } else { before }
}

struct UrlLineReader {
    source: ListSource,
    text: TextReader,
    ignored_options: BTreeSet<String>,
}

impl UrlLineReader {
    fn next_item(&mut self) -> Result<Option<Item>> {
        let line = loop {
            match self.text.next_line()? {
                Some(line) if is_blank_or_comment(&line) => {}
                Some(line) => break line,
                None => {
                    self.warn_of_ignored_options();
                    return Ok(None);
                }
            }
        };
        let mut urls =
            without_comment(&line.text).split('\t').map(bare_url).filter(|url| !url.is_empty()).map(str::to_owned);
        let mut item = Item::new(urls.next().unwrap_or_default());
        item.mirrors = urls.collect();
        item.place = Some(Place::new(self.source.label.clone(), line.number));
        if let Some((name, _)) = aria2_option(&line.text) {
            // The value is left out, since it may be a secret.
            item.url = format!("{name}=…");
            item.problem = Some("this option has no URL right above it".into());
        } else if line.overlong.is_some() {
            item.problem = Some(TOO_LONG.into());
        } else if item.mirrors.iter().any(|mirror| !mirror.contains("://")) {
            item.problem = Some("what follows the tab is not a URL; if it is a name, pass --format tsv".into());
        }
        // An error here drops the item, which may have been cut off before its name or its checksum.
        self.read_options(&mut item, line.number)?;
        check_text(&mut item);
        take_fragment_checksum(&mut item);
        Ok(Some(item))
    }

    /// Applies the options under an item's line. A pipe that has gone quiet is taken to have none.
    fn read_options(&mut self, item: &mut Item, item_line: u64) -> Result<()> {
        let mut folder = String::new();
        let mut bytes = 0;
        while !self.text.is_stalled() {
            let Some(line) = self.text.next_line()? else { break };
            if is_blank_or_comment(&line) {
                continue;
            }
            let Some((name, value)) = aria2_option(&line.text) else {
                self.text.put_back([line]);
                break;
            };
            bytes += line.length();
            if bytes > LONGEST_SKIPPED_ROW {
                return Err(ListProblem::endless_row(item_line));
            }
            if bytes > LONGEST_ROW {
                item.problem = Some(TOO_LONG.into());
                continue;
            }
            match name.to_ascii_lowercase().as_str() {
                "out" => item.name = Some(value.into()),
                "dir" => folder = value.into(),
                "checksum" => set_checksum(item, value, None),
                "header" => match value.split_once(':') {
                    Some((name, value)) => item.headers.push((name.trim().into(), value.trim().into())),
                    None => item.problem = Some("a header must be written as `Name: value`".into()),
                },
                other if self.ignored_options.len() < MOST_IGNORED_OPTIONS => {
                    self.ignored_options.insert(excerpt(other));
                }
                _ => {}
            }
        }
        move_into_folder(item, &folder);
        Ok(())
    }

    fn warn_of_ignored_options(&mut self) {
        if !self.ignored_options.is_empty() {
            let names = Vec::from_iter(std::mem::take(&mut self.ignored_options)).join(", ");
            (self.source.warn)(format!("{}: these aria2 options were ignored: {names}", self.source.label));
        }
    }
}
