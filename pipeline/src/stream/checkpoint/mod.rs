//! What a run remembers, and how that is saved in checkpoints.

mod expiring;
mod outbox;
mod parts;
mod sqlite;
mod store;
mod table;

pub(crate) use expiring::Expiring;
#[cfg(feature = "redis")]
pub(crate) use outbox::Committer;
pub(crate) use outbox::{Flow, Outbox};
pub(crate) use parts::{InputHistory, Part, Restored, Saving, WindowEdit};
pub(crate) use sqlite::open_file;
pub(crate) use store::{PendingWrite, Store};
pub(crate) use table::{Slot, Table};
