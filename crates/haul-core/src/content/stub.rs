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
/// Fewer words than this are as likely a value as a sentence.
const SHORTEST_SENTENCE: usize = 3;

/// What has come in place of a file.
pub(super) enum Stub {
    /// Something that is hardly ever the file.
    Plain(String),
    /// Text that a real file could be too.
    Doubtful(String),
}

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
    let text = start.trim_ascii();
    let may_be_message = || match (kind, text) {
        // A small PDF may be all text.
        (FileKind::Binary, _) => !text.starts_with(b"%PDF"),
        (FileKind::Data, [b'<' | b'{', ..]) | (FileKind::Json, [b'<', ..]) => true,
        (FileKind::Json, [b'{', members @ ..]) => may_begin_with_error(members),
        (FileKind::Json, [b'[' | b'"', ..]) => false,
        (FileKind::Data | FileKind::Json, _) => is_one_cell(text),
        _ => false,
    };
    start.len() <= LARGEST_STUB && (may_be_pointer || may_be_message()) && is_text(start)
}

/// Whether the first of a JSON object's `members` is `error`, or they end before that can be told.
fn may_begin_with_error(members: &[u8]) -> bool {
    const KEY: &[u8] = b"\"error\"";
    let members = members.trim_ascii_start();
    members.starts_with(KEY) || KEY.starts_with(members)
}

/// Whether `text` is one line that no delimiter cuts into cells. A comma before a space is a sentence's.
fn is_one_cell(text: &[u8]) -> bool {
    !text.windows(2).any(|pair| match pair {
        [b',' | b';' | b'|', next] => *next != b' ',
        _ => matches!(pair[0], b'\n' | b'\t'),
    })
}

/// Whether `text` is a JSON object whose `error` is set. Many APIs also have an empty one beside their data.
fn is_json_error(text: &str) -> bool {
    let value = text.split_once(':').map_or("", |(_, value)| value.trim_start());
    (value.starts_with(['"', '{']) && !value.starts_with("\"\"")) || value.starts_with("true")
}

/// What a whole `file` is, if it is a stub where one of this `kind` should be.
pub(super) fn describe(file: &[u8], kind: FileKind) -> Option<Stub> {
    if !may_be_stub(file, kind) {
        return None;
    }
    if file.starts_with(LFS_POINTER) {
        return Some(Stub::Plain("a Git LFS pointer".into()));
    }
    if ANNEX_POINTERS.iter().any(|pointer| without_parent_folders(file).starts_with(pointer)) {
        return Some(Stub::Plain("a git-annex pointer".into()));
    }
    let is_structured = matches!(file.trim_ascii(), [b'<', .., b'>'] | [b'{', .., b'}'] | [b'[', .., b']']);
    let tells_of_error = ERROR_WORDS.iter().any(|word| contains(file, word));
    let text = String::from_utf8_lossy(file.trim_ascii());
    let is_sentence = text.split_whitespace().nth(SHORTEST_SENTENCE - 1).is_some();
    let message = || format!("the message `{}`", excerpt(&Vec::from_iter(text.split_whitespace()).join(" ")));
    match kind {
        FileKind::Binary if text.is_empty() => Some(Stub::Plain("an empty reply".into())),
        FileKind::Binary if is_structured || tells_of_error => Some(Stub::Plain(message())),
        FileKind::Binary => is_sentence.then(|| Stub::Doubtful(message())),
        FileKind::Json if text.starts_with('{') => is_json_error(&text).then(|| Stub::Doubtful(message())),
        _ if !tells_of_error => None,
        _ if is_structured => Some(Stub::Plain(message())),
        _ => Some(Stub::Doubtful(message())),
    }
}
