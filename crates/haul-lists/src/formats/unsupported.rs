//! Says what a file is that people mistake for a list that haul reads, and how to get a list from it.

use std::io::{Read, Seek};

use zip::ZipArchive;

const WORD: &str = "it is a Word document, not a list; save it as plain text, or copy the list out of it";
const DOCUMENT: &str = "it is a text document, not a list; save it as plain text, or copy the list out of it";
const PRESENTATION: &str = "it is a presentation, not a list";
const PICTURE: &str = "it is a picture, not a list";
const RECORDING: &str = "it is a sound or video file, not a list";
const EBOOK: &str = "it is an e-book, not a list";
/// Longer than any media type that is looked for.
const LONGEST_MEDIA_TYPE: u64 = 100;

/// By its first four bytes. Where those could begin a text too, or several formats share them, the extension decides.
pub(super) fn by_magic(magic: &[u8], extension: Option<&str>) -> Option<&'static str> {
    Some(match (magic, extension.unwrap_or_default()) {
        (b"\xd0\xcf\x11\xe0", "doc" | "docx" | "dot") => WORD,
        (b"\xd0\xcf\x11\xe0", "ppt" | "pptx" | "pps") => PRESENTATION,
        (b"\xd0\xcf\x11\xe0", "xls" | "xlsx") => {
            "it is an old or password-protected Excel file; save it as .xlsx or CSV"
        }
        (b"\xd0\xcf\x11\xe0", _) => "it is an old or password-protected Word or Excel file; save it as text or CSV",
        (b"{\\rt", _) => "it is a rich text (RTF) document, not a list; save it as plain text",
        (b"%PDF", _) => "it is a PDF, not a list; copy the list out of it",
        (b"\xfd7zX", _) => "it is packed with xz; unpack it first, or use gzip or zstd",
        ([b'B', b'Z', b'h', b'1'..=b'9'], _) => "it is packed with bzip2; unpack it first, or use gzip or zstd",
        (b"7z\xbc\xaf", _) => "it is a 7-Zip archive; unpack it first",
        (b"Rar!", "rar") => "it is a RAR archive; unpack it first",
        (b"ARRO", "feather" | "arrow") => "it is an Arrow file; save it as Parquet",
        (b"SQLi", "db" | "sqlite" | "sqlite3") => "it is an SQLite database, not a list; export the list as CSV",
        (b"\x89PNG" | b"II*\0" | b"MM\0*" | [0xff, 0xd8, 0xff, _], _) => PICTURE,
        (b"GIF8", "gif") | (b"RIFF", "webp") | ([0, 0, 0, _], "heic" | "avif") => PICTURE,
        ([b'I', b'D', b'3', 2..=4], _) | (b"RIFF", "wav" | "avi") | ([0, 0, 0, _], "mp4" | "m4a" | "mov") => RECORDING,
        _ => return None,
    })
}

/// By the parts of a zip archive. None if it may be an Excel workbook.
pub(super) fn by_parts(archive: &mut ZipArchive<impl Read + Seek>) -> Option<&'static str> {
    const ARCHIVE: &str = "it is a zip archive and no Excel workbook; unpack it, or save it as .xlsx or CSV";
    // OpenDocument and EPUB state their media type in a part of this name.
    if let Ok(part) = archive.by_name("mimetype") {
        let media_type = std::io::read_to_string(part.take(LONGEST_MEDIA_TYPE)).unwrap_or_default();
        return Some(match media_type.trim() {
            "application/vnd.oasis.opendocument.spreadsheet" => {
                "it is an OpenDocument spreadsheet; save it as .xlsx or CSV"
            }
            "application/vnd.oasis.opendocument.text" => DOCUMENT,
            "application/vnd.oasis.opendocument.presentation" => PRESENTATION,
            "application/epub+zip" => EBOOK,
            _ => ARCHIVE,
        });
    }
    let telling_parts = [
        ("word/document.xml", WORD),
        // As Word for the web calls it.
        ("word/document2.xml", WORD),
        ("ppt/presentation.xml", PRESENTATION),
        ("xl/workbook.bin", "it is a binary Excel workbook; save it as .xlsx or CSV"),
        ("Index/Document.iwa", "it is a Numbers, Pages or Keynote file; export it as CSV or plain text"),
    ];
    let has_part = |name: &str| archive.index_for_name(name).is_some();
    if let Some((_, message)) = telling_parts.into_iter().find(|(name, _)| has_part(name)) {
        return Some(message);
    }
    if has_part("[Content_Types].xml") { None } else { Some(ARCHIVE) }
}
