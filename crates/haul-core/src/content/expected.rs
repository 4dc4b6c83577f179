//! What an item's names and URLs lead one to expect of its file.

use super::extension::{FileKind, compression_of};
use super::label::{BodyLabel, Coding, MediaType};
use crate::address::Address;

/// Folders under which sites have a page for each program or subject, or programs that make pages.
const PAGE_FOLDERS: &[&str] =
    &["wiki", "package", "packages", "project", "crates", "topic", "topics", "tag", "tags", "tagged", "cgi-bin"];
/// Parts of a path that lead to a sign-in, without their dashes and extensions.
const SIGN_IN_PATHS: &[&str] = &["login", "logon", "signin", "servicelogin", "wplogin", "userlogin", "weblogin"];
/// Parts that do so only if the URL also has a query. Without one they are as likely a chapter of a manual.
const SIGN_IN_PROTOCOLS: &[&str] =
    &["auth", "authenticate", "authorize", "oauth", "oauth2", "saml", "saml2", "sso", "idp", "adfs"];
/// How the names of hosts for signing in begin.
const SIGN_IN_HOSTS: &[&str] = &["login", "signin", "sso", "auth", "idp", "accounts"];
/// Extensions that are given to gzip files and to others. Alpine's `.apk` is gzip, and Android's is not.
const OPAQUE_EXTENSIONS: &[&str] = &["bin", "dat", "apk", "pkg"];

/// All that an item is called.
#[derive(Clone, Copy)]
pub struct ItemNames<'name, 'a> {
    /// The name that it is heading for.
    pub name: &'name str,
    /// Whether that comes from the URL, since the list gave none.
    pub is_derived: bool,
    /// The name that the reply suggests.
    pub suggested: Option<&'name str>,
    /// Its URL in the list.
    pub listed: &'a Address,
    /// Where redirects have led, if there were any.
    pub target: Option<&'a Address>,
}

/// What is expected of a file.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub(super) kind: FileKind,
    /// The compression that is the file's own, and no coding for the way.
    pub(super) compression: Option<Coding>,
    pub(super) media_type: MediaType,
    /// Whether the reply itself gives a name of that kind, which a sign-in or an error does not.
    pub(super) is_confirmed: bool,
    listed: &'a Address,
    target: Option<&'a Address>,
}

/// Whether `name` is that of a file that is compressed by its nature.
pub fn names_compressed_file(name: &str) -> bool {
    compression_of(name).is_some()
}

impl ItemNames<'_, '_> {
    /// The item's own name and then those that its file is published under.
    fn all(&self) -> impl Iterator<Item = &str> {
        [Some(self.name), self.suggested, Some(self.listed.url().path())].into_iter().flatten()
    }

    fn target_path(&self) -> &str {
        self.target.map_or("", |target| target.url().path())
    }

    fn kind(&self) -> FileKind {
        // Lists of sites name each page for its host, whose end may look like an extension, as that of `docs.rs` does.
        if self.listed.url().path() == "/" && self.listed.url().host_str().is_some_and(|host| host.ends_with(self.name))
        {
            return FileKind::Unnamed;
        }
        // The server's name replaces a derived one, but a page cannot excuse itself by its own.
        let suggested = self.suggested.filter(|_| self.is_derived).map(FileKind::of);
        let suggested = suggested.filter(|kind| *kind != FileKind::Page);
        if let Some(kind) = suggested.into_iter().chain(self.all().map(FileKind::of)).find(|kind| kind.is_known()) {
            return if self.is_page_saved_as(kind) { FileKind::Page } else { kind };
        }
        if FileKind::of(self.target_path()) == FileKind::Binary { FileKind::Binary } else { FileKind::of(self.name) }
    }

    /// Whether the URL is a page's, and the list gives it a name that suits any text, as `page.txt` does.
    fn is_page_saved_as(&self, kind: FileKind) -> bool {
        matches!(kind, FileKind::Text | FileKind::Xml)
            && !self.is_derived
            && FileKind::of(self.listed.url().path()) == FileKind::Page
            && !has_extension_of(self.name, &["xls", "doc", "rtf", "svg"])
    }

    fn compression(&self, media_type: MediaType) -> Option<Coding> {
        if let Some(coding) = self.all().find_map(compression_of) {
            return Some(coding);
        }
        // Stores often have `data.json` under the type of its compression, or lead to `data.json.gz` for it.
        if self.all().any(|name| FileKind::of(name).is_known() && !has_extension_of(name, OPAQUE_EXTENSIONS)) {
            return None;
        }
        if let MediaType::Compressed(coding) = media_type {
            return Some(coding);
        }
        // A script may get the file's name in its query, or before a last part such as `/download`.
        let url = self.listed.url();
        let folder = url.path().rsplit('/').nth(1);
        let parameters = url.query().unwrap_or_default().split('&');
        [self.target_path()].into_iter().chain(folder).chain(parameters).find_map(compression_of)
    }
}

impl<'a> Expected<'a> {
    /// What to expect of an item with these names, from a body with this label.
    pub fn new(names: ItemNames<'_, 'a>, label: &BodyLabel) -> Self {
        // Only a body with a coding needs it, and nearly none has one.
        let compression = if label.content_codings.is_empty() { None } else { names.compression(label.media_type) };
        let kind = names.kind();
        let is_confirmed = names.suggested.is_some_and(|name| FileKind::of(name) == kind);
        let ItemNames { listed, target, .. } = names;
        Self { kind, compression, media_type: label.media_type, is_confirmed, listed, target }
    }

    /// Whether the URL is where a site would have a page about a subject.
    pub(super) fn is_in_page_folder(&self) -> bool {
        self.listed.url().path().rsplit('/').nth(1).is_some_and(|folder| is_any(folder, PAGE_FOLDERS))
    }

    /// Whether a page with this title is about what the URL ends in.
    pub(super) fn is_subject_of(&self, title: &str) -> bool {
        let subject = self.listed.file_name().unwrap_or_default();
        !subject.is_empty() && title.to_lowercase().contains(&subject.to_lowercase())
    }

    /// Whether a request for something else was redirected to a sign-in.
    pub(super) fn was_led_to_sign_in(&self) -> bool {
        let Some(target) = self.target.filter(|target| is_sign_in(target)) else { return false };
        // A page such as `/docs/auth` may be led to `/docs/auth/?lang=en`.
        let last_word = |address| path_words(address).filter(|word| !word.is_empty()).last();
        let is_same_page = last_word(self.listed)
            .is_some_and(|word| is_any(&word, SIGN_IN_PROTOCOLS) && last_word(target) == Some(word));
        !is_same_page && !is_sign_in(self.listed)
    }
}

fn has_extension_of(name: &str, extensions: &[&str]) -> bool {
    name.rsplit('.').next().is_some_and(|extension| is_any(extension, extensions))
}

fn is_any(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn is_sign_in(address: &Address) -> bool {
    let url = address.url();
    let first_label = url.host_str().and_then(|host| host.split('.').next()).unwrap_or_default();
    if is_any(first_label, SIGN_IN_HOSTS) {
        return true;
    }
    let mut words = path_words(address);
    if url.query().is_some() {
        return words.any(|word| is_any(&word, SIGN_IN_PATHS) || is_any(&word, SIGN_IN_PROTOCOLS));
    }
    // Deeper in a site, such a folder holds pages about signing in, as in `/help/login/errors.html`.
    let words = Vec::from_iter(words.filter(|word| !is_any(word, &["", "index", "default"])));
    [words.first(), words.last()].into_iter().flatten().any(|word| is_any(word, SIGN_IN_PATHS))
}

/// The parts of a URL's path, without their dashes and extensions.
fn path_words(address: &Address) -> impl Iterator<Item = String> {
    let parts = address.url().path().split('/');
    parts.map(|part| part.split(['.', ';']).next().unwrap_or_default().replace(['-', '_'], ""))
}
