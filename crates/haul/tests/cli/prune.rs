//! `--prune` and `haul forget`: what goes, and all that must not.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use haul_testkit::{Folder, MIB, Origin, Reply, content, wait_until};
use rustix::process::Signal;

use crate::run::*;

const PRUNE: &[&str] = &["--prune"];

/// A folder that has had `f0` to `f9`. Once `is_down` is set, the server has lost all that is below `/flaky`.
struct Mirror {
    origin: Origin,
    folder: Folder,
    is_down: Arc<AtomicBool>,
}

impl Mirror {
    fn new() -> Self {
        let is_down = Arc::new(AtomicBool::new(false));
        let down = is_down.clone();
        let origin = Origin::answering(move |request| match request.path() {
            "/hang" => Reply::file(request, content("hang", MIB)).hang_after(MIB / 2),
            path if path.starts_with("/dead") || path.starts_with("/flaky") && down.load(SeqCst) => Reply::status(404),
            _ => small(request),
        })
        .start();
        let folder = with_list(&origin, 10);
        folder.get_list(&[]).succeeds();
        Self { origin, folder, is_down }
    }

    /// Writes a list of the first `count` files and `more` rows, in which `@` stands for the server.
    fn write_list(&self, file: &str, count: usize, more: &[&str]) {
        let rows = (0..count).map(|n| format!("f{n},@/{n},")).chain(more.iter().map(|row| row.to_string()));
        let text = format!("name,url,sha256\n{}\n", Vec::from_iter(rows).join("\n"));
        self.folder.write(file, text.replace('@', &self.origin.url("")));
    }

    fn get(&self, count: usize, more: &[&str], flags: &[&str]) -> Ended {
        self.write_list("list.csv", count, more);
        self.folder.get_list(flags)
    }

    /// The files beside `f0` to `f9`.
    fn others(&self) -> Vec<String> {
        let mut names = self.folder.names("out");
        names.retain(|name| !(0..10).any(|n| *name == format!("f{n}")));
        names
    }

    fn forget(&self, arguments: &[&str]) -> Ended {
        self.folder.haul(&[&["forget", "-d", "out"], arguments].concat())
    }
}

#[test]
fn files_that_have_left_the_list_go_with_their_records_and_empty_folders() {
    let mirror = Mirror::new();
    mirror.get(10, &["a/b/c,@/c,", "a/d,@/d,", "mixed/e,@/e,"], &[]).succeeds();
    mirror.folder.write("out/mixed/notes", "mine");
    fs::remove_file(mirror.folder.join("out/a/d")).unwrap();
    mirror.get(10, &[], &[]).succeeds();
    assert_eq!(mirror.others().len(), 3);

    let events = mirror.get(10, &[], &["--prune", "--json", "-q"]).succeeds().json_lines();
    let pruned = Vec::from_iter(events.iter().filter(|event| event["event"] == "pruned").map(|event| &event["name"]));
    assert_eq!(pruned, ["a/b/c", "a/d", "mixed/e"]);
    assert_eq!(mirror.others(), ["mixed/notes"]);
    assert!(!mirror.folder.join("out/a").exists());
    assert_eq!(mirror.folder.counts(), [10, 10, 0, 0]);
}

#[test]
fn more_than_half_goes_only_if_the_limit_allows_it() {
    let mirror = Mirror::new();
    mirror.get(4, &[], PRUNE).exits(2).says("6 of 10 files would go").says("--max-prune 6");
    for limit in ["5", "59%", "0"] {
        let ended = mirror.get(4, &[], &["--prune", "--max-prune", limit, "--json"]).exits(2);
        assert_eq!(ended.json_lines().pop().unwrap()["exit_status"], 2);
    }
    assert_has_small_files(&mirror.folder, 0..10);
    mirror.get(4, &[], &["--prune", "--max-prune", "6"]).succeeds().says("Pruned 6 files.");
    mirror.get(2, &[], PRUNE).succeeds();
    assert_has_small_files(&mirror.folder, 0..2);
    mirror.get(2, &[], &["--max-prune", "1"]).exits(2).says("--prune");
}

#[test]
fn a_wrong_list_makes_no_room_for_pruning_with_its_own_files() {
    let mirror = Mirror::new();
    let rows = Vec::from_iter((0..30).map(|n| format!("other{n},@/other{n},")));
    mirror.get(0, &Vec::from_iter(rows.iter().map(String::as_str)), PRUNE).exits(2).says("10 of 10 files");
    assert_eq!(mirror.folder.names("out").len(), 40);
}

#[test]
fn a_list_that_is_empty_or_breaks_off_prunes_nothing() {
    let mirror = Mirror::new();
    let rows = String::from_iter((0..9).map(|n| format!("f{n},{}\n", mirror.origin.url(&format!("/{n}")))));
    let list = format!("name,url\n{rows}");
    let breaking = Origin::answering(move |_| Reply::new(200, list.repeat(2)).cut_after(list.len())).start();
    mirror.write_list("list.csv", 9, &[]);
    for script in [
        "false | haul -i -".into(),
        "haul -i list.csv -i missing.csv".into(),
        "gzip -c list.csv | head -c -9 | haul -i -".into(),
        format!("haul --retries 0 -i {}", breaking.url("/list.csv")),
    ] {
        mirror.folder.shell(&format!("{script} -d out --prune --max-prune 100%")).exits(2);
        assert_has_small_files(&mirror.folder, 0..10);
    }
}

#[test]
fn a_list_that_ends_in_the_middle_of_a_row_prunes_nothing() {
    let mirror = Mirror::new();
    mirror.get(10, &["long,@/flaky/long,", "last,@/last,"], &[]).succeeds();
    mirror.is_down.store(true, SeqCst);
    for end in ["long,@/flaky/lo", "long,htt", "lo"] {
        mirror.get(10, &[end], PRUNE).exits(1).says("cut off in the middle of list.csv:12");
        assert_eq!(mirror.others(), ["last", "long"]);
    }
}

#[test]
fn a_list_that_a_crash_has_damaged_prunes_nothing() {
    let mirror = Mirror::new();
    for rows in
        [&["ERROR: connection lost"][..], &["Killed, out of memory"], &["\0\0\0"], &["f6,@/\0\0\0/8,", "f9,@/9,"]]
    {
        mirror.get(6, rows, PRUNE).exits(1).says("not pruning").says("list.csv:8");
        assert_has_small_files(&mirror.folder, 0..10);
    }
    mirror.get(8, &["f9,,"], PRUNE).exits(1).says("Pruned 1 file.");
    assert!(mirror.folder.join("out/f9").exists());
}

#[test]
fn a_row_that_is_malformed_or_fails_keeps_its_old_file_and_the_others_go() {
    for [before, after] in [
        ["kept,@/flaky,", "kept,@/flaky,"],
        ["kept,@/a,", "kept,@/dead,"],
        ["kept,@/a,", "kept,no URL,"],
        ["kept,@/a,", "kept,,"],
        ["kept,@/a,", "kept,@/a,no checksum"],
        ["kept,@/a,", "kept,@/a,,one cell too many"],
        ["kept,@/a,", "../kept,@/a,"],
        ["kept,@/a,", "KEPT,@/dead,"],
        ["kept,@/flaky,", "renamed,@/flaky,"],
        [",@/old/kept,", ",@/dead/kept,"],
        [",@/kept,", ",htp://127.0.0.1/kept,"],
    ] {
        let mirror = Mirror::new();
        mirror.get(10, &[before, "last,@/last,"], &[]).succeeds();
        mirror.is_down.store(true, SeqCst);
        mirror.get(9, &[after, "last,@/last,"], &["--prune", "--update"]).exits(1).says("Pruned 1 file.");
        assert_eq!(mirror.others(), ["kept", "last"], "{after}");
        // It is still known for haul's own, and goes with the failed records when the row does.
        mirror.get(9, &[], PRUNE).succeeds();
        assert_has_small_files(&mirror.folder, 0..9);
        assert_eq!(mirror.folder.counts(), [9, 9, 0, 0], "{after}");
    }
}

#[test]
fn a_row_that_may_stand_for_any_file_keeps_them_all() {
    let mirror = Mirror::new();
    mirror.get(9, &[",#N/A,"], PRUNE).exits(1).says("list.csv:11 cannot be read").says("Correct or remove that row");
    assert_has_small_files(&mirror.folder, 0..10);
}

#[test]
fn what_is_not_the_file_that_haul_wrote_stays_and_is_forgotten() {
    let mirror = Mirror::new();
    let folder = &mirror.folder;
    folder.write("out/adopted", small_file("/adopted"));
    let names = ["adopted", "edited", "folder", "link", "linked/file", "retagged"];
    let rows = names.map(|name| format!("{name},@/{name},"));
    mirror.get(10, &rows.each_ref().map(String::as_str), &[]).succeeds();

    folder.write("out/edited", "mine");
    let modified = fs::metadata(folder.join("out/retagged")).unwrap().modified().unwrap();
    folder.write("out/retagged", small_file("the same size and time"));
    File::options().write(true).open(folder.join("out/retagged")).unwrap().set_modified(modified).unwrap();
    fs::remove_file(folder.join("out/folder")).unwrap();
    folder.write("out/folder/mine", "mine");
    for name in ["link", "linked"] {
        fs::rename(folder.join(&format!("out/{name}")), folder.join(name)).unwrap();
        symlink(folder.join(name), folder.join(&format!("out/{name}"))).unwrap();
    }

    mirror.get(10, &[], PRUNE).succeeds().says("edited has left the list, but is not pruned").never_says("Pruned");
    assert_eq!(mirror.others(), ["adopted", "edited", "folder/mine", "link", "linked", "retagged"]);
    assert_eq!(folder.read("linked/file"), small_file("/linked/file"));
    assert_eq!(folder.counts(), [10, 10, 0, 0]);
}

/// The same happens to a name that changes only in case, where the file system ignores that.
#[test]
fn a_file_stays_if_a_listed_name_leads_to_it_too() {
    let mirror = Mirror::new();
    mirror.get(10, &["v2/file,@/file,"], &[]).succeeds();
    symlink("v2", mirror.folder.join("out/latest")).unwrap();
    mirror.get(10, &["latest/file,@/file,"], PRUNE).succeeds();
    assert_eq!(mirror.folder.read("out/latest/file"), small_file("/file"));
}

#[test]
fn a_name_may_change_its_case_or_turn_from_file_to_folder_and_back_in_one_run() {
    let mirror = Mirror::new();
    for name in ["a", "A", "A/b/c", "A/b", "A"] {
        mirror.get(10, &[&format!("{name},@/a,")], PRUNE).succeeds();
        assert_eq!(mirror.others(), [name]);
    }
    mirror.get(10, &["A/b,@/a,"], &["--prune", "--max-prune", "0"]).exits(2).says("`A` is a file");
    assert_eq!(mirror.others(), ["A"]);
}

#[test]
fn a_file_with_a_suffix_stays_when_the_plain_name_goes() {
    let mirror = Mirror::new();
    mirror.get(10, &[",@/x/data.csv,", ",@/y/data.csv,"], &[]).succeeds();
    mirror.get(10, &[",@/y/data.csv,"], PRUNE).succeeds();
    let [name] = &mirror.others()[..] else { panic!("{:?}", mirror.others()) };
    assert_eq!(mirror.folder.read(&format!("out/{name}")), small_file("/y/data.csv"));
}

#[test]
fn the_file_under_a_name_that_its_server_has_given_up_goes() {
    let releases = AtomicUsize::new(0);
    let origin = Origin::answering(move |request| match request.path() {
        "/latest" => {
            let number = releases.fetch_add(1, SeqCst);
            let reply = Reply::version(request, format!("release {number}"), number + 1);
            reply.header("Content-Disposition", &format!("attachment; filename=v{number}.txt"))
        }
        _ => small(request),
    })
    .start();
    let folder = with_rows([format!(",{},", origin.url("/latest")), format!("f,{},", origin.url("/f"))]);
    folder.get_list(PRUNE).succeeds();
    folder.get_list(PRUNE).succeeds();
    assert_eq!(folder.names("out"), ["f", "v0.txt"]);
    folder.get_list(&["--prune", "--update"]).succeeds();
    assert_eq!(folder.names("out"), ["f", "v1.txt"]);
}

#[test]
fn an_interrupted_run_prunes_nothing_and_a_later_one_clears_its_leftovers_away() {
    let mirror = Mirror::new();
    mirror.write_list("monday.csv", 9, &["dead,@/dead,", "bad,no URL,", "hang,@/hang,"]);
    let run = mirror.folder.spawn(&["-i", "monday.csv", "-d", "out", "--prune"]);
    wait_until("a part is there", || !mirror.folder.names("out/.haul/parts").is_empty());
    signal(&run, Signal::INT);
    finish(run).exits(130).says("Nothing was pruned");
    assert_has_small_files(&mirror.folder, 0..10);

    mirror.get(9, &[], PRUNE).succeeds();
    assert_eq!(mirror.folder.counts(), [9, 9, 0, 0]);
    assert_eq!(mirror.folder.names("out/.haul/parts"), [""; 0]);
}

#[test]
fn nothing_is_pruned_or_forgotten_beside_another_run() {
    let mirror = Mirror::new();
    mirror.write_list("other.csv", 10, &["hang,@/hang,"]);
    let other = mirror.folder.spawn(&["-i", "other.csv", "-d", "out"]);
    wait_until("a part is there", || !mirror.folder.names("out/.haul/parts").is_empty());
    let pruning = mirror.get(9, &[], PRUNE);
    let forgetting = mirror.forget(&["f9"]);
    signal(&other, Signal::INT);
    finish(other).exits(130);
    pruning.exits(2).says("another run");
    forgetting.exits(2).says("a download is running");
    assert_has_small_files(&mirror.folder, 0..10);
}

#[test]
fn forget_drops_records_and_leaves_files() {
    let mirror = Mirror::new();
    mirror.get(10, &["dead,@/dead,", "bad,no URL,"], &[]).exits(1);
    mirror.forget(&[]).exits(2);
    mirror.forget(&["--failed"]).succeeds().says("Forgot 2 items.");
    fs::remove_file(mirror.folder.join("out/f9")).unwrap();
    mirror.forget(&["--missing"]).succeeds().says("Forgot 1 item.");
    mirror.forget(&["f8", "out/f7", "./f6", "f8", "nothing"]).exits(1).says("no item is called nothing");
    assert_eq!(mirror.folder.counts(), [6, 6, 0, 0]);
    mirror.get(6, &[], PRUNE).succeeds();
    assert_has_small_files(&mirror.folder, 0..9);
    mirror.folder.haul(&["forget", "--failed"]).exits(2).says("no records");
}

#[test]
fn a_file_stays_until_its_command_has_succeeded() {
    let mirror = Mirror::new();
    mirror.get(10, &["owed,@/owed,"], &["--exec", "false {}"]).exits(1);
    mirror.get(10, &[], PRUNE).succeeds().says("its command has not succeeded yet");
    mirror.get(10, &[], &["--prune", "--exec", "false {}"]).exits(1);
    assert_eq!(mirror.others(), ["owed"]);
    mirror.get(10, &[], &["--prune", "--exec", "cp {} copy"]).succeeds();
    assert_eq!(mirror.folder.read("copy"), small_file("/owed"));
    assert_has_small_files(&mirror.folder, 0..10);
}

#[test]
fn a_run_that_stops_at_its_last_failure_prunes_nothing_and_an_accepted_one_keeps_its_file() {
    let mirror = Mirror::new();
    mirror.get(8, &["F8,@/dead,"], &["--prune", "--max-failures", "1"]).exits(1).says("Nothing was pruned");
    mirror.folder.shell(": | haul -i - -d out --allow-empty --prune").exits(2).says("10 of 10 files");
    assert_has_small_files(&mirror.folder, 0..10);
    mirror.get(8, &["F8,@/dead,"], &["--prune", "--accept-failure", "http_404"]).succeeds();
    assert_has_small_files(&mirror.folder, 0..9);
}
