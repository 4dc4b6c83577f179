//! `haul status`, `haul report` and `--json`.

use haul_testkit::{Folder, Origin, Reply};
use serde_json::json;

use crate::run::*;

#[test]
fn the_report_of_failures_is_a_list_that_fails_and_succeeds_as_the_first_would() {
    for format in ["csv", "jsonl"] {
        let origin = Origin::answering(|request| {
            if request.path() == "/1" && request.nth < 2 { Reply::status(404) } else { small(request) }
        })
        .start();
        let [first, second, third] = ["/0", "/1", "/2"].map(|target| origin.url(target));
        let folder = with_rows([
            format!("f0,{first},"),
            format!("f1,{second},"),
            format!("f0,{third},"),
            format!("f2,{third},nonsense"),
        ]);
        folder.get_list(&[]).exits(1);
        folder.write("failed", folder.haul(&["report", "-d", "out", "--failed", "--format", format]).succeeds().stdout);
        folder.haul(&["-i", "failed", "-d", "out"]).exits(1).says("2 of 3");
        assert_has_small_files(&folder, 0..2);
        assert_eq!(origin.requests(), 3, "{format}");
    }
}

#[test]
fn other_columns_travel_to_the_report_and_stay_text() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let url = origin.url("/0");
    folder.write("list.csv", format!("Caption,name,url,status,score\n\"=1+1, \"\"sum\"\"\",@f,{url},new,-3\n"));
    folder.get_list(&[]).succeeds();
    let table = folder.haul(&["report", "-d", "out"]).succeeds().text();
    let header = "name,url,checksum,mirrors,status,bytes,cause_code,cause,row,Caption,list_status,score";
    assert_eq!(table, format!("{header}\n'@f,{url},,,done,2048,,,list.csv:2,\"'=1+1, \"\"sum\"\"\",new,-3\n"));

    folder.write("again.csv", table);
    folder.haul(&["-i", "again.csv", "-d", "copy"]).succeeds();
    let expected = json!({
        "name": "@f", "url": url, "checksum": null, "mirrors": null, "status": "done", "bytes": 2048, "cause_code": null,
        "cause": null, "row": "again.csv:2", "Caption": "=1+1, \"sum\"", "list_status": "new", "score": "-3",
    });
    assert_eq!(folder.haul(&["report", "-d", "copy", "--format", "jsonl"]).json_lines(), [expected]);
}

#[test]
fn json_lines_name_each_failure_and_end_with_counts_that_add_up() {
    let origin =
        Origin::answering(|request| if request.path() == "/1" { Reply::status(404) } else { small(request) }).start();
    let lines = with_list(&origin, 3).get_list(&["--json"]).exits(1).json_lines();
    let failed = json!({"event": "failed", "row": "list.csv:3", "name": "f1", "url": origin.url("/1"), "cause_code": "http_404", "cause": "404 Not Found"});
    assert!(lines.contains(&failed), "{lines:?}");
    let end = lines.last().unwrap();
    assert_eq!(end["event"], "end");
    assert_eq!(
        ["total", "done", "failed", "pending", "bytes", "exit_status"].map(|key| end[key].as_u64().unwrap()),
        [3, 2, 1, 0, 4096, 1]
    );
}

#[test]
fn a_folder_with_no_records_says_so_and_is_not_made() {
    let folder = Folder::new();
    for command in ["status", "report", "verify"] {
        folder.haul(&[command, "-d", "out"]).exits(2).says("no records in out");
    }
    assert!(!folder.join("out").exists());
}

#[test]
fn a_ledger_in_the_first_format_opens_whole() {
    let folder = Folder::new();
    folder.write("out/.haul/ledger.sqlite", include_bytes!("ledger-1.sqlite"));
    folder.write("out/done.txt", "abc");
    assert_eq!(folder.counts(), [4, 1, 2, 1]);
    let rows = folder.haul(&["report", "-d", "out", "--format", "jsonl"]).succeeds().json_lines();
    let brief = |row: &serde_json::Value| json!([row["name"], row["status"], row["cause_code"], row["note"]]);
    let expected = json!([
        ["done.txt", "done", null, "kept"],
        ["gone.txt", "failed", "http_404", null],
        ["slow.txt", "pending", null, null],
        ["bad.txt", "failed", "bad_row", null]
    ]);
    assert_eq!(json!(Vec::from_iter(rows.iter().map(brief))), expected);
    folder.haul(&["verify", "-d", "out"]).exits(1).says("Checked 1 file (3 B): no damage");
}

#[test]
fn a_second_list_on_standard_input_keeps_the_first_ones_bad_rows() {
    for flag in ["", "--shards"] {
        let origin = Origin::answering(small).start();
        let folder = Folder::new();
        let totals_after = |rows: &[&str]| {
            let row = |name: &&str| format!("{name},{}\n", origin.url(&format!("/{name}")));
            folder.write("list", format!("name,url\n{}", String::from_iter(rows.iter().map(row))));
            folder.shell(&format!("cat list | haul get -i - -d out {flag}"));
            folder.counts()
        };
        assert_eq!(totals_after(&["a", "../b"]), [2, 1, 1, 0]);
        assert_eq!(totals_after(&["c"]), [3, 2, 1, 0], "another list {flag}");
        assert_eq!(totals_after(&["../d"]), [4, 2, 2, 0], "a list with only a bad row {flag}");
        assert_eq!(totals_after(&["../d"]), [4, 2, 2, 0], "the same again {flag}");
        assert_eq!(totals_after(&["a", "b"]), [3, 3, 0, 0], "the first list, corrected {flag}");
    }
}

#[test]
fn a_redacted_report_has_no_login_or_signature_in_any_column() {
    let origin = Origin::answering(|_| Reply::status(404)).start();
    let url = origin.url("/f?id=7&X-Amz-Signature=hunter2").replace("//", "//ann:hunter2@");
    let folder = Folder::new();
    folder.write("list.csv", format!("name,url,mirrors,note\nf,{url},{url},see {url}\ng,ann:hunter2@host/g,,\n"));
    folder.get_list(&[]).exits(1);
    for format in ["csv", "jsonl"] {
        let report = ["report", "-d", "out", "--format", format];
        assert!(folder.haul(&report).text().contains(&url));
        let redacted = folder.haul(&[&report[..], &["--redact"]].concat()).succeeds().never_says("hunter2");
        assert!(redacted.text().contains("/f?id=7&"));
    }
}

#[test]
fn a_redacted_report_has_no_secret_of_the_lists_own_url() {
    let files = Origin::serving(b"abc").start();
    let lists = Origin::serving(format!("name,url\nf,{}\n", files.url("/f")).as_bytes()).start();
    let folder = Folder::new();
    folder.haul(&["-i", &lists.url("/list.csv?id=7&auth=hunter2"), "-d", "out"]).succeeds();
    let report = folder.haul(&["report", "-d", "out", "--redact"]).succeeds().never_says("hunter2");
    assert!(report.text().contains("/list.csv?id=7&auth=***:2"));
}
