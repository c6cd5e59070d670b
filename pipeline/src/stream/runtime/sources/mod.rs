//! Reads the inputs, and puts their segments and the marks in one order.
//!
//! Each input has an [`InputReader`], which reads a batch from its plugin when the acknowledgement tracker allows it.
//! The reader then locks the run's [`Sequencer`], takes the next positions, and sends the batch along its
//! [`InputEdges`]. Barriers and the news of idle inputs go through the same lock, so every edge has the same order.
//! [`PendingCopies`] keeps an input's segments for replays until they are acknowledged.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *position* numbers an input segment in one sequence for
//!   the whole run. A segment's *origin* is the position and the input of the input segment that it came of.
//! - A *frontier* is the position before which everything has been sent.
//! - A *mark* is a control message that travels in order with the segments. A *barrier* is the mark at which each task
//!   reports, and saves its state for a checkpoint.
//! - A *chunk* is the segments of one read. They are *pending* until every task has finished them. A *replay* processes
//!   a pending input segment again, after a failure or because a flow condition asks for it.
//! - An input is *drained* once it has ended, and *idle* once it has had nothing to read for its timeout. Windows do
//!   not wait for such inputs.
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - *Flow conditions* are the user's tests on a task's outputs and errors. They choose the successors that get an
//!   output, or ask for a replay.
//! - A replay that a flow condition asks for starts with a *rerun*: the input hands out its copy of the segment, and
//!   each task on the way computes its outputs again. A task reaches its predecessor's [`Rerun`](super::rerun::Rerun)
//!   through a shared cell, the *rerun slot*.
//! - A window's *watermark* is the greatest key, usually an event time, that all its inputs have reached. A window can
//!   fire when the watermark passes its end, so one input that lags holds the window back.
//! - A *writer* is whatever produces an input's records. A [`WriterUpdate`](crate::stream::model::WriterUpdate) is the
//!   mark that tells windows whether to wait for an input, or for which of its writers.
//! - An input's *task* is the first task that gets its segments. That task's *pool* calls the user's *hooks*, such as
//!   the one for an acknowledged segment.
//! - The *outbox* holds an output's records back until a checkpoint covers them.

mod copies;
mod idle;
mod lookups;
mod progress;
mod reader;
mod sequencer;

pub use copies::PendingCopies;
pub use idle::IdleInputs;
pub use progress::InputProgress;
pub use reader::InputReader;
pub use sequencer::{InputEdges, Sequencer, SharedSequencer, SourceOutput, announce_idle_inputs};
