//! The memory in which one run keeps its input and results.
//!
//! `build()` works out a [`Layout`] once for each pipeline. Each run takes a [`Frame`] with that layout from a
//! per-thread pool, and holds it through a [`SharedFrame`]. A frame is a table: it has one [`CallRow`] for the run and
//! one for each object, and a row has one [`CallCell`] for each component that runs for it. A cell holds the call's
//! [`Status`] and a slot with the returned value.
//!
//! Two kinds of index are used throughout the core. A *position* is a component's index in running order. A *kind* is
//! the index of an object type in the layout.

mod frame;
mod job_scope;
mod layout;
mod pool;
mod slot;
mod status;

pub(crate) use frame::{CallCell, CallRow, Frame, IndexedObject};
#[cfg(feature = "jobs")]
pub(crate) use job_scope::JobAttempt;
pub(crate) use job_scope::JobScope;
pub(crate) use layout::{ComponentLayout, Layout, ResultKey, SearchRange};
pub(crate) use pool::SharedFrame;
pub(crate) use slot::{NewSlot, new_slot};
pub use status::Status;
