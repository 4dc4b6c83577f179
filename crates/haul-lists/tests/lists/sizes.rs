//! A column of sizes.

use haul_lists::{ListSource, Options};

use crate::{A, Read, read_as};

fn read_sizes(text: &str, column: &str) -> Read {
    read_as(ListSource::new("l"), text, &Options { size_column: Some(column.into()), ..Options::default() })
}

fn sizes(read: &Read) -> Vec<Option<u64>> {
    assert!(read.error.is_none() && read.items.iter().all(|item| item.problem.is_none()), "{read:?}");
    read.items.iter().map(|item| item.size).collect()
}

#[test]
fn a_size_is_read_as_spreadsheets_and_data_frames_write_it() {
    let cells =
        ["1234000", "1,234,000", "1.234.000", "1 234 000", "1'234'000", "1234000.0", "1.234.000,00", "1234000 B"];
    for cell in cells {
        assert_eq!(sizes(&read_sizes(&format!("url,Size\n{A},\"{cell}\"\n"), "size")), [Some(1_234_000)], "{cell}");
    }
    assert_eq!(sizes(&read_sizes(&format!("url,size\n{A},0\n{A},\n{A},N/A\n"), "size")), [Some(0), None, None]);
}

#[test]
fn a_size_that_is_not_exact_fails_its_row() {
    for cell in ["1.5", "0.500", "1.5 MB", "2KB", "1.2E+09", "-1", "12,34", "big", "99999999999999999999"] {
        let problem = format!("2: the size `{cell}` is not an exact number of bytes");
        assert_eq!(read_sizes(&format!("url,size\n{A},\"{cell}\"\n"), "size").brief(), [problem]);
    }
}

#[test]
fn a_column_of_sizes_is_found_by_number_and_is_no_name() {
    for separator in [",", ";", "\t", " "] {
        let read = read_sizes(&format!("{A}{separator}12\n"), "2");
        assert_eq!((sizes(&read), read.brief()), (vec![Some(12)], vec![format!(" <- {A}")]), "{separator:?}");
        let read = read_sizes(&format!("{A}{separator}b.xml{separator}12\n"), "3");
        assert_eq!((sizes(&read), read.brief()), (vec![Some(12)], vec![format!("b.xml <- {A}")]), "{separator:?}");
    }
}

#[test]
fn several_files_in_a_row_have_a_size_each_and_mirrors_share_one() {
    let archive = "fastq_ftp\tfastq_bytes\nh.test/a.gz;h.test/b.gz\t5;60\n";
    assert_eq!(sizes(&read_sizes(archive, "fastq_bytes")), [Some(5), Some(60)]);
    let json = |size: &str| format!(r#"[{{"url": ["{A}", "{A}2"], "size": {size}}}]"#);
    assert_eq!(sizes(&read_sizes(&json("[5, 60]"), "size")), [Some(5), Some(60)]);
    assert_eq!(sizes(&read_sizes(&json("5"), "size")), [Some(5)]);
}

#[test]
fn a_json_row_may_lack_its_size_but_a_list_may_not_lack_the_column() {
    let json = format!(r#"[{{"url": "{A}", "size": 7}}, {{"url": "{A}2"}}]"#);
    assert_eq!(sizes(&read_sizes(&json, "size")), [Some(7), None]);
    assert!(read_sizes(&format!("url,size\n{A},1\n"), "bytes").error.unwrap().contains("no column `bytes`"));
    assert!(read_sizes(&format!("{A}\n"), "2").error.unwrap().contains("no column `2`"));
}
