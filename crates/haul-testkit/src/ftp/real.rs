//! vsftpd and pyftpdlib, started on loopback for one test.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Authority, Folder, ServerProcess};

/// Serves `sys.argv[2]` to anyone and to `ann`, and with a certificate wants TLS on every connection.
const PYFTPDLIB: &str = "
import logging, sys
from pyftpdlib import authorizers, handlers, servers
logging.basicConfig(level=logging.CRITICAL)
port, root, *tls = sys.argv[1:]
handler = handlers.TLS_FTPHandler if tls else handlers.FTPHandler
if tls:
    handler.certfile, handler.keyfile = tls
    handler.tls_control_required = handler.tls_data_required = True
handler.auth_failed_timeout = 0.01
handler.authorizer = authorizers.DummyAuthorizer()
handler.authorizer.add_anonymous(root)
handler.authorizer.add_user('ann', 'secret', root)
servers.FTPServer(('127.0.0.1', int(port)), handler).serve_forever()
";

/// vsftpd 3.0.3 has no setting of its own for the highest version of TLS.
const OPENSSL_UP_TO_TLS_1_2: &str =
    "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\nMaxProtocol = TLSv1.2\n";

/// The encryption that a server insists on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FtpTls {
    /// It has none.
    None,
    /// `AUTH TLS`.
    Explicit,
    /// The same, with TLS 1.2 at the most. Only vsftpd takes this.
    ExplicitTls12,
    /// TLS from the first byte. Only vsftpd takes this.
    Implicit,
}

/// A real FTP server.
pub struct FtpServer {
    process: ServerProcess,
    tls: FtpTls,
    /// The authority behind its certificate.
    pub authority: Authority,
    _home: Folder,
}

impl FtpServer {
    /// vsftpd for anonymous users, with further lines of `settings`. It wants data connections to resume the control
    /// connection's TLS session.
    pub fn vsftpd(root: &Path, tls: FtpTls, settings: &str) -> Self {
        let home = Folder::new();
        let authority = Authority::new();
        let mut lines = format!(
            "listen=YES\nlisten_address=127.0.0.1\nbackground=NO\nrun_as_launching_user=YES\nseccomp_sandbox=NO\n\
             isolate=NO\nisolate_network=NO\nanonymous_enable=YES\nanon_world_readable_only=NO\nmax_per_ip=0\n\
             ftpd_banner=Welcome\nanon_root={}\n",
            root.display()
        );
        if tls != FtpTls::None {
            lines += &format!(
                "ssl_enable=YES\nallow_anon_ssl=YES\nforce_anon_logins_ssl=YES\nforce_anon_data_ssl=YES\n\
                 require_ssl_reuse=YES\nssl_ciphers=HIGH\nrsa_cert_file={}\nrsa_private_key_file={}\n",
                authority.file("cert.pem").display(),
                authority.file("key.pem").display(),
            );
        }
        if tls == FtpTls::Implicit {
            lines += "implicit_ssl=YES\n";
        }
        home.write("openssl.cnf", if tls == FtpTls::ExplicitTls12 { OPENSSL_UP_TO_TLS_1_2 } else { "" });
        let process = ServerProcess::start(|port| {
            home.write("vsftpd.conf", format!("{lines}listen_port={port}\n{settings}\n"));
            let mut command = Command::new("sh");
            command.args(["-c", "PATH=$PATH:/usr/sbin exec vsftpd \"$0\""]).arg(home.join("vsftpd.conf"));
            command.env("OPENSSL_CONF", home.join("openssl.cnf")).stderr(Stdio::null());
            command
        });
        Self { process, tls, authority, _home: home }
    }

    /// pyftpdlib for anonymous users, and for `ann` with the password `secret`.
    pub fn pyftpdlib(root: &Path, tls: FtpTls) -> Self {
        assert!(matches!(tls, FtpTls::None | FtpTls::Explicit));
        let authority = Authority::new();
        let process = ServerProcess::start(|port| {
            let mut command = Command::new("python3");
            command.args(["-W", "ignore", "-c", PYFTPDLIB, &port.to_string()]).arg(root);
            if tls == FtpTls::Explicit {
                command.args([authority.file("cert.pem"), authority.file("key.pem")]);
            }
            command
        });
        Self { process, tls, authority, _home: Folder::new() }
    }

    /// The port of its control connections.
    pub fn port(&self) -> u16 {
        self.process.port
    }

    /// The URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        let scheme = if self.tls == FtpTls::Implicit { "ftps" } else { "ftp" };
        format!("{scheme}://127.0.0.1:{}{path}", self.port())
    }
}
