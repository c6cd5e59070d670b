//! Collects in the background what the routes show later. Nothing here knows of HTTP, and everything kept is bounded.
//!
//! A [`RecordedPipeline`] observes one pipeline. It counts runs and calls in [`CompletionStats`], and keeps a
//! [`RunRecord`] of the recent, failed and slowest runs. [`follow_job_events`] reads the queue's event log, and counts
//! attempts in a [`Throughput`]. Both also publish what they see on the [`EventBus`], which live queries read.
//!
//! Terms:
//! - A *run* is one execution of a pipeline, and a *call* is one use of a component (a step or a sink) in a run. An
//!   *attempt* is one try of a call or of a job. A *completion* says how any of them ended.
//! - A component can be called once for each *object* that a run works on. A *background sink* can outlast its run.
//! - A type is *revealed* if the user has let its values appear in records, with `Admin::reveal`.
//! - A *live query* is a user's query over events as they happen. It selects them by their *topic*, such as
//!   `run:failed`.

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
