//! Which column is what, templates over columns, and patterns in URLs.

use haul_lists::pattern::Pattern;

use super::*;

fn templated(text: &str, url: &str) -> Vec<String> {
    read_with_template(text, url).brief()
}

#[test]
fn ids_stay_text_in_every_format() {
    let texts = [
        "title,isbn\nA,0306406152\n",
        "Books of 2026\n\nTitle;ISBN\nA;=\"0306406152\"\n",
        "0306406152\n",
        "ISBN\r\n 0306406152 \r\n",
        "[{\"isbn\": \"0306406152\"}]",
        "[\"0306406152\"]",
    ];
    for text in texts {
        assert_eq!(templated(text, "http://h/{isbn}"), [" <- http://h/0306406152"], "{text}");
    }
    assert_eq!(
        templated("{\"id\": 123456789012345678901234567890}", "http://h/{id}"),
        [" <- http://h/123456789012345678901234567890"]
    );
    assert_eq!(templated("a\t1\nb\t2\n", "http://h/{2}/{}"), [" <- http://h/1/a", " <- http://h/2/b"]);
    assert_eq!(templated("id\n1\n2\n", "http://h/{}"), [" <- http://h/1", " <- http://h/2"]);
}

#[test]
fn a_cell_cannot_change_the_shape_of_its_url() {
    let brief = templated("id,q\n10.1/a?b#c,x&y=/\n../up,1\n,1\n9.78031E+12,1\n", "http://h/{id}?q={q}");
    assert_eq!(brief[0], " <- http://h/10.1/a%3Fb%23c?q=x%26y%3D%2F");
    assert!(
        brief[1].contains("leaves the URL's path") && brief[2].contains("is empty") && brief[3].contains("rounded"),
        "{brief:?}"
    );
}

#[test]
fn a_column_that_is_not_there_is_refused_with_those_that_are() {
    assert_eq!(
        templated("title,id\nA,1\n", "http://h/{isbn}"),
        ["l: there is no column `isbn`; the columns are title, id"]
    );
}

#[test]
fn several_columns_of_urls_need_a_choice_unless_a_heading_makes_it() {
    let rows = format!("\n{A},http://h.test/b\n");
    assert!(read("l", format!("small_url,large_url{rows}")).error.unwrap().contains("--url-column"));
    assert_eq!(read("l", format!("page_url,url{rows}")).items[0].url, "http://h.test/b");
    for column in ["Large URL", "2"] {
        let options = Options { url_column: Some(column.into()), ..Options::default() };
        assert_eq!(
            read_as(ListSource::new("l"), format!("small_url,large_url{rows}"), &options).items[0].url,
            "http://h.test/b"
        );
    }
}

#[test]
fn checksums_are_found_by_heading_or_content_and_the_rest_travels() {
    let hex = "a".repeat(64);
    let checksum = |text: String| read("l", text).items[0].checksum.as_ref().map(ToString::to_string);
    assert_eq!(checksum(format!("url,BLAKE3\n{A},{hex}")), Some(format!("blake3:{hex}")));
    assert_eq!(checksum(format!("url,md5,SHA-256\n{A},{},{hex}", &hex[..32])), Some(format!("sha256:{hex}")));
    assert_eq!(checksum(format!("f,{A},{}", &hex[..40])), Some(format!("sha1:{}", &hex[..40])));

    let item = &read("l", format!("url,caption,hash\n{A},See example.org,-77123")).items[0];
    assert_eq!((&item.name, &item.checksum), (&None, &None));
    assert_eq!(item.columns, [("caption".into(), "See example.org".into()), ("hash".into(), "-77123".into())]);
}

#[test]
fn patterns_count_up_and_leave_other_brackets_alone() {
    let urls = |pattern| Pattern::parse(pattern).unwrap().expand().map(|url| url.0).collect::<Vec<_>>();
    assert_eq!(urls("/{a,}[09-10]"), ["/a09", "/a10", "/09", "/10"]);
    assert_eq!(urls("/[x-z:2][9-10]"), ["/x9", "/x10", "/z9", "/z10"]);
    for plain in ["http://[::1]:80/a[]=1&b[c]=2", "/{id}/{\"a\":1,\"b\":2}", "/[1-", "/[2024-01-01]"] {
        assert_eq!(urls(plain), [plain]);
    }
    assert!(Pattern::parse("/[9-1]").is_err() && Pattern::parse("/[0-18446744073709551615]").is_err());
}

#[test]
fn a_malformed_checksum_fails_its_row_and_leaves_the_others_checked() {
    let hex = "a".repeat(32);
    let read = read("l", format!("a.txt,{A},{hex}\nb.txt,{A},{}\n", &hex[1..]));
    assert!(read.items[0].checksum.is_some() && read.items[1].problem.is_some());
}

#[test]
fn a_heading_that_only_ends_in_url_does_not_settle_the_column() {
    assert!(read("l", format!("image,license_url\n{A},http://h.test/by-sa\n")).error.unwrap().contains("--url-column"));
}

#[test]
fn an_array_of_urls_is_one_file_only_under_one_name() {
    let read = read(
        "l",
        format!("{{\"urls\": [\"{A}\", \"{B}\"], \"n\": NaN}}\n{{\"urls\": [\"{A}\", \"{B}\"], \"name\": \"f\"}}\n"),
    );
    assert_eq!(read.brief(), [format!(" <- {A}"), format!(" <- {B}"), format!("f <- {A}")]);
    assert_eq!(read.items[2].mirrors, [B]);
}

#[test]
fn a_first_id_without_digits_is_no_header() {
    assert_eq!(templated("requests\nboto3\n", "http://h/{}"), [" <- http://h/requests", " <- http://h/boto3"]);
    assert_eq!(templated("id\nrequests\n", "http://h/{}"), [" <- http://h/requests"]);
}

#[test]
fn a_column_given_by_number_is_used_whatever_the_separator_and_the_header() {
    let page = "http://h.test/page";
    for separator in [",", ", ", ";", "|", "\t", " "] {
        for header in [String::new(), format!("Seite{separator}Datei\n")] {
            let text = format!("{header}{page}{separator}{A}\n{page}{separator}{A}\n");
            for (number, url) in [("1", page), ("2", A)] {
                let read = read_column(&text, number);
                assert_eq!(read.brief(), [format!(" <- {url}"), format!(" <- {url}")], "{number} of {text:?}");
                assert!(read.items[0].mirrors.is_empty(), "{text:?}");
            }
        }
    }
    assert_eq!(read_column("Name,Ort\na.xml,h.test/a\n", "2").brief(), ["a.xml <- https://h.test/a"]);

    let names = Options { name_column: Some("2".into()), ..Options::default() };
    assert_eq!(
        read_as(ListSource::new("l"), format!("{page},report\n"), &names).brief(),
        [format!("report <- {page}")]
    );
}

#[test]
fn a_column_number_leaves_a_list_of_bare_urls_whole_and_says_if_it_does_not_apply() {
    let first = read_column(format!("{B}\n"), "1");
    assert_eq!((first.brief(), first.warnings), (vec![format!(" <- {B}")], vec![]));
    let second = read_column(format!("{B}\n"), "2");
    assert_eq!(second.brief(), [format!(" <- {B}")]);
    assert!(second.warns_of("no column 2"), "{second:?}");
}
