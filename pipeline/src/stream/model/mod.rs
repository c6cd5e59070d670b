//! The types that every part of the stream engine shares: segments, their positions, settings, limits and errors.
//!
//! A [`Segment`] travels between tasks as an [`Item`], whose [`SegmentOrigin`] names the input segment that it came of. Windows
//! place it at a [`Point`]. If a task cannot use it, it becomes a [`Rejected`], or ends the run with a [`StreamError`].
//! This folder imports no other part of the engine.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is one that a task has rejected.
//! - A *peer* is one concurrent instance of a task's function.
//! - An input segment is *pending* until all that came of it is written. A *replay* processes a pending input segment
//!   again, after a failure or because a flow condition asks for it.
//! - An *extent* is a window's aggregate of one range of keys. A window's *watermark* is the greatest key that its
//!   inputs have reached.
//! - An input's *writers* are the runs of other workflows that write to its source.

mod distance;
mod error;
mod item;
mod json;
pub mod limits;
mod point;
mod segment;
mod settings;

pub use distance::Distance;
pub(crate) use error::discard_setting;
pub use error::{Provenance, Rejected, StreamError};
pub(crate) use item::{Item, SegmentError, SegmentOrigin, WriterSet, WriterUpdate};
pub(crate) use json::{decode, encode, into_json};
pub use point::{Point, WindowKey};
pub use segment::{Key, Segment};
pub use settings::{Delivery, FluxPolicy, PeerConfig};
