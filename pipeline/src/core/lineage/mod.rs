//! Who made what: the tags of runs and calls, and their uids.

mod seed;
mod tag;
mod uid;

pub(crate) use seed::UidSeed;
pub use tag::{ComponentTag, PipelineTag};
pub use uid::UidGenerator;
