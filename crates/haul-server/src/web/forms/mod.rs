//! What every form gets, whatever its handler does: it acts once, and ends on a page that can be reloaded.
//!
//! `receive` is a layer in front of the handlers. It reads the `submission`, lets `once` answer a repeat, and has
//! `outcome` turn a refusal into a `draft` and a redirect. On the page that follows, `context` finds that draft or a
//! `notice` again. So a handler only acts, and returns a redirect or a problem.

mod context;
mod destination;
mod draft;
mod notice;
mod once;
mod outcome;
mod receive;
mod seal;
mod submission;

pub(super) use context::{PageContext, attach_context, wants_page};
pub(super) use destination::{Destination, sign_in_and_go_to};
pub(super) use draft::DRAFT_PARAMETER;
pub(super) use notice::Notice;
pub(super) use receive::receive;
