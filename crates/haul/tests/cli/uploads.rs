//! What the server says of an uploaded list that it refuses or has doubts about.

use haul_testkit::books::{self, isbn};
use haul_testkit::{Origin, Reply};

use crate::downloads::LOOPBACK;
use crate::server::*;

#[test]
fn advice_names_the_options_of_the_form_and_never_a_flag() {
    let library = books::open_library();
    let origin = Origin::answering(|_| Reply::new(200, "text")).start();
    let server = Server::start(&library, &LOOPBACK, &[]);
    let user = server.user("user");
    let [a, b] = ["/a.txt", "/b.txt"].map(|path| origin.url(path));
    let lists: [(Vec<u8>, &str); 10] = [
        ("one\ntwo".into(), "each row needs a whole URL"),
        ("id,note\n1,a".into(), "each row needs a whole URL"),
        (r#"[{"id": 1}]"#.into(), "each row needs a whole URL"),
        (format!("small_url,large_url\n{a},{b}").into(), "pick one with the option “URL column”"),
        (format!("url,image_url\n{a},{b}").into(), "set the option “URL column”"),
        (format!("a dog runs along the beach\t{a}").into(), "set the option “Name column” to 1"),
        (format!("{a} my notes").into(), "set the option “Format” to plain"),
        (a.encode_utf16().flat_map(u16::to_le_bytes).collect(), "set the option “Encoding” to utf-16le"),
        ([b"name,url\ncaf\xe9.txt,", a.as_bytes()].concat(), "in the option “Encoding”, as in windows-1252"),
        (isbn(0).into(), "belongs under Books"),
    ];
    for (list, advice) in lists {
        let reply = user.try_upload("/downloads", &list).1.to_string();
        assert!(reply.contains(advice) && !reply.contains("--"), "{advice}: {reply}");
    }
}

#[test]
fn only_a_list_of_the_other_kind_is_pointed_there() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let refusal = |path, list: &str| {
        let (status, problem) = user.try_upload(path, list.as_bytes());
        assert_eq!(status, 422, "{problem}");
        problem["detail"].as_str().unwrap().to_owned()
    };
    let url = library.url("/a.txt");
    assert!(refusal("/imports", &format!("name,url\na.txt,{url}")).contains("belongs under Files"));
    assert!(refusal("/downloads", &format!("Title,ISBN13\nEmma,{}", isbn(0))).contains("belongs under Books"));
    for path in ["/imports", "/downloads"] {
        assert!(!refusal(path, "some words\n1234567890123").contains("belongs"));
    }
}
