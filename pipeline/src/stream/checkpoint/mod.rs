//! Saves a run's state in checkpoints, and restores it.
//!
//! At a checkpoint each task encodes its state as named [`Part`]s in a [`Saving`], and a [`Store`] commits all parts
//! together. A resumed run gets them back in a [`Restored`]. The SQLite store is here, and the cluster layer has
//! another. [`Table`] and [`Expiring`] are maps that save only what has changed. The [`Outbox`] holds an output's
//! records back until the checkpoint that covers them is saved.

mod expiring;
mod outbox;
mod parts;
mod sqlite;
mod store;
mod table;

pub(crate) use expiring::Expiring;
#[cfg(feature = "redis")]
pub(crate) use outbox::{Committer, TransactionScope};
pub(crate) use outbox::{Flow, Outbox, PendingWrite};
pub(crate) use parts::{InputHistory, Part, Restored, Saving, WindowEdit};
pub(crate) use sqlite::open_file;
pub(crate) use store::Store;
pub(crate) use table::{Slot, Table};
