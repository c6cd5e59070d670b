//! Identifies runs and calls, so that each result can be traced to what made it.
//!
//! A [`PipelineTag`] stands for one run and a [`ComponentTag`] for one call. A tag asks the pipeline's [`UidGenerator`]
//! for its uid when the uid is first read. In a job, the uid is derived from a [`UidSeed`] instead, so that it is the
//! same on every attempt.

mod seed;
mod tag;
mod uid;

pub(crate) use seed::{CallCoordinates, UidSeed};
pub use tag::{ComponentTag, PipelineTag};
pub use uid::UidGenerator;
