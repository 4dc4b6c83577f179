//! Lists as people save them, good and bad.

#![allow(clippy::unwrap_used)]

mod binary;
mod columns;
mod commands;
mod overlong;
mod properties;
mod published;
mod refusals;
mod samples;
mod schemes;
mod sizes;
mod spellings;
mod sums;

use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use haul_core::item::Item;
use haul_lists::{Input, ListSource, Options, read_items};

const A: &str = "http://h.test/x/a.xml";
const B: &str = "http://h.test/w_3,h_1/b.jpg?q=1;r=2";

#[derive(Debug)]
struct Read {
    items: Vec<Item>,
    warnings: Vec<String>,
    error: Option<String>,
}

impl Read {
    /// Each item as `name <- url`, or as `line: problem`.
    fn brief(&self) -> Vec<String> {
        let brief = |item: &Item| match &item.problem {
            Some(problem) => format!("{}: {problem}", item.place.as_ref().unwrap().line),
            None => format!("{} <- {}", item.name.as_deref().unwrap_or_default(), item.url),
        };
        self.items.iter().map(brief).chain(self.error.clone()).collect()
    }

    /// Each item's checksum, which is empty if it has none.
    fn sums(&self) -> Vec<String> {
        self.items.iter().map(|item| item.checksum.as_ref().map(ToString::to_string).unwrap_or_default()).collect()
    }

    fn warns_of(&self, words: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(words))
    }
}

fn read_as(source: ListSource, bytes: impl AsRef<[u8]>, options: &Options) -> Read {
    read_input(source, Input::Stream(Box::new(Cursor::new(bytes.as_ref().to_vec()))), options)
}

fn read_input(source: ListSource, input: Input, options: &Options) -> Read {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let gathered = warnings.clone();
    let source = ListSource { warn: Arc::new(move |warning| gathered.lock().unwrap().push(warning)), ..source };
    let mut items = Vec::new();
    let mut error = None;
    for item in read_items(&source, input, options).unwrap_or_else(|error| Box::new([Err(error)].into_iter())) {
        match item {
            Ok(item) => items.push(item),
            Err(problem) => assert!(error.replace(problem.to_string()).is_none()),
        }
    }
    Read { items, warnings: warnings.lock().unwrap().clone(), error }
}

fn read(label: &str, bytes: impl AsRef<[u8]>) -> Read {
    read_as(ListSource::new(label), bytes, &Options::default())
}

fn read_with_template(text: &str, url: &str) -> Read {
    read_as(ListSource::new("l"), text, &Options { template: Some(url.parse().unwrap()), ..Options::default() })
}

fn read_column(bytes: impl AsRef<[u8]>, column: &str) -> Read {
    read_as(ListSource::new("l"), bytes, &Options { url_column: Some(column.into()), ..Options::default() })
}

fn named() -> [String; 2] {
    [format!("café 1.xml <- {A}"), format!("sub/b.jpg <- {B}")]
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}
