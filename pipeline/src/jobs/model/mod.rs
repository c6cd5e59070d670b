//! The plain types that every other part of the job queue shares. Nothing here talks to a store.
//!
//! A user's value becomes JSON in [`json`], and goes into a [`JobDefinition`], the part of a job that never changes. A
//! store keeps that beside a [`JobStatus`], the part that does, and returns both as a [`StoredJob`]. Users see the two
//! joined as a [`JobRecord`]. [`Cron`] finds the times of schedules, [`QueueClock`] tells the present time, [`limits`]
//! bounds all sizes, and [`JobError`] is the error of every operation.

mod backoff;
mod clock;
mod cron;
mod definition;
mod error;
mod json;
pub mod limits;
mod parse;
mod record;
mod state;
mod stored_call;
mod stored_job;

pub use clock::ManualClock;
pub(crate) use clock::{LoopTimer, QueueClock};
pub use cron::Cron;
pub(crate) use definition::JobDefinition;
pub use error::JobError;
pub(crate) use json::{decode, encode, encode_result};
pub use record::{Counts, JobRecord, JobType};
pub use state::{Priority, State};
pub(crate) use stored_call::{StoredArguments, StoredCall, StoredRun};
pub(crate) use stored_job::{JobStatus, StoredJob};
