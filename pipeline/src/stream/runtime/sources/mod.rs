//! Reads the inputs, and puts their segments and the marks in one order.
//!
//! Each input has an [`InputReader`], which reads a batch from its plugin when the acknowledgement tracker allows it.
//! The reader then locks the run's [`Sequencer`], takes the next positions, and sends the batch along its
//! [`InputEdges`]. Barriers and the news of idle inputs go through the same lock, so every edge has the same order.
//! [`PendingCopies`] keeps an input's segments for replays until they are acknowledged.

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
