//! What a run remembers, and how that is saved in checkpoints.

mod expiring;
mod file;
mod ids;
mod join;
mod parts;
mod store;
mod table;

pub(super) use file::open_file;
pub(super) use ids::{Ids, SeenIds};
pub(super) use join::{Join, Pairs};
pub(super) use parts::{InputHistory, Part, Restored, Saving};
pub(super) use store::{Parcel, Store};
pub(super) use table::{Slot, Table};
