//! The command line itself.

use haul_testkit::{Folder, Origin};

use crate::run::*;

#[test]
fn a_url_alone_is_a_get_and_quiet_prints_nothing() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let ended = folder.haul(&["-q", &origin.url("/f"), "-o", "sub/name"]).succeeds();
    assert_eq!((ended.stdout.len(), ended.stderr.len(), folder.read("sub/name")), (0, 0, small_file("/f")));
    folder.haul(&[&origin.url("/f"), "-o", "sub/name"]).succeeds().says("sub/name (2.00 KiB) is already there");
    assert!(!folder.join("sub/.haul").exists());
}

#[test]
fn bad_usage_says_what_to_do_and_asks_for_nothing() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 2);
    let url = origin.url("/f");
    let cases: [(&[&str], &str); 10] = [
        (&["get", "-d", "out"], "give a URL"),
        (&["statsu"], "status"),
        (&["list.csv"], "use -i list.csv"),
        (&["example.test/f"], "must start with http"),
        (&[&url, &url, "-o", "f"], "-o names one file"),
        (&["-i", "list.csv", "--checksum", "md5:900150983cd24fb0d6963f7d28e17f72"], "--checksums"),
        (&[&url, "--checksum", "sha256:abc"], "64 hex digits"),
        (&[&url, "-H", "Range: bytes=0-1"], "sets the range header itself"),
        (&[&url, "-j", "0"], "--jobs"),
        (&["-i", "list.csv", "--name", "{nope}"], "the columns are name, url"),
    ];
    for (arguments, words) in cases {
        folder.haul(arguments).exits(2).says(words);
    }
    assert_eq!((origin.requests(), folder.names("")), (0, vec!["list.csv".to_owned()]));
}

#[test]
fn help_completions_and_the_man_page_know_the_same_flags() {
    for arguments in
        [&["get", "--help"][..], &["completions", "bash"], &["completions", "zsh"], &["completions", "fish"], &["man"]]
    {
        assert!(
            Folder::new().haul(arguments).succeeds().text().replace("\\-", "-").contains("assume-unchanged"),
            "{arguments:?}"
        );
    }
}

#[test]
#[should_panic(expected = "did not end within")]
fn a_command_that_hangs_fails_its_test() {
    let origin = Origin::answering(|request| small(request).hang_after(0)).start();
    let folder = Folder::new();
    finish_within(folder.spawn(&[&origin.url("/f"), "--timeout", "1h"]), std::time::Duration::ZERO);
}
