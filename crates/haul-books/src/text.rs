//! The text that readers write: short names, and reviews with markup in them.

/// A title, a name or what stands for an ISBN is cut to this many characters. Chosen, not measured.
pub const MAX_LINE_CHARS: usize = 300;
/// The tags that the book sites put into reviews and notes, and what stands for each in plain text.
const MARKUP: &[(&[&str], &str)] = &[
    (&["<br>", "<br/>", "<br />", "</div>"], "\n"),
    (&["</p>"], "\n\n"),
    (&["<p>", "<div>", "<b>", "</b>", "<i>", "</i>", "<u>", "</u>", "<em>", "</em>", "<strong>", "</strong>"], ""),
];

/// Text as one short line with single spaces, unless it is blank.
pub(crate) fn single_line(text: &str) -> Option<String> {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    let start = String::from_iter(words.chars().take(MAX_LINE_CHARS));
    if start.is_empty() { None } else { Some(start.trim_end().into()) }
}

/// A review or notes for showing, with line breaks in place of the usual tags. Other tags stay, so this is no HTML.
pub fn without_markup(text: &str) -> String {
    let mut plain = text.to_owned();
    for (tags, replacement) in MARKUP {
        for tag in *tags {
            plain = plain.replace(tag, replacement);
        }
    }
    plain.trim().into()
}
