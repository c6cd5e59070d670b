//! Collects in the background what the routes show later. Nothing here knows of HTTP, and everything kept is bounded.
//!
//! A [`RecordedPipeline`] observes one pipeline. It counts runs and calls in [`CompletionStats`], and keeps a
//! [`RunRecord`] of the recent, failed and slowest runs. [`follow_job_events`] reads the queue's event log, and counts
//! attempts in a [`Throughput`]. Both also publish what they see on the [`EventBus`], which live queries read.

mod bus;
mod job_events;
mod record;
mod recorder;
mod stats;
mod throughput;
mod values;

pub(super) use bus::EventBus;
pub(super) use job_events::{follow_job_events, job_event_json};
pub(super) use record::{RunRecord, SharedRunRecord, fractional_millis};
pub(super) use recorder::{RecordedPipeline, RetainedRuns};
pub(super) use stats::CompletionStats;
pub(super) use throughput::Throughput;
pub(super) use values::RevealedTypes;
