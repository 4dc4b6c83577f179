//! OpenSSH's server and agent, with keys and settings of their own.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::{Folder, ServerProcess, wait_until};

/// Root's sshd needs a folder in `/run`, so under root it runs as this user, whom every system has. systemd has
/// `nobody` locked, which sshd respects.
const UNPRIVILEGED_USER: &str = "daemon";
const HOST_KEY_TYPES: [&str; 2] = ["ed25519", "ecdsa"];

/// sshd, which serves SFTP to one user with a key.
pub struct Sshd {
    service: ServerProcess,
    /// Where a login starts.
    pub files: Folder,
    /// The user who may log in.
    pub user: String,
    /// Its settings and log, the host keys `ed25519` and `ecdsa`, and the user's key `user`.
    pub state: Folder,
}

/// Runs a program that must succeed, and returns what it prints.
fn output_of(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}, which scripts/test installs: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Runs `ssh-keygen` in `folder`, and returns what it prints.
pub fn ssh_keygen(folder: &Folder, arguments: &[&str]) -> String {
    output_of(Command::new("ssh-keygen").arg("-q").args(arguments).current_dir(folder.path()))
}

impl Sshd {
    /// Starts one with OpenSSH's defaults.
    pub fn start() -> Self {
        Self::serving(Folder::new(), |_| String::new())
    }

    /// Starts one for `files`. `settings` gets the [state](Self::state), and gives lines that override the usual ones.
    pub fn serving(files: Folder, settings: impl FnOnce(&Folder) -> String) -> Self {
        let state = Folder::new();
        for kind in HOST_KEY_TYPES {
            ssh_keygen(&state, &["-t", kind, "-N", "", "-f", kind]);
        }
        ssh_keygen(&state, &["-t", "ed25519", "-N", "", "-f", "user"]);
        state.write("authorized_keys", state.read("user.pub"));
        state.write("log", "");
        let settings = format!(
            "{}\nListenAddress 127.0.0.1\nHostKey {:?}\nHostKey {:?}\nAuthorizedKeysFile {:?}\nPidFile none\nUsePAM no\n\
             StrictModes no\nPermitUserRC no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             Subsystem sftp internal-sftp -d {}\n",
            settings(&state),
            state.join("ed25519"),
            state.join("ecdsa"),
            state.join("authorized_keys"),
            files.path().display(),
        );
        state.write("settings", settings);

        let is_root = rustix::process::geteuid().is_root();
        let user = if is_root { UNPRIVILEGED_USER.into() } else { output_of(Command::new("id").arg("-un")) };
        let [uid, gid] = ["-u", "-g"].map(|flag| output_of(Command::new("id").args([flag, &user])).parse().unwrap());
        for folder in [&state, &files] {
            fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        }
        for name in HOST_KEY_TYPES.into_iter().chain(["log"]) {
            chown(state.join(name), Some(uid), None).unwrap();
        }
        let service = ServerProcess::start(|port| {
            // sshd must be started by its absolute path.
            let mut command = Command::new("/usr/sbin/sshd");
            command.args(["-D", "-p", &port.to_string(), "-f"]).arg(state.join("settings"));
            command.arg("-E").arg(state.join("log")).current_dir(state.path());
            if is_root {
                command.uid(uid).gid(gid);
            }
            command
        });
        Self { service, files, user, state }
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.service.port
    }

    /// The URL of a path below [`files`](Self::files).
    pub fn url(&self, path: &str) -> String {
        format!("sftp://{}@127.0.0.1:{}/~/{path}", self.user, self.port())
    }

    /// The line of `known_hosts` for one of the host's keys, at any port so that it holds behind a relay too.
    pub fn known_host(&self, key_type: &str) -> String {
        format!("[127.0.0.1]:* {}", String::from_utf8(self.state.read(&format!("{key_type}.pub"))).unwrap())
    }

    /// Makes the host known to the user whose home is `home`.
    pub fn trust(&self, home: &Folder) {
        home.write(".ssh/known_hosts", self.known_host("ed25519"));
    }

    /// Puts the key that may log in at `name` in `home`.
    pub fn give_key(&self, home: &Folder, name: &str) {
        home.write(name, self.state.read("user"));
        fs::set_permissions(home.join(name), Permissions::from_mode(0o600)).unwrap();
    }

    /// How often its log has these words.
    pub fn logged(&self, words: &str) -> usize {
        String::from_utf8_lossy(&self.state.read("log")).matches(words).count()
    }
}

/// `ssh-agent`, until it is dropped.
pub struct SshAgent {
    child: Child,
    folder: Folder,
}

impl SshAgent {
    /// Starts one that holds these keys, and the certificates beside them.
    pub fn holding(keys: &[&Path]) -> Self {
        let folder = Folder::new();
        let mut command = Command::new("ssh-agent");
        let child = command.args(["-D", "-a"]).arg(folder.join("socket")).stdout(Stdio::null()).spawn().unwrap();
        let agent = Self { child, folder };
        wait_until("the agent listens", || std::os::unix::net::UnixStream::connect(agent.socket()).is_ok());
        output_of(Command::new("ssh-add").args(keys).env("SSH_AUTH_SOCK", agent.socket()));
        agent
    }

    /// The value for `SSH_AUTH_SOCK`.
    pub fn socket(&self) -> String {
        self.folder.join("socket").display().to_string()
    }
}

impl Drop for SshAgent {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
