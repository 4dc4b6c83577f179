//! Items that a program knows by a key of its own, as a download manager does.
//!
//! A row of a list is known by its name and URL, so a repeat is the same item. A keyed item is a download by itself: it
//! has its own settings, it makes way for a file that has its name, and only its key leads to its part in a later run.
//! The program keeps the records, and the ledger holds an item only until the program has it forgotten.

mod bandwidth;
mod item;
mod watch;

pub use bandwidth::Bandwidth;
pub use item::{IfNameTaken, KeyedItem, NameRules, Route, RouteOptions};
pub use watch::{ItemProgress, Watch};
