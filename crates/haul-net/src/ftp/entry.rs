//! Reads the lines of listings. Only names and kinds are taken, since a listing's sizes and dates prove nothing.

use haul_core::listing::EntryKind;

/// A name in a listing, and what it stands for.
pub(super) type Entry<'a> = (EntryKind, &'a [u8]);

/// Whether a line of `LIST` stands for no entry, as the `total 12` that `ls` starts with.
pub(super) fn is_filler(line: &[u8]) -> bool {
    match &words(line).take(3).collect::<Vec<_>>()[..] {
        [] => true,
        [total, count] => total.text.eq_ignore_ascii_case(b"total") && count.text[0].is_ascii_digit(),
        _ => false,
    }
}

/// Reads a line such as `type=file;size=3; name` (RFC 3659, section 7.2). The folder itself and its parent get the
/// name `.`.
pub(super) fn parse_mlsd(line: &[u8]) -> Option<Entry<'_>> {
    // Pure-FTPd puts a link's target, spaces and all, into a fact. Some servers leave out the last semicolon.
    let space = find(line, b"; ").map(|semicolon| semicolon + 1).or_else(|| find(line, b" "))?;
    let facts = String::from_utf8_lossy(&line[..space]).to_lowercase();
    let name = &line[space + 1..];
    let kind = match facts.split(';').find_map(|fact| fact.strip_prefix("type=")) {
        Some("file") => EntryKind::File,
        Some("dir") => EntryKind::Folder,
        Some("cdir" | "pdir") => return Some((EntryKind::Folder, b".")),
        Some(other) if other.contains("link") => EntryKind::Link,
        Some(_) => EntryKind::Special,
        None => return None,
    };
    Some((kind, name))
}

/// Reads a line such as `-rw-r--r-- 1 ann staff 3 Jan  5 12:00 name`. Servers leave out the group or the count of links,
/// allow spaces in owners, and name months in their own language, so the name is found by the date before it.
pub(super) fn parse_unix(line: &[u8]) -> Option<Entry<'_>> {
    let words = Vec::from_iter(words(line));
    let (mode, fields) = words.split_first()?;
    let kind = match mode.text.split_first()? {
        (_, rights) if !rights.get(..9)?.iter().all(|right| b"-rwxsStTlL".contains(right)) => return None,
        (b'-', _) => EntryKind::File,
        (b'd', _) => EntryKind::Folder,
        (b'l', _) => EntryKind::Link,
        _ => EntryKind::Special,
    };
    // The first field is never the size, though `1 ftp 50 4096` looks like a size and a date.
    let mut rest = &line[(1..fields.len()).find_map(|size| start_of_name(&fields[size..]))?..];
    if kind == EntryKind::Link {
        rest = &rest[..find(rest, b" -> ").unwrap_or(rest.len())];
    }
    Some((kind, rest))
}

/// Where the name starts, if `fields` are a size, a date and a name. One space comes before it, and more belong to it.
fn start_of_name(fields: &[Word<'_>]) -> Option<usize> {
    match fields {
        [size, ..] if !size.is_number() => None,
        [_, date, time, _name, ..] if date.is_numeric_date() && time.is_time() => Some(time.end + 1),
        [_, first, second, last, name, ..] if is_month_and_day(first, second) || is_month_and_day(second, first) => {
            let is_year = last.is_number() && last.text.len() == 4;
            // A year is one character shorter than a time, and some servers make up for that after it.
            let is_padded_after = is_year && last.start() == second.end + 1 && name.start() > last.end + 1;
            (is_year || last.is_time()).then_some(last.end + 1 + usize::from(is_padded_after))
        }
        _ => None,
    }
}

fn is_month_and_day(month: &Word<'_>, day: &Word<'_>) -> bool {
    !month.is_number() && day.is_number() && day.text.len() <= 2
}

/// Reads a line such as `01-05-24  12:00PM  <DIR>  name`, as IIS sends them.
pub(super) fn parse_dos(line: &[u8]) -> Option<Entry<'_>> {
    let mut words = words(line);
    if !words.next()?.is_numeric_date() || !words.next()?.is_time() {
        return None;
    }
    let size = words.find(|word| !matches!(word.text, b"AM" | b"PM"))?;
    let kind = match size.text {
        b"<DIR>" => EntryKind::Folder,
        b"<JUNCTION>" | b"<SYMLINKD>" => EntryKind::LinkedFolder,
        digits if digits.iter().all(|byte| byte.is_ascii_digit() || b",.".contains(byte)) => EntryKind::File,
        _ => return None,
    };
    Some((kind, &line[words.next()?.start()..]))
}

/// A run of bytes between spaces.
struct Word<'a> {
    text: &'a [u8],
    /// The offset in its line just past it.
    end: usize,
}

impl Word<'_> {
    fn start(&self) -> usize {
        self.end - self.text.len()
    }

    fn is_number(&self) -> bool {
        self.text.iter().all(u8::is_ascii_digit)
    }

    fn is_time(&self) -> bool {
        self.text[0].is_ascii_digit() && self.text.contains(&b':')
    }

    fn is_numeric_date(&self) -> bool {
        let separators = self.text.iter().filter(|byte| !byte.is_ascii_digit());
        matches!(Vec::from_iter(separators)[..], [b'-', b'-'] | [b'/', b'/'] | [b'.', b'.'])
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = Word<'_>> {
    let mut start = 0;
    let with_empty_ones = line.split(|&byte| byte == b' ').map(move |text| {
        let end = start + text.len();
        start = end + 1;
        Word { text, end }
    });
    with_empty_ones.filter(|word| !word.text.is_empty())
}

fn find(line: &[u8], wanted: &[u8]) -> Option<usize> {
    line.windows(wanted.len()).position(|window| window == wanted)
}

#[cfg(test)]
mod tests {
    use EntryKind::{File, Folder, Link, Special};

    use super::*;

    #[track_caller]
    fn assert_reads(parse: fn(&[u8]) -> Option<Entry<'_>>, cases: &[(&str, EntryKind, &str)]) {
        for &(line, kind, name) in cases {
            assert_eq!(parse(line.as_bytes()), Some((kind, name.as_bytes())), "{line}");
            // No line that is cut short may panic.
            for end in 0..line.len() {
                parse(&line.as_bytes()[..end]);
            }
        }
    }

    #[test]
    fn unix_lines_keep_their_names_exactly() {
        let cases = [
            ("-rw-r--r--    1 0        0            3072 Nov 14  2023 a  b ", File, "a  b "),
            ("-rw-r--r--    1 0        0            3072 Nov 14  2023  leading", File, " leading"),
            ("-rw-r--r--   1 ann  staff  3 Feb 29 12:00 5 Jan 1 2020 -> x", File, "5 Jan 1 2020 -> x"),
            ("-rw-r--r--+  1 ann  Domain Users  3 Mär  5 12:00 acl", File, "acl"),
            ("-rw-r--r--   1 ann  3  5 janv. 12:00 no group", File, "no group"),
            ("-rw-r--r--   1 ann  staff  3 Jan  5 2020  padded", File, "padded"),
            ("-rw-r--r-- 1 ann staff 3 2020-01-05 12:00 iso", File, "iso"),
            ("drwxrwsr-t 2 10 20 4096 Jan 05 12:00 2025", Folder, "2025"),
            ("drwxr-xr-x 2 ftp 50 4096 Jan 05 12:00 numeric group", Folder, "numeric group"),
            ("drwxr-xr-x 2 14 ftp 4096 Jan 05 12:00 numeric owner", Folder, "numeric owner"),
            ("lrwxrwxrwx 1 ann staff 3 Jan  5 12:00 latest -> v2/", Link, "latest"),
            ("crw-rw-rw- 1 root root 1,   3 Jan  5 12:00 null", Special, "null"),
        ];
        assert_reads(parse_unix, &cases);
        assert_eq!(parse_unix(b"-rw-r--r-- 1 a b 3 Jan  5 12:00 caf\xe9"), Some((File, &b"caf\xe9"[..])));
        assert_eq!(parse_unix(b"ls: cannot open 3 Jan 5 12:00 x"), None);
    }

    #[test]
    fn dos_lines_are_read_with_either_clock() {
        let cases = [
            ("01-05-24  12:00PM       <DIR>          my folder", Folder, "my folder"),
            ("01-05-2024  23:00              1,234 5 a.txt", File, "5 a.txt"),
            ("01/05/2024  11:00 AM  0 b", File, "b"),
        ];
        assert_reads(parse_dos, &cases);
        assert_eq!(parse_dos(b"README.TXT;1  2  5-JAN-2024 12:00"), None);
    }

    #[test]
    fn mlsd_lines_are_read_in_any_case() {
        let cases = [
            ("Size=3;Type=File;  a; b", File, " a; b"),
            ("type=dir sub", Folder, "sub"),
            ("type=cdir; /pub", Folder, "."),
            ("type=OS.unix=slink:/a b;size=4; latest", Link, "latest"),
            ("type=OS.unix=chr-1/3; null", Special, "null"),
        ];
        assert_reads(parse_mlsd, &cases);
        assert_eq!(parse_mlsd(b"size=3; untyped"), None);
    }
}
