use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use super::*;

fn address(text: &str) -> Address {
    Address::parse(text).unwrap()
}

#[test]
fn a_host_is_its_scheme_name_and_port() {
    assert_eq!(address("HTTP://Example.org:80/a").host().as_str(), "http://example.org");
    assert_eq!(address("https://u:p@[::1]:8443/a").host().as_str(), "https://[::1]:8443");
}

#[test]
fn escapes_go_out_unchanged() {
    let target = address("http://a/x/y").follow(b"../b%2Fc%7e d\xe9?q=%2b+%3D#top").unwrap();
    assert_eq!(target.target(), "/b%2Fc%7e%20d%E9?q=%2b+%3D");
}

#[test]
fn a_query_goes_out_as_it_was_written() {
    let punctuation = ('!'..='~').filter(|letter| !"#\"<>".contains(*letter));
    let target = format!("/f?{}%27%7e", String::from_iter(punctuation));
    assert_eq!(address(&format!(" http://a{target}#it's?\n")).target(), target);
    assert_eq!(address("http://a/old?x='").follow(target.as_bytes()).unwrap().target(), target);
    assert_eq!(address("http://u:p@a/é?q='é <").as_sent(), "http://u:p@a/%C3%A9?q='%C3%A9%20%3C");
}

#[test]
fn an_apostrophe_is_escaped_in_the_identity_that_ledgers_store() {
    assert_eq!(address("http://a/f?q=it's").identity(), "http://a/f?q=it%27s");
    assert_eq!(address("http://a/f?q=it's&sig=1").identity_unnamed(), "http://a/f?q=it%27s");
    assert_eq!(address("http://a/f?q=it's"), address("http://a/f?q=it%27s"));
}

#[test]
fn an_upgrade_keeps_the_name_and_the_port() {
    let is_upgrade = |from, to| address(to).is_upgrade_of(&address(from));
    assert!(is_upgrade("http://u:p@a:80/f", "https://a/g"));
    assert!(is_upgrade("http://a:8080/", "https://a:8080/"));
    assert!(!is_upgrade("http://a/", "https://a:8443/"));
    assert!(!is_upgrade("http://a:8080/", "https://a/"));
    assert!(!is_upgrade("http://a/", "https://www.a/"));
    assert!(!is_upgrade("https://a/", "http://a/"));
}

#[test]
fn other_schemes_are_refused() {
    assert!(Address::parse("gopher://a/b").unwrap_err().to_string().contains("not gopher:"));
    assert!(Address::parse("example.org/b").unwrap_err().to_string().contains("must start with http"));
    assert!(address("http://a/").follow(b"file:///etc/passwd").is_err());
}

#[test]
fn a_fresh_signature_keeps_the_identity_and_a_page_number_does_not() {
    let identity = |text| address(text).identity().into_owned();
    assert_eq!(identity("http://a/f?v=2&X-Amz-Date=1&X-Amz-Signature=ab"), "http://a/f?v=2");
    assert_eq!(identity("http://user:pw@a/f?sig=1&se=2"), "http://a/f");
    assert_eq!(identity("http://a/f?page=2&st=1"), "http://a/f?page=2&st=1");
}

#[test]
fn secrets_are_not_shown() {
    assert_eq!(redact("https://me:p@ss@a/b@c?x=1&Token=t"), "https://***@a/b@c?x=1&Token=***");
    assert_eq!(redact("http://me:pa/ss@a/b"), "http://***@a/b");
    assert_eq!(redact("http://a:80/@me"), "http://a:80/@me");
    assert_eq!(redact("not a url"), "not a url");
}

#[test]
fn a_report_hides_secrets_and_keeps_what_names_the_file() {
    let url = "http://u:p@a/f?export=download&id=0123456789abcdef&AWSAccessKeyId=a&__token__=b&X-Oss-Signature=c";
    let expected =
        "http://***@a/f?export=download&id=0123456789abcdef&AWSAccessKeyId=***&__token__=***&X-Oss-Signature=***";
    assert_eq!(redact_for_report(url), expected);
    let cell = r#"ann@a.org: ["http://a/?sig=1","ftp://u:p@b/x;ftp://u:p@b/y"] why?key=no"#;
    let expected = r#"ann@a.org: ["http://a/?sig=***","ftp://***@b/x;ftp://***@b/y"] why?key=no"#;
    assert_eq!(redact_cell("note", cell), expected);
    assert_eq!([redact_cell("Token", "t"), redact_cell("key", "0001")], ["***", "0001"]);
}

#[test]
fn a_log_hides_what_could_be_a_secret_of_any_scheme() {
    let address = Address::parse("http://u:p@a.test/f?id=17&auth=x&PHPSESSID=y&k=0123456789abcdef&0123456789abcdef");
    assert_eq!(address.unwrap().to_string(), "http://***@a.test/f?id=17&auth=***&PHPSESSID=***&k=***&***");
}

#[test]
fn every_scheme_has_one_spelling_of_a_host() {
    for (written, host, port) in [
        ("FTP://A.test:21", "ftp://a.test", 21),
        ("ftps://u:p@A.test:990/f", "ftps://a.test", 990),
        ("sftp://Bücher.test/f", "sftp://xn--bcher-kva.test", 22),
        ("sftp://[::1]:2222/f", "sftp://[::1]:2222", 2222),
        ("S3://Old_Bucket", "s3://Old_Bucket", 443),
    ] {
        assert_eq!((address(written).host().as_str(), address(written).port()), (host, port));
    }
    assert_eq!(address("sftp://0x7f.1/f").server(), url::Host::<&str>::Ipv4([127, 0, 0, 1].into()));
    for bad in ["sftp:///f", "sftp:f", "s3://", "s3:b/k", "s3://key:secret@b/k", "s3://b:9000/k", "s3://../k"] {
        assert!(Address::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_path_on_ftp_is_bytes_and_has_no_query() {
    assert_eq!(*address("ftp://a/caf%e9 50%?.txt;TYPE=I#top").path_bytes(), *b"/caf\xe9 50%?.txt");
    assert_eq!(*address("ftp://a/%2Fetc/f").path_bytes(), *b"//etc/f");
    assert_eq!(*address("sftp://a").path_bytes(), *b"/");
    assert_eq!(address("sftp://a/%7E/b%2Bc"), address("sftp://a:22/~/b+c"));
    for bad in ["ftp://a/f%0D%0ADELE%20g", "ftps://u%0A:p@a/f", "ftp://a/f?%0a", "sftp://a/%00"] {
        assert!(Address::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_key_is_literal() {
    let keys = ["a b+c%20?token=d#e ", "../f", "f", "a/./b", "a/b", "a//b", "/a", "..", "..%00", "é\n\\", ""];
    let mut identities = std::collections::HashSet::new();
    for key in keys {
        let text = format!("s3://b/{key}");
        assert_eq!(address(&text).bucket_and_key(), Some(("b", key)));
        assert_eq!([address(&text).as_sent(), redact(&text)], [text.as_str(); 2]);
        assert!(identities.insert(address(&text).identity().into_owned()), "{key}");
    }
    assert_eq!(address("s3://b/a?/..").as_folder(), address("s3://b/a?/../"));
}

#[test]
fn an_escaped_name_keeps_its_bytes_and_reads_back() {
    for folder in ["http://u:p@a/d", "ftp://u:p@a/d", "ftps://u:p@a/d", "sftp://u:p@a/d"] {
        for byte in (1..=u8::MAX).filter(|byte| !b"/\r\n".contains(byte)) {
            let name = [&[byte][..], b"%2e;type=i", &[byte]].concat();
            let child = address(&format!("{folder}/{}", percent_encode(&name, NON_ALPHANUMERIC)));
            assert_eq!(*child.path_bytes(), [b"/d/", &name[..]].concat());
            assert_eq!(address(&child.as_sent()), child);
            assert!(child.has_login());
        }
    }
    assert!(Address::parse("ftp://a/a%0Ab").is_err() && Address::parse("sftp://a/a%0Ab").is_ok());
}

#[test]
fn a_redirect_may_lead_to_ftp_but_never_to_the_users_keys() {
    let page = address("http://a/");
    assert!(page.follow(b"ftp://a/f").is_ok());
    assert!(!page.follow(b"ftps://a/f").unwrap().is_upgrade_of(&page));
    assert!(page.follow(b"SFTP://a/f").is_err() && page.follow(b"s3://b/k").is_err());
}

#[test]
fn the_user_is_part_of_a_files_identity_on_ftp_and_the_password_is_not() {
    assert_eq!(address("sftp://ann:secret@a/~/f").identity(), "sftp://ann@a/~/f");
    assert_eq!(address("ftp://a/f").identity(), "ftp://a/f");
}
