//! All downloads, their order, and which of them the engine has.

mod adding;
mod changing;
mod downloads;
mod recovery;
mod running;
mod state;

pub(crate) use adding::{NO_TORRENTS, is_metalink};
pub(crate) use changing::Whence;
pub(crate) use downloads::List;
pub(crate) use state::{Listener, Notice, Notification, Queue};
