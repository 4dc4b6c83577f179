//! Verdicts on openings, by what the item is called.

use super::*;
use crate::address::Address;

const PAGE: &str = "<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body></body></html>";
const XHTML: &str = "<?xml version=\"1.0\"?>\n<html xmlns=\"http://www.w3.org/1999/xhtml\"><body/></html>";
const LFS: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n";
const CERTAIN: Option<Suspicion> = Some(Suspicion::Certain);
const STRONG: Option<Suspicion> = Some(Suspicion::Strong);
const SLIGHT: Option<Suspicion> = Some(Suspicion::Slight);

/// A request for a path, and what the reply says.
#[derive(Clone, Copy, Default)]
struct Asked {
    host: Option<&'static str>,
    path: &'static str,
    name: Option<&'static str>,
    suggested: Option<&'static str>,
    target: Option<&'static str>,
    media_type: MediaType,
}

fn asked(path: &'static str) -> Asked {
    Asked { path, ..Asked::default() }
}

fn as_html(path: &'static str) -> Asked {
    Asked { media_type: MediaType::Html, ..asked(path) }
}

impl Asked {
    fn with<T>(self, look: impl FnOnce(&Expected<'_>) -> T) -> T {
        let listed = Address::parse(&format!("http://{}/{}", self.host.unwrap_or("a.test"), self.path)).unwrap();
        let target = self.target.map(|target| listed.follow(target.as_bytes()).unwrap());
        let names = ItemNames {
            name: self.name.unwrap_or(listed.url().path()),
            is_derived: self.name.is_none(),
            suggested: self.suggested,
            listed: &listed,
            target: target.as_ref(),
        };
        let label =
            BodyLabel { media_type: self.media_type, content_codings: vec![Coding::Gzip], ..Default::default() };
        look(&Expected::new(names, &label))
    }

    fn judge(self, bytes: &[u8], length: Option<u64>) -> Verdict {
        self.with(|expected| Opening { bytes, length }.judge(expected))
    }

    fn gets(self, file: impl AsRef<[u8]>) -> Option<Suspicion> {
        let file = file.as_ref();
        self.judge(file, Some(file.len() as u64)).impostor.map(|impostor| impostor.suspicion)
    }

    fn keeps_gzip(self) -> bool {
        let layers = Layers { count: 1, for_transfer: 0, innermost: Some(Coding::Gzip) };
        self.with(|expected| layers.unasked(expected) == 0)
    }
}

fn spellings_of_a_page() -> Vec<Vec<u8>> {
    let mut pages = Vec::from_iter(
        [
            PAGE,
            XHTML,
            "\u{feff}\u{feff}\r\n\t <HTML lang=en>",
            "<!-- a > b --><!--[if IE]><p><![endif]-->\n<!doctype\n html>",
            "<script>location='/x'</script>",
            "<META HTTP-EQUIV=refresh CONTENT=0>",
            "<br />\n<b>Fatal error</b>",
        ]
        .map(Vec::from),
    );
    for mark in ["", "\u{feff}"] {
        let units = || mark.encode_utf16().chain(PAGE.encode_utf16());
        pages.push(units().flat_map(u16::to_le_bytes).collect());
        pages.push(units().flat_map(u16::to_be_bytes).collect());
    }
    pages
}

#[test]
fn a_page_is_known_however_it_begins_and_wherever_its_first_piece_ends() {
    for page in spellings_of_a_page() {
        assert_eq!(asked("data.zip").gets(&page), CERTAIN, "{}", page.escape_ascii());
        for end in 0..page.len() {
            let verdict = asked("data.csv").judge(&page[..end], Some(1 << 20));
            assert!(verdict.is_page || verdict.wants_more, "{}", page[..end].escape_ascii());
        }
    }
}

#[test]
fn a_database_may_be_text_that_begins_with_a_tag() {
    assert_eq!(asked("book.html.db").gets("<div element=\"book\"><ttl>A book</ttl></div>"), None);
    assert_eq!(asked("book.html.db").gets(PAGE), CERTAIN);
}

#[test]
fn a_page_is_refused_under_the_name_of_another_kind_of_file() {
    for path in ["a.tar.gz", "A.PDF", "a.zip.001", "a.csv", "a.json", "a.xml", "a.bin", "wiki/File:Cat.jpg"] {
        assert_eq!(asked(path).gets(PAGE), CERTAIN, "{path}");
    }
    for path in ["a.txt", "a.xls", "install.sh", "static/app.js"] {
        assert_eq!(as_html(path).gets(PAGE), CERTAIN, "{path}");
    }
    assert_eq!(as_html("a.xml").gets(XHTML), CERTAIN);
    assert_eq!(as_html("a.csv").gets("<h1>Access denied</h1>\n"), CERTAIN);
    assert_eq!(as_html("a.zip").gets(format!("Notice: no session\n{PAGE}")), CERTAIN);
    assert_eq!(as_html("a.zip;jsessionid=1.node2").gets(PAGE), CERTAIN);
    assert_eq!(as_html("packages/index.json").gets(PAGE), CERTAIN);
    for name in ["a.zip", "a.csv", "a.xls"] {
        assert_eq!(Asked { name: Some(name), ..as_html("get.html") }.gets(PAGE), CERTAIN, "{name}");
    }
    assert_eq!(Asked { name: Some("a.zip"), ..asked("get.php") }.gets(PAGE), CERTAIN);
    assert_eq!(Asked { name: Some("first"), ..asked("a.zip") }.gets(PAGE), CERTAIN);
    assert_eq!(Asked { suggested: Some("a.zip"), ..asked("get.html") }.gets(PAGE), CERTAIN);
    assert_eq!(Asked { suggested: Some("login.html"), ..asked("a.zip") }.gets(PAGE), CERTAIN);
    assert_eq!(Asked { target: Some("/v2/a.zip"), ..asked("latest") }.gets(PAGE), CERTAIN);
}

#[test]
fn a_page_that_may_have_been_asked_for_is_not_refused() {
    for path in ["index.HTML", "a.html.gz"] {
        assert_eq!(as_html(path).gets(PAGE), None, "{path}");
    }
    for path in ["page", "v1.2", "a.b/c", "abs/2301.00001", "example.com", "a.php", "wiki/Node.js", "a.md", "a.vue"] {
        assert_eq!(as_html(path).gets(PAGE), SLIGHT, "{path}");
    }
    assert_eq!(Asked { name: Some("cat.html"), ..as_html("wiki/File:Cat.jpg") }.gets(PAGE), None);
    assert_eq!(Asked { name: Some("docs.rs"), host: Some("docs.rs"), ..as_html("") }.gets(PAGE), SLIGHT);
    assert_eq!(as_html("a.csv").gets("<b>first</b>,2\n"), SLIGHT);
    for name in ["page.txt", "page.xml", "page.dat"] {
        assert_eq!(Asked { name: Some(name), ..as_html("page.html") }.gets(PAGE), None, "{name}");
    }
    assert_eq!(as_html("wiki/Robots.txt").gets("<html><title>robots.txt - Wiki</title>"), STRONG);
    assert_eq!(as_html("people/jo.doe").gets(PAGE), STRONG);
    assert_eq!(as_html("someone/three.js").gets("<html><title>someone/Three.js: a library</title>"), STRONG);
    assert_eq!(asked("export.xls").gets(PAGE), STRONG);
    assert_eq!(Asked { suggested: Some("report.xls"), ..as_html("export") }.gets(PAGE), STRONG);
}

#[test]
fn a_file_that_merely_has_tags_is_the_file() {
    for (path, file) in [
        ("a.xml", XHTML),
        ("a.xml", "<?xml version=\"1.0\"?><!-- <html> --><feed><html/></feed>"),
        ("a.xml", "<meta><title>x</title></meta>"),
        ("a.svg", "<!DOCTYPE svg PUBLIC \"x\"><svg/>"),
        ("a.json", "{\"body\": \"<html>\"}"),
        ("a.csv", "<p>first</p>,2\n"),
        ("a.csv", "<htmlish>,2\n"),
        ("a.csv", ""),
        ("a.csv", "id,error message\n"),
        ("a.csv", "error\n1\n"),
        ("a.json", "{\"error\": null, \"data\": \"x\"}"),
        ("a.json", "{\"name\": \"error\"}"),
        ("a.pdf", "%PDF-1.1\n1 0 obj (an error report)"),
        ("a.xsl", "<html xmlns:xsl=\"http://www.w3.org/1999/XSL/Transform\"/>"),
        ("a.md", "<p align=center>"),
        ("a.jinja", PAGE),
        ("a.js", PAGE),
    ] {
        assert_eq!(asked(path).gets(file), None, "{path}: {file}");
    }
    assert_eq!(as_html("a.zip").gets(b"PK\x03\x04<html>"), None);
}

#[test]
fn a_page_behind_a_redirect_to_a_sign_in_is_refused_under_any_name() {
    let led = |path, target| Asked { target: Some(target), ..as_html(path) }.gets(PAGE);
    for target in ["/login", "/users/sign_in", "/Login.aspx?to=1", "/oauth2/authorize?id=1", "http://sso.b.test/"] {
        assert_eq!(led("files/17", target), CERTAIN, "{target}");
    }
    for target in ["/login", "/site/login/index.php", "/login/form", "/v3/signin/identifier?to=1"] {
        assert_eq!(led("page.html", target), CERTAIN, "{target}");
    }
    assert_eq!(led("docs/auth", "/docs/auth/?lang=en"), SLIGHT);
    assert_eq!(led("help", "/help/login/errors.html"), SLIGHT);
    for (path, target) in [("old", "/new"), ("login", "/login/"), ("a", "/docs/auth"), ("a", "/how-to-login")] {
        assert_eq!(led(path, target), SLIGHT, "{target}");
    }
}

#[test]
fn pointers_messages_and_nothing_are_suspected() {
    for (path, file) in [
        ("weights", LFS),
        ("a.csv", LFS),
        ("a.nii.gz", "../../.git/annex/objects/Zx/MD5E-s9--ab.nii.gz"),
        ("a.tsv", "/annex/objects/MD5E-s9--ab.tsv\n"),
        ("a.zip", ""),
        ("a.zip", "{\"status\": \"queued\"}"),
        ("a.pdf", "File not found.\n"),
        ("a.csv", "<?xml version=\"1.0\"?><Error><Code>AccessDenied</Code></Error>"),
    ] {
        assert_eq!(asked(path).gets(file), STRONG, "{path}: {file}");
        assert!(asked(path).judge(file.as_bytes(), None).wants_more, "{path}: {file}");
    }
}

#[test]
fn a_doubtful_message_replaces_only_its_like() {
    for (path, good, message) in [
        ("a.zip", "PK\x03\x04", "Please wait while we prepare it"),
        ("a.csv", "a,b\n1,2\n", "Your session has expired, please log in.\n"),
        ("a.json", "[1, 2]", "{ \"error\": \"no session\" }"),
        ("a.json", "{\"a\": 1}", "Unauthorized"),
    ] {
        assert_eq!(asked(path).gets(message), SLIGHT, "{message}");
        for end in 0..message.len() {
            assert!(asked(path).judge(&message.as_bytes()[..end], None).wants_more, "{}", &message[..end]);
        }
        let keeps = |file: &str, suspicion| {
            let saved = Opening { bytes: file.as_bytes(), length: Some(file.len() as u64) };
            asked(path).with(|expected| saved.is_worth_keeping(expected, suspicion))
        };
        assert!(keeps(good, Suspicion::Slight) && keeps(message, Suspicion::Strong), "{message}");
        assert!(!keeps(message, Suspicion::Slight), "{message}");
    }
}

#[test]
fn a_title_is_told_as_safe_text() {
    let page = b"<html><TITLE lang=en>\n Q&amp;A \x1b[2J\n here</TITLE>";
    let impostor = asked("a.zip").judge(page, None).impostor.unwrap();
    let message = impostor.cause(&Address::parse("http://ann:secret@b.test/").unwrap()).to_string();
    assert!(message.starts_with("b.test sent a web page titled `Q&A \\u{1b}[2J here`"), "{message}");
}

#[test]
fn only_a_file_that_is_gzip_by_its_nature_stays_so() {
    let typed = |path| Asked { media_type: MediaType::Compressed(Coding::Gzip), ..asked(path) };
    let led = |path| Asked { target: Some("/store/a.json.gz"), ..asked(path) };
    let kept = [asked("a.tar.gz"), asked("a.TGZ"), asked("a.svgz"), asked("get?f=a.tar.gz"), typed("get"), led("get")];
    let renamed = [Asked { name: Some("first"), ..asked("a.gz") }, Asked { suggested: Some("a.gz"), ..asked("get") }];
    let buried =
        ["get?f=a.gz&v=1", "a.tar.gz/download", "a.tar.gz;jsessionid=1", "a;b=c.gz", "a.unitypackage"].map(asked);
    for item in kept.into_iter().chain(renamed).chain(buried).chain([typed("a.apk")]) {
        assert!(item.keeps_gzip(), "{}", item.path);
    }
    for item in [asked("a.json"), asked("a.tar"), asked("get"), asked("a.zst"), typed("a.json"), led("a.json")] {
        assert!(!item.keeps_gzip(), "{}", item.path);
    }
}
