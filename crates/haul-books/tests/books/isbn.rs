//! An ISBN's spellings.

use haul_books::{Isbn, IsbnError};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(text: &str) -> Result<String, IsbnError> {
    text.parse::<Isbn>().map(|isbn| isbn.to_string())
}

#[test]
fn one_book_is_one_isbn_however_it_is_written() {
    let spellings = "0306406152|0-306-40615-2|978 0 306 40615 7|978‑0‑306‑40615‑7|ISBN 9780306406157|isbn-10: 0306406152|ISBN13:9780306406157\
        |urn:isbn:0306406152|=\"0306406152\"|[0306406152]|'0306406152|0306406152 (pbk.)|９７８０３０６４０６１５７\
        |978030640615751299|306406152|306406152.0|9780306406157.00|9,780,306,406,157|9.780.306.406.157,00|9.780306406157E+12";
    for text in spellings.split('|') {
        assert_eq!(read(text).as_deref(), Ok("9780306406157"), "{text}");
    }
    assert_eq!(
        ["080442957x", "80442957X", "340013818"].map(|text| read(text).unwrap()),
        ["9780804429573", "9780804429573", "9780340013816"]
    );
}

#[test]
fn damage_that_the_check_digit_cannot_undo_is_refused_with_its_cause() {
    use IsbnError::*;
    let cases = [
        ("9.78031E+12", Rounded),
        ("9,78031E+12", Rounded),
        ("9780310000000", Rounded),
        ("3.06E+08", Rounded),
        ("9780306406158", CheckDigit),
        ("0306406153", CheckDigit),
        ("4006381333931", NotABook),
        ("B00ABC1234", Asin),
        ("306406153", Shape),
        ("978030640615", Shape),
        ("0000000000", Placeholder),
        ("9999999999", Placeholder),
        ("2024-01-12", Shape),
        ("19", Shape),
        ("", Shape),
    ];
    for (text, error) in cases {
        assert_eq!(read(text), Err(error), "{text}");
    }
}

#[test]
fn only_978_has_a_short_form() {
    let short = |text: &str| text.parse::<Isbn>().unwrap().isbn10();
    assert_eq!((short("9780804429573").as_deref(), short("9791090636071")), (Some("080442957X"), None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_forms_read_back_and_no_slip_of_one_digit_does(nine in 1..1_000_000_000_u64, at in 0..10_usize, by in 1..10_u8) {
        let isbn = Isbn::completing(978_000_000_000 + nine);
        for form in [isbn.to_string(), isbn.isbn10().unwrap()] {
            prop_assert_eq!(form.parse(), Ok(isbn));
            let mut slipped = form.into_bytes();
            slipped[at] = b'0' + (slipped[at] - b'0' + by) % 10;
            prop_assert!(String::from_utf8(slipped).unwrap().parse::<Isbn>().is_err());
        }
    }

    #[test]
    fn any_text_is_read_without_a_panic(text in "[0-9XxEe+.,\\- é（(ISBN:]{0,24}|\\PC{0,12}") {
        prop_assert!(text.parse::<Isbn>().ok().is_none_or(|isbn| isbn.to_string().len() == 13));
    }
}
