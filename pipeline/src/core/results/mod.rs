//! Where a run keeps its results, and the ways to read them.

mod ancestry;
mod container;
mod frame;
mod layout;
mod output;
mod pool;
mod report;
mod search;
mod slot;

pub(crate) use ancestry::Ancestry;
pub use container::{All, Results};
pub(crate) use frame::{Cell, Frame, Object, Row};
pub(crate) use layout::{Key, Layout, Place};
pub use output::{Ending, Output, TakeError};
pub(crate) use pool::SharedFrame;
pub use report::{CallReport, ObjectReport, Status};
pub use search::Entry;
pub(crate) use search::{Reach, Scope, View};
pub(crate) use slot::{AnyValue, NewSlot, Slot, new_slot};
