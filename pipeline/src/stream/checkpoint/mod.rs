//! Saves a run's state in checkpoints, and restores it.
//!
//! At a checkpoint each task encodes its state as named [`CheckpointPart`]s in a [`CheckpointWriter`], and a [`CheckpointStore`] commits all parts
//! together. A resumed run gets them back in a [`CheckpointReader`]. The SQLite store is here, and the cluster layer has
//! another. [`StateTable`] and [`Expiring`] are maps that save only what has changed. The [`Outbox`] holds an output's
//! records back until the checkpoint that covers them is saved.
//!
//! Terms:
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs.
//! - A *part* of a checkpoint is one named piece of its state, as a list of encoded *blocks*. Its *owner* is the task
//!   that saved it.
//! - A *barrier* is the message that travels through all tasks, and makes each save its state.
//! - An *extent* is a window's aggregate of one range of keys. It is *freed* when its allowed lateness has passed.
//! - An input is *drained* once it has ended.

mod expiring;
mod outbox;
mod parts;
mod sqlite;
mod store;
mod table;

pub(crate) use expiring::Expiring;
#[cfg(feature = "redis")]
pub(crate) use outbox::{Committer, TransactionScope};
pub(crate) use outbox::{InputState, Outbox, PendingWrite};
pub(crate) use parts::{CheckpointPart, CheckpointReader, CheckpointWriter, InputHistory, WindowEdit, encode};
pub(crate) use sqlite::open_file;
pub(crate) use store::CheckpointStore;
pub(crate) use table::{PREFETCHED_KEYS, Slot, StateTable};
