//! Whether what has come may take the file's place.

use super::expected::Expected;
use super::extension::FileKind;
use super::label::MediaType;
use super::page::{self, Markup, Sniffed};
use super::stub::{self, LARGEST_STUB, Stub};
use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::text::excerpt;

/// How much of a body is looked at. It holds any page's opening comments, and a whole block of Zstandard.
pub const LONGEST_OPENING: usize = 256 << 10;

/// The first bytes of a file, unpacked.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    /// The bytes.
    pub bytes: &'a [u8],
    /// The length of the whole file, if that is known.
    pub length: Option<u64>,
}

/// What follows from an [`Opening`].
#[derive(Debug)]
pub struct Verdict {
    /// Whether the file is a web page.
    pub is_page: bool,
    /// What has come, if it may not be the file.
    pub impostor: Option<Impostor>,
    /// Whether more bytes could change the verdict, or say better what has come.
    pub wants_more: bool,
}

/// How strongly something is suspected of not being the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspicion {
    /// It is saved, unless it would replace a file of another kind.
    Slight,
    /// The same, with a warning.
    Strong,
    /// It is refused.
    Certain,
}

/// Something that may have come in place of a file.
#[derive(Debug)]
pub struct Impostor {
    /// How likely that is.
    pub suspicion: Suspicion,
    /// What it is, as safe text.
    description: String,
}

impl Impostor {
    /// The cause for refusing it.
    pub fn cause(&self, from: &Address) -> Cause {
        let what = &self.description;
        let host = from.host().authority();
        let message = format!("{host} sent {what} in place of the file; check the link and any login");
        Cause::new(CauseKind::WrongContent, message)
    }

    /// The warning for saving it under `name`.
    pub fn warning(&self, name: &str, from: &Address) -> String {
        format!("{name} is {}, and perhaps not the file; it came from {from}", self.description)
    }
}

impl Opening<'_> {
    fn is_whole(&self) -> bool {
        self.length == Some(self.bytes.len() as u64)
    }

    /// Judges a reply that begins like this.
    pub fn judge(&self, expected: &Expected<'_>) -> Verdict {
        let text = page::as_ascii(self.bytes);
        let has_room = !self.is_whole() && self.bytes.len() < LONGEST_OPENING;
        let mut sniffed = page::sniff(&text);
        // A script's warning may come before the page. Under any other name, this could be text that quotes one.
        let may_be_late_page = expected.kind == FileKind::Binary && expected.media_type == MediaType::Html;
        if sniffed == Sniffed::Other && may_be_late_page && page::has_root_after_text(&text) {
            sniffed = Sniffed::Page(Markup::Root);
        }
        if let Sniffed::Page(markup) = sniffed {
            let impostor = suspect_page(&text, markup, expected).map(|suspicion| {
                let description = match page::title(&text) {
                    Some(title) => format!("a web page titled `{}`", excerpt(&title)),
                    None => "a web page".into(),
                };
                Impostor { suspicion, description }
            });
            let wants_more = has_room && impostor.is_some() && !page::is_past_title(&text);
            return Verdict { is_page: true, impostor, wants_more };
        }
        if self.is_whole() {
            let impostor = stub::describe(self.bytes, expected.kind).map(|stub| match stub {
                Stub::Plain(description) => Impostor { suspicion: Suspicion::Strong, description },
                Stub::Doubtful(description) => Impostor { suspicion: Suspicion::Slight, description },
            });
            return Verdict { is_page: false, impostor, wants_more: false };
        }
        let may_be_short = self.length.is_none_or(|length| length <= LARGEST_STUB as u64);
        let is_open = sniffed == Sniffed::Undecided || (may_be_short && stub::may_be_stub(self.bytes, expected.kind));
        Verdict { is_page: false, impostor: None, wants_more: has_room && is_open }
    }

    /// Whether a saved file that begins like this is worth more than a reply that is under this `suspicion`.
    pub fn is_worth_keeping(&self, expected: &Expected<'_>, suspicion: Suspicion) -> bool {
        let verdict = self.judge(expected);
        !self.bytes.is_empty() && !verdict.is_page && verdict.impostor.is_none_or(|own| own.suspicion < suspicion)
    }
}

fn suspect_page(text: &[u8], markup: Markup, expected: &Expected<'_>) -> Option<Suspicion> {
    let is_served_as_page = expected.media_type == MediaType::Html;
    if expected.was_led_to_sign_in() {
        return Some(Suspicion::Certain);
    }
    let is_about_subject = || page::title(text).is_some_and(|title| expected.is_subject_of(&title));
    let suspicion = match expected.kind {
        // An encyclopedia has articles such as `wiki/Robots.txt`.
        FileKind::Text | FileKind::Json | FileKind::Xml if expected.is_in_page_folder() && is_about_subject() => {
            Suspicion::Strong
        }
        FileKind::Binary | FileKind::Json => Suspicion::Certain,
        FileKind::Page => return None,

        // A table's first cell, or a note's first line, may have a tag in it.
        _ if markup == Markup::Fragment && !is_served_as_page => return None,
        FileKind::Data if page::has_first_line_of_tags(text) => Suspicion::Certain,
        _ if markup == Markup::Fragment => Suspicion::Slight,
        FileKind::Data => Suspicion::Certain,

        // Any word may be the name of an XML document's root.
        FileKind::Xml if markup != Markup::Root && is_served_as_page => Suspicion::Strong,
        FileKind::Xml if markup != Markup::Root => return None,
        FileKind::Xml if page::is_xml(text) && !is_served_as_page => return None,
        FileKind::Xml => Suspicion::Certain,

        // Programs export tables as HTML, and offer them as `report.xls`.
        FileKind::Text if is_served_as_page && !expected.is_confirmed => Suspicion::Certain,
        FileKind::Text | FileKind::Unknown => Suspicion::Strong,

        FileKind::Source | FileKind::Template if !is_served_as_page => return None,
        FileKind::Source if expected.is_in_page_folder() => Suspicion::Slight,
        FileKind::Source if is_about_subject() => Suspicion::Strong,
        FileKind::Source => Suspicion::Certain,

        FileKind::Template | FileKind::Unnamed => Suspicion::Slight,
    };
    Some(suspicion)
}
