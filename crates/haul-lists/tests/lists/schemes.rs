//! URLs of FTP, SFTP and buckets, in every format and beside those of HTTP.

use super::*;

const URLS: [&str; 4] = ["ftp://h.test/a.gz", "FTPS://h.test/a.gz", "sftp://ann@h.test/~/a.gz", "s3://b/a.gz"];

#[test]
fn every_format_takes_every_scheme() {
    for url in URLS {
        for list in [
            format!("name,url\nf.gz,{url}\n"),
            format!("Files\n\nf.gz;{url}\n"),
            format!("{url} f.gz\n"),
            format!("f.gz\t{url}\n"),
            format!("{url}\n out=f.gz\n"),
            format!("[{{\"name\": \"f.gz\", \"url\": \"{url}\"}}]"),
            format!("wget -O f.gz {url}\n"),
            format!("url = \"{url}\"\noutput = \"f.gz\"\n"),
            format!("<metalink><file name='f.gz'><url>rsync://h.test/a</url><url>{url}</url></file></metalink>"),
        ] {
            assert_eq!(read("l", &list).brief(), [format!("f.gz <- {url}")], "{list}");
        }
    }
}

#[test]
fn a_column_of_http_wins_over_the_same_files_by_other_protocols() {
    for url in URLS {
        let table = read("l", format!("url,https_url\n{url},{A}\n"));
        assert_eq!(table.brief(), [format!(" <- {A}")]);
        assert!(table.warns_of("--url-column"));
        assert_eq!(read("l", format!("{url},{A}\n")).brief(), [format!(" <- {A}")]);
        assert_eq!(read_column(format!("a,b\n{url},{A}\n"), "a").brief(), [format!(" <- {url}")]);
        assert_eq!(read("l", format!("fastq_ftp\turl\nh.test/a.gz\t{url}\n")).brief(), [" <- https://h.test/a.gz"]);
    }
}

#[test]
fn a_page_a_stray_link_or_a_mirror_by_http_does_not_win() {
    let url = URLS[0];
    assert_eq!(read("l", format!("url,license\n{url},https://h.test/by/4.0/\n")).brief(), [format!(" <- {url}")]);
    assert_eq!(read("l", format!("url,note\n{url},{A}\n{url},\n{url},\n")).brief(), vec![format!(" <- {url}"); 3]);
    let item = &read("l", format!("url,mirrors\n{url},{A} s3://b/a.gz\n")).items[0];
    assert_eq!(item.url, url);
    assert_eq!(item.mirrors, [A, "s3://b/a.gz"]);
}

#[test]
fn a_key_stays_literal() {
    let with_hash = format!("s3://b/a.gz#md5={}", "1".repeat(32));
    let list = read("l", format!("s3://b/track #1.mp3\ns3://b/a+b%20.gz # a comment\n{with_hash}\n"));
    assert_eq!(list.brief(), ["s3://b/track #1.mp3", "s3://b/a+b%20.gz", &with_hash].map(|url| format!(" <- {url}")));
    assert_eq!(read_with_template("id\na é+#\n", "s3://b/{id}.gz").brief(), [" <- s3://b/a é+#.gz"]);
    assert_eq!(read_with_template("id\na #\n", "ftp://h.test/{id}.gz").brief(), [" <- ftp://h.test/a%20%23.gz"]);
}
