//! The end of a connection that is on this machine.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::net::{TcpSocket, TcpStream};

use super::options::IpVersion;
use crate::error::{SettingError, root_cause};

/// With this port, the system chooses a free one.
const ANY_PORT: u16 = 0;

/// Where connections start from.
pub(super) enum Interface {
    /// Wherever the system's routes say.
    Any,
    Named(String),
    Address(IpAddr),
}

impl Interface {
    /// Reads a name or an address, and tries it on a socket, so that a wrong one does not fail every item.
    pub(super) fn new(given: Option<&str>) -> Result<Self, SettingError> {
        let Some(given) = given else { return Ok(Self::Any) };
        // To Linux, an empty name means any interface.
        if given.is_empty() {
            return Err(SettingError("the interface needs a name or an address".into()));
        }
        let interface = match given.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Self::Address(address.to_canonical()),
            Err(_) => Self::Named(given.into()),
        };
        match interface.socket(interface.ip_version().unwrap_or(IpVersion::V4)) {
            Ok(_) => Ok(interface),
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                Err(SettingError(format!("no interface of this machine has the address {given}")))
            }
            Err(error) => Err(SettingError(format!("cannot use the interface {given}: {}", root_cause(&error)))),
        }
    }

    /// A local address reaches only those of its own version.
    pub(super) fn ip_version(&self) -> Option<IpVersion> {
        match self {
            Self::Address(address) => Some(IpVersion::of(*address)),
            Self::Any | Self::Named(_) => None,
        }
    }

    pub(super) async fn connect(&self, mut address: SocketAddr) -> io::Result<TcpStream> {
        address.set_ip(address.ip().to_canonical());
        self.socket(IpVersion::of(address.ip()))?.connect(address).await
    }

    fn socket(&self, version: IpVersion) -> io::Result<TcpSocket> {
        let socket = match version {
            IpVersion::V4 => TcpSocket::new_v4()?,
            IpVersion::V6 => TcpSocket::new_v6()?,
        };
        match self {
            Self::Any => {}
            Self::Named(name) => bind_to_device(&socket, name)?,
            Self::Address(address) => socket.bind(SocketAddr::new(*address, ANY_PORT))?,
        }
        Ok(socket)
    }
}

#[cfg(target_os = "linux")]
fn bind_to_device(socket: &TcpSocket, name: &str) -> io::Result<()> {
    socket.bind_device(Some(name.as_bytes()))
}

#[cfg(not(target_os = "linux"))]
fn bind_to_device(_: &TcpSocket, _: &str) -> io::Result<()> {
    Err(io::Error::other("on this system, give its address and not its name"))
}
