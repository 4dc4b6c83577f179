//! `--exec`. The simulation tries crashes at every moment; these tests have real processes.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;

use haul_testkit::{Folder, Origin, Reply, wait_until};
use rustix::process::Signal;

use crate::arrivals::changing_site;
use crate::run::*;

const EXEC: &[&str] = &["--exec", "sh hook.sh {}"];
const RECORD: &str = r#"printf '%s\n' "$1" >> seen"#;

/// Sets the script that `EXEC` runs.
fn set_hook(folder: &Folder, script: &str) {
    folder.write("hook.sh", script);
}

/// The lines that the commands have recorded, sorted.
fn seen(folder: &Folder) -> Vec<String> {
    let text = fs::read_to_string(folder.join("seen")).unwrap_or_default();
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    lines.sort();
    lines
}

#[test]
fn an_inbox_gets_each_file_once() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 9);
    set_hook(&folder, &format!("{RECORD}; rm \"$1\""));
    let flags = [EXEC, &["--archive"]].concat();
    folder.get_list(&flags).succeeds();
    folder.write("list.csv", with_list(&origin, 10).read("list.csv"));
    folder.get_list(&flags).succeeds();
    assert_eq!(seen(&folder), Vec::from_iter((0..10).map(|n| format!("out/f{n}"))));
    assert_eq!(origin.requests(), 10);
}

#[test]
fn a_path_is_one_argument_and_no_option() {
    let name = "-rf $(touch x); 'a' {} b";
    let origin = Origin::answering(small).start();
    let folder = with_rows([format!("{name},{},", origin.url("/0"))]);
    set_hook(&folder, &format!("test $# = 1 && test -f \"$1\" && {RECORD}"));
    folder.haul(&[&["-i", "list.csv"], EXEC].concat()).succeeds();
    folder.haul(&[&["-i", "list.csv", "--dir=-d"], EXEC].concat()).succeeds();
    assert_eq!(seen(&folder), [format!("./-d/{name}"), format!("./{name}")]);
    assert!(!folder.join("x").exists());
}

#[test]
fn a_failed_command_is_a_failure_and_is_tried_again_without_a_request() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    set_hook(&folder, "case $1 in *1) echo no room >&2; exit 7; esac");
    folder.get_list(EXEC).exits(1).says("sh exited with status 7: no room");
    assert_eq!(folder.counts(), [3, 2, 1, 0]);
    let failed = folder.haul(&["report", "-d", "out", "--failed", "--format", "jsonl"]).json_lines();
    assert_eq!([&failed[0]["name"], &failed[0]["status"], &failed[0]["cause_code"]], ["f1", "failed", "command"]);
    folder.haul(&["verify", "-d", "out"]).succeeds().says("Checked 3 files").says("yet to succeed for 1 file");

    // A run without the flag leaves the command due.
    folder.get_list(&[]).succeeds();
    assert_eq!(folder.haul(&["status", "-d", "out", "--json"]).json_lines()[0]["commands_due"], 1);

    set_hook(&folder, RECORD);
    for _ in 0..2 {
        folder.get_list(EXEC).succeeds();
    }
    assert_eq!(seen(&folder), ["out/f1"]);
    assert_eq!(folder.counts(), [3, 3, 0, 0]);
    assert_eq!(origin.requests(), 3);
}

#[test]
fn a_file_that_is_gone_before_its_command_has_succeeded_is_fetched_again() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    let flags = [EXEC, &["--archive"]].concat();
    set_hook(&folder, "rm $1; exit 1");
    folder.get_list(&flags).exits(1);
    set_hook(&folder, &format!("test -f $1 && {RECORD}"));
    folder.get_list(&flags).succeeds();
    assert_eq!(seen(&folder), ["out/f0"]);
}

#[test]
fn an_update_runs_a_due_command_before_it_replaces_the_file() {
    let (origin, version) = changing_site();
    let folder = with_list(&origin, 1);
    let flags = [EXEC, &["--update"]].concat();
    set_hook(&folder, "echo try >> seen; exit 1");
    for _ in 0..2 {
        folder.get_list(&flags).exits(1).says("status 1");
    }
    version.store(2, SeqCst);
    set_hook(&folder, "echo $(cat $1) >> seen");
    folder.get_list(&flags).succeeds();
    assert_eq!(seen(&folder), ["try", "try", "version 1", "version 2"]);
}

#[test]
fn a_due_command_runs_although_its_row_has_left_the_list() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 2);
    set_hook(&folder, "exit 1");
    folder.get_list(EXEC).exits(1);
    set_hook(&folder, RECORD);

    // Another list with another command has no business with these files.
    folder.haul(&[&origin.url("/other"), "-d", "out", "--exec", "sh ./hook.sh"]).succeeds();
    assert_eq!(seen(&folder), ["out/other"]);

    folder.write("list.csv", with_list(&origin, 1).read("list.csv"));
    folder.get_list(EXEC).succeeds();
    assert_eq!(seen(&folder), ["out/f0", "out/f1", "out/other"]);
}

#[test]
fn a_lone_url_gets_its_command_after_a_kill_and_then_keeps_no_ledger() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let url = origin.url("/f");
    let command = [&[url.as_str(), "-d", "out"], EXEC].concat();
    set_hook(&folder, "kill -9 $PPID");
    assert_eq!(folder.haul(&command).code, None);
    // A run that ends well in between must not tidy the record away.
    folder.haul(&[&origin.url("/other"), "-d", "out"]).succeeds();

    set_hook(&folder, RECORD);
    folder.haul(&command).succeeds();
    assert_eq!(origin.requests(), 2);
    assert!(!folder.join("out/.haul").exists());
    folder.haul(&command).succeeds();
    assert_eq!(seen(&folder), ["out/f"]);
}

#[test]
fn a_file_that_only_the_journal_knows_stays_due_through_a_run_without_the_flag() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    set_hook(&folder, "kill -9 $PPID");
    assert_eq!(folder.get_list(EXEC).code, None);
    folder.shell("rm out/.haul/ledger.sqlite*").succeeds();
    let events = folder.get_list(&["--json", "-q"]).succeeds().json_lines();
    assert_eq!([&events[0]["event"], &events[0]["name"]], ["saved", "f0"]);

    set_hook(&folder, RECORD);
    folder.get_list(EXEC).succeeds();
    assert_eq!(seen(&folder), ["out/f0"]);
    assert_eq!(origin.requests(), 1);
}

#[test]
fn an_interrupt_ends_the_commands_and_leaves_them_due() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 10);
    set_hook(&folder, &format!("{RECORD}; exec sleep 1000"));
    let child = folder.spawn_with_events(&[GET_LIST, EXEC].concat());
    folder.wait_until_held_up("running the command for 10 items");
    wait_until("four commands run", || seen(&folder).len() >= 4);
    signal(&child, Signal::TERM);
    finish(child).exits(130).never_says("failed");
    assert_eq!(seen(&folder).len(), 4);

    fs::remove_file(folder.join("seen")).unwrap();
    set_hook(&folder, RECORD);
    folder.get_list(EXEC).succeeds();
    assert_eq!(seen(&folder).len(), 10);
    assert_eq!(origin.requests(), 10);
}

#[test]
fn a_second_run_waits_for_the_first_ones_command() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    set_hook(&folder, &format!("{RECORD}; while test -f hook.sh; do sleep 0.05; done"));
    let first = folder.spawn(&[GET_LIST, EXEC].concat());
    wait_until("the command runs", || !seen(&folder).is_empty());
    let second = folder.spawn_with_events(&[GET_LIST, EXEC].concat());
    folder.wait_until_held_up("another run");
    fs::remove_file(folder.join("hook.sh")).unwrap();
    finish(first).succeeds();
    finish(second).succeeds();
    assert_eq!(seen(&folder), ["out/f0"]);
}

#[test]
fn a_command_gets_the_name_that_the_server_gave() {
    let named = |_: &_| Reply::new(200, "abc").header("Content-Disposition", "attachment; filename=paper.txt");
    let origin = Origin::answering(named).start();
    let folder = Folder::new();
    set_hook(&folder, RECORD);
    folder.haul(&[&[origin.url("/get?id=[1-3]").as_str(), "-d", "out"], EXEC].concat()).succeeds();
    assert_eq!(seen(&folder), Vec::from_iter(folder.names("out").iter().map(|name| format!("out/{name}"))));
    assert_eq!(seen(&folder).len(), 3);
}

#[test]
fn a_commands_output_stays_out_of_the_json_and_it_reads_no_list() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 2);
    set_hook(&folder, "cat; printf '{open'");
    let get = "cat list.csv | haul -i - --exec 'sh hook.sh' -q";
    let ended = folder.shell(&format!("{get} -d out --json")).succeeds().says("{open\n{open\n");
    assert_eq!(ended.json_lines().len(), 3);
    assert_eq!(folder.shell(&format!("{get} -d again")).succeeds().text(), "{open{open");
}

#[test]
fn a_command_that_cannot_work_is_refused_before_any_request() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    set_hook(&folder, RECORD);
    for (command, words) in [
        ("no-such-program {}", "no program `no-such-program`"),
        ("./hook.sh", "not an executable file"),
        ("cat 'open", "quote is not closed"),
        (" ", "name a program"),
        ("sh -c 'cat {}'", "as code"),
        ("mv {} '{} (done)'", "does not become the path"),
        ("cp -p {} 'my copies/{}'", "does not become the path"),
    ] {
        folder.get_list(&["--exec", command]).exits(2).says(words);
    }
    folder.haul(&[&origin.url("/0"), "-o", "-", "--exec", "true"]).exits(2).says("cannot go with -o -");
    assert_eq!(origin.requests(), 0);
    assert!(!folder.join("out").exists());
}

#[test]
fn a_command_that_has_failed_before_stops_no_run_even_if_its_row_has_left_the_list() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 2);
    set_hook(&folder, "test $1 != out/f1");
    folder.get_list(EXEC).exits(1);
    for rows in [2, 1] {
        folder.write("list.csv", with_list(&origin, rows).read("list.csv"));
        folder.get_list(&[EXEC, &["--max-failures", "1"]].concat()).exits(1).never_says("stopped at the limit");
    }
}

#[test]
fn an_accepted_command_failure_leaves_the_status_0_and_the_command_due() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    set_hook(&folder, &format!("{RECORD}; exit 1"));
    for _ in 0..2 {
        folder.get_list(&[EXEC, &["--accept-failure", "command"]].concat()).succeeds();
    }
    assert_eq!(seen(&folder), ["out/f0"; 2]);
}

#[test]
fn a_prune_waits_for_the_command_of_a_file_that_has_left_the_list() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    set_hook(&folder, "test $1 != out/f2");
    folder.get_list(EXEC).exits(1);
    folder.write("list.csv", with_list(&origin, 2).read("list.csv"));
    let flags = [EXEC, &["--prune"]].concat();
    folder.get_list(&flags).exits(1);
    assert_has_small_files(&folder, 0..3);

    set_hook(&folder, &format!("test -f $1 && {RECORD}"));
    folder.get_list(&flags).succeeds();
    assert_eq!(seen(&folder), ["out/f2"]);
    assert_has_small_files(&folder, 0..2);
}
