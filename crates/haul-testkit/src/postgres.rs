//! A real PostgreSQL, with a cluster of its own.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, getuid, kill_process};

use crate::{Authority, Folder, ServerProcess, wait_until};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// A server that takes connections over TLS alone, and ends when it is dropped.
pub struct Postgres {
    service: ServerProcess,
    authority: Authority,
    home: Folder,
}

fn program(name: &str, home: &Folder) -> Command {
    // Debian keeps the server's programs off the path.
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut command =
        Command::new(versions.map(|version| version.path().join("bin").join(name)).max().unwrap_or(name.into()));
    if getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(home.path()).env("LC_ALL", "C").stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn server(home: &Folder, port: u16) -> Command {
    let mut command = program("postgres", home);
    command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "-l", "-p", &port.to_string()]);
    command.args(["-c", "ssl_cert_file=../cert.pem", "-c", "ssl_key_file=../key.pem"]);
    command
}

impl Postgres {
    /// Makes a cluster and starts it.
    pub fn start() -> Self {
        let home = Folder::new();
        let authority = Authority::new();
        for name in ["cert.pem", "key.pem"] {
            std::fs::copy(authority.file(name), home.join(name)).unwrap();
            std::fs::set_permissions(home.join(name), Permissions::from_mode(0o600)).unwrap();
        }
        if getuid().is_root() {
            for name in ["", "cert.pem", "key.pem"] {
                chown(home.join(name), Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        let made = program("initdb", &home).args(["-D", "data", "-U", "haul", "-E", "UTF8", "--no-sync"]).status();
        assert!(made.expect("scripts/test installs PostgreSQL").success());
        home.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
        let postgres = Self { service: ServerProcess::start(|port| server(&home, port)), authority, home };
        postgres.wait_until_ready();
        postgres
    }

    fn wait_until_ready(&self) {
        wait_until("PostgreSQL is ready", || {
            String::from_utf8_lossy(&self.home.read("data/postmaster.pid")).contains("ready")
        });
    }

    /// The URL of its database.
    pub fn url(&self) -> String {
        format!("postgres://haul@127.0.0.1:{}/postgres?sslrootcert={}", self.service.port, self.authority.cacert())
    }

    /// Ends it as a crash would.
    fn stop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.service.child), Signal::QUIT);
        let _ = self.service.child.wait();
    }

    /// Breaks every connection, and starts again on the same data.
    pub fn restart(&mut self) {
        self.stop();
        self.service = ServerProcess::start_on(self.service.port, |port| server(&self.home, port));
        self.wait_until_ready();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
