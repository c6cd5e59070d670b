//! Who made what: the tags of runs and calls, and their uids.

mod tag;
mod uid;

pub use tag::{ComponentTag, PipelineTag};
pub use uid::UidGenerator;
