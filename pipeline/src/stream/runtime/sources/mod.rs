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

mod copies;
mod idle;
mod progress;
mod reader;
mod sequencer;

pub use copies::PendingCopies;
pub use idle::IdleInputs;
pub use progress::InputProgress;
pub use reader::InputReader;
pub use sequencer::{InputEdges, Sequencer, SharedSequencer, SourceOutput, announce_idle_inputs};
