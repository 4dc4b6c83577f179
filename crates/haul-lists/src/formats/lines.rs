//! One URL a line, and aria2's input format, which adds mirrors after tabs and options on indented lines.

use std::collections::BTreeSet;

use haul_core::item::{Item, Place};
use haul_core::text::excerpt;

use super::Source;
use super::delimited::is_comment;
use crate::columns::{bare_url, is_url};
use crate::error::{LONGEST_ROW, Problem, Result};
use crate::items::check_text;
use crate::table::{SAMPLE_ROWS, Sought};
use crate::text::{Line, Text};

fn option(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix([' ', '\t'])?.split_once('=')?;
    let name = name.trim();
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
        .then(|| (name, value.trim()))
}

pub(super) fn looks_like_aria2(sample: &[Line]) -> bool {
    let is_mirrors = |line: &Line| {
        line.text
            .split('\t')
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
            .all(|cell| cell.contains("://") && !cell.contains([' ', '"']))
    };
    let mut rows = sample.iter().filter(|line| !is_comment(&line.text));
    let has_options = sample.windows(2).any(|pair| pair[0].text.contains("://") && option(&pair[1].text).is_some());
    has_options || sample.iter().any(|line| line.text.trim().contains('\t')) && rows.all(is_mirrors)
}

struct Reader {
    source: Source,
    text: Text,
    ignored: BTreeSet<String>,
}

pub(super) fn open(
    source: &Source,
    text: Text,
    sought: &dyn Sought,
) -> Result<Box<dyn Iterator<Item = Result<Item>> + Send>> {
    let mut reader = Reader { source: source.clone(), text, ignored: BTreeSet::new() };
    let mut first: Vec<Item> = Vec::new();
    while !first.last().is_some_and(|item| [&item.url].into_iter().chain(&item.mirrors).any(|url| is_url(url))) {
        match reader.next_item()?.filter(|_| first.len() < SAMPLE_ROWS) {
            Some(item) => first.push(item),
            None => return Err(no_url(&first, sought)),
        }
    }
    let titles = first
        .iter()
        .take_while(|item| !is_url(&item.url) && !sought.is_bad_value(&item.url) && item.name.is_none())
        .count();
    let is_headed = first[..titles].iter().any(|title| sought.is_heading(&title.url));
    if let Some(Item { url, place: Some(place), .. }) = first.drain(..titles).next_back().filter(|_| !is_headed) {
        (source.warn)(format!("{place}: `{}` was taken for a title", excerpt(&url)));
    }
    Ok(Box::new(first.into_iter().map(Ok).chain(std::iter::from_fn(move || reader.next_item().transpose()))))
}

fn no_url(items: &[Item], sought: &dyn Sought) -> Problem {
    let mut rows = items.iter().filter(|item| !sought.is_heading(&item.url));
    let Some(Item { url, place: Some(place), .. }) =
        rows.clone().find(|item| sought.is_bad_value(&item.url)).or(rows.next())
    else {
        return Problem::new(if items.is_empty() { "it is empty" } else { "it has a header and no rows" });
    };
    let advice = if sought.is_bad_value(url) {
        "a URL starts with http:// or https://"
    } else {
        "to make URLs from IDs, use --template"
    };
    Problem::new(format!(
        "no row has a usable URL; line {} is `{}` ({advice})",
        place.line,
        excerpt(&haul_core::address::redact(url))
    ))
}

impl Reader {
    fn next_line(&mut self, may_wait: bool) -> Result<Option<Line>> {
        while may_wait || !self.text.is_stalled() {
            match self.text.next_line()? {
                Some(line)
                    if line.text.trim_matches([' ', '\t', '"', ',', ';', '\u{a0}']).is_empty()
                        || line.text.trim_start().starts_with('#') => {}
                line => return Ok(line),
            }
        }
        Ok(None)
    }

    fn next_item(&mut self) -> Result<Option<Item>> {
        let Some(line) = self.next_line(true)? else {
            if !self.ignored.is_empty() {
                let names = Vec::from_iter(std::mem::take(&mut self.ignored)).join(", ");
                (self.source.warn)(format!("{}: these aria2 options were ignored: {names}", self.source.label));
            }
            return Ok(None);
        };
        let entry = line.text.split(" #").next().unwrap_or_default();
        let mut urls = entry.split('\t').map(bare_url).filter(|url| !url.is_empty()).map(str::to_owned);
        let mut item = Item::new(urls.next().unwrap_or_default());
        (item.mirrors, item.place) = (urls.collect(), Some(Place::new(self.source.label.clone(), line.number)));
        if let Some((name, _)) = option(&line.text) {
            (item.url, item.problem) = (format!("{name}=…"), Some("this option has no URL right above it".into()));
        } else if item.mirrors.iter().any(|mirror| !mirror.contains("://")) {
            item.problem = Some("what follows the tab is not a URL; if it is a name, pass --format tsv".into());
        }

        let (mut folder, mut bytes) = (None, 0);
        loop {
            let next = match self.next_line(false) {
                Ok(Some(next)) => next,
                Ok(None) => break,
                // The entry may have been cut off before its name or its checksum.
                Err(problem) => return Err(problem),
            };
            let Some((name, value)) = option(&next.text) else {
                self.text.put_back([next]);
                break;
            };
            bytes += next.text.len();
            if bytes > LONGEST_ROW {
                return Err(Problem::too_long(line.number));
            }
            match (name.to_ascii_lowercase().as_str(), value.split_once(':')) {
                ("out", _) => item.name = Some(value.into()),
                ("dir", _) => folder = Some(value.to_owned()),
                ("checksum", _) => crate::items::set_checksum(&mut item, value, None),
                ("header", Some((name, value))) => item.headers.push((name.trim().into(), value.trim().into())),
                ("header", None) => item.problem = Some("a header must be written as `Name: value`".into()),
                (other, _) if self.ignored.len() < 64 => _ = self.ignored.insert(excerpt(other)),
                _ => {}
            }
        }
        if let Some(folder) = folder.filter(|folder| !folder.is_empty()) {
            let own = || {
                Some(
                    haul_core::name::SafeName::from_url(&haul_core::address::Address::parse(&item.url).ok()?)
                        .to_string(),
                )
            };
            item.name = item.name.clone().or_else(own).map(|name| format!("{folder}/{name}"));
        }
        check_text(&mut item);
        Ok(Some(item))
    }
}
