//! Tells an author's surname from the given names. The services give a name as one text.

use std::ops::RangeInclusive;

use super::words::{fold, run_together};

/// These begin a surname, as in Le Guin. In lower case, de, van and von do not: Beauvoir is filed under B.
const PARTICLES: &[&str] =
    &["Da", "De", "Del", "Della", "Der", "Des", "Di", "Du", "du", "La", "la", "Le", "le", "St", "Van", "Von"];
const SUFFIXES: &[&str] = &["jr", "sr", "ii", "iii", "iv", "phd", "md"];
/// From the CJK radicals to the Hangul syllables. In these scripts the surname is written first.
const EAST_ASIAN: RangeInclusive<char> = '\u{2e80}'..='\u{d7af}';

/// Each part is folded and run together.
pub(super) struct AuthorName {
    pub(super) surname: String,
    pub(super) given: Vec<String>,
}

fn plain(part: &str) -> String {
    run_together(&fold(part))
}

/// Whether a part is neither a suffix nor years of life.
fn is_name(part: &&str) -> bool {
    part.contains(char::is_alphabetic) && !SUFFIXES.contains(&&*plain(part))
}

fn names(text: &str) -> Vec<&str> {
    text.split(|c: char| c.is_whitespace() || c == '.').filter(is_name).collect()
}

impl AuthorName {
    fn new(surname: &[&str], given: &[&str]) -> Self {
        Self { surname: plain(&surname.concat()), given: given.iter().map(|name| plain(name)).collect() }
    }

    /// Reads `Ursula K. Le Guin` or `Le Guin, Ursula K.`. A remark in brackets is left out.
    pub(super) fn parse(name: &str) -> Self {
        let name = name.split_once('(').map_or(name, |(before, _)| before);
        let mut parts = name.split(',').filter(is_name).map(names);
        let first = parts.next().unwrap_or_else(|| vec![name]);
        if let Some(given) = parts.next() {
            return Self::new(&first, &given);
        }
        if name.starts_with(|c| EAST_ASIAN.contains(&c)) {
            return Self::new(&first, &[]);
        }
        let mut surname_start = first.len().saturating_sub(1);
        while surname_start > 1 && PARTICLES.contains(&first[surname_start - 1]) {
            surname_start -= 1;
        }
        let (given, surname) = first.split_at(surname_start);
        Self::new(surname, given)
    }

    /// The first letters of the given names, such as `jrr`.
    pub(super) fn initials(&self) -> String {
        self.given.iter().filter_map(|name| name.chars().next()).collect()
    }
}
