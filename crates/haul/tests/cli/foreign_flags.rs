//! Flags of curl, wget, aria2 and img2dataset.

use haul_testkit::{Folder, Origin};

use crate::run::*;

#[test]
fn every_foreign_flag_in_a_command_is_answered_and_nothing_is_fetched() {
    let origin = Origin::answering(small).start();
    let cases: [(&str, &[&str]); 25] = [
        ("-L", &["-L Follow redirects (curl): haul always does"]),
        ("-O", &["-O Name the file (wget): use -o NAME", "-O Save under the URL's name (curl)"]),
        ("-c", &["-c Resume (aria2, wget)", "-c Save cookies (curl)"]),
        ("--spider", &["--spider Look without downloading (wget): use --check"]),
        ("-x 16", &["-x Split a file (aria2)"]),
        ("-x16 -s16 -k1M -c", &["-x Split", "-s Split", "-k Set the size", "-c Resume (aria2)"]),
        ("-x 16 -k 1M", &["-x Split", "-k Set the size"]),
        ("-fsSLO", &["-f Fail", "-s Keep quiet", "-S Show errors", "-L Follow", "-O Save under"]),
        ("-kLo Sf", &["-L Follow"]),
        ("-qO-", &["-O Name the file", "-O Save under"]),
        ("-nc -np -Pfiles", &["-nc Keep a file", "-np Stay below", "-P Choose the folder (wget)"]),
        ("-nv", &["-nv Keep quiet (wget): use -q"]),
        ("-nd", &["-nd Leave the URL's folders out"]),
        ("-nH -r", &["-nH Leave out the host"]),
        ("-r -np -nH --cut-dirs=2 -l 3", &["-np Stay", "-nH Leave", "--cut-dirs Leave", "-l Limit the depth (wget)"]),
        ("-r -A '*.nc'", &["-A Take only some files (wget): use --include"]),
        ("-r -Apdf,zip -R 'index.html*'", &["-A Take only", "-R Leave some files out (wget): use --exclude"]),
        ("--mirror", &["--mirror Keep a mirror (wget): use -r --update"]),
        ("-r -l inf -e robots=off", &["-l Limit the depth", "-e Change the settings"]),
        (
            "--image_size 256 --timeout 5 --thread_count=16",
            &["--image_size Set the size (img2dataset): use --image-size", "--thread_count Work"],
        ),
        ("--tries=3 -d out", &["--tries Retry (wget)"]),
        ("-C - --retires 3", &["-C Resume (curl)", "--retires There is no such flag"]),
        ("--http-password=s3cret", &["--http-password Sign in"]),
        ("-Lxhttp://me:s3cret@proxy.test", &["-L Follow", "-x Use a proxy (curl)"]),
        ("-v get --location -- -c", &["--location Follow"]),
    ];
    for (flags, answers) in cases {
        let ended = Folder::new().shell(&format!("haul {flags} {}", origin.url("/f"))).exits(2).never_says("s3cret");
        let lines = ended.stderr.lines().filter(|line| line.starts_with("  -"));
        let lines = Vec::from_iter(lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
        let is_answered = lines.iter().zip(answers).all(|(line, answer)| line.starts_with(answer));
        assert!(is_answered && lines.len() == answers.len(), "{flags}: {}", ended.stderr);
    }
    assert_eq!(origin.requests(), 0);
}

#[test]
fn hauls_own_flags_still_bundle_where_wget_has_the_same_letters() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    folder.write(".netrc", "");
    folder.haul(&["-nd", "out", "-A", "bot", &origin.url("/f")]).succeeds();
    folder.haul(&["-nH", "X-Home: http://a.test", &origin.url("/f")]).succeeds();
    assert_eq!(folder.names("out"), ["f"]);
}

#[test]
fn a_flag_of_no_tool_is_not_advised_to_pass_for_a_url() {
    Folder::new().haul(&["-9"]).exits(2).says("unexpected argument '-9'").never_says("-- -9");
    Folder::new().haul(&["--retires", "3"]).exits(2).says("--retries");
}
