//! Recognises the few bytes that stand in for a file: a pointer to it, an error, or nothing at all.

use super::extension::FileKind;
use super::page::{contains, is_text};
use crate::text::excerpt;

/// Pointers stay under 1 KiB, and the errors of APIs and stores under this.
pub(super) const LARGEST_STUB: usize = 4 << 10;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// An unlocked file of git-annex, and the link that a locked one is, without its leading `../`.
const ANNEX_POINTERS: [&[u8]; 2] = [b"/annex/objects/", b".git/annex/objects/"];
const ERROR_WORDS: &[&str] = &[
    "error",
    "exception",
    "denied",
    "forbidden",
    "unauthori",
    "not found",
    "expired",
    "invalid",
    "exceeded",
    "too many",
    "log in",
    "login",
    "sign in",
];

fn without_parent_folders(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"../") {
        path = rest;
    }
    path
}

/// Whether a file that begins with `start` may turn out to be a stub, so that its end is worth waiting for.
pub(super) fn may_be_stub(start: &[u8], kind: FileKind) -> bool {
    let path = without_parent_folders(start);
    let mut pointers = ANNEX_POINTERS.into_iter().chain([LFS_POINTER]);
    let may_be_pointer = pointers.any(|pointer| path.starts_with(pointer) || pointer.starts_with(path));
    let may_be_message = match kind {
        FileKind::Binary => true,
        FileKind::Data => matches!(start.trim_ascii_start(), [b'<' | b'{', ..]),
        FileKind::Json => start.trim_ascii_start().starts_with(b"<"),
        _ => false,
    };
    start.len() <= LARGEST_STUB && (may_be_pointer || may_be_message) && is_text(start)
}

/// What a whole `file` is, if it is a stub where one of this `kind` should be.
pub(super) fn describe(file: &[u8], kind: FileKind) -> Option<String> {
    if !may_be_stub(file, kind) {
        return None;
    }
    if file.starts_with(LFS_POINTER) {
        return Some("a Git LFS pointer".into());
    }
    if ANNEX_POINTERS.iter().any(|pointer| without_parent_folders(file).starts_with(pointer)) {
        return Some("a git-annex pointer".into());
    }
    let is_structured = matches!(file.trim_ascii(), [b'<', .., b'>'] | [b'{', .., b'}'] | [b'[', .., b']']);
    let tells_of_error = ERROR_WORDS.iter().any(|word| contains(file, word));
    let is_message = match kind {
        FileKind::Binary if file.trim_ascii().is_empty() => return Some("an empty reply".into()),
        FileKind::Binary => is_structured || tells_of_error,
        _ => is_structured && tells_of_error,
    };
    if !is_message {
        return None;
    }
    let text = String::from_utf8_lossy(file);
    Some(format!("the message `{}`", excerpt(&Vec::from_iter(text.split_whitespace()).join(" "))))
}
