//! Real servers, started on loopback for one test and ended with it.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use rustix::net::{AddressFamily, SocketType};

use crate::{Authority, Folder, wait_until};

/// A port that refuses connections, and that nobody else can take meanwhile.
pub struct UnusedPort(TcpListener);

impl UnusedPort {
    /// Reserves one.
    pub fn reserve() -> Self {
        let socket: OwnedFd = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
        Self(socket.into())
    }

    /// Its number.
    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    /// A URL at it.
    pub fn url(&self, target: &str) -> String {
        format!("http://127.0.0.1:{}{target}", self.port())
    }
}

/// A port for a program to listen on. It is below those that the system hands out, so that no other test's socket
/// takes it while the program starts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(12_000..28_000).into());
    // The probe does not listen and shares its address, so a child that is forked meanwhile cannot block the port.
    let is_free = |port: &u16| {
        let probe = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::net::sockopt::set_socket_reuseaddr(&probe, true).unwrap();
        rustix::net::bind(&probe, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, *port)).is_ok()
    };
    std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed)).find(is_free).unwrap()
}

/// A program that listens on loopback until it is dropped.
pub struct ServerProcess {
    pub(crate) child: Child,
    /// The port that it listens on.
    pub port: u16,
}

impl ServerProcess {
    /// Starts the command that `command` makes for a free port, and waits until it listens there.
    pub fn start(command: impl FnOnce(u16) -> Command) -> Self {
        Self::start_on(free_port(), command)
    }

    pub(crate) fn start_on(port: u16, command: impl FnOnce(u16) -> Command) -> Self {
        let mut command = command(port);
        let started = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let child =
            started.unwrap_or_else(|error| panic!("cannot start {command:?}, which scripts/test installs: {error}"));
        let mut service = Self { child, port };
        wait_until("the service listens", || {
            assert!(service.child.try_wait().unwrap().is_none(), "{command:?} has ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        service
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// nginx, with one worker. A request for `/same/NAME/anything` gets the file `NAME`.
pub struct Nginx {
    service: ServerProcess,
    /// The port for TLS with HTTP/1.1 alone.
    pub tls_port: u16,
    /// The port for TLS with HTTP/2 on offer.
    pub http2_port: u16,
    /// The authority behind its certificate.
    pub authority: Authority,
    _home: Folder,
}

impl Nginx {
    /// Serves the files under `root`.
    pub fn start(root: &Path) -> Self {
        Self::on_hosts(root, 0)
    }

    /// The same, with the plain port also open on the first `hosts` addresses of [`host`](Self::host).
    pub fn on_hosts(root: &Path, hosts: usize) -> Self {
        let home = Folder::new();
        let authority = Authority::new();
        let tls_port = free_port();
        let http2_port = free_port();
        let service = ServerProcess::start(|port| {
            let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|kind| format!("{kind}_temp_path tmp;"))
                .concat();
            let more: String = (0..hosts).map(|host| format!("listen {}:{port};\n", Self::host(host))).collect();
            let settings = format!(
                "daemon off; master_process off; pid pid; error_log stderr crit;
                events {{ worker_connections {connections}; }}
                http {{
                    access_log off; sendfile on; open_file_cache max=64; {temporary}
                    server {{
                        {more} listen 127.0.0.1:{tls_port} ssl; listen 127.0.0.1:{http2_port} ssl http2; listen 127.0.0.1:{port};
                        ssl_certificate {cert:?}; ssl_certificate_key {key:?};
                        ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
                        root {root:?};
                        location ~ ^/same/([^/]+)/ {{ try_files /$1 =404; }}
                    }}
                }}",
                connections = hosts + 4096,
                cert = authority.file("cert.pem"),
                key = authority.file("key.pem"),
            );
            home.write("nginx.conf", settings);
            let mut command = Command::new("sh");
            let script = "ulimit -n $(ulimit -Hn); PATH=$PATH:/usr/sbin exec nginx -p \"$0/\" -c nginx.conf -e stderr";
            command.args(["-c", script]).arg(home.path());
            command
        });
        Self { service, tls_port, http2_port, authority, _home: home }
    }

    /// One of many loopback addresses. Only Linux has them all.
    pub fn host(number: usize) -> Ipv4Addr {
        Ipv4Addr::new(127, 1, (number / 250) as u8, (number % 250 + 1) as u8)
    }

    /// The port without TLS.
    pub fn port(&self) -> u16 {
        self.service.port
    }
}
