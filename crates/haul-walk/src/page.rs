//! Reads the entries of a folder out of its web page.
//!
//! Only the `href` of a link counts, since servers shorten the text of long names.

use std::cell::Cell;
use std::io::{self, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use haul_core::listing::EntryKind;
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{IoReader, Span, Tokenizer};
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use url::Url;

/// A page shows within this many bytes which program has made it.
pub const SIGNATURE_WITHIN: u64 = 4 << 10;
/// The most bytes in one tag, comment or run of text, each of which is held in memory. It is above what pages embed as
/// pictures or scripts. docs/trees.md gives it as a limit.
const LONGEST_TOKEN: usize = 8 << 20;

/// Whether a page that begins like this calls itself the listing of a folder.
pub fn is_directory_page(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start).to_lowercase();
    ["<title>index of ", "<h1>index of ", "<title>directory listing"].iter().any(|title| start.contains(title))
}

/// Whether a page that begins like this is nginx's, Apache's or Python's, which link every folder with its slash.
pub(crate) fn marks_its_folders(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    start.contains("</h1><hr><pre><a href=\"../\">../</a>")
        || (start.starts_with("<!DOCTYPE HTML PUBLIC \"-//W3C//DTD HTML") && start.contains("<title>Index of "))
        || start.contains("<title>Directory listing for ")
}

/// The encoding that a `Content-Type` names.
fn charset_in(content_type: &str) -> Option<&'static Encoding> {
    let content_type = content_type.to_ascii_lowercase();
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    Encoding::for_label(label.trim_matches(['"', '\'', ' ']).as_bytes())
}

/// The end of `path` that lies below `folder`, however the two are escaped.
pub(crate) fn path_below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let mut rest = path;
    for part in folder.split_terminator('/') {
        let (first, after) = rest.split_once('/')?;
        if !percent_decode_str(first).eq(percent_decode_str(part)) {
            return None;
        }
        rest = after;
    }
    Some(rest)
}

/// Whether two URLs are at one web server. A page that is served through a proxy may not know its own scheme.
pub(crate) fn is_same_site(one: &Url, other: &Url) -> bool {
    matches!(one.scheme(), "http" | "https") && one.host_str() == other.host_str() && one.port() == other.port()
}

/// Fails once too much has been read without a token.
struct TokenLimit<'a, R> {
    reader: R,
    since_token: &'a Cell<usize>,
}

impl<R: Read> Read for TokenLimit<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_token.get() > LONGEST_TOKEN {
            let why = format!("the page has a tag or a text of more than {} MiB", LONGEST_TOKEN >> 20);
            return Err(io::Error::new(io::ErrorKind::InvalidData, why));
        }
        let count = self.reader.read(buffer)?;
        self.since_token.set(self.since_token.get() + count);
        Ok(count)
    }
}

/// The attributes that matter.
#[derive(Clone, Copy)]
enum Attribute {
    Link,
    Base,
    Charset,
    ContentType,
}

/// Yields those attributes of a page with their values, of which entities have been decoded.
fn attributes<'a>(
    page: impl Read + 'a,
    since_token: &'a Cell<usize>,
) -> impl Iterator<Item = io::Result<(Attribute, Vec<u8>)>> + 'a {
    let mut tag = Vec::new();
    let mut wanted = None;
    let mut emitter = CallbackEmitter::new(move |event: CallbackEvent<'_>, _: Span<()>| {
        match event {
            CallbackEvent::Error(_) => return None,
            CallbackEvent::OpenStartTag { name } => name.clone_into(&mut tag),
            CallbackEvent::CloseStartTag { .. } => tag.clear(),
            CallbackEvent::AttributeName { name } => {
                wanted = match (&tag[..], name) {
                    (b"a", b"href") => Some(Attribute::Link),
                    (b"base", b"href") => Some(Attribute::Base),
                    (b"meta", b"charset") => Some(Attribute::Charset),
                    (b"meta", b"content") => Some(Attribute::ContentType),
                    _ => None,
                };
            }
            _ => {}
        }
        since_token.set(0);
        let CallbackEvent::AttributeValue { value } = event else { return None };
        Some((wanted.take()?, value.to_vec()))
    });
    // So that what looks like a link in a script is none.
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(IoReader::new(TokenLimit { reader: page, since_token }), emitter)
}

/// What is known of a page before it is read.
pub(crate) struct Page<'a> {
    /// Where it has come from, after any redirects.
    pub(crate) url: &'a Url,
    /// The path of the folder that it stands for.
    pub(crate) folder: &'a str,
    pub(crate) content_type: Option<&'a str>,
    /// Whether every link to a folder is known to end in a slash.
    pub(crate) marks_its_folders: bool,
}

impl Page<'_> {
    /// Calls `visit` for each link to something below the folder, with the end of its URL and without a final slash.
    pub(crate) fn read(
        &self,
        body: impl Read,
        mut visit: impl FnMut(EntryKind, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let text = DecodeReaderBytesBuilder::new().encoding(self.content_type.and_then(charset_in)).build(body);
        let mut own_charset = None;
        let mut base = None;
        let mut last_target = None;
        for attribute in attributes(text, &Cell::new(0)) {
            let (attribute, value) = attribute?;
            let value = String::from_utf8(value).unwrap_or_else(|error| match own_charset {
                Some(charset) => Encoding::decode(charset, error.as_bytes()).0.into(),
                None => percent_encode(error.as_bytes(), CONTROLS).to_string(),
            });
            match attribute {
                Attribute::Charset => own_charset = Encoding::for_label(value.as_bytes()),
                Attribute::ContentType => own_charset = own_charset.or(charset_in(&value)),
                Attribute::Base => base = base.or(self.url.join(&value).ok()),
                Attribute::Link => {
                    let target = base.as_ref().unwrap_or(self.url).join(&value).ok();
                    // An icon and the name beside it are often two links.
                    if target != last_target
                        && let Some((kind, spelling)) = target.as_ref().and_then(|target| self.entry_at(target))
                    {
                        visit(kind, spelling)?;
                    }
                    last_target = target;
                }
            }
        }
        Ok(())
    }

    /// A query only ever sorts a page or chooses a view, so it is left out.
    fn entry_at<'a>(&self, target: &'a Url) -> Option<(EntryKind, &'a str)> {
        if !is_same_site(target, self.url) || target.path() == self.url.path() {
            return None;
        }
        let below = path_below(target.path(), self.folder).filter(|below| !below.is_empty())?;
        if let Some(folder) = below.strip_suffix('/') {
            return Some((EntryKind::Folder, folder));
        }
        let name = below.rsplit('/').next()?;
        let has_extension = name.rsplit_once('.').is_some_and(|(_, end)| end.contains(char::is_alphabetic));
        Some((if has_extension || self.marks_its_folders { EntryKind::File } else { EntryKind::Link }, below))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(content_type: Option<&str>, body: impl Read) -> io::Result<Vec<String>> {
        let url = "http://a.test/pub/x%20y/".parse().unwrap();
        let page = Page { url: &url, folder: "/pub/x%20y/", content_type, marks_its_folders: false };
        let mut found = Vec::new();
        page.read(body, |kind, spelling| {
            found.push(format!("{kind:?} {spelling}"));
            Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn only_links_to_what_lies_below_the_folder_count() {
        let page = r##"<a href="?C=N;O=D">Name</a> <a href="../">..</a> <a href="/pub/">up</a> <a href="#top"></a> <a href=.>
            <a href="/pub/x yz/a.txt"> <a href="//b.test/pub/x y/a.txt"> <a href="http://a.test:81/pub/x y/a.txt">
            <a href="mailto:a@a.test"> <a href="javascript:go()"> <a href="d/%2e%2e/%2E%2E/a.txt"> <a name=href>
            <link href="s.css"> <!-- <a href="old.txt"> --> <script>'<a href="js.txt">'</script> </a href="end.txt">
            <A title="href=no.txt" HREF='r&amp;d.nc'>r&amp;..&gt;</A> <a href="i.nc"><img src=i.gif></a><a href="i.nc">
            <a href=" ./a:b.txt#c "> <a href="https://a.test/%70ub/x%20y/abs.txt"> <a href="sub/?C=M"> <a href="v1.2">"##;
        let expected = ["File r&d.nc", "File i.nc", "File a:b.txt", "File abs.txt", "Folder sub", "Link v1.2"];
        assert_eq!(entries(None, page.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn links_are_resolved_against_the_first_base() {
        let page = r#"<base href="/pub/"><base href="/"><a href="beside.txt"></a><a href="x y/in.txt"></a>"#;
        assert_eq!(entries(None, page.as_bytes()).unwrap(), ["File in.txt"]);
    }

    #[test]
    fn a_link_is_read_in_the_pages_encoding() {
        let link: &[u8] = b"<a href=\"caf\xe9.txt\">";
        let utf16 = Vec::from_iter("\u{feff}<a href=café.txt>".encode_utf16().flat_map(u16::to_le_bytes));
        let pages = [
            entries(Some("text/html; Charset=\"ISO-8859-1\""), link),
            entries(None, b"<meta charset=latin1>".chain(link)),
            entries(None, b"<meta http-equiv=Content-Type content='text/html; charset=latin1'>".chain(link)),
            entries(None, &utf16[..]),
        ];
        for page in pages {
            assert_eq!(page.unwrap(), ["File caf%C3%A9.txt"]);
        }
        assert_eq!(entries(None, link).unwrap(), ["File caf%E9.txt"]);
    }

    #[test]
    fn an_endless_tag_is_refused() {
        let error = entries(None, b"<a href=\"".chain(io::repeat(b'x'))).unwrap_err();
        assert_eq!(error.to_string(), "the page has a tag or a text of more than 8 MiB");
    }
}
