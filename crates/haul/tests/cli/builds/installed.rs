//! Release builds, installed as a user would install them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use haul_testkit::{Folder, Nginx, wait_until};

use super::build::{Build, variable};
use crate::run::*;

const FILES: usize = 3000;

/// The readable files under `root` whose names haul keeps as they are, with their sizes.
fn files_under(root: &Path, found: &mut Vec<(PathBuf, u64)>) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let is_plain = |name: &str| {
            haul_core::name::SafeName::from_list(name).is_ok_and(|safe| safe.as_str() == name)
                && !name.contains(['"', ' '])
        };
        match entry.metadata().ok().filter(|_| entry.file_name().to_str().is_some_and(is_plain)) {
            Some(file) if file.is_dir() => files_under(&entry.path(), found),
            Some(file) if file.is_file() && fs::File::open(entry.path()).is_ok() => {
                found.push((entry.path(), file.len()))
            }
            _ => {}
        }
    }
}

/// The binary that `scripts/install-builds` has installed from `git` or from the `package`.
fn installed_from(source: &str) -> String {
    format!("{}/{source}/bin/haul", variable("HAUL_INSTALLED"))
}

#[test]
#[ignore = "needs the builds of scripts/install-builds; scripts/test runs it"]
fn the_build_from_git_downloads_and_imports() {
    let haul = Build::run_by(&installed_from("git"));
    haul.assert_fetches_a_list();
    haul.assert_serves_an_import();
}

#[test]
#[ignore = "needs the builds of scripts/install-builds; `scripts/test package` runs it"]
fn the_package_works_and_is_optimised_like_a_clone() {
    let haul = Build::run_by(&installed_from("package"));
    haul.assert_fetches_a_list();
    haul.assert_serves_an_import();

    // Without the release profile, the binary is a third larger.
    let [git, package] = ["git", "package"].map(|source| fs::metadata(installed_from(source)).unwrap().len());
    assert!(git.abs_diff(package) < git / 50, "{git} bytes from git, and {package} from the package");
}

#[test]
#[ignore = "needs nginx and the builds of scripts/install-builds; scripts/test runs it"]
fn an_installed_build_mirrors_real_files_through_a_kill() {
    let haul = installed_from("git");
    let sysroot =
        String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout).unwrap();
    let mut small = Vec::new();
    let mut libraries = Vec::new();
    ["/usr/share/doc", "/usr/include", "/usr/share", "/usr/lib"]
        .iter()
        .for_each(|root| files_under(root.as_ref(), &mut small));
    small.retain(|file| file.1 < 1 << 20);
    files_under(&Path::new(sysroot.trim()).join("lib"), &mut libraries);
    let big = libraries.into_iter().max_by_key(|file| file.1).unwrap();
    assert!(big.1 > 100_000_000, "the toolchain has no library over 100 MB");

    let folder = Folder::inside(env!("CARGO_TARGET_TMPDIR").as_ref());
    let mut names = std::collections::BTreeSet::new();
    for (path, _) in std::iter::once(&big).chain(&small) {
        let name = path.strip_prefix("/").unwrap().to_str().unwrap();
        if names.len() <= FILES && names.insert(name) {
            folder.write(&format!("site/{name}"), fs::read(path).unwrap());
        }
    }
    assert!(names.len() > FILES);
    let nginx = Nginx::start(&folder.join("site"));

    for site in [format!("http://127.0.0.1:{}", nginx.port()), format!("https://127.0.0.1:{}", nginx.http2_port)] {
        let row = |name: &&str| format!("\"{name}\",\"{site}/{}\"\n", name.replace('%', "%25").replace('#', "%23"));
        folder.write("list.csv", format!("name,url\n{}", names.iter().map(row).collect::<String>()));
        let get = |flags: &[&str]| {
            folder
                .command(&haul, &[GET_LIST, &["--cacert", &nginx.authority.cacert()], flags].concat())
                .spawn()
                .unwrap()
        };

        let mut first = get(&["--limit-rate", "20M"]);
        wait_until("some files are there", || folder.names("out").len() > 500);
        first.kill().unwrap();
        assert_eq!(finish(first).code, None, "the run had ended before it was killed");
        finish(get(&[])).succeeds().says("already there");
        let diff = finish(folder.command("diff", &["-r", "-x", ".haul", "site", "out"]).spawn().unwrap());
        assert_eq!((diff.text().as_str(), diff.code), ("", Some(0)));
        fs::remove_dir_all(folder.join("out")).unwrap();
    }
}
