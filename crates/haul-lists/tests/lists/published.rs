//! Lists in the layouts that data sets and other programs publish, and their look-alikes that must stay as they are.

use serde_json::json;

use super::spellings::assert_all_give;
use super::*;

const MD5: &str = "0cc175b9c0f1b6a831c399e269772661";
const MD5_BASE64: &str = "DMF1ucDxtqgxw5niaXcmYQ==";
const OTHER_MD5: &str = "92eb5ffee6ae2fec3ad71c777531578f";

#[test]
fn the_arrays_that_tell_of_a_data_set_are_not_its_rows() {
    let licenses = json!([{"id": 1, "name": "CC", "url": "http://h.test/cc/"}]);
    let coco = |image| {
        json!({"info": {"url": A}, "licenses": licenses, "images": [image], "annotations": [{"id": 7}]}).to_string()
    };
    assert_eq!(read("l", coco(json!({"file_name": "f", "url": A}))).brief(), [format!("f <- {A}")]);

    let two = coco(json!({"file_name": "f", "coco_url": A, "flickr_url": B}));
    assert!(read("l", &two).error.unwrap().contains("(coco_url, flickr_url); pick one with --url-column"));
    assert_eq!(read_column(&two, "flickr_url").brief(), [format!("f <- {B}")]);
    assert!(read_column(&two, "typo").error.unwrap().contains("the columns are file_name, coco_url"));

    let none = coco(json!({"id": 3}));
    assert!(read("l", &none).error.unwrap().contains("--template"));
    assert_eq!(read_with_template(&none, "http://h/{id}").brief(), [" <- http://h/3"]);
    assert_eq!(read("l", json!({"licenses": licenses}).to_string()).brief(), ["CC <- http://h.test/cc/"]);
}

#[test]
fn annotations_and_portraits_that_are_files_are_rows() {
    let text = json!({"authors": [{"url": A}], "creators": [{"url": "http://h.test/"}], "annotations": [{"url": B}]});
    let read = read("l", text.to_string());
    assert_eq!(read.brief(), [A, B].map(|url| format!(" <- {url}")));
    assert!(read.warns_of("were left out"));
    let ids = json!({"images": [{"id": 1}], "annotations": [{"id": 2, "mask": 3}]}).to_string();
    assert_eq!(read_with_template(&ids, "http://h/{mask}").brief(), [" <- http://h/3"]);
}

#[test]
fn sentences_beside_urls_are_captions_and_a_few_words_are_names() {
    let captions = read("l", format!("a dog asleep on a sofa\t{A}\nrain , seen from a bus .\t{B}\n"));
    assert_eq!(captions.brief(), [format!(" <- {A}"), format!(" <- {B}")]);
    assert_eq!(captions.items[0].columns, [("caption".into(), "a dog asleep on a sofa".into())]);
    assert!(captions.warns_of("--name-column 1"));
    for name in ["Annual Report 2024 Final", "my notes", "a dog asleep on a sofa.jpg"] {
        assert_eq!(read("l", format!("{name}\t{A}\n")).brief(), [format!("{name} <- {A}")]);
    }
}

#[test]
fn a_second_column_that_could_be_meant_is_named() {
    let page = "http://h.test/item/1";
    assert!(read("l", format!("url,image_url\n{page},{A}\n")).warns_of("(image_url), pass --url-column"));
    assert!(read("l", format!("url,page_url\n{A},{page}\n")).warnings.is_empty());
}

#[test]
fn several_files_in_a_row_each_get_their_checksum() {
    let urls = ["https://ftp.h.test/1.gz", "https://ftp.h.test/2.gz"];
    let texts = [
        format!(
            "run\tfastq_md5\tfastq_ftp\tsubmitted_md5\nR\t{MD5};{OTHER_MD5}\tftp.h.test/1.gz;ftp.h.test/2.gz\t{MD5}\n"
        ),
        format!("url,md5\n\"{}\",\"{MD5}, {OTHER_MD5}\"\n", urls.join(", ")),
        json!([{"urls": urls, "md5": [MD5, OTHER_MD5]}]).to_string(),
    ];
    for text in texts {
        let read = read("l", &text);
        assert_eq!(read.brief(), urls.map(|url| format!(" <- {url}")), "{text}");
        assert_eq!(read.sums(), [MD5, OTHER_MD5].map(|hex| format!("md5:{hex}")));
    }
    let uneven = read("l", format!("url\tmd5\n{A};{A}\t{MD5}\n{B}\t{MD5}\n"));
    assert_eq!(uneven.brief(), ["2: the row has 2 URLs, but not a checksum for each".into(), format!(" <- {B}")]);
}

#[test]
fn a_manifest_gives_names_and_checksums_for_a_template() {
    let texts = [
        format!("sub/a 1.jpg {MD5}\n"),
        format!("sub/a 1.jpg md5:{MD5}\n"),
        format!("MD5 (sub/a 1.jpg) = {MD5}\n"),
        format!("sub/a 1.jpg 1234 {MD5}\n"),
    ];
    let manifests = texts.iter().map(|text| read_with_template(text, "http://h/{1}"));
    for read in manifests.chain([read_with_template(&format!("{MD5} *./sub/a 1.jpg\n"), "http://h/{2}")]) {
        assert_eq!(
            (read.brief(), read.sums()),
            (vec!["sub/a 1.jpg <- http://h/sub/a%201.jpg".into()], vec![format!("md5:{MD5}")])
        );
    }
    for (text, url) in
        [(format!("README {MD5}\n"), "http://h/{1}"), (json!({"a.jpg": MD5}).to_string(), "http://h/{name}")]
    {
        assert_eq!(read_with_template(&text, url).sums(), [format!("md5:{MD5}")]);
    }
    assert_eq!(read_with_template(&format!("17,{MD5}\n"), "http://h/{1}").sums(), [""]);
}

#[test]
fn apt_gives_a_url_a_name_a_size_and_perhaps_a_checksum() {
    let text = format!(
        "Reading package lists...\nNeed to get 1,234 kB of archives.\n'{A}' a_1%3a2_all.deb 12 MD5Sum:{MD5}\n'{A}' b_2_all.deb 34 \n"
    );
    let read = read("l", text);
    assert_eq!(read.brief(), [format!("a_1%3a2_all.deb <- {A}"), format!("b_2_all.deb <- {A}")]);
    assert_eq!(read.sums(), [format!("md5:{MD5}"), String::new()]);
}

#[test]
fn a_header_may_stand_behind_a_hash_mark() {
    let rows = format!("scan.tif\tcafé 1.xml\t{A}\nscan.tif\tsub/b.jpg\t{B}\n");
    let texts = [
        format!("# source\tfilename\turl\n{rows}"),
        format!("## See {A}\n# source\tfilename\turl\n# ----\n{rows}"),
        format!("# about, url\nsource\tfilename\turl\n{rows}"),
    ];
    assert_all_give(&texts, &named());
    assert_eq!(read("l", format!("# id, url\n17,{A}\n")).brief(), [format!("17 <- {A}")]);
    assert_eq!(read("l", format!("# url, one a line\n{A}\n")).brief(), [format!(" <- {A}")]);
}

#[test]
fn a_checksum_is_found_in_a_fragment_in_an_object_and_in_base64() {
    let texts = [
        format!("@EXPLICIT\n{A}#{MD5}\n"),
        format!("url,id\n{A}#egg=a&md5={MD5},1\n"),
        format!("url,md5\n{A},{MD5_BASE64}\n"),
        format!("OriginalURL,OriginalMD5\n{A},{MD5_BASE64}\n"),
        json!({"url": A, "integrity": format!("md5-{MD5_BASE64}")}).to_string(),
        json!({"url": A, "hashes": {"etag": "x", "md5": MD5}}).to_string(),
        json!([{"url": A, "checksums": [{"type": "etag", "checksum": "x"}, {"type": "MD5", "checksum": MD5}]}])
            .to_string(),
        json!([{"id": 1, "file": {"url": A, "md5": MD5}}]).to_string(),
    ];
    for text in texts {
        let read = read("l", &text);
        assert_eq!((read.brief(), read.sums()), (vec![format!(" <- {A}")], vec![format!("md5:{MD5}")]), "{text}");
    }
    let anchored = ["a.html", "page", "a.jpg", "app.js"].map(|name| format!("http://h.test/{name}#{MD5}"));
    for url in anchored.into_iter().chain([format!("{A}#page=2")]) {
        let read = read("l", &url);
        assert_eq!((&read.items[0].url, read.sums()), (&url, vec![String::new()]));
    }
    assert_eq!(read("l", format!("url,hash\n{A},{MD5_BASE64}\n")).sums(), [""]);
}

#[test]
fn a_url_inside_an_object_counts_if_the_rows_have_no_other_or_it_is_asked_for() {
    let rows = json!([{"url": A, "by": {"url": B}}, {"url": null, "by": {"url": B}}]).to_string();
    assert_eq!(read("l", &rows).brief(), [format!(" <- {A}"), " <- ".into()]);
    assert_eq!(read_column(&rows, "by.url").items[0].url, B);
    let document = json!({"items": [{"image": {"src": A}}]}).to_string();
    assert!(read("l", &document).error.unwrap().contains("--url-column image.src"));
    assert_eq!(read_column(&document, "image.src").brief(), [format!(" <- {A}")]);
}

#[test]
fn a_list_may_follow_a_comment_or_stand_in_a_code_block() {
    let rows = [json!({"name": "café 1.xml", "url": A}), json!({"name": "sub/b.jpg", "url": B})];
    let array = json!(rows);
    let texts = [
        format!("# from {A}\n{array}\n"),
        format!("// files\n{}\n// the second\n{}\n", rows[0], rows[1]),
        format!("```json\n{array:#}\n```\n"),
        format!("Here is the list:\n\n```\n{}\n{}\n```\nAnything else?\n", rows[0], rows[1]),
        format!("```csv\nname,url\ncafé 1.xml,{A}\nsub/b.jpg,\"{B}\"\n```\n"),
    ];
    assert_all_give(&texts, &named());
    assert_eq!(read("l", format!("# one\n\n{array}")).items[0].place.as_ref().unwrap().line, 3);
    assert!(read("l", format!("```\n{array}\n```\n```\n{array}\n```\n")).warns_of("were not read"));
}

#[test]
fn look_alikes_of_these_layouts_stay_what_they_were() {
    assert_eq!(read("l", format!("Public FTP\nf,{A}\n")).brief(), [format!("f <- {A}")]);
    assert_eq!(read("l", format!("image_url,image_hash\n{A},{MD5}\n")).sums(), [""]);
    assert_eq!(read_with_template(&format!("17 {MD5}\n"), "http://h/{1}.jpg").brief(), [" <- http://h/17.jpg"]);
    let hashes = json!([{"url": A, "hashes": {"md5": MD5}}, {"url": B, "hashes": {"phash": "12"}}]);
    assert_eq!(read("l", hashes.to_string()).brief(), [A, B].map(|url| format!(" <- {url}")));
    let protocols = "fastq_ftp\tfastq_aspera\nftp.h.test/a.gz\tfasp.h.test:/a.gz\n";
    assert_eq!(read("l", protocols).brief(), [" <- https://ftp.h.test/a.gz"]);
}

#[test]
fn an_anchor_that_starts_with_an_algorithm_is_no_checksum_but_a_cut_digest_fails() {
    for url in [format!("{A}#md5:usage"), format!("{A}#sha256=")] {
        assert_eq!(read("l", &url).brief(), [format!(" <- {url}")]);
    }
    assert!(read("l", format!("{A}#md5={}", &MD5[..8])).brief()[0].contains("32 hex digits"));
}
