//! FTP, with each kind of TLS.

use haul_net::ConnectOptions;
use haul_testkit::{FakeFtp, Folder, FtpServer, FtpTls};

use crate::suite::{Subject, files_in, run};

fn subject(server: &FtpServer, tls: FtpTls, folder: &Folder) -> Subject {
    let connect = ConnectOptions {
        ca_files: vec![server.authority.cacert().into()],
        ftp_tls: matches!(tls, FtpTls::Explicit | FtpTls::ExplicitTls12),
        ..ConnectOptions::default()
    };
    Subject { connect, ..Subject::new(&server.url("/"), files_in(folder.path())) }
}

#[test]
fn a_plain_server_keeps_the_contract() {
    let folder = Folder::new();
    let server = FakeFtp::serving(folder.path()).start();
    run(&Subject::new(&server.url("/"), files_in(folder.path())));
}

#[test]
#[ignore = "needs vsftpd"]
fn vsftpd_keeps_the_contract() {
    for tls in [FtpTls::None, FtpTls::Explicit, FtpTls::ExplicitTls12, FtpTls::Implicit] {
        let folder = Folder::new();
        run(&subject(&FtpServer::vsftpd(folder.path(), tls, ""), tls, &folder));
    }
}

#[test]
#[ignore = "needs pyftpdlib"]
fn pyftpdlib_keeps_the_contract() {
    for tls in [FtpTls::None, FtpTls::Explicit] {
        let folder = Folder::new();
        let server = FtpServer::pyftpdlib(folder.path(), tls);
        // It takes every name for UTF-8.
        run(&Subject { login: Some(("ann", "secret")), has_byte_names: false, ..subject(&server, tls, &folder) });
    }
}
