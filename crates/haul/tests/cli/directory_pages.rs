//! `-r` on the directory pages of real web servers.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use haul_testkit::{DirectoryPages, Folder};

use crate::run::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Each name on the server, and the name that it is saved under. `latin1` is how the server's links spell `caf\xe9`.
fn names(latin1: &str) -> Vec<(Vec<u8>, String)> {
    let long = format!("2026/01/{}.nc", "long".repeat(20));
    let in_latin1 = format!("{latin1}/f");
    let unchanged = ["README", "2025/a b.nc", "2025/größe+100%.nc", "r&amp;d/#1 'x'.nc", "x/x/x/f", &long];
    let changed: [(&[u8], &str); 3] =
        [(b"12:00/<a href=\"b\">?", "12_00/_a href=_b___"), (b"back\\slash", "back_slash"), (b"caf\xe9/f", &in_latin1)];
    let pairs = unchanged.map(|name| (name.as_bytes(), name)).into_iter().chain(changed);
    pairs.map(|(served, saved)| (served.to_vec(), saved.to_owned())).collect()
}

fn mirrors_the_tree(latin1: &str, start: impl FnOnce(&Folder) -> DirectoryPages) {
    let site = Folder::new();
    site.write("beside.nc", "no");
    for (served, saved) in names(latin1) {
        let path = site.join("pub").join(OsStr::from_bytes(&served));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, saved).unwrap();
        // Python gives no ETag, and a date within the second of the reply does not prove a version.
        fs::File::open(path).unwrap().set_modified(SystemTime::now() - HOUR).unwrap();
    }
    fs::create_dir(site.join("pub/empty")).unwrap();
    symlink(".", site.join("pub/here")).unwrap();
    symlink("../..", site.join("pub/2026/01/top")).unwrap();
    let server = start(&site);

    let folder = Folder::new();
    let get = ["-r", &server.url("/pub"), "-d", "out", "--update"];
    let ended = folder.haul(&get).succeeds().says("/pub/here/, which leads back").says("/01/top/, which leads back");
    assert_eq!(ended.stderr.matches("warning").count(), 2, "{}", ended.stderr);
    let mut expected = Vec::from_iter(names(latin1).into_iter().map(|(_, saved)| saved));
    expected.sort();
    assert_eq!(folder.names("out"), expected);
    for name in expected {
        assert_eq!(folder.read(&format!("out/{name}")), name.as_bytes());
    }

    site.write("pub/2027/new.nc", "new");
    folder.haul(&get).succeeds().says("Saved 1 file").says("9 up to date").never_says("repeated");
}

#[test]
#[ignore = "needs nginx; scripts/test runs it"]
fn nginx_pages_are_mirrored() {
    mirrors_the_tree("caf%E9", |site| DirectoryPages::nginx(site.path()));
}

#[test]
#[ignore = "needs Apache; scripts/test runs it"]
fn apache_pages_are_mirrored_in_all_three_forms() {
    for options in ["None", "FancyIndexing IconsAreLinks", "FancyIndexing HTMLTable XHTML Charset=UTF-8"] {
        mirrors_the_tree("caf%E9", |site| DirectoryPages::apache(site.path(), options));
    }
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn python_pages_are_mirrored() {
    mirrors_the_tree("caf%ED%B3%A9", |site| DirectoryPages::python(site.path()));
}
