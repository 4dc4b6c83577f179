//! The files of a release, unpacked outside the checkout.

use std::path::Path;

use haul_testkit::{Authority, Folder, Origin};

use super::build::{Build, variable};
use crate::run::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const STATIC: &str = "x86_64-unknown-linux-musl";
const ARM: &str = "aarch64-unknown-linux-musl";
const WINDOWS: &str = "x86_64-pc-windows-gnullvm";

/// A folder in which `script` has run, with the release's folder in `$dist`.
fn after(script: &str) -> Folder {
    let folder = Folder::new();
    folder.shell(&format!("set -e; dist='{}'; {script}", variable("HAUL_DIST"))).succeeds();
    folder
}

/// A folder, and the path of the one in it that a target's archive holds.
fn unpacked(target: &str) -> (Folder, String) {
    let name = format!("haul-{VERSION}-{target}");
    let folder = if target == WINDOWS {
        after(&format!("python3 -m zipfile --extract \"$dist/{name}.zip\" ."))
    } else {
        after(&format!("tar -xf \"$dist/{name}.tar.gz\""))
    };
    let path = folder.join(&name).to_str().unwrap().into();
    (folder, path)
}

#[test]
#[ignore = "needs a release; scripts/release runs it"]
fn each_archive_has_its_manual_and_licences_and_a_true_sum() {
    let checked = after("(cd \"$dist\" && sha256sum --check SHA256SUMS) >checked").read("checked");
    assert_eq!(String::from_utf8(checked).unwrap().lines().count(), 5);
    for (target, binary) in [(STATIC, "haul"), (ARM, "haul"), (WINDOWS, "haul.exe")] {
        let (_folder, path) = unpacked(target);
        for name in [binary, "haul.1", "completions/haul.bash", "completions/haul.ps1", "LICENSE-MIT", "LICENSE-APACHE"]
        {
            assert!(Path::new(&path).join(name).metadata().unwrap().len() > 0, "{target}: {name}");
        }
        let others = std::fs::read(format!("{path}/LICENSES-OF-OTHERS")).unwrap();
        assert!(String::from_utf8_lossy(&others).contains("== aws-lc-sys"), "{target}");
    }
}

#[test]
#[ignore = "needs a release; scripts/release runs it"]
fn the_static_binary_downloads_and_imports() {
    let (_folder, path) = unpacked(STATIC);
    let haul = Build::run_by(&format!("{path}/haul"));
    haul.assert_fetches_a_list();
    haul.assert_serves_an_import();
}

#[test]
#[ignore = "needs a release; scripts/release runs it"]
fn the_static_binary_needs_nothing_else_in_a_chroot() {
    let (_folder, path) = unpacked(STATIC);
    // Each test's own folder becomes the root, with the binary as its only other file.
    let enter = "cp -n \"$0\" haul; HOME=/ exec unshare --map-root-user --root . /haul \"$@\"";
    let haul = Build::run_by(&format!("sh -c '{enter}' {path}/haul"));
    haul.assert_fetches_a_list();
    haul.assert_serves_an_import();

    let authority = Authority::new();
    let origin = Origin::answering(small).secured_by(&authority).start();
    let folder = Folder::new();
    folder.write("authority.pem", std::fs::read(authority.cacert()).unwrap());
    haul.run(&folder, &[&origin.url("/f")]).exits(1).says("--cacert");
    haul.run(&folder, &[&origin.url("/f"), "--cacert", "authority.pem"]).succeeds();
    assert_eq!(folder.read("f"), small_file("/f"));
}

#[test]
#[ignore = "needs a release; scripts/release runs it"]
fn the_debian_package_downloads_and_imports() {
    let folder = after("dpkg-deb --extract \"$dist\"/haul_*_amd64.deb .");
    for name in ["man/man1/haul.1.gz", "bash-completion/completions/haul", "doc/haul/copyright"] {
        assert!(folder.join("usr/share").join(name).is_file(), "{name}");
    }
    let haul = Build::run_by(folder.join("usr/bin/haul").to_str().unwrap());
    haul.assert_fetches_a_list();
    haul.assert_serves_an_import();
}

#[test]
#[ignore = "needs qemu and a release; scripts/release runs it"]
fn the_arm_binary_downloads_and_imports() {
    let (_folder, path) = unpacked(ARM);
    let haul = Build::run_by(&format!("qemu-aarch64 {path}/haul"));
    haul.assert_fetches_a_list();
    haul.assert_serves_an_import();
}

#[test]
#[ignore = "needs a release; scripts/release runs it"]
fn the_wheel_installs_and_downloads() {
    let folder = after("python3 -m venv env; env/bin/pip install --no-index \"$dist\"/haul-*manylinux*.whl");
    let licences = format!("env/lib/python3*/site-packages/haul-{VERSION}.dist-info/licenses");
    folder
        .shell(&format!("cd {licences} && test -s LICENSE-MIT && grep '== aws-lc-sys' LICENSES-OF-OTHERS"))
        .succeeds();
    Build::run_by(folder.join("env/bin/haul").to_str().unwrap()).assert_fetches_a_list();
}
