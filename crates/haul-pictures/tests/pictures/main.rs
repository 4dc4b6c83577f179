//! The crate as its callers see it: files in, pictures or refusals out.

mod damage;
mod kinds;
mod limits;
mod options;
mod sizes;
mod support;
