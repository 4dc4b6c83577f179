//! Files of checksums.

use haul_lists::Sums;

use super::*;

fn sums(label: &str, text: String) -> Result<Sums, haul_lists::Error> {
    Sums::read(&ListSource::new(label), Input::Stream(Box::new(Cursor::new(text))))
}

#[test]
fn both_styles_are_read_inside_a_signature_and_the_best_sum_wins() {
    let [one, two, three] = ["1", "2", "3"].map(|digit| digit.repeat(64));
    let text = format!(
        "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n# a.iso: 5 bytes\nMD5 (a (1).iso) = {}\nSHA256 (a (1).iso) = {one}\r\n\
         {two} *./x/b.iso\n\\{three}  c\\nd\n{one}  x/same\n{two}  y/same\n",
        "0".repeat(32)
    );
    let sums = sums("SUMS", text).unwrap();
    let hex = |path| sums.of_path(path).map(|checksum| checksum.hex());
    assert_eq!(
        ["pub/a (1).iso", "b.iso", "c\nd", "pub/y/same"].map(hex),
        [&one, &two, &three, &two].map(|hex| Some(hex.clone()))
    );
    assert_eq!([hex("same"), hex("other")], [None, None]);
    assert!(sums.only().is_none() && sums.of_name("b.iso").is_none());
}

#[test]
fn a_files_name_tells_blake3_and_a_bare_sum_fits_one_file() {
    let hex = "a".repeat(64);
    assert_eq!(sums("dist/B3SUMS", format!("{hex}\n")).unwrap().only().unwrap().to_string(), format!("blake3:{hex}"));
}

#[test]
fn a_cut_sum_or_none_at_all_is_refused() {
    assert!(sums("S", format!("{}  a\n", "a".repeat(63))).is_err_and(|error| error.to_string().starts_with("S:1: ")));
    assert!(sums("S", "<html>Not found</html>".into()).is_err_and(|error| error.to_string().contains("no checksum")));
}
