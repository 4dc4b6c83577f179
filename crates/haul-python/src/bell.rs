//! How haul's threads wake Python: through a socket, which `poll` and any event loop can wait for.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Wake, Waker};

use pyo3::prelude::*;

/// More than the rings that come between two looks. Any others make for one more look.
const RINGS_AT_ONCE: usize = 256;

/// Both ends live as long as any waker, so a ring never meets a closed socket.
struct Sockets {
    ringing: UnixStream,
    listening: UnixStream,
}

impl Wake for Sockets {
    fn wake(self: Arc<Self>) {
        // A socket that is full is readable already.
        let _ = (&self.ringing).write(&[0]);
    }
}

/// A file descriptor that becomes readable when a run has news.
#[pyclass(frozen, module = "haul._native")]
pub(crate) struct Bell(Arc<Sockets>);

impl Bell {
    pub(crate) fn waker(&self) -> Waker {
        self.0.clone().into()
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let (ringing, listening) = UnixStream::pair()?;
        ringing.set_nonblocking(true)?;
        listening.set_nonblocking(true)?;
        Ok(Self(Arc::new(Sockets { ringing, listening })))
    }

    fn fileno(&self) -> RawFd {
        self.0.listening.as_raw_fd()
    }

    /// Forgets the rings so far.
    fn clear(&self) {
        let _ = (&self.0.listening).read(&mut [0; RINGS_AT_ONCE]);
    }
}
