//! Metalink 4 (RFC 5854). Version 3 has the same elements a level deeper, and is read too.

use std::io::{BufRead, Read};

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::item::{Item, Place};
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use crate::cells::{is_http_url, is_url};
use crate::checks::{check_text, set_checksum};
use crate::error::{LONGEST_ROW, LONGEST_SKIPPED_ROW, ListProblem, Result, TOO_LONG, kept_start};
use crate::source::ListSource;
use crate::text::TextReader;

/// The priority of a URL that has none (section 4.2.16.1).
const LAST_PRIORITY: i64 = 999_999;
/// The URLs that an item keeps, best first. Chosen, not measured.
const MOST_MIRRORS: usize = 64;
/// These three bound the memory that a hostile file can take, and are far above what a real one has.
const MOST_URLS_READ: usize = 4096;
const MOST_HASHES_READ: usize = 16;
const DEEPEST_NESTING: usize = 64;

/// Counts the lines of the text, and bounds the memory of one XML event. Past the limit of a row it lets only markup
/// through, so that the event still ends where it does.
struct LineCounter {
    text: TextReader,
    line: u64,
    /// What the parser has taken for the current event.
    event_bytes: usize,
    /// What has been kept from it.
    skipped_bytes: usize,
}

impl LineCounter {
    fn is_endless(&self) -> bool {
        self.skipped_bytes > LONGEST_SKIPPED_ROW || self.event_bytes > 2 * LONGEST_ROW
    }

    fn advance(&mut self, count: usize) {
        if count > 0 {
            self.line +=
                self.text.fill_buf().map_or(0, |bytes| memchr::memchr_iter(b'\n', &bytes[..count]).count()) as u64;
            self.text.consume(count);
        }
    }
}

impl Read for LineCounter {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for LineCounter {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        if self.event_bytes <= LONGEST_ROW {
            return self.text.fill_buf();
        }
        while !self.is_endless() {
            let rest = self.text.fill_buf()?;
            let markup = [memchr::memchr3(b'<', b'>', b']', rest), memchr::memchr3(b'"', b'\'', b'-', rest)];
            let length = markup.into_iter().flatten().min().unwrap_or(rest.len());
            if length == 0 {
                return self.text.fill_buf().map(|rest| &rest[..rest.len().min(1)]);
            }
            self.skipped_bytes += length;
            self.advance(length);
        }
        Ok(&[])
    }

    fn consume(&mut self, count: usize) {
        self.event_bytes += count;
        self.advance(count);
    }
}

struct MetalinkReader {
    source: ListSource,
    xml: quick_xml::Reader<LineCounter>,
    /// The elements that are open.
    path: Vec<String>,
}

/// A `file` element, as far as it has been read.
#[derive(Default)]
struct MetalinkFile {
    item: Item,
    /// Each URL after its priority, where lower is better.
    urls: Vec<(i64, String)>,
    hashes: Vec<(Algorithm, String)>,
    has_torrent: bool,
}

pub(super) fn items(
    source: &ListSource,
    text: TextReader,
) -> Result<impl Iterator<Item = Result<Item>> + Send + use<>> {
    let mut xml = quick_xml::Reader::from_reader(LineCounter { text, line: 1, event_bytes: 0, skipped_bytes: 0 });
    xml.config_mut().expand_empty_elements = true;
    let mut reader = MetalinkReader { source: source.clone(), xml, path: Vec::new() };
    let first = reader.next_item()?.ok_or_else(|| ListProblem::no_rows("the Metalink has no file"))?;
    Ok(std::iter::once(Ok(first)).chain(std::iter::from_fn(move || reader.next_item().transpose())))
}

/// Version 4's `priority`, or version 3's `preference`, for which higher is better.
fn url_priority(element: &BytesStart<'_>) -> i64 {
    let number = |name| attribute(element, name)?.parse::<i32>().ok().map(i64::from);
    number("priority").or(number("preference").map(|preference| -preference)).unwrap_or(LAST_PRIORITY)
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.normalized_value(XmlVersion::Implicit1_0).ok()?.trim().to_owned())
}

impl MetalinkReader {
    fn next_item(&mut self) -> Result<Option<Item>> {
        let mut buffer = Vec::new();
        let mut file = MetalinkFile::default();
        // The text of the innermost element, and the attributes of the last `url` and `hash`.
        let mut content = String::new();
        let mut priority = LAST_PRIORITY;
        let mut is_torrent = false;
        let mut algorithm = None;
        loop {
            buffer.clear();
            self.xml.get_mut().event_bytes = 0;
            self.xml.get_mut().skipped_bytes = 0;
            let event = self.xml.read_event_into(&mut buffer);
            let line = self.xml.get_ref().line;
            if self.xml.get_ref().is_endless() {
                return Err(ListProblem::endless_row(line));
            }
            if self.path.len() > DEEPEST_NESTING {
                return Err(ListProblem::at(
                    line,
                    format!("the XML is nested deeper than the limit of {DEEPEST_NESTING}"),
                ));
            }
            let invalid = |why: String| {
                ListProblem::at(line, format!("the XML is cut off or not valid ({})", haul_core::text::excerpt(&why)))
            };
            match event.map_err(|error| invalid(error.to_string()))? {
                Event::Start(element) => {
                    let name = element.local_name().as_ref().to_ascii_lowercase();
                    match name.as_str() {
                        "html" if self.path.is_empty() => return Err(ListProblem::new("it is a web page, not a list")),
                        other if self.path.is_empty() && other != "metalink" => {
                            return Err(ListProblem::new("it is XML or HTML, and not a Metalink"));
                        }
                        "file" => {
                            file = MetalinkFile::default();
                            file.item.name = attribute(&element, "name");
                            file.item.place = Some(Place::new(self.source.label.clone(), line));
                        }
                        "url" => {
                            priority = url_priority(&element);
                            is_torrent =
                                attribute(&element, "type").is_some_and(|kind| kind.eq_ignore_ascii_case("bittorrent"));
                        }
                        "hash" => algorithm = attribute(&element, "type").and_then(|kind| Algorithm::from_name(&kind)),
                        _ => {}
                    }
                    content.clear();
                    self.path.push(name);
                }
                Event::Text(text) => content.push_str(&text),
                Event::CData(text) => content.push_str(&text),
                Event::GeneralRef(name) => {
                    let escaped = format!("&{};", &*name);
                    content
                        .push_str(&quick_xml::escape::unescape(&escaped).map_err(|error| invalid(error.to_string()))?);
                }
                Event::End(_) => {
                    let name = self.path.pop().unwrap_or_default();
                    let parent = self.path.last().map_or("", String::as_str);
                    let text = std::mem::take(&mut content).trim().to_owned();
                    match (parent, name.as_str()) {
                        (_, "file") => return Ok(Some(file.into_item())),
                        ("file", "size") => file.set_size(&text),
                        // Such a URL leads to a torrent, and not to the file.
                        ("file" | "resources", "url") if is_torrent => file.has_torrent = true,
                        ("file", "metaurl") => file.has_torrent = true,
                        ("file" | "resources", "url") if file.urls.len() < MOST_URLS_READ => {
                            file.urls.push((priority, text));
                        }
                        ("file" | "verification", "hash") if file.hashes.len() < MOST_HASHES_READ => {
                            if let Some(algorithm) = algorithm {
                                file.hashes.push((algorithm, text));
                            }
                        }
                        _ => {}
                    }
                }
                Event::Eof if self.path.is_empty() => return Ok(None),
                Event::Eof => return Err(ListProblem::at(line, "the XML is cut off")),
                _ => {}
            }
            if self.xml.get_ref().event_bytes > LONGEST_ROW || content.len() > LONGEST_ROW {
                file.item.problem = Some(TOO_LONG.into());
                file.item.name.take_if(|name| name.len() > LONGEST_ROW / 2);
                content = kept_start(content.as_bytes());
            }
        }
    }
}

impl MetalinkFile {
    /// A file of another length is not this one (section 4.2.14).
    fn set_size(&mut self, text: &str) {
        self.item.size = text.parse().ok();
        if self.item.size.is_none() && !text.is_empty() {
            self.item.problem = Some(format!("the size `{}` is not a number of bytes", haul_core::text::excerpt(text)));
        }
    }

    fn into_item(mut self) -> Item {
        if self.urls.is_empty() && self.has_torrent {
            self.item.problem = Some("the file is offered only as a torrent, which haul does not fetch".into());
        }
        self.urls.sort_by_key(|(priority, url)| (!is_http_url(url), !is_url(url), *priority));
        let mut urls = self.urls.into_iter().map(|(_, url)| url).take(MOST_MIRRORS);
        self.item.url = urls.next().unwrap_or_default();
        self.item.mirrors = urls.filter(|url| is_url(url)).collect();
        // A valid hash comes before a broken one. The algorithms are declared best first.
        let rank = |(algorithm, hex): &(Algorithm, String)| {
            (Checksum::parse(hex, Some(*algorithm)).is_err(), *algorithm as usize)
        };
        if let Some((algorithm, hex)) = self.hashes.into_iter().min_by_key(rank) {
            set_checksum(&mut self.item, &hex, Some(algorithm));
        }
        check_text(&mut self.item);
        self.item
    }
}
