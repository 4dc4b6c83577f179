//! `X-Robots-Tag`, by which a site asks that a file be kept out of indexes and training sets.
//!
//! No RFC defines it. Each line is a list of directives, and `AGENT:` limits those after it to one program.

use http::HeaderMap;

const HEADER: &str = "x-robots-tag";
/// The search engines define `none` as `noindex, nofollow`.
const OPT_OUTS: [&str; 5] = ["noai", "noimageai", "noindex", "noimageindex", "none"];
/// These have a colon and a value after them, and so look like an agent.
const DIRECTIVES_WITH_VALUE: [&str; 4] = ["unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"];
const OWN_AGENTS: [&str; 2] = ["haul", "*"];

/// The first directive that opts a reply's file out, among those for haul or for every program.
pub fn opt_out(headers: &HeaderMap) -> Option<&'static str> {
    headers.get_all(HEADER).into_iter().find_map(|line| opt_out_in_line(&String::from_utf8_lossy(line.as_bytes())))
}

fn find(words: &[&'static str], word: &str) -> Option<&'static str> {
    words.iter().copied().find(|known| word.eq_ignore_ascii_case(known))
}

fn opt_out_in_line(line: &str) -> Option<&'static str> {
    let mut is_for_haul = true;
    for member in line.split([',', ';']) {
        let mut rest = member;
        loop {
            let (text, after_colon) = rest.split_once(':').map_or((rest, None), |(text, after)| (text, Some(after)));
            let mut words = text.split([' ', '\t', '"', '\'']).filter(|word| !word.is_empty());
            let key = after_colon.and_then(|_| words.next_back());
            if is_for_haul && let Some(directive) = words.find_map(|word| find(&OPT_OUTS, word)) {
                return Some(directive);
            }
            // A date may have a comma in it, and then its time of day comes here.
            let is_agent = |key: &&str| {
                find(&DIRECTIVES_WITH_VALUE, key).is_none() && !key.starts_with(|first: char| first.is_ascii_digit())
            };
            let (Some(agent), Some(directives)) = (key.filter(is_agent), after_colon) else { break };
            is_for_haul = find(&OWN_AGENTS, agent).is_some();
            rest = directives;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::headers;

    fn read(values: &[&str]) -> Option<&'static str> {
        let lines = Vec::from_iter(values.iter().map(|value| format!("X-Robots-Tag: {value}")));
        opt_out(&headers(&Vec::from_iter(lines.iter().map(String::as_str))))
    }

    #[test]
    fn an_opt_out_is_found_however_it_is_written() {
        let cases: [(&[&str], &str); 11] = [
            (&["noarchive, NoAI"], "noai"),
            (&["nofollow", "NOIMAGEINDEX"], "noimageindex"),
            (&["nofollow noimageai"], "noimageai"),
            (&["nofollow;\"noindex\""], "noindex"),
            (&["none"], "none"),
            (&["Haul: nofollow, noai"], "noai"),
            (&["otherbot: noindex, * : noai"], "noai"),
            (&["otherbot: noindex", "noai"], "noai"),
            (&["unavailable_after: Friday, 25-Jun-10 15:00:00 PST, noai"], "noai"),
            (&["max-snippet:20, noindex"], "noindex"),
            (&["café, noai"], "noai"),
        ];
        for (values, directive) in cases {
            assert_eq!(read(values), Some(directive), "{values:?}");
        }
    }

    #[test]
    fn other_directives_and_those_for_other_programs_are_no_opt_out() {
        for value in [
            "",
            "all, nofollow, noarchive",
            "noaix, index",
            "otherbot: nofollow, noindex",
            "otherbot: unavailable_after: 25 Jun 2010 15:00:00 PST, noindex",
            "max-image-preview: none",
            "unavailable_after: 2010-06-25T15:00:00Z",
        ] {
            assert_eq!(read(&[value]), None, "{value}");
        }
    }
}
