//! Real web servers that show a folder as directory pages.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::{Folder, ServerProcess};

/// Where Debian and Ubuntu keep Apache's modules.
const APACHE_MODULES: &str = "/usr/lib/apache2/modules";

/// A web server on loopback that lists the folders below its root.
pub struct DirectoryPages {
    server: ServerProcess,
    _home: Folder,
}

/// A command that looks in `/usr/sbin` too, and has the folder `home` as `$0`.
fn in_shell(script: &str, home: &Folder) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("PATH=$PATH:/usr/sbin exec {script}")]).arg(home.path());
    command
}

impl DirectoryPages {
    /// nginx with `autoindex on`, and one worker.
    pub fn nginx(root: &Path) -> Self {
        let home = Folder::new();
        let server = ServerProcess::start(|port| {
            let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
            let temporary = kinds.map(|kind| format!("{kind}_temp_path tmp;")).concat();
            let settings = format!(
                "daemon off; master_process off; pid pid; error_log stderr crit; events {{ worker_connections 1024; }}
                http {{
                    access_log off; sendfile on; {temporary}
                    server {{ listen 127.0.0.1:{port}; root {root:?}; autoindex on; absolute_redirect off; }}
                }}"
            );
            home.write("nginx.conf", settings);
            in_shell("nginx -p \"$0/\" -c nginx.conf -e stderr", &home)
        });
        Self { server, _home: home }
    }

    /// Apache with these `IndexOptions`, such as `FancyIndexing HTMLTable`.
    pub fn apache(root: &Path, index_options: &str) -> Self {
        let home = Folder::new();
        // Started by root, Apache reads as another user.
        fs::set_permissions(root, Permissions::from_mode(0o755)).unwrap();
        let server = ServerProcess::start(|port| {
            let load = |name| format!("LoadModule {name}_module {APACHE_MODULES}/mod_{name}.so\n");
            let modules = ["mpm_event", "authz_core", "dir", "autoindex"].map(load).concat();
            let settings = format!(
                "{modules}
                ServerName localhost
                Listen 127.0.0.1:{port}
                PidFile pid
                ErrorLog errors
                User #65534
                Group #65534
                ThreadsPerChild 50
                DocumentRoot {root:?}
                Options Indexes FollowSymLinks
                IndexOptions {index_options}
                DefaultIcon /icons/unknown.gif
                "
            );
            home.write("apache.conf", settings);
            in_shell("apache2 -X -d \"$0\" -f apache.conf", &home)
        });
        Self { server, _home: home }
    }

    /// Python's `http.server`.
    pub fn python(root: &Path) -> Self {
        let server = ServerProcess::start(|port| {
            let mut command = Command::new("python3");
            command.args(["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()]).current_dir(root);
            command.stderr(std::process::Stdio::null());
            command
        });
        Self { server, _home: Folder::new() }
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.server.port
    }

    /// A URL at it.
    pub fn url(&self, target: &str) -> String {
        format!("http://127.0.0.1:{}{target}", self.port())
    }
}
