//! What an account may be called, and which spellings are the same name.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::error::{Error, Result};

const MAX_CHARS: usize = 64;
/// A name that someone tries to sign in with is cut to this length before it is stored.
const MAX_FOLDED_CHARS: usize = 100;
/// What keyboards and word processors write for an apostrophe, with the ʻokina and the Hebrew and Armenian ones.
const APOSTROPHES: &str = "'’‘ʼʻ´`׳՚＇";
/// With the hyphen, the non-breaking one, the en dash, and the Hebrew and Japanese ones.
const HYPHENS: &str = "-\u{2010}\u{2011}\u{2013}־゠";
/// The signs of logins and addresses, and those that stand within names in Catalan, Chinese, Japanese, Hebrew, Tibetan
/// and Ethiopic.
const SIGNS: &str = " .,_@+·‧・･״་፡";
/// Persian, Mongolian and Indic scripts need these to shape their letters, but people often leave them out.
const JOINERS: &str = "\u{200c}\u{200d}\u{180e}";
/// These come along unseen when a name is copied from a page.
const STRAY_MARKS: &str = "\u{ad}\u{200b}\u{200e}\u{200f}\u{61c}\u{feff}";

/// The name as it is stored and shown: composed (NFC), with plain spaces, and none at its ends.
pub(crate) fn normalised(name: &str) -> String {
    let with_plain_space = |c: char| if c.is_whitespace() && !c.is_control() { ' ' } else { c };
    let visible = name.chars().filter(|&c| !STRAY_MARKS.contains(c));
    String::from_iter(visible.map(with_plain_space).nfc()).trim().into()
}

/// What all spellings of a name have in common, whatever their letter case, width, spacing and kind of apostrophe.
/// Accents count, so José and Jose are two names.
pub(crate) fn folded(name: &str) -> String {
    let with_plain_sign = |c: char| match c {
        _ if APOSTROPHES.contains(c) => '\'',
        _ if HYPHENS.contains(c) => '-',
        _ => c,
    };
    let name = normalised(name);
    let plain = name.chars().filter(|&c| !JOINERS.contains(c)).map(with_plain_sign);
    let lower_case = String::from_iter(plain.nfkc()).to_lowercase();
    Vec::from_iter(lower_case.split_whitespace()).join(" ").nfc().take(MAX_FOLDED_CHARS).collect()
}

/// What haul 0.1.0 stored in place of [`folded`].
pub(crate) fn folded_by_first_release(name: &str) -> String {
    name.trim().to_lowercase().chars().take(MAX_FOLDED_CHARS).collect()
}

/// Refuses a name that cannot be an account's.
pub(crate) fn check(name: &str) -> Result<()> {
    let name = normalised(name);
    let is_visible = |c: char| c.is_alphanumeric() || [APOSTROPHES, HYPHENS, SIGNS].iter().any(|set| set.contains(c));
    let is_allowed = |c: char| is_visible(c) || is_combining_mark(c) || JOINERS.contains(c);
    let why = if let Some(refused) = name.chars().find(|&c| !is_allowed(c)) {
        let refused = haul_core::text::printable(&refused.to_string()).into_owned();
        format!("A name cannot have “{refused}” in it. Use letters of any script, digits, spaces and . , - _ @ + '")
    } else if !name.chars().any(|c| c != ' ' && is_visible(c)) {
        "Enter a name.".into()
    } else if name.chars().count() > MAX_CHARS {
        format!("A name has at most {MAX_CHARS} characters.")
    } else {
        return Ok(());
    };
    Err(Error::Refused(why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_any_script_are_allowed() {
        let names = "लक्ष्मी;O’Neil;Jose\u{301};Nguyễn Thị Minh;முருகன்;น้ำผึ้ง;مُحَمَّد;علی\u{200c}رضا;ג׳ורג׳;山田\u{3000}太郎;\
                     ジョン・スミス;བསྟན་འཛིན;Gal·la;Keʻala;King, Jr.;ci+bot@example.org";
        for name in names.split(';') {
            assert!(check(name).is_ok(), "{name}");
        }
    }

    #[test]
    fn markup_controls_and_names_that_cannot_be_seen_are_refused() {
        for name in ["", " ", "\u{200d} \u{200d}", "\u{301}", "<b>", "a/b", "a\nb", "a\u{202e}b", &"é".repeat(65)] {
            assert!(check(name).is_err(), "{name:?}");
        }
        assert!(check(&"e\u{301}".repeat(64)).is_ok());
    }

    #[test]
    fn spellings_of_one_name_fold_alike() {
        let spellings = [
            ("José", "JOSE\u{301}"),
            ("O’Neil", "o'neil"),
            ("Mary Ann", " mary\u{a0} ann\u{200e}"),
            ("Jean\u{2011}Luc", "jean-luc"),
            ("Ｋｅｎ", "ken"),
            ("علی\u{200c}رضا", "علیرضا"),
        ];
        for (one, other) in spellings {
            assert_eq!(folded(one), folded(other));
        }
        assert_ne!(folded("José"), folded("Jose"));
        assert_eq!(normalised(" Jose\u{301} O’Neil "), "José O’Neil");
    }
}
