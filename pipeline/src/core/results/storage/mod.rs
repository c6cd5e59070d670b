//! The memory in which one run keeps its input and results.
//!
//! `build()` works out a [`Layout`] once for each pipeline. Each run takes a [`Frame`] with that layout from a
//! per-thread pool, and holds it through a [`SharedFrame`]. A frame has one table for the components that run
//! once, and one for each type of object. A table has a [`CallRow`] for each object and a column for each component. Where
//! they meet, a [`CallCell`] holds the call's [`Status`] and a slot with the returned value.
//!
//! Two kinds of index are used throughout the core. A *position* is a component's index in running order. A *kind* is
//! the index of an object type in the layout. An *object* is a part of the run's data, such as an order's line, for which
//! steps run one by one, and the *payload* is the value that the initializer made.

mod frame;
mod job_scope;
mod layout;
mod pool;
mod slot;
mod status;
mod switches;
mod table;

pub(crate) use frame::Frame;
#[cfg(feature = "__queue")]
pub(crate) use job_scope::JobAttempt;
pub(crate) use job_scope::JobScope;
pub(crate) use layout::{ComponentLayout, Layout, ResultKey, SearchRange};
pub(crate) use pool::SharedFrame;
pub(crate) use slot::{NewSlots, new_slots};
pub use status::Status;
pub(crate) use switches::{ArmId, CoverageGap, SwitchLayout};
pub(crate) use table::{CallCell, CallRow, ObjectSet};
