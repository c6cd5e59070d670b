//! The plain types that every other part of the job queue shares. Nothing here talks to a store.
//!
//! A user's value becomes JSON in [`json`], and goes into a [`JobDefinition`], the job's data and settings. A
//! store keeps that beside a [`JobStatus`], the part that changes as the job runs, and returns both as a [`StoredJob`]. Users see the two
//! joined as a [`JobRecord`]. [`Cron`] finds the times of schedules, [`QueueClock`] tells the present time, [`limits`]
//! bounds all sizes, and [`JobError`] is the error of every operation. A resumable run adds [`RunDetails`] to its job's
//! status, and records a [`Checkpoint`] of each call, which users see as a [`StepRecord`].
//!
//! Terms:
//! - A *store* is the SQLite file or the server that keeps the jobs. Its *event log* lists what has happened to them.
//! - A worker *claims* a job for one *attempt*, and holds it on a *lease*, which is *lost* unless the worker keeps
//!   renewing it. A random *token* identifies the claim.
//! - A delayed job is *promoted* when it starts to wait for a worker. A complete job is *pruned* when it is deleted for
//!   its age.
//! - A *durable sink* is a pipeline's sink whose calls are saved as jobs.
//! - *Vert.x Kue* is a job queue for the JVM, whose JSON the public records copy.

mod backoff;
mod checkpoint;
mod clock;
mod cron;
mod definition;
mod error;
mod inbox;
mod json;
pub mod limits;
mod overview;
mod parse;
mod pipeline_graph;
mod rate;
mod record;
mod run_details;
mod state;
mod step_record;
mod stored_call;
mod stored_job;
mod substate;
mod trace_context;

pub(crate) use checkpoint::{
    CallKey, Checkpoint, ChildGroup, FinalFailure, KeyPart, RestartRequest, SIGNAL_PREFIX, SavedFault, SavedObjects,
    SavedResults,
};
pub use clock::ManualClock;
pub(crate) use clock::{LoopTimer, QueueClock};
pub use cron::Cron;
pub(crate) use definition::JobDefinition;
pub use error::JobError;
pub(crate) use error::error_text;
pub(crate) use inbox::{Inbox, StartedChild, WOKEN_ENTRY, child_entry};
pub(crate) use json::{decode, decode_owned, encode, encode_result, fingerprint, is_default};
pub use overview::{GroupRecord, HistoryMinute, ScheduleFiring};
pub(crate) use pipeline_graph::pipeline_graph;
pub use rate::Rate;
pub use record::{Counts, JobRecord, JobType};
pub(crate) use run_details::{Cancellation, ParentLink, RunDetails, Waiting};
pub use state::{Priority, State};
pub use step_record::{StepRecord, StepStatus, UndoRecord};
pub(crate) use stored_call::{StoredArguments, StoredCall, StoredRun};
pub(crate) use stored_job::{JobDetails, JobStatus, QueueingKeys, SequenceMember, StoredJob};
pub use substate::Substate;
pub(crate) use substate::SubstateCounts;
pub(crate) use trace_context::TraceContext;
