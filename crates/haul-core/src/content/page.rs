//! Recognises a web page by how it begins, much as browsers do (WHATWG MIME Sniffing, section 7.1).

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The most bytes that it takes to tell a tag or a document type.
const LONGEST_TAG: usize = 32;
/// Browsers look this far for a type (WHATWG MIME Sniffing, section 5.2).
const LONGEST_PREAMBLE: usize = 1445;
const ROOT_TAGS: &[&str] = &["html"];
const HEAD_TAGS: &[&str] =
    &["head", "body", "title", "meta", "script", "noscript", "link", "style", "base", "iframe", "frameset"];
const BODY_TAGS: &[&str] =
    &["a", "b", "br", "center", "div", "font", "form", "h1", "h2", "h3", "img", "p", "pre", "span", "table"];

/// How surely the first tag shows a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Markup {
    /// A tag that text with a little HTML in it may begin with too.
    Fragment,
    /// A tag that begins a page which leaves out `<html>`.
    Head,
    /// `<html>` or its document type.
    Root,
}

/// What the first bytes of a file are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sniffed {
    Page(Markup),
    Other,
    /// They end before the first tag does.
    Undecided,
}

/// Whether `bytes` have none of the control characters that text does without.
pub fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// `start` in an encoding that extends ASCII, without a byte-order mark.
pub(super) fn as_ascii(start: &[u8]) -> Cow<'_, [u8]> {
    let (encoding, mark) = match start {
        [b'<', 0, ..] => (UTF_16LE, 0),
        [0, b'<', ..] => (UTF_16BE, 0),
        _ => Encoding::for_bom(start).unwrap_or((UTF_8, 0)),
    };
    let rest = &start[mark..];
    if encoding == UTF_8 {
        return Cow::Borrowed(rest);
    }
    let whole_units = &rest[..rest.len() - rest.len() % 2];
    Cow::Owned(encoding.decode_without_bom_handling(whole_units).0.into_owned().into_bytes())
}

/// Looks at the first tag of `text`, past white space, comments and an XML declaration.
pub(super) fn sniff(mut text: &[u8]) -> Sniffed {
    loop {
        text = text.trim_ascii_start();
        let (opener, closer): (&[u8], &[u8]) = match text {
            // Each file that a script includes may bring a byte-order mark of its own.
            [0xef, 0xbb, 0xbf, rest @ ..] => {
                text = rest;
                continue;
            }
            [b'<', b'!', b'-', b'-', ..] => (b"<!--", b"-->"),
            [b'<', b'?', ..] => (b"<?", b">"),
            [b'<', tag @ ..] => return first_tag(tag),
            // Nothing yet, or the start of a byte-order mark or of UTF-16.
            [] | [0 | 0xef | 0xfe | 0xff] | [0xef, 0xbb] => return Sniffed::Undecided,
            _ => return Sniffed::Other,
        };
        let Some((_, rest)) = split_at_word(&text[opener.len()..], closer) else { return Sniffed::Undecided };
        text = rest;
    }
}

/// `tag` is what follows a `<`.
fn first_tag(tag: &[u8]) -> Sniffed {
    let is_doctype = tag.get(..b"!doctype".len()).is_some_and(|word| word.eq_ignore_ascii_case(b"!doctype"));
    let tag = if is_doctype { tag[b"!doctype".len()..].trim_ascii_start() } else { tag };
    let is_past_name = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'>' | b'/');
    let Some(length) = tag.iter().take(LONGEST_TAG).position(is_past_name) else {
        return if tag.len() < LONGEST_TAG { Sniffed::Undecided } else { Sniffed::Other };
    };
    let is_any = |names: &[&str]| names.iter().any(|name| tag[..length].eq_ignore_ascii_case(name.as_bytes()));
    if is_any(ROOT_TAGS) {
        Sniffed::Page(Markup::Root)
    } else if is_doctype {
        Sniffed::Other
    } else if is_any(HEAD_TAGS) {
        Sniffed::Page(Markup::Head)
    } else if is_any(BODY_TAGS) {
        Sniffed::Page(Markup::Fragment)
    } else {
        Sniffed::Other
    }
}

/// What comes before and after the first `word`, in any letter case.
fn split_at_word<'a>(text: &'a [u8], word: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = text.windows(word.len()).position(|window| window.eq_ignore_ascii_case(word))?;
    Some((&text[..at], &text[at + word.len()..]))
}

/// Whether `text` has `word`, in any letter case.
pub(super) fn contains(text: &[u8], word: &str) -> bool {
    split_at_word(text, word.as_bytes()).is_some()
}

/// Whether `start` has an `<html>` tag, with only a few lines of text before it.
pub(super) fn has_root_after_text(start: &[u8]) -> bool {
    let start = &start[..start.len().min(LONGEST_PREAMBLE)];
    split_at_word(start, b"<html").is_some_and(|(before, _)| is_text(before) && !before.starts_with(b"%PDF"))
}

/// Whether the first line of `text`, which begins with a tag, ends with one too.
pub(super) fn has_first_line_of_tags(text: &[u8]) -> bool {
    let first_line = text.trim_ascii_start().split(|&byte| byte == b'\n').next();
    first_line.is_some_and(|line| line.trim_ascii_end().ends_with(b">"))
}

/// Whether `text` goes on to where a page's title would have come.
pub(super) fn is_past_title(text: &[u8]) -> bool {
    contains(text, "</title") || contains(text, "<body")
}

/// Whether a page is also a document of XML, as XHTML and simplified XSLT stylesheets are.
pub(super) fn is_xml(text: &[u8]) -> bool {
    const NAMESPACES: [&str; 2] = ["http://www.w3.org/1999/xhtml", "http://www.w3.org/1999/XSL/Transform"];
    text.trim_ascii_start().starts_with(b"<?xml") || NAMESPACES.iter().any(|namespace| contains(text, namespace))
}

/// A page's title, on one line. It has not been made safe.
pub(super) fn title(text: &[u8]) -> Option<String> {
    let (_, in_tag) = split_at_word(text, b"<title")?;
    let (_, after_tag) = split_at_word(in_tag, b">")?;
    let escaped = String::from_utf8_lossy(split_at_word(after_tag, b"</title")?.0);
    let title = quick_xml::escape::unescape(&escaped).unwrap_or(Cow::Borrowed(&escaped));
    let words = Vec::from_iter(title.split_whitespace());
    if words.is_empty() { None } else { Some(words.join(" ")) }
}
