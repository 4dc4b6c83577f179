//! Spots a web page, such as a login or an error, that arrives in place of the file that a name promises.

/// Extensions under which HTML is no surprise.
const OF_PAGES: &[&str] = &[
    "html", "htm", "xhtml", "shtml", "xht", "php", "asp", "aspx", "jsp", "cgi", "cfm", "do", "action", "pl", "md",
    "tmpl", "tpl", "vue", "com", "org", "net",
];

/// Whether a file that begins with `start` is a web page although `name` says that it is something else.
pub fn is_misnamed_page(name: &str, start: &[u8]) -> bool {
    let start = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    let opens_with = |tag: &str| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
    let is_other = |extension: &str| {
        let is_extension = extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && extension.bytes().any(|byte| byte.is_ascii_alphabetic());
        is_extension && !OF_PAGES.iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    ["<!doctype html", "<html", "<head>"].into_iter().any(opens_with)
        && name.rsplit_once('.').is_some_and(|(_, extension)| is_other(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_page_under_another_kind_of_name_is_misnamed() {
        assert!(is_misnamed_page("data.tar.gz", b"\n <!DOCTYPE HTML><title>Sign in"));
        assert!(is_misnamed_page("a.xml", b"\xef\xbb\xbf<html lang=en>"));
        for name in ["index.HTML", "page", "v1.2", "a.b/c", "example.org"] {
            assert!(!is_misnamed_page(name, b"<html>"), "{name}");
        }
        assert!(!is_misnamed_page("a.xml", b"<?xml version"));
    }
}
