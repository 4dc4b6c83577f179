//! Spots a web page, such as a login or an error, that arrives in place of the file that a name promises.

/// Extensions under which HTML is no surprise.
const PAGE_EXTENSIONS: &[&str] = &[
    "html", "htm", "xhtml", "shtml", "xht", "php", "asp", "aspx", "jsp", "cgi", "cfm", "do", "action", "pl", "md",
    "tmpl", "tpl", "vue", "com", "org", "net",
];

const OPENING_TAGS: [&[u8]; 3] = [b"<!doctype html", b"<html", b"<head>"];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Whether a file that begins with `start` is a web page although `name` says that it is something else.
pub fn is_misnamed_page(name: &str, start: &[u8]) -> bool {
    is_page(start) && names_other_type(name)
}

fn is_page(start: &[u8]) -> bool {
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    OPENING_TAGS.iter().any(|tag| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag)))
}

fn names_other_type(name: &str) -> bool {
    let Some((_, extension)) = name.rsplit_once('.') else { return false };
    // The `2` of `v1.2` is no extension.
    let is_extension = extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && extension.bytes().any(|byte| byte.is_ascii_alphabetic());
    is_extension && !PAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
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
