//! Collects in the background what the routes show later. Nothing here knows of HTTP, and everything kept is bounded.
//!
//! A [`RecordedPipeline`] observes one pipeline, with a `recorder` for each shard, so that threads share nothing. A
//! recorder counts runs and calls in [`CompletionStats`], and its `history` keeps a `log` of the recent, failed and
//! slowest runs. A request merges the shards, and formats a log as a [`RunRecord`](record::RunRecord).
//!
//! [`follow_job_events`] reads the queue's event log, and counts attempts in a [`Throughput`]. That function and the
//! recorders also publish what they see on the [`EventBus`], which live queries read.
//!
//! Terms:
//! - A *run* is one execution of a pipeline, and a *call* is one use of a component (a step or a sink) in a run. An
//!   *attempt* is one try of a call or of a job. A *completion* says how any of them ended.
//! - A component can be called once for each *object* that a run works on. A *background sink* can outlast its run.
//! - A *shard* stands for the threads that share a recorder, usually one. A run stays in the shard of its start.
//! - A type is *revealed* if the user has let its values appear in records, with `Admin::reveal`.
//! - A *live query* is a user's query over events as they happen. It selects them by their *topic*, such as
//!   `run:failed`.

mod bus;
mod history;
mod job_events;
mod log;
mod numbers;
mod pipeline;
mod record;
mod recorder;
mod stats;
mod throughput;
mod values;

pub(super) use bus::{EventBus, Subscription};
pub(super) use job_events::{follow_job_events, job_event_json};
pub(super) use pipeline::RecordedPipeline;
pub(super) use record::fractional_millis;
pub(super) use stats::CompletionStats;
pub(super) use throughput::Throughput;
pub(super) use values::RevealedTypes;
