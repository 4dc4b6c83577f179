//! Runs a build of haul, perhaps through Wine, qemu or a chroot, and the jobs that each build must do.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Child;

use haul_testkit::books::{self, isbn};
use haul_testkit::{Folder, Origin};

use crate::run::*;
use crate::server::{Server, client};

pub(super) struct Build {
    /// A script that runs the build with the arguments that it is given.
    pub(super) program: String,
    _home: Folder,
}

/// A variable that scripts/test or scripts/release sets.
pub(super) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; scripts/test or scripts/release runs this test"))
}

impl Build {
    /// The build that a shell runs with `command`.
    pub(super) fn run_by(command: &str) -> Self {
        let home = Folder::new();
        let script = home.join("haul");
        // Another test's child could inherit a handle that writes here, and the script could then not be run.
        let text = format!("#!/bin/sh\nexec {command} \"$@\"\n");
        finish(home.command("sh", &["-c", "printf %s \"$0\" >haul", &text]).spawn().unwrap()).succeeds();
        fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
        Self { program: script.to_str().unwrap().into(), _home: home }
    }

    pub(super) fn spawn(&self, folder: &Folder, arguments: &[&str]) -> Child {
        folder.command(&self.program, arguments).spawn().unwrap()
    }

    pub(super) fn run(&self, folder: &Folder, arguments: &[&str]) -> Ended {
        finish(self.spawn(folder, arguments))
    }

    pub(super) fn assert_fetches_a_list(&self) {
        let origin = Origin::answering(small).start();
        let folder = with_list(&origin, 200);
        self.run(&folder, GET_LIST).succeeds();
        assert_has_small_files(&folder, 0..200);
        self.run(&folder, GET_LIST).succeeds().says("200 files already there");
        assert_eq!(origin.requests(), 200);
    }

    pub(super) fn assert_serves_an_import(&self) {
        let library = books::open_library();
        let server = Server::start_program(&self.program, &library, &[], &[]);
        let get = |path: &str| {
            client().get(format!("{}{path}", server.url)).send().unwrap().error_for_status().unwrap().text().unwrap()
        };
        let page = get("/sign-in");
        let assets = Vec::from_iter(page.split('"').filter(|part| part.starts_with("/assets/")));
        assert!(assets.len() >= 3 && assets.iter().all(|asset| !get(asset).is_empty()), "{page}");

        let user = server.user("user");
        let job = user.upload("/imports", (0..60).map(isbn));
        assert_eq!(user.finished(&job), [60, 60, 0, 0]);
        assert_eq!(user.library(""), Vec::from_iter((0..60).map(isbn)));
    }
}
