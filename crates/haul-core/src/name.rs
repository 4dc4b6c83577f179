//! File names that are safe on Linux, macOS and Windows, and stay inside the folder.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode_str;

use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::text::is_control;

/// The folder in which haul keeps its own records. No item may be named into it.
pub const STATE_FOLDER: &str = ".haul";

/// Most file systems allow 255 bytes in one part of a path.
const LONGEST_PART: usize = 255;
/// macOS allows 1,024 bytes in a whole path, and the folder needs some of them.
const LONGEST_PATH: usize = 900;
/// More after a dot than this is not kept as an extension. Chosen, not measured. File names depend on it.
const LONGEST_EXTENSION: usize = 16;
/// Hex digits of a hash that keep two names apart. File names depend on it.
const SHORT_HASH: usize = 8;
/// The same, for when the short hashes of two URLs collide.
const LONG_HASH: usize = 32;
const UNNAMED: &str = "index.html";
/// The extensions that give way to a picture's true one: those of pictures, of the scripts that serve them, and `bin`.
/// After any other dot may come a part of the name, as in `2301.00001`. File names depend on it.
const REPLACED_EXTENSIONS: &[&str] = &[
    "jpg", "jpeg", "jpe", "jfif", "png", "gif", "webp", "avif", "heic", "bmp", "tif", "tiff", "svg", "bin", "html",
    "htm", "php", "asp", "aspx", "ashx", "jsp", "cgi",
];

/// A relative path with `/` between its parts, none of which is special to any common file system.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SafeName(String);

impl SafeName {
    /// Makes a list's name safe, or refuses one that points out of the folder.
    pub fn from_list(name: &str) -> Result<Self, Cause> {
        let bad = |why: &str| Err(Cause::new(CauseKind::BadName, why));
        let has_drive = matches!(name.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
        if has_drive || name.starts_with(['/', '\\']) || name.split(['/', '\\']).any(|part| part.trim() == "..") {
            return bad("the name leaves the folder");
        }
        let mut safe = String::with_capacity(name.len());
        for part in name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")) {
            let part = safe_part(part);
            if !safe.is_empty() {
                safe.push('/');
            } else if part.eq_ignore_ascii_case(STATE_FOLDER) {
                return bad("the name is inside haul's own .haul folder");
            }
            safe.push_str(&part);
        }
        if safe.is_empty() || name.ends_with(['/', '\\']) {
            return bad("the name is a folder, not a file");
        }
        if safe.len() > LONGEST_PATH {
            return bad(&format!("the name is longer than {LONGEST_PATH} bytes"));
        }
        Ok(Self(safe))
    }

    /// The last part of a URL's path, decoded once.
    pub fn from_url(address: &Address) -> Self {
        let last = address.url().path().rsplit('/').next().unwrap_or_default();
        Self::derived(&decoded(last)).unwrap_or_else(|| Self(UNNAMED.into()))
    }

    /// The whole of a URL's path, decoded once.
    pub fn from_url_path(address: &Address) -> Self {
        let (folders, _) = address.path_below_home().rsplit_once('/').unwrap_or_default();
        let file = Self::from_url(address);
        let mut path = String::new();
        for folder in folders.split('/').filter_map(|part| Self::derived(&decoded(part))) {
            path.push_str(folder.as_str());
            path.push('/');
        }
        path.push_str(file.as_str());
        if path.len() > LONGEST_PATH { file } else { Self(path) }
    }

    /// The name that a server suggests, without any folders in it (RFC 6266, section 4.3).
    pub fn from_server(name: &str) -> Option<Self> {
        Self::derived(name.rsplit(['/', '\\']).next()?.trim())
    }

    /// A name that the user did not choose is never a hidden one: `.profile` and `.haul` are not a server's to write.
    fn derived(name: &str) -> Option<Self> {
        if name.chars().all(|c| c == '.' || c == ' ') {
            return None;
        }
        let visible = match name.strip_prefix('.') {
            Some(rest) => Cow::Owned(format!("_{rest}")),
            None => Cow::Borrowed(name),
        };
        Some(Self(safe_part(&visible).into_owned()))
    }

    /// The names to try, in order, when this one belongs to another URL. They depend on `identity` alone, so they are
    /// the same on every run.
    pub fn alternatives(&self, identity: &str) -> [Self; 2] {
        let (folder, file) = self.0.split_at(self.0.rfind('/').map_or(0, |at| at + 1));
        [SHORT_HASH, LONG_HASH].map(|digits| {
            let file = with_suffix(file, &hash_suffix(identity, digits));
            Self(format!("{folder}{file}"))
        })
    }

    /// The name with a number before its extension, as in `a.1.zip`.
    pub fn numbered(&self, number: u64) -> Result<Self, Cause> {
        let extension = self.extension().map_or(0, |extension| extension.len() + 1);
        let (stem, extension) = self.0.split_at(self.0.len() - extension);
        Self::from_list(&format!("{stem}.{number}{extension}"))
    }

    /// What follows the last dot of the file's name, unless that is its first character.
    pub fn extension(&self) -> Option<&str> {
        let (stem, extension) = self.0.rsplit('/').next()?.rsplit_once('.')?;
        if stem.is_empty() { None } else { Some(extension) }
    }

    /// The name of a picture with this `extension`, which takes the place of a false one or is added.
    #[must_use]
    pub fn with_extension(&self, extension: &str) -> Self {
        let (folder, file) = self.0.split_at(self.0.rfind('/').map_or(0, |at| at + 1));
        let is_replaced =
            |old: &&str| REPLACED_EXTENSIONS.iter().chain([&extension]).any(|known| old.eq_ignore_ascii_case(known));
        let stem = self.extension().filter(is_replaced).map_or(file, |old| &file[..file.len() - old.len() - 1]);
        Self(format!("{folder}{}", safe_part(&format!("{stem}.{extension}"))))
    }

    /// The form in which two names are equal on a file system that ignores case.
    pub fn folded(&self) -> Cow<'_, str> {
        if self.0.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            Cow::Borrowed(&self.0)
        } else {
            Cow::Owned(self.0.to_lowercase())
        }
    }

    /// The folders above the file, if any.
    pub fn parent(&self) -> Option<&str> {
        self.0.rsplit_once('/').map(|(parent, _)| parent)
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<SafeName> for String {
    fn from(name: SafeName) -> Self {
        name.0
    }
}

impl fmt::Display for SafeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Escapes that are not UTF-8 are left as they are, which loses nothing.
fn decoded(part: &str) -> Cow<'_, str> {
    percent_decode_str(part).decode_utf8().unwrap_or(Cow::Borrowed(part))
}

fn is_forbidden(c: char) -> bool {
    is_control(c) || matches!(c, '<' | '>' | ':' | '"' | '/' | '\\' | '|' | '?' | '*')
}

/// Windows reserves these whatever their extension.
fn is_device(part: &str) -> bool {
    let stem = part.split('.').next().unwrap_or_default().trim_end().as_bytes();
    let is_any = |start: &[u8], names: &[&str]| names.iter().any(|name| start.eq_ignore_ascii_case(name.as_bytes()));
    match stem {
        [_, _, _] => is_any(stem, &["con", "prn", "aux", "nul"]),
        [start @ .., b'0'..=b'9'] => is_any(start, &["com", "lpt"]),
        _ => false,
    }
}

fn safe_part(part: &str) -> Cow<'_, str> {
    let mut part = Cow::Borrowed(part);
    if part.contains(is_forbidden) {
        part = part.replace(is_forbidden, "_").into();
    }
    if part.len() > LONGEST_PART {
        // The hash keeps long names apart that differ only in what is cut.
        part = with_suffix(&part, &hash_suffix(&part, SHORT_HASH)).into();
    }
    if is_device(&part) {
        part = with_suffix(&format!("_{part}"), "").into();
    }
    // Windows drops a final dot or space.
    if part.ends_with(['.', ' ']) {
        part = format!("{}_", &part[..part.len() - 1]).into();
    }
    part
}

fn hash_suffix(text: &str, digits: usize) -> String {
    format!("-{}", &blake3::hash(text.as_bytes()).to_hex()[..digits])
}

/// Puts `suffix` before the extension, shortening the stem if the result would be too long.
fn with_suffix(file: &str, suffix: &str) -> String {
    let mut stem = match file.rfind('.') {
        Some(dot) if dot > 0 && file.len() - dot <= LONGEST_EXTENSION => &file[..dot],
        _ => file,
    };
    // `.tar.gz` is one extension.
    if let Some(before_tar) = stem.strip_suffix(".tar")
        && !before_tar.is_empty()
    {
        stem = before_tar;
    }
    let extension = &file[stem.len()..];
    let room = LONGEST_PART - suffix.len() - extension.len();
    format!("{}{suffix}{extension}", &stem[..stem.floor_char_boundary(room)])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of_url(url: &str) -> String {
        SafeName::from_url(&Address::parse(url).unwrap()).0
    }

    #[test]
    fn a_url_is_decoded_once() {
        assert_eq!(of_url("http://a/caf%C3%A9%2520x.pdf?q=1"), "café%20x.pdf");
        assert_eq!(of_url("http://a/..%2F..%2Fetc"), "_._.._etc");
        assert_eq!(of_url("http://a/caf%E9"), "caf%E9");
        assert_eq!(of_url("http://a/dir/"), "index.html");
    }

    #[test]
    fn a_server_names_no_folder_device_or_hidden_file() {
        let name = |text| SafeName::from_server(text).map(|name| name.0);
        assert_eq!(name("../../x\\a:b.txt").unwrap(), "a_b.txt");
        assert_eq!(name("NUL.tar.gz").unwrap(), "_NUL.tar.gz");
        assert_eq!(name(".bashrc").unwrap(), "_bashrc");
        assert_eq!(name(".."), None);
    }

    #[test]
    fn a_list_may_name_folders_inside_the_folder_only() {
        assert_eq!(SafeName::from_list("./a\\b//.c").unwrap().0, "a/b/.c");
        for name in ["../a", "a/../../b", "/etc/a", "C:\\a", "\\\\host\\a", ".haul/ledger.db", "./.HAUL", "a/", "."] {
            assert_eq!(SafeName::from_list(name).unwrap_err().kind(), CauseKind::BadName, "{name}");
        }
    }

    #[test]
    fn shortening_and_suffixes_keep_the_extension() {
        let long = SafeName::from_list(&format!("{}.tar.gz", "é".repeat(300))).unwrap();
        for name in long.alternatives("u").into_iter().chain([long]) {
            assert!(name.0.len() <= 255 && name.0.ends_with(".tar.gz"), "{name}");
        }
        let [suffixed, _] = SafeName::from_list("a.b/data.csv").unwrap().alternatives("http://a/1/data.csv");
        assert!(suffixed.0.starts_with("a.b/data-") && suffixed.0.len() == 21, "{suffixed}");
    }

    #[test]
    fn a_true_extension_replaces_a_false_one_and_follows_any_other() {
        let as_png = |name: &str| SafeName::from_list(name).unwrap().with_extension("png").0;
        let names = ["a.b/c.JPEG", "a.b/c", "c.php", "2301.00001", ".jpg", "c.png"];
        assert_eq!(names.map(as_png), ["a.b/c.png", "a.b/c.png", "c.png", "2301.00001.png", ".jpg.png", "c.png"]);
        let long = as_png(&"c".repeat(255));
        assert!(long.len() == 255 && long.ends_with(".png") && as_png(&long) == long, "{long}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_safe_name_is_safe_and_stays_as_it_is(text in "(\\PC|[./\\\\ :\\x00\\n]|con|\\.\\.|a{250}){1,12}") {
            for name in SafeName::from_list(&text).into_iter().chain(SafeName::from_server(&text)) {
                for part in name.0.split('/') {
                    prop_assert!(!part.is_empty() && part.len() <= 255 && !part.ends_with(['.', ' ']), "{part:?}");
                    prop_assert!(!part.contains(is_forbidden) && !is_device(part), "{part:?}");
                }
                prop_assert_eq!(SafeName::from_list(&name.0), Ok(name));
            }
        }
    }
}
