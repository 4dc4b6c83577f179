//! Metalink 4 (RFC 5854). Version 3 has the same elements a level deeper, and is read too.

use std::io::{BufRead, Read};

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::item::{Item, Place};
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::Source;
use crate::error::{LONGEST_ROW, Problem, Result};
use crate::items::{check_text, set_checksum};
use crate::text::Text;

/// The priority of a URL that has none (section 4.2.16.1).
const LAST_PRIORITY: i64 = 999_999;
const MOST_MIRRORS: usize = 64;
const DEEPEST: usize = 64;

/// Text that counts its lines, and gives no more than a row's worth before it is allowed more.
struct Metered {
    text: std::io::Take<Text>,
    line: u64,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Metered {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        self.text.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0 {
            self.line +=
                self.text.fill_buf().map_or(0, |bytes| memchr::memchr_iter(b'\n', &bytes[..count]).count()) as u64;
            self.text.consume(count);
        }
    }
}

struct Reader {
    source: Source,
    xml: quick_xml::Reader<Metered>,
    /// The elements that are open.
    path: Vec<String>,
}

/// A `file` element, as far as it has been read.
#[derive(Default)]
struct Entry {
    item: Item,
    urls: Vec<(i64, String)>,
    hashes: Vec<(Algorithm, String)>,
}

pub(super) fn open(source: &Source, text: Text) -> Result<Box<dyn Iterator<Item = Result<Item>> + Send>> {
    let mut xml = quick_xml::Reader::from_reader(Metered { text: text.take(0), line: 1 });
    xml.config_mut().expand_empty_elements = true;
    let mut reader = Reader { source: source.clone(), xml, path: Vec::new() };
    let first = reader.next_item()?.ok_or_else(|| Problem::new("the Metalink has no file"))?;
    Ok(Box::new([Ok(first)].into_iter().chain(std::iter::from_fn(move || reader.next_item().transpose()))))
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.normalized_value(XmlVersion::Implicit1_0).ok()?.trim().to_owned())
}

impl Reader {
    fn next_item(&mut self) -> Result<Option<Item>> {
        let (mut buffer, mut entry, mut content) = (Vec::new(), Entry::default(), String::new());
        let (mut priority, mut algorithm) = (LAST_PRIORITY, None);
        loop {
            buffer.clear();
            self.xml.get_mut().text.set_limit(LONGEST_ROW as u64);
            let (event, line) = (self.xml.read_event_into(&mut buffer), self.xml.get_ref().line);
            if self.xml.get_ref().text.limit() == 0 || content.len() > LONGEST_ROW || self.path.len() > DEEPEST {
                return Err(Problem::too_long(line));
            }
            let invalid = |why: String| {
                Problem::at(line, format!("the XML is cut off or not valid ({})", haul_core::text::excerpt(&why)))
            };
            match event.map_err(|error| invalid(error.to_string()))? {
                Event::Start(element) => {
                    let name = element.local_name().as_ref().to_ascii_lowercase();
                    match name.as_str() {
                        "html" if self.path.is_empty() => return Err(Problem::new("it is a web page, not a list")),
                        other if self.path.is_empty() && other != "metalink" => {
                            return Err(Problem::new("it is XML or HTML, and not a Metalink"));
                        }
                        "file" => {
                            entry = Entry::default();
                            entry.item.name = attribute(&element, "name");
                            entry.item.place = Some(Place::new(self.source.label.clone(), line));
                        }
                        "url" => {
                            let number = |name| attribute(&element, name)?.parse::<i32>().ok().map(i64::from);
                            priority = number("priority")
                                .or(number("preference").map(|preference| -preference))
                                .unwrap_or(LAST_PRIORITY);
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
                    let (name, text) =
                        (self.path.pop().unwrap_or_default(), std::mem::take(&mut content).trim().to_owned());
                    match (self.path.last().map_or("", String::as_str), name.as_str(), algorithm) {
                        (_, "file", _) => return Ok(Some(entry.finish())),
                        ("file" | "resources", "url", _) if entry.urls.len() < 4096 => {
                            entry.urls.push((priority, text))
                        }
                        ("file" | "verification", "hash", Some(algorithm)) if entry.hashes.len() < 16 => {
                            entry.hashes.push((algorithm, text))
                        }
                        _ => {}
                    }
                }
                Event::Eof if self.path.is_empty() => return Ok(None),
                Event::Eof => return Err(Problem::at(line, "the XML is cut off")),
                _ => {}
            }
        }
    }
}

impl Entry {
    fn finish(mut self) -> Item {
        self.urls.sort_by_key(|(priority, url)| (!crate::columns::is_url(url), *priority));
        let mut urls = self.urls.into_iter().map(|url| url.1).take(MOST_MIRRORS);
        (self.item.url, self.item.mirrors) =
            (urls.next().unwrap_or_default(), urls.filter(|url| crate::columns::is_url(url)).collect());
        // The algorithms are declared best first.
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
