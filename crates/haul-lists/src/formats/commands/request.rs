//! Turns the options and URLs of a wget or curl command into items.

use std::collections::{BTreeSet, VecDeque};

use haul_core::address::SCHEMES_IN_WORDS;
use haul_core::item::{Item, Place};
use haul_core::text::excerpt;

use super::options::{Meaning, Program, meaning};
use super::shell::UNKNOWN;
use crate::cells::{is_url, is_url_without_scheme};
use crate::checks::{check_text, move_into_folder, take_fragment_checksum};
use crate::error::{ListProblem, Result};
use crate::pattern::Pattern;
use crate::source::ListSource;
use crate::table::MOST_SAMPLE_ROWS;

/// Bounds the warning that names them, and its memory.
const MOST_IGNORED: usize = 64;
/// Servers accept no more than this.
const MOST_HEADER_BYTES: usize = 64 << 10;
/// Each item gets a copy of its command's headers, folder and name, so this bounds the memory of one command.
const MOST_COPIED_BYTES: usize = 64 << 20;

/// The options and commands of a list that were left out. They get one warning.
#[derive(Default)]
pub(super) struct Ignored(BTreeSet<String>);

impl Ignored {
    pub(super) fn add(&mut self, name: &str) {
        if self.0.len() < MOST_IGNORED {
            self.0.insert(excerpt(&name.replace(UNKNOWN, "$")));
        }
    }

    pub(super) fn warn(&mut self, source: &ListSource) {
        if !self.0.is_empty() {
            let names = Vec::from_iter(std::mem::take(&mut self.0)).join(", ");
            (source.warn)(format!("{}: only its downloads were read, and these were ignored: {names}", source.label));
        }
    }
}

/// What a command asks for.
pub(super) struct Request {
    program: Program,
    /// An item for each URL so far, with nothing else yet.
    pub(super) urls: VecDeque<Item>,
    /// The names that go with the URLs, in order. `None` leaves a file to its URL's name.
    pub(super) outputs: VecDeque<Option<String>>,
    folder: String,
    headers: Vec<(String, String)>,
    header_bytes: usize,
    has_globs: bool,
    /// Why its URLs cannot be fetched as it means them.
    problem: Option<String>,
}

impl Request {
    pub(super) fn new(program: Program) -> Self {
        Self {
            program,
            urls: VecDeque::new(),
            outputs: VecDeque::new(),
            folder: String::new(),
            headers: Vec::new(),
            header_bytes: 0,
            has_globs: program == Program::Curl,
            problem: None,
        }
    }

    /// The items of a command with these arguments. `output` is where the shell sends its standard output.
    pub(super) fn read_arguments(
        program: Program,
        mut words: impl Iterator<Item = String>,
        output: Option<String>,
        place: &Place,
        ignored: &mut Ignored,
    ) -> Vec<Item> {
        let mut items = Vec::new();
        let mut request = Self::new(program);
        // wget has a file for standard output only if it is told to.
        let mut writes_to_stdout = program == Program::Curl;
        let mut may_want_value = false;
        // The word after an unknown option may be a password, so it becomes a row only if nothing else does.
        let mut possible_value = None;
        while let Some(word) = words.next() {
            if std::mem::take(&mut may_want_value) && !word.starts_with('-') && !may_be_url(&word) {
                possible_value = Some(word);
                continue;
            }
            for (option, attached) in options_in(program, &word) {
                let meaning = meaning(program, option.trim_start_matches('-'));
                may_want_value = meaning == Meaning::Unknown && attached.is_none();
                let value = if meaning.takes_value() { attached.or_else(|| words.next()) } else { None };
                writes_to_stdout |= meaning == Meaning::Output && value.as_deref() == Some("-");
                if meaning == Meaning::Next {
                    items.extend(std::mem::replace(&mut request, Self::new(program)).into_items(place));
                }
                request.apply(&option, meaning, value.unwrap_or_default(), place, ignored);
            }
            if !word.starts_with('-') {
                request.add_url(word, place);
            }
        }
        if let Some(word) = possible_value.filter(|_| items.is_empty() && request.urls.is_empty()) {
            request.add_url(word, place);
        }
        if writes_to_stdout && output.is_some() && request.outputs.iter().all(Option::is_none) {
            // A file named by `-O` is not written to standard output.
            if program == Program::Wget || request.outputs.is_empty() {
                request.outputs = [output].into();
            }
        }
        items.extend(request.into_items(place));
        items
    }

    pub(super) fn add_url(&mut self, url: String, place: &Place) {
        let mut item = Item::new(url);
        item.place = Some(place.clone());
        self.urls.push_back(item);
    }

    pub(super) fn apply(
        &mut self,
        option: &str,
        meaning: Meaning,
        value: String,
        place: &Place,
        ignored: &mut Ignored,
    ) {
        match meaning {
            Meaning::Url => self.add_url(value, place),
            Meaning::Output => self.outputs.push_back(Some(value).filter(|name| name != "-")),
            Meaning::RemoteName => self.outputs.push_back(None),
            Meaning::Folder => self.folder = value,
            Meaning::Header => match value.split_once(':') {
                Some((name, value)) => self.add_header(name, value),
                None => self.problem = Some("a header must be written as `Name: value`".into()),
            },
            Meaning::HeaderValue(name) => self.add_header(name, &value),
            Meaning::Cookie if value.contains('=') => self.add_header("Cookie", &value),
            Meaning::Method if value.eq_ignore_ascii_case("GET") => {}
            // `wget -i -` has its URLs in a here-document, whose lines are read as they come.
            Meaning::NoDownload { .. } if value == "-" && option.trim_start_matches('-').starts_with('i') => {}
            Meaning::Method | Meaning::NoDownload { .. } => {
                self.problem = Some(format!("with {option}, the command does more than fetch this URL"));
            }
            Meaning::NoGlobs => self.has_globs = false,
            Meaning::Next | Meaning::Harmless { .. } => {}
            Meaning::Cookie | Meaning::Ignored { .. } | Meaning::Unknown => ignored.add(option),
        }
    }

    /// A browser's "Copy as cURL" has headers on the transfer itself, which are haul's to choose.
    fn add_header(&mut self, name: &str, value: &str) {
        const OWN_HEADERS: [&str; 7] =
            ["accept-encoding", "connection", "te", "range", "if-range", "if-none-match", "if-modified-since"];
        let name = name.trim();
        self.header_bytes += name.len() + value.len() + size_of::<(String, String)>();
        if self.header_bytes > MOST_HEADER_BYTES {
            self.problem = Some("the command's headers are longer than the limit of 64 KiB".into());
        } else if !value.trim().is_empty() && !OWN_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name)) {
            self.headers.push((name.into(), value.trim().into()));
        }
    }

    /// The first URL's item, with the options so far.
    pub(super) fn pop_item(&mut self) -> Option<Item> {
        let mut item = self.urls.pop_front()?;
        item.name = match self.program {
            Program::Curl => self.outputs.pop_front().flatten(),
            Program::Wget => self.outputs.back().cloned().flatten(),
        };
        // wget's `-O` overrides its `-P`.
        if self.program == Program::Curl || item.name.is_none() {
            move_into_folder(&mut item, &self.folder);
        }
        item.headers = self.headers.clone();
        item.problem = item.problem.or_else(|| self.problem.clone());

        let is_unknown = |text: &String| text.contains(UNKNOWN);
        if is_unknown(&item.url)
            || item.name.iter().any(is_unknown)
            || item.headers.iter().any(|(name, value)| is_unknown(name) || is_unknown(value))
        {
            item.problem = Some("it depends on a variable or a command of the shell, and a script is never run".into());
            item.url = item.url.replace(UNKNOWN, "$");
            item.name = None;
            item.headers.clear();
        } else if self.has_globs && Pattern::parse(&item.url).is_ok_and(|pattern| pattern.count() > 1) {
            item.problem = Some("ranges and sets are not expanded in a list; give this URL on the command line".into());
        } else if (self.has_globs || self.program == Program::Wget) && has_shell_set(&item.url) {
            let problem = "the shell's sets are not expanded in a list; give this URL on the command line, unquoted";
            item.problem = Some(problem.into());
        }
        check_text(&mut item);
        take_fragment_checksum(&mut item);
        Some(item)
    }

    /// A command that has a problem and no URL, such as `wget -i list`, fails as a row.
    fn into_items(mut self, place: &Place) -> Vec<Item> {
        if self.urls.is_empty() && self.problem.is_some() {
            self.problem = Some("the command has no URL of its own".into());
            self.add_url(String::new(), place);
        }
        let name_bytes = self.outputs.iter().flatten().map(String::len).max().unwrap_or_default();
        if (self.header_bytes + self.folder.len() + name_bytes).saturating_mul(self.urls.len()) > MOST_COPIED_BYTES {
            let problem = Some("the command is too long; give each URL one of its own".into());
            self = Self { urls: self.urls, problem, ..Self::new(self.program) };
        }
        std::iter::from_fn(|| self.pop_item()).collect()
    }
}

fn may_be_url(word: &str) -> bool {
    word.contains("://") || word.contains(UNKNOWN) || is_url_without_scheme(word)
}

/// The options in a word such as `--header=X` or `-sSLofile`, each with its dashes and any value that is attached.
pub(super) fn options_in(program: Program, word: &str) -> Vec<(String, Option<String>)> {
    if word == "--" {
        return Vec::new();
    }
    if word.starts_with("--") {
        return match word.split_once('=') {
            Some((option, value)) => vec![(option.into(), Some(value.into()))],
            None => vec![(word.into(), None)],
        };
    }
    let mut options = Vec::new();
    let mut letters = word.strip_prefix('-').unwrap_or_default().chars();
    while let Some(letter) = letters.next() {
        if meaning(program, &letter.to_string()).takes_value() {
            options.push((format!("-{letter}"), Some(letters.as_str().to_owned()).filter(|rest| !rest.is_empty())));
            break;
        }
        options.push((format!("-{letter}"), None));
    }
    options
}

pub(super) type CommandItems = Box<dyn Iterator<Item = Result<Item>> + Send>;

/// Reads up to the first good item, so that a list without one is refused.
pub(super) fn starting_well(mut items: impl Iterator<Item = Result<Item>> + Send + 'static) -> Result<CommandItems> {
    let mut first = Vec::new();
    for item in items.by_ref().take(MOST_SAMPLE_ROWS) {
        let item = item?;
        let is_good = item.problem.is_none() && is_url(&item.url);
        first.push(item);
        if is_good {
            return Ok(Box::new(first.into_iter().map(Ok).chain(items)));
        }
    }
    let Some(Item { problem, place: Some(place), .. }) = first.first() else {
        return Err(ListProblem::new("it has no wget or curl command with a URL"));
    };
    let why = problem.clone().unwrap_or_else(|| format!("a URL starts with {SCHEMES_IN_WORDS}"));
    Err(ListProblem::new(format!("no command has a usable URL (line {}: {why})", place.line)))
}

/// Whether a URL's path has the likes of `{1..3}` or `{a,b}`, of which a shell makes several URLs. In a query, braces
/// are more often JSON between quotes.
fn has_shell_set(url: &str) -> bool {
    let path = url.split('?').next().unwrap_or_default();
    let mut sets = path.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
    sets.any(|(set, _)| set.contains("..") || set.contains(','))
}
